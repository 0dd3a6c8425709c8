"""What a score shows about an arm's findings, beside its figures."""

from collections.abc import Iterator
from typing import Literal

from heldout.analysis.ladder import Ground, Ranked
from heldout.custody.plans.terms import Rung
from heldout.errors import format_count, format_list
from heldout.projections.results import Result

GapReason = Literal[
    "failed",
    "reversed",
    "flags_both",
    "contradicted",
    "indeterminate",
    "satisfied",
    "no_question",
    "silent",
]


class RankedFinding(Result, frozen=True, gc=False):
    path: str | None
    line: int | None
    rule: str
    cwes: tuple[int, ...]
    rung: Rung
    ground: Ground

    @classmethod
    def of(cls, ranked: Ranked) -> "RankedFinding":
        own = ranked.finding
        return cls(own.path, own.line, own.rule, own.cwes, ranked.rung, ranked.ground)


class ScoredFinding(RankedFinding, frozen=True, gc=False):
    arm: str
    """The plain arm that made it."""
    input: str
    cases: list[str]
    """Those at its place, and of its family."""
    dropped: bool


class Tier(Result, frozen=True):
    rung: Rung
    ground: Ground
    findings: int


class Gap(Result, frozen=True):
    """A pair that the arm cannot tell apart."""

    scope: str
    vulnerable: str
    fixed: str
    reason: GapReason
    detail: str | None
    """The contract's reason, for `indeterminate`."""


class Analysis(Result, frozen=True):
    tiers: list[Tier]
    dropped: int
    """Claims that the engine contradicted."""
    proofs: int
    promoted: int
    gaps: list[Gap]


class PathChange(Result, frozen=True):
    """One change of prefix that the score made to an arm's paths."""

    dropped_folders: int
    added: str
    inputs: int
    """On how many inputs' reports."""


class OtherFamily(Result, frozen=True):
    """One rule that had findings at the place of missed cases, and not of their family."""

    scope: str
    rule: str
    cwes: tuple[int, ...]
    misses: int


class Slips(Result, frozen=True):
    """What was done about an arm's paths, and which of its misses were near."""

    mended_inputs: int
    """The reports whose paths were mended to fit their input's files, before the spend."""
    path_changes: list[PathChange]
    doubtful_misses: int
    """Misses with a finding whose path may have meant the case's file."""
    doubtful_alarms: int
    """Cases with no flaw that count as false alarms, since they have such a finding."""
    other_family_misses: int
    other_family: list[OtherFamily]

    def describe(self) -> Iterator[str]:
        if self.mended_inputs:
            reports = format_count(self.mended_inputs, "report")
            yield f"Before the spend, the paths of {reports} were mended to fit the files."
        for change in self.path_changes:
            steps = [f"taking off {format_count(change.dropped_folders, 'leading folder')}"]
            steps = steps if change.dropped_folders else []
            steps += [f"adding {change.added}"] if change.added else []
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
