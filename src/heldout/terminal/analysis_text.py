"""Terminal text for a detector's findings, coverage funnels, missed pairs and readiness stages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from heldout.errors import format_count, format_list
from heldout.terminal import text

if TYPE_CHECKING:
    from heldout.analysis.coverage import DetectorCoverageCounts
    from heldout.custody.plans.readiness import StageReadiness
    from heldout.scoring.finding_details import FindingRungsAndGapsSummary, FindingWithMatchedCases, FindingWithRungRow

FINDING_TABLE_COLUMN_TITLES = "path", "line>", "rule", "cwes", "rung", "ground"
_MAX_MISSED_PAIRS_SHOWN = 20


def format_finding_cells(row: FindingWithRungRow) -> tuple[object, ...]:
    return row.path, row.line, row.rule, " ".join(map(str, row.cwes)), row.rung, row.ground


def format_finding_table(findings: Iterable[FindingWithMatchedCases]) -> Iterator[str]:
    rows = []
    for finding in findings:
        cases = format_list(finding.cases, 3) + (" (dropped)" if finding.dropped else "")
        rows.append((finding.input, *format_finding_cells(finding), cases))
    yield ""
    yield from text.format_table(("input", *FINDING_TABLE_COLUMN_TITLES, "cases"), rows)


def format_finding_analysis(analysis: FindingRungsAndGapsSummary, *, in_full: bool) -> Iterator[str]:
    if analysis.tiers:
        yield ""
        rows = ((tier.rung, tier.ground, tier.findings) for tier in analysis.tiers)
        yield from text.format_table(("rung", "ground", "findings>"), rows)
    if analysis.dropped:
        claims = format_count(analysis.dropped, "claim")
        yield f"The arm's own engine found the contract satisfied, and so dropped {claims}."
    if analysis.proofs:
        proofs = format_count(analysis.proofs, "execution proof")
        yield f"Promoted: {analysis.promoted:,} of {proofs}."
    if gaps := analysis.gaps if in_full else analysis.gaps[:_MAX_MISSED_PAIRS_SHOWN]:
        yield ""
        yield from text.format_table(
            ("gap: a pair not told apart", "its fix", "scope", "reason", "detail"),
            ((gap.vulnerable, gap.fixed, gap.scope, gap.reason, gap.detail) for gap in gaps),
        )
    if rest := len(analysis.gaps) - len(gaps):
        yield f"--cases lists the other {format_count(rest, 'gap')}."


def format_coverage_funnels(funnels: Mapping[str, DetectorCoverageCounts]) -> Iterator[str]:
    if not funnels:
        return
    stages = (f"{stage}>" for stage, _ in next(iter(funnels.values())).stages)
    yield ""
    yield from text.format_table(
        ("funnel", *stages, "first at zero", "determinate>"),
        (
            (
                *(name, *(count for _, count in funnel.stages), funnel.first_zero or "none"),
                "n/a" if funnel.determinate_share is None else f"{funnel.determinate_share:.6f}",
            )
            for name, funnel in funnels.items()
        ),
    )
    for name, funnel in funnels.items():
        if funnel.indeterminate:
            reasons = format_list((f"{reason} {n}" for reason, n in funnel.indeterminate.items()), 30)
            yield f"Indeterminate in {name}: {reasons}."


def format_readiness_stage_table(stages: Sequence[StageReadiness]) -> Iterator[str]:
    if stages:
        yield ""
        yield from text.format_table(
            ("stage", "state", "event>", "failures>", "changed"),
            ((f"{s.arm}/{s.stage}", s.state, s.position, s.failures, ", ".join(s.changed)) for s in stages),
        )
