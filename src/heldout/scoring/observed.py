"""What an arm said, normalized: no snippets and no messages."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from heldout.analysis.records import Evidence, Finding
from heldout.custody.model import Totals
from heldout.custody.outcomes import Reason
from heldout.ledger.records import Count, Record, digest, encode, whole

Amount = Annotated[str, whole(r"[0-9]{1,40}(\.[0-9]{1,12})?")]


class Ran(Record, frozen=True, gc=False):
    """How a blind run ended on one input."""

    salt: str
    reason: Reason
    milliseconds: Count
    late: bool = False
    unread: tuple[str, ...] = ()
    """The files that the arm said it failed on."""


class Findings(Record, frozen=True, tag_field="form", tag="findings"):
    inputs: dict[str, tuple[Finding, ...]]
    """By the input's opaque id. An input that was scanned and is clean has an empty entry."""
    ran: dict[str, Ran] | None = None
    cost: Amount | None = None
    evidence: dict[str, Evidence] | None = None

    def has_report(self, key: str) -> bool:
        return not self.ran or self.ran[key].reason == "reported"

    def unread(self, key: str) -> tuple[str, ...]:
        own = (self.evidence or {}).get(key)
        return own.end.unread if own else self.ran[key].unread if self.ran else ()

    def late(self) -> set[str] | None:
        """None if it was not timed."""
        if self.ran is None:
            return None
        return {key for key, ran in self.ran.items() if ran.late or not self.has_report(key)}


class Verdicts(Record, frozen=True, tag_field="form", tag="verdicts"):
    flagged: dict[str, bool]
    """By the case's opaque id."""
    cost: Amount | None = None


class Predictions(Record, frozen=True, tag_field="form", tag="predictions"):
    predicted: dict[str, str | None]
    """By the case's opaque id. None is an abstention."""
    probabilities: dict[str, Annotated[int, Meta(ge=0, le=10**6)]] | None = None
    """Of the predicted class, in millionths."""
    cost: Amount | None = None


Observed = Findings | Verdicts | Predictions


class Cost(Record, frozen=True):
    amount: str
    unit: Literal["seconds", "declared"]
    """Measured by a blind run, or stated by whoever sealed the arm's output."""

    def exactly(self) -> Decimal:
        return Decimal(self.amount)


def cost_of(observed: Observed) -> Cost | None:
    if isinstance(observed, Findings) and observed.ran is not None:
        total = sum(ran.milliseconds for ran in observed.ran.values())
        return Cost(f"{Decimal(total) / 1000:f}", "seconds")
    return None if observed.cost is None else Cost(observed.cost, "declared")


def total_cost(parts: list[Cost | None]) -> Cost | None:
    known = [part for part in parts if part]
    if len(known) < len(parts) or len({part.unit for part in known}) > 1:
        return None
    return Cost(f"{sum(part.exactly() for part in known):f}", known[0].unit)


class Said(Record, frozen=True):
    """The first line of a sealed result. The zip of all that the arm wrote follows it."""

    input: str
    ran: Ran
    findings: tuple[Finding, ...]
    memory: Count
    size: Count
    evidence: Evidence | None = None


def gathered(said: Sequence[Said]) -> Findings:
    evidence = {each.input: each.evidence for each in said if each.evidence}
    findings, ran = {s.input: s.findings for s in said}, {s.input: s.ran for s in said}
    return Findings(findings, ran, evidence=evidence or None)


def commitment_to(
    input_id: str, ran: Ran, findings: tuple[Finding, ...], evidence: Evidence | None
) -> str:
    return digest(encode((input_id, ran, findings, *filter(None, [evidence]))))


def covers(observed: Observed, inputs: set[str], cases: set[str]) -> bool:
    """Whether the arm spoke of everything, and of nothing else. A gap is never silence."""
    if isinstance(observed, Findings):
        return observed.inputs.keys() == inputs
    said = observed.flagged if isinstance(observed, Verdicts) else observed.predicted
    return said.keys() == cases


def totals_of(observed: Observed, inputs: int) -> Totals:
    if isinstance(observed, Findings):
        count = sum(map(len, observed.inputs.values())) if observed.ran is None else None
        return Totals("findings", inputs, count)
    if isinstance(observed, Predictions):
        return Totals(
            "predictions", inputs, sum(p is not None for p in observed.predicted.values())
        )
    return Totals("verdicts", inputs, sum(observed.flagged.values()))
