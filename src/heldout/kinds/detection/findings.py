"""The stored form of a detector's output: findings or verdicts, with no snippets or messages."""

from collections import Counter
from collections.abc import Sequence, Set
from decimal import Decimal
from typing import Literal

from heldout.analysis.evidence_records import Evidence, Finding
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import DetectionKind
from heldout.custody.runs.leases import hash_commitments
from heldout.custody.runs.outcomes import RunReason, classify_reason
from heldout.kinds.detection.families import FamilyTable
from heldout.ledger.encoding import Count, Record, digest, encode
from heldout.scoring.observed import ArmOutput, Cost, CostAmount, make_declared_cost

PathCheck = Literal["checked", "mended", "in_named_folder"]
"""What is known of a report's paths: they were checked against the input's files, they were
corrected to fit those files, or they all lie in one folder that is named for the input."""


class InputRun(Record, frozen=True, gc=False):
    """How a blind run ended on one input."""

    salt: str
    reason: RunReason
    milliseconds: Count
    late: bool = False
    unread: tuple[str, ...] = ()
    """The files that the arm said it failed on."""
    paths: PathCheck | None = None
    strays: tuple[str, ...] = ()
    """The reported paths that are not files of the input, but share a file's base name."""


class ReportRemarks(Record, frozen=True, gc=False):
    """The unread files and path checks of one report that did not come from a blind run."""

    unread: tuple[str, ...] = ()
    paths: PathCheck | None = None
    strays: tuple[str, ...] = ()


class Findings(ArmOutput, frozen=True, tag="findings"):
    inputs: dict[str, tuple[Finding, ...]]
    """The findings on each input, by its opaque id. A clean input has an empty entry."""
    ran: dict[str, InputRun] | None = None
    cost: CostAmount | None = None
    evidence: dict[str, Evidence] | None = None
    remarks: dict[str, ReportRemarks] | None = None

    def has_report(self, input_id: str) -> bool:
        return not self.ran or self.ran[input_id].reason == "reported"

    def get_remarks(self, input_id: str) -> InputRun | ReportRemarks:
        if self.ran:
            return self.ran[input_id]
        return (self.remarks or {}).get(input_id, ReportRemarks())

    def get_unread_files(self, input_id: str) -> tuple[str, ...]:
        evidence = (self.evidence or {}).get(input_id)
        return evidence.end.unread if evidence else self.get_remarks(input_id).unread

    def count_unread_inputs(self) -> int:
        return sum(bool(self.get_unread_files(key)) for key in self.inputs)

    def count_corrected_reports(self) -> int:
        return sum(self.get_remarks(key).paths == "mended" for key in self.inputs)

    def has_unread_file_or_failure(self) -> bool:
        failed = (classify_reason(ran.reason) == "instrument" for ran in (self.ran or {}).values())
        return any(failed) or any(self.get_remarks(key).unread for key in self.inputs)

    def find_late_inputs(self) -> set[str] | None:
        """Return the inputs that were late or got no report, or None if the arm was not timed."""
        if self.ran is None:
            return None
        return {key for key, ran in self.ran.items() if ran.late or not self.has_report(key)}

    def covers_exactly(self, inputs: set[str], cases: set[str]) -> bool:
        return self.inputs.keys() == inputs

    def get_cost(self, leaving_out: Set[str] = frozenset()) -> Cost | None:
        if self.ran is None:
            return make_declared_cost(self.cost)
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
        return hash_commitments(
            [
                digest_input_result(k, self.ran[k], self.inputs[k], evidence.get(k))
                for k in self.inputs
            ]
        )


class Verdicts(ArmOutput, frozen=True, tag="verdicts"):
    flagged: dict[str, bool]
    """Whether the detector flagged each case, by the case's opaque id."""
    cost: CostAmount | None = None

    def covers_exactly(self, inputs: set[str], cases: set[str]) -> bool:
        return self.flagged.keys() == cases

    def get_cost(self, leaving_out: Set[str] = frozenset()) -> Cost | None:
        return make_declared_cost(self.cost)


DetectorOutput = Findings | Verdicts


class SealedRunResult(Record, frozen=True):
    """An arm's result on one input, stored as the line before the zip of all that it wrote."""

    input: str
    ran: InputRun
    findings: tuple[Finding, ...]
    memory: Count
    size: Count
    evidence: Evidence | None = None

    @property
    def unread_files(self) -> tuple[str, ...]:
        return self.evidence.end.unread if self.evidence else self.ran.unread


def merge_input_results(results: Sequence[SealedRunResult]) -> Findings:
    findings = {result.input: result.findings for result in results}
    runs = {result.input: result.ran for result in results}
    evidence = {result.input: result.evidence for result in results if result.evidence}
    return Findings(findings, runs, evidence=evidence or None)


def digest_input_result(
    input_id: str, ran: InputRun, findings: tuple[Finding, ...], evidence: Evidence | None
) -> str:
    return digest(encode((input_id, ran, findings, *filter(None, [evidence]))))


def count_by_family(
    observed: Findings, terms: Terms, arm: str, kind: DetectionKind
) -> dict[str, int] | None:
    """Count the findings of each claimed family. Return None if the plan ignores families."""
    if terms.match.any_family or not terms.scopes:
        return None
    families_of = FamilyTable(kind).make_family_lookup(terms.arms[arm])
    by_rule = Counter((f.rule, f.cwes) for found in observed.inputs.values() for f in found)
    counts = Counter[str]()
    for (rule, cwes), count in by_rule.items():
        counts.update(dict.fromkeys(families_of(Finding(None, None, rule, cwes)), count))
    return {family: counts[family] for scope in terms.scopes for family in scope.split("/")[:1]}
