"""Times each command on a population of records: `python benchmarks/records.py [RECORDS ...]`.

The records are generated: five classes, four slices, a short text and four numbers. Two arms give
a prediction and a probability for each. A training set is a tenth of the size.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from timing import Step, approval, print_table, step, timed, two_ledgers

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


def steps(location: str) -> Iterator[Step]:
    cases, out = heldout.Cases("records.csv", "records"), f"{location}-out"
    yield step("freeze pop records.csv --format records", heldout.freeze, "pop", cases)
    yield step("review", heldout.reviews)
    yield approval(location, "approve")
    influence = "influence train.csv --format records --reason trained"
    yield step(influence, heldout.influence_records, "train.csv", reason="trained")
    yield approval(location)
    yield step("plan plan.toml", heldout.plan, "plan.toml")
    yield approval(location)
    yield step(f"inputs pop {out}", heldout.hand_out, "pop", out)
    for arm in ("new", "old"):
        yield step(f"seal p {arm} {arm}.csv", heldout.seal, "p", arm, heldout.Output(f"{arm}.csv"))
    yield step("admit p", heldout.admit, "p")
    yield approval(location)
    yield step("spend p", heldout.spend, "p")
    yield step("score p", heldout.score, "p")
    yield step("export p b.zip", heldout.export, "p", "b.zip")
    yield step("replay b.zip", lambda _: heldout.replay("b.zip"))
    yield step("report p --output p.html", heldout.report, "p", "p.html")
    yield step("status", heldout.status)


def measure(count: int) -> dict[str, list[str]]:
    with two_ledgers():
        write_inputs(count)
        return dict(timed(steps))


if __name__ == "__main__":
    counts = [int(word) for word in sys.argv[1:]] or [100_000, 1_000_000]
    print_table([f"{count:,}" for count in counts], [measure(count) for count in counts])
