"""A detector's observation: its findings or verdicts, without snippets or messages."""

from collections import Counter
from collections.abc import Sequence, Set
from decimal import Decimal
from typing import Literal

from heldout.analysis.evidence_records import Evidence, Finding
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import Detection
from heldout.custody.runs.leases import results_digest
from heldout.custody.runs.outcomes import Reason, outcome_of
from heldout.kinds.detection.families import Families
from heldout.ledger.encoding import Count, Record, digest, encode
from heldout.scoring.observed import Amount, Cost, Observed, declare_cost

PathCheck = Literal["checked", "mended", "in_named_folder"]
"""What is known of a report's paths: they were checked against the input's files, they were mended
to fit those, or all lie in one folder that is named for the input."""


class Ran(Record, frozen=True, gc=False):
    """How a blind run ended on one input."""

    salt: str
    reason: Reason
    milliseconds: Count
    late: bool = False
    unread: tuple[str, ...] = ()
    """The files that the arm said it failed on."""
    paths: PathCheck | None = None
    strays: tuple[str, ...] = ()
    """The paths of findings that are no file of the input, but have a file's base name."""


class Remarks(Record, frozen=True, gc=False):
    """What was noted of one report that was not run blind."""

    unread: tuple[str, ...] = ()
    paths: PathCheck | None = None
    strays: tuple[str, ...] = ()


class Findings(Observed, frozen=True, tag="findings"):
    inputs: dict[str, tuple[Finding, ...]]
    """By the input's opaque id. An input that was scanned and is clean has an empty entry."""
    ran: dict[str, Ran] | None = None
    cost: Amount | None = None
    evidence: dict[str, Evidence] | None = None
    remarks: dict[str, Remarks] | None = None

    def has_report(self, key: str) -> bool:
        return not self.ran or self.ran[key].reason == "reported"

    def unread(self, key: str) -> tuple[str, ...]:
        own = (self.evidence or {}).get(key)
        return own.end.unread if own else self._noted(key).unread

    def path_check(self, key: str) -> PathCheck | None:
        return self._noted(key).paths

    def strays(self, key: str) -> tuple[str, ...]:
        return self._noted(key).strays

    def has_excused_fault(self) -> bool:
        failed = (outcome_of(ran.reason) == "instrument" for ran in (self.ran or {}).values())
        return any(failed) or any(self._noted(key).unread for key in self.inputs)

    def _noted(self, key: str) -> Ran | Remarks:
        return self.ran[key] if self.ran else (self.remarks or {}).get(key, Remarks())

    def late(self) -> set[str] | None:
        """None if it was not timed."""
        if self.ran is None:
            return None
        return {key for key, ran in self.ran.items() if ran.late or not self.has_report(key)}

    def covers(self, inputs: set[str], cases: set[str]) -> bool:
        return self.inputs.keys() == inputs

    def get_cost(self, leaving_out: Set[str] = frozenset()) -> Cost | None:
        if self.ran is None:
            return declare_cost(self.cost)
        total = sum(ran.milliseconds for key, ran in self.ran.items() if key not in leaving_out)
        return Cost(f"{Decimal(total) / 1000:f}", "seconds")

    def list_failed_inputs(self) -> set[str]:
        return {key for key in self.inputs if not self.has_report(key)}

    def digest_results(self) -> str | None:
        if self.ran is None:
            return None
        if self.ran.keys() != self.inputs.keys():
            return ""
        evidence = self.evidence or {}
        return results_digest(
            [commitment_to(k, self.ran[k], self.inputs[k], evidence.get(k)) for k in self.inputs]
        )


class Verdicts(Observed, frozen=True, tag="verdicts"):
    flagged: dict[str, bool]
    """By the case's opaque id."""
    cost: Amount | None = None

    def covers(self, inputs: set[str], cases: set[str]) -> bool:
        return self.flagged.keys() == cases

    def get_cost(self, leaving_out: Set[str] = frozenset()) -> Cost | None:
        return declare_cost(self.cost)


DetectorOutput = Findings | Verdicts


class Said(Record, frozen=True):
    """The first line of a sealed result. The zip of all that the arm wrote follows it."""

    input: str
    ran: Ran
    findings: tuple[Finding, ...]
    memory: Count
    size: Count
    evidence: Evidence | None = None

    @property
    def unread(self) -> tuple[str, ...]:
        return self.evidence.end.unread if self.evidence else self.ran.unread


def gathered(said: Sequence[Said]) -> Findings:
    evidence = {each.input: each.evidence for each in said if each.evidence}
    findings, ran = {s.input: s.findings for s in said}, {s.input: s.ran for s in said}
    return Findings(findings, ran, evidence=evidence or None)


def commitment_to(
    input_id: str, ran: Ran, findings: tuple[Finding, ...], evidence: Evidence | None
) -> str:
    return digest(encode((input_id, ran, findings, *filter(None, [evidence]))))


def count_unread_inputs(observed: Findings) -> int:
    return sum(bool(observed.unread(key)) for key in observed.inputs)


def count_by_family(
    observed: Findings, terms: Terms, arm: str, kind: Detection
) -> dict[str, int] | None:
    """Count the findings of each claimed family. There is no count where families do not matter."""
    if terms.match.any_family or not terms.scopes:
        return None
    families_of = Families(kind).of_findings(terms.arms[arm])
    alike = Counter((f.rule, f.cwes) for own in observed.inputs.values() for f in own)
    counts = Counter[str]()
    for (rule, cwes), count in alike.items():
        counts.update(dict.fromkeys(families_of(Finding(None, None, rule, cwes)), count))
    return {family: counts[family] for scope in terms.scopes for family in scope.split("/")[:1]}
