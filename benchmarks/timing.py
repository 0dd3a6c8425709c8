"""Takes the same steps on two ledgers: as commands on one, and as API calls on the other."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

import heldout

LEDGERS = "cli", "api"
# A small parent, since a child's peak memory starts from its parent's.
_MEASURE = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Step(NamedTuple):
    name: str | None
    """Of its row. With none, it is taken and not shown."""
    command: str
    call: Callable[[heldout.Ledger], object]


def step(command: str, function: Callable[..., object], *arguments, name="", **options) -> Step:
    """`function` gets the ledger first. By default the row has the command's first word."""
    name = command.split()[0] if name == "" else name
    return Step(name, command, lambda ledger: function(ledger, *arguments, **options))


def approval(location: str, name: str | None = None) -> Step:
    with heldout.Ledger(location) as ledger:
        [waiting] = [row.proposal for row in heldout.status(ledger).proposals]
    command = f"approve {waiting} --conflicts none --key reviewer"
    return step(command, heldout.approve, waiting, name=name, conflicts="none")


@contextmanager
def two_ledgers() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(XDG_STATE_HOME=str(Path("state").resolve()), HELDOUT_KEY="custodian")
        os.environ["HELDOUT_LEDGER"] = LEDGERS[0]
        for name in ("custodian", "reviewer"):
            heldout.keygen(name)
        for location in LEDGERS:
            with heldout.Ledger(location) as ledger:
                heldout.init(ledger, "custodian", reviewers={"reviewer": "reviewer.pub"})
        yield


def timed(steps: Callable[[str], Iterator[Step]]) -> Iterator[tuple[str, list[str]]]:
    for own, twin in zip(*map(steps, LEDGERS), strict=True):
        cells = [_as_process(own.command), _as_call(twin)]
        if own.name:
            print(own.name, *cells, sep="  ", file=sys.stderr)
            yield own.name, cells


def print_table(sizes: list[str], columns: list[dict[str, list[str]]]) -> None:
    print("| Command |", " | ".join(f"{size}, process | {size}, API" for size in sizes), "|")
    print("|---" * (1 + 2 * len(sizes)) + "|")
    for name in columns[0]:
        print(f"| `{name}` |", " | ".join(cell for each in columns for cell in each[name]), "|")


def _as_process(command: str) -> str:
    program = [sys.executable, "-m", "heldout", *command.split()]
    wall, peak = subprocess.check_output([sys.executable, "-S", "-c", _MEASURE, *program]).split()
    return f"{float(wall):.2f} s, {int(peak) // 1024:,} MB"


def _as_call(own: Step) -> str:
    started, key = time.perf_counter(), "reviewer" if "--key reviewer" in own.command else None
    with heldout.Ledger(LEDGERS[1], key) as ledger:
        own.call(ledger)
    return f"{time.perf_counter() - started:.3f} s"
