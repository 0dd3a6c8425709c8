"""What an arm said, normalized: no snippets and no messages."""

from heldout.custody.model import Totals
from heldout.custody.outcomes import Reason
from heldout.ledger.records import Count, Record, digest, encode


class Finding(Record, frozen=True, gc=False):
    path: str | None
    line: Count | None
    rule: str
    cwes: tuple[Count, ...]


class Ran(Record, frozen=True, gc=False):
    """How a blind run ended on one input."""

    salt: str
    reason: Reason
    late: bool = False


class Findings(Record, frozen=True, tag_field="form", tag="findings"):
    inputs: dict[str, tuple[Finding, ...]]
    """By the input's opaque id. An input that was scanned and is clean has an empty entry."""
    ran: dict[str, Ran] | None = None


class Verdicts(Record, frozen=True, tag_field="form", tag="verdicts"):
    flagged: dict[str, bool]
    """By the case's opaque id."""


Observed = Findings | Verdicts


class Said(Record, frozen=True):
    """The first line of a sealed result. The zip of all that the arm wrote follows it."""

    input: str
    ran: Ran
    findings: tuple[Finding, ...]
    milliseconds: Count
    memory: Count
    size: Count


def commitment_to(input_id: str, ran: Ran, findings: tuple[Finding, ...]) -> str:
    return digest(encode((input_id, ran, findings)))


def covers(observed: Observed, inputs: set[str], cases: set[str]) -> bool:
    """Whether the arm spoke of everything, and of nothing else. A gap is never silence."""
    if isinstance(observed, Findings):
        return observed.inputs.keys() == inputs
    return observed.flagged.keys() == cases


def totals_of(observed: Observed, inputs: int) -> Totals:
    if isinstance(observed, Findings):
        return Totals("findings", inputs, sum(map(len, observed.inputs.values())))
    return Totals("verdicts", inputs, sum(observed.flagged.values()))
