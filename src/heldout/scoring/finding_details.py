"""The details that a score gives about an arm's findings, beside its figures."""

from collections.abc import Iterator
from typing import Literal

from heldout.analysis.ladder import FindingRungReasonCode, FindingWithRung
from heldout.custody.plans.terms import Rung
from heldout.errors import format_count, format_list
from heldout.projections.results import Result

WrongPairAnswerReason = Literal[
    "failed", "reversed", "flags_both", "contradicted", "indeterminate", "satisfied", "no_question", "silent"
]


class FindingWithRungRow(Result, frozen=True, gc=False):
    path: str | None
    line: int | None
    rule: str
    cwes: tuple[int, ...]
    rung: Rung
    ground: FindingRungReasonCode

    @classmethod
    def from_finding_with_rung(cls, ranked: FindingWithRung) -> "FindingWithRungRow":
        found = ranked.finding
        return cls(found.path, found.line, found.rule, found.cwes, ranked.rung, ranked.ground)


class FindingWithMatchedCases(FindingWithRungRow, frozen=True, gc=False):
    arm: str
    """The arm that made the finding, which is never a combined arm."""
    input: str
    cases: list[str]
    """The ids of the cases that have the finding's place and family."""
    dropped: bool


class FindingCountPerRung(Result, frozen=True):
    rung: Rung
    ground: FindingRungReasonCode
    findings: int


class UndistinguishedVulnFixPair(Result, frozen=True):
    """A vulnerable case and its fixed version, which the arm could not tell apart."""

    scope: str
    vulnerable: str
    fixed: str
    reason: WrongPairAnswerReason
    detail: str | None
    """The reason that the detector gave, if its decision was indeterminate."""


class FindingRungsAndGapsSummary(Result, frozen=True):
    tiers: list[FindingCountPerRung]
    dropped: int
    """The number of claimed findings that the engine contradicted."""
    proofs: int
    promoted: int
    gaps: list[UndistinguishedVulnFixPair]


class FindingPathPrefixCorrection(Result, frozen=True):
    """A change of prefix that scoring made to an arm's paths, to align them with the cases."""

    dropped_folders: int
    added: str
    inputs: int
    """The number of inputs whose reports had their paths changed in this way."""


class WrongCweFamilyRuleMisses(Result, frozen=True):
    """A rule whose findings were at the place of missed cases, but in a different family."""

    scope: str
    rule: str
    cwes: tuple[int, ...]
    misses: int


class PathAndCweMismatchSummary(Result, frozen=True):
    """A summary of the corrections to an arm's paths, and of its near misses."""

    mended_inputs: int
    """The number of reports whose paths were corrected to fit the files, before the spend."""
    path_changes: list[FindingPathPrefixCorrection]
    doubtful_misses: int
    """The number of misses with a finding whose path may have meant the case's file."""
    doubtful_alarms: int
    """The number of false alarms from a finding whose path only may mean the case's file."""
    other_family_misses: int
    other_family: list[WrongCweFamilyRuleMisses]

    def describe_path_and_cwe_mismatches(self) -> Iterator[str]:
        if self.mended_inputs:
            reports = format_count(self.mended_inputs, "report")
            yield f"Before the spend, the paths of {reports} were corrected to fit the files."
        for change in self.path_changes:
            steps = []
            if change.dropped_folders:
                steps.append(f"taking off {format_count(change.dropped_folders, 'leading folder')}")
            if change.added:
                steps.append(f"adding {change.added}")
            reports = format_count(change.inputs, "report")
            yield f"The paths of {reports} were aligned with the cases, by {' and '.join(steps)}."
        if self.doubtful_misses:
            misses = format_count(self.doubtful_misses, "miss")
            yield f"At {misses} there is a finding whose path may mean the case's file."
        if self.doubtful_alarms:
            cases = format_count(self.doubtful_alarms, "case")
            yield f"A finding whose path may mean the case's file is a false alarm at {cases}."
        if self.other_family_misses:
            misses = format_count(self.other_family_misses, "miss")
            rules = (
                f"{row.rule} "
                f"({format_list(f'CWE-{cwe}' for cwe in row.cwes) if row.cwes else 'no CWE'}) "
                f"at {row.misses:,} in {row.scope}"
                for row in self.other_family
            )
            yield f"At {misses} there is a finding of another family: {format_list(rules, 20)}."
