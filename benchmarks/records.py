"""Times each command on a population of records: `python benchmarks/records.py [RECORDS ...]`.

The records are generated: five classes, four slices, a short text and four numbers. Two arms give
a prediction and a probability for each. A training set is a tenth of the size.
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import heldout

CLASSES = "billing", "bug", "feature", "praise", "spam"
SLICES = "chat", "mail", "phone", "web"
PLAN = """name = "p"
population = "pop"
scopes = ["all"]
[gates]
accuracy = { at_least = 0.5 }
[compare]
candidate = "new"
baseline = "old"
margin = 0.05
[arms.new]
version = "2"
[arms.old]
version = "1"
"""
# A small parent, since a child's peak memory starts from its parent's.
MEASURE = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss)"""
Call = Callable[[heldout.Ledger], object]


def write_records(name: str, count: int, draw: random.Random) -> list[str]:
    words = [draw.randbytes(3).hex() for _ in range(5000)]
    labels = draw.choices(CLASSES, k=count)
    with Path(name).open("w") as out:
        out.write("id,label,group,slice,text,age,visits,amount,score\n")
        for n, label in enumerate(labels):
            text = " ".join(draw.choices(words, k=12))
            out.write(
                f"r{n},{label},g{n // 10},{draw.choice(SLICES)},{text},{draw.randint(18, 90)},"
                f"{draw.randint(0, 5000)},{draw.random() * 1000:.2f},{draw.random()}\n"
            )
    return labels


def write_inputs(count: int) -> None:
    draw = random.Random(count)
    labels = write_records("records.csv", count, draw)
    write_records("train.csv", count // 10, draw)
    for arm, accuracy in ("new", 0.9), ("old", 0.85):
        with Path(f"{arm}.csv").open("w") as out:
            out.write("case,prediction,probability\n")
            for n, label in enumerate(labels):
                said = label if draw.random() < accuracy else draw.choice(CLASSES)
                out.write(f"r{n},{said},{draw.uniform(0.3, 1)}\n")
    Path("plan.toml").write_text(PLAN)


def steps(location: str) -> Iterator[tuple[str, str, Call]]:
    """Each row's name, its command, and the same as a call."""

    def approval(of: str) -> tuple[str, str, Call]:
        with heldout.Ledger(location) as ledger:
            waiting = heldout.log(ledger, type="proposal.made")[-1].stream.partition("/")[2]
        return (
            f"approve, {of}",
            f"approve {waiting} --conflicts none --key reviewer",
            lambda ledger: heldout.approve(ledger, waiting, conflicts="none"),
        )

    def step(command: str, call: Call) -> tuple[str, str, Call]:
        return command.split()[0], command, call

    def seal(arm: str) -> tuple[str, str, Call]:
        output = heldout.Output(f"{arm}.csv")
        command = f"seal p {arm} {arm}.csv"
        return f"seal, {arm}", command, lambda it: heldout.seal(it, "p", arm, output)

    cases, out = heldout.Cases("records.csv", "records"), f"{location}-out"
    yield step(
        "freeze pop records.csv --format records", lambda it: heldout.freeze(it, "pop", cases)
    )
    yield step("review", heldout.reviews)
    yield approval("freeze")
    yield step(
        "influence train.csv --format records --reason trained",
        lambda it: heldout.influence_records(it, "train.csv", reason="trained"),
    )
    yield approval("influence")
    yield step("plan plan.toml", lambda it: heldout.plan(it, "plan.toml"))
    yield approval("plan")
    yield step(f"inputs pop {out}", lambda it: heldout.hand_out(it, "pop", out))
    yield seal("new")
    yield seal("old")
    yield step("admit p", lambda it: heldout.admit(it, "p"))
    yield approval("admit")
    yield step("spend p", lambda it: heldout.spend(it, "p"))
    yield step("score p", lambda it: heldout.score(it, "p"))
    yield step("verify", heldout.verify)
    yield step("export p b.zip", lambda it: heldout.export(it, "p", "b.zip"))
    yield step("replay b.zip", lambda _: heldout.replay("b.zip"))
    yield step("report p --output p.html", lambda it: heldout.report(it, "p", "p.html"))
    yield step("census", heldout.census)
    yield step("status", heldout.status)
    yield step("head population/pop", lambda it: heldout.head(it, "population/pop"))


def as_process(command: str) -> list[str]:
    heldout_command = [sys.executable, "-m", "heldout", *command.split()]
    printed = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *heldout_command])
    wall, cpu, peak = map(float, printed.split())
    return [f"{wall:.1f} s", f"{cpu:.1f} s", f"{peak / 1024:,.0f} MB"]


def as_call(command: str, call: Call) -> list[str]:
    started, cpu = time.perf_counter(), time.process_time()
    with heldout.Ledger("api", "reviewer" if "reviewer" in command else "custodian") as ledger:
        call(ledger)
    return [f"{time.perf_counter() - started:.2f} s", f"{time.process_time() - cpu:.2f} s"]


def measure(count: int) -> None:
    os.environ.update(
        XDG_STATE_HOME=str(Path("state").resolve()), HELDOUT_KEY="custodian", HELDOUT_LEDGER="cli"
    )
    write_inputs(count)
    for name in ("custodian", "reviewer"):
        heldout.keygen(name)
    for location in ("cli", "api"):
        with heldout.Ledger(location) as ledger:
            heldout.init(ledger, "custodian", reviewers={"reviewer": "reviewer.pub"})
    print(f"\n{count:,} records, {Path('records.csv').stat().st_size / 1e6:,.1f} MB\n")
    print("| Command | Process | Its CPU | Its peak memory | API | Its CPU |\n" + "|---" * 6 + "|")
    for (name, command, _), (_, twin, call) in zip(steps("cli"), steps("api"), strict=True):
        cells = [*as_process(command), *as_call(twin, call)]
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\nThe one process that made every API call peaked at {peak:,.0f} MB.")


def main() -> None:
    for count in sorted(map(int, sys.argv[1:])) or [100_000, 1_000_000]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            measure(count)
            os.chdir("..")


if __name__ == "__main__":
    main()
