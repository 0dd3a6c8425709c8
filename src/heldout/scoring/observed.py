"""What an arm said, normalized: no snippets and no messages."""

from heldout.custody.model import Totals
from heldout.ledger.records import Count, Record


class Finding(Record, frozen=True, gc=False):
    path: str | None
    line: Count | None
    rule: str
    cwes: tuple[Count, ...]


class Findings(Record, frozen=True, tag_field="form", tag="findings"):
    inputs: dict[str, tuple[Finding, ...]]
    """By the input's opaque id. An input that was scanned and is clean has an empty entry."""


class Verdicts(Record, frozen=True, tag_field="form", tag="verdicts"):
    flagged: dict[str, bool]
    """By the case's opaque id."""


Observed = Findings | Verdicts


def covers(observed: Observed, inputs: set[str], cases: set[str]) -> bool:
    """Whether the arm spoke of everything, and of nothing else. A gap is never silence."""
    if isinstance(observed, Findings):
        return observed.inputs.keys() == inputs
    return observed.flagged.keys() == cases


def totals_of(observed: Observed, inputs: int) -> Totals:
    if isinstance(observed, Findings):
        return Totals("findings", inputs, sum(map(len, observed.inputs.values())))
    return Totals("verdicts", inputs, sum(observed.flagged.values()))
