"""Times every command, as a process and as an API call: `python benchmarks/commands.py`.

The inputs are generated: a usual size, and ten times that.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import heldout

USUAL = {"events": 10_000, "cases": 5_000, "SARIF bytes": 20_000_000}
CWES = (22, 78, 79, 89, 94, 502, 601, 918)
PLAN = """name = "p"
population = "pop"
scopes = ["sqli/python", "xss/python"]
[match]
lines = 3
[gates]
recall = { at_least = 0.1 }
[arms.a]
version = "1"
"""
Call = Callable[[heldout.Ledger], object]


def write_inputs(scale: int) -> None:
    draw = random.Random(scale)
    files = [f"pkg{n % 97}/module{n}.py" for n in range(USUAL["cases"] * scale // 5)]
    rows = [
        f"c{n},sample/app,{files[n // 5]},{n % 5 * 40 + 10},{draw.choice(CWES)},python,"
        f"{draw.choice(['vulnerable', 'safe'])}\n"
        for n in range(len(files) * 5)
    ]
    Path("cases.csv").write_text("id,repository,path,line,cwe,ecosystem,label\n" + "".join(rows))
    Path("plan.toml").write_text(PLAN)
    rules = [{"id": f"r{cwe}", "properties": {"tags": [f"external/cwe/cwe-{cwe}"]}} for cwe in CWES]
    head = {"tool": {"driver": {"name": "sample", "version": "1", "rules": rules}}}
    with Path("a.sarif").open("w") as out:
        out.write('{"version": "2.1.0", "runs": [' + json.dumps(head)[:-1] + ', "results": [')
        separator = ""
        while out.tell() < USUAL["SARIF bytes"] * scale:
            snippet = {"text": draw.randbytes(60).hex() * 4}
            region = {"startLine": draw.randint(1, 200), "snippet": snippet}
            place = {"artifactLocation": {"uri": draw.choice(files)}, "region": region}
            result = {"ruleId": f"r{draw.choice(CWES)}", "locations": [{"physicalLocation": place}]}
            out.write(separator + json.dumps(result | {"message": {"text": "A finding. " * 20}}))
            separator = ","
        out.write("]}]}")


def start_ledger(location: str, events: int) -> None:
    """A ledger with a long past: proposals, each withdrawn, one event to a commit."""
    Path("past.csv").write_text("id,label,repository\na,safe,sample/past\n")
    with heldout.Ledger(location, "custodian") as ledger:
        heldout.init(ledger, "custodian", reviewers={"reviewer": "reviewer.pub"})
        first = heldout.freeze(ledger, "past", heldout.Cases("past.csv", families="families.csv"))
        for _ in range(events // 2):
            made = ledger.commit(lambda writing: [writing.propose(first.action)])
            withdrawal = heldout.ProposalWithdrawn(made.stream.partition("/")[2])
            ledger.commit(lambda _, event=withdrawal: [event])
        heldout.withdraw(ledger, first.proposal)


def steps(location: str) -> Iterator[tuple[str, Call]]:
    def approval() -> tuple[str, Call]:
        with heldout.Ledger(location) as ledger:
            [waiting] = [row.proposal for row in heldout.reviews(ledger)]
        command = f"approve {waiting} --conflicts none --key reviewer"
        return command, lambda ledger: heldout.approve(ledger, waiting, conflicts="none")

    cases, output = heldout.Cases("cases.csv"), heldout.Output("a.sarif")
    yield "freeze pop cases.csv", lambda ledger: heldout.freeze(ledger, "pop", cases)
    yield "review", heldout.reviews
    yield approval()
    yield "plan plan.toml", lambda ledger: heldout.plan(ledger, "plan.toml")
    yield approval()
    yield "seal p a a.sarif", lambda ledger: heldout.seal(ledger, "p", "a", output)
    yield "admit p", lambda ledger: heldout.admit(ledger, "p")
    yield approval()
    yield "spend p", lambda ledger: heldout.spend(ledger, "p")
    yield "score p", lambda ledger: heldout.score(ledger, "p")
    yield "export p b.zip", lambda ledger: heldout.export(ledger, "p", "b.zip")
    yield "replay b.zip", lambda _: heldout.replay("b.zip")
    yield "verify", heldout.verify
    yield "log", heldout.log
    yield "why 9", lambda ledger: heldout.why(ledger, 9)
    yield "prove 9", lambda ledger: heldout.prove(ledger, [9])
    yield "census", heldout.census
    yield "status", heldout.status
    yield "head population/pop", lambda ledger: heldout.head(ledger, "population/pop")
    yield "findings a.sarif", lambda _: heldout.findings("a.sarif")
    rehearse = "rehearse plan.toml cases.csv --arm a=a.sarif --ledger none"
    yield (
        rehearse,
        lambda _: heldout.rehearse(
            "plan.toml", cases, {"a": output}, ledger=heldout.Ledger("none")
        ),
    )


def as_process(command: str) -> str:
    started = time.perf_counter()
    # A small parent, since a child's peak memory starts from its parent's.
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    heldout_command = [sys.executable, "-m", "heldout", *command.split()]
    peak = subprocess.check_output([sys.executable, "-S", "-c", measure, *heldout_command])
    return f"{time.perf_counter() - started:.2f} s, {int(peak) // 1024} MB"


def as_call(command: str, call: Call) -> str:
    started = time.perf_counter()
    with heldout.Ledger("api", "reviewer" if "reviewer" in command else "custodian") as ledger:
        call(ledger)
    return f"{time.perf_counter() - started:.3f} s"


def measure(scale: int, table: dict[str, list[str]]) -> None:
    os.environ.update(
        XDG_STATE_HOME=str(Path("state").resolve()), HELDOUT_KEY="custodian", HELDOUT_LEDGER="cli"
    )
    write_inputs(scale)
    Path("families.csv").write_text("family,cwe\nsqli,89\n")
    for name in ("custodian", "reviewer"):
        heldout.keygen(name)
    for location in ("cli", "api"):
        start_ledger(location, USUAL["events"] * scale)
    seen = set()
    for (command, _), (twin, call) in zip(steps("cli"), steps("api"), strict=True):
        cells, name = [as_process(command), as_call(twin, call)], command.split()[0]
        if name not in seen:
            table.setdefault(name, []).extend(cells)
            seen.add(name)


def main() -> None:
    scales = [int(word) for word in sys.argv[1:]] or [1, 10]
    table: dict[str, list[str]] = {}
    for scale in scales:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            measure(scale, table)
            os.chdir("..")
    print("| Command |", " | ".join(f"{n}x, process | {n}x, API" for n in scales), "|")
    print("|---" * (1 + 2 * len(scales)) + "|")
    for name, cells in table.items():
        print(f"| `{name}` |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
