"""Terminal text for a plan's score, a comparison of arms, and the ledger that they came from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from heldout.custody.plans.gates import distinct_text, lacks_units
from heldout.custody.plans.metrics import METRICS, Metric
from heldout.custody.plans.tries import describe_confidence
from heldout.custody.populations.census import FEWEST_UNITS, WHOLE_SCOPE
from heldout.errors import format_count, format_list
from heldout.terminal import text
from heldout.terminal.analysis_text import (
    analysis_lines,
    finding_lines,
    funnel_lines,
    readiness_lines,
)

if TYPE_CHECKING:
    from heldout.projections.claims import ArmClaim
    from heldout.projections.signers import Provenance
    from heldout.scoring.comparison import Comparison
    from heldout.scoring.figures import CaseOutcome, Figures, Rate, Units
    from heldout.scoring.measurement import ArmFigures
    from heldout.scoring.score import ArmScore, Score

_HEADER = (
    "scope and metric",
    "hits>",
    "of>",
    "effective>",
    "estimate>",
    "low>",
    "high>",
    "gate",
    "unread",
    "distinct",
    "overfitting gap>",
)
_COMPARISON_HEADER = (
    *("where", "metric", "cases>", "effective>", "left out>", "forgiven>"),
    *("advantage>", "low>", "high>", "test", "distinct"),
)
_ONLY_IF_FILLED = "effective>", "unread", "overfitting gap>", "left out>", "forgiven>", "distinct"
_MOST_CLASSES = 20


def score_lines(score: Score) -> Iterator[str]:
    yield text.Heading(f"Plan {score.plan} on {score.population}, whose labels are {score.labels}")
    yield f"Registered at event {score.registered_at}, and spent at event {score.spent_at}."
    yield from text.cautions(blocker.message for blocker in score.bars)
    if score.inputs_handed_out:
        yield "Its inputs were handed out, to be run elsewhere."
    if score.amendment:
        yield from text.cautions([score.amendment.describe()])
    for name, arm in score.arms.items():
        decided = [
            row.decision if scope == WHOLE_SCOPE else f"{scope} {row.decision}"
            for scope, row in arm.scopes.items()
            if row.decision
        ]
        yield ""
        yield text.Heading(f"Arm {name} {arm.build.version}: {', '.join(decided)}")
        if arm.claim:
            yield from claim_lines(arm.claim)
        yield from _origin_lines(arm)
        yield from replaced_lines(arm.replacements)
        yield from arm_lines(arm, score.confidence)
    yield from comparison_lines(score.comparison)
    yield from readiness_lines(score.readiness)
    yield ""
    yield from provenance_lines(score.ledger)


def claim_lines(claim: ArmClaim) -> Iterator[str]:
    yield claim.describe_gates()
    yield from claim.describe_standard()
    yield from text.cautions(claim.list_cautions())


def _origin_lines(arm: ArmScore) -> Iterator[str]:
    if arm.combines:
        yield f"It is {arm.combines.describe()}."
    if arm.shaped:
        yield text.Caution(
            f"! It is barred, since this population shaped {format_list(arm.shaped)}."
        )
    if arm.cost:
        yield f"It cost {arm.cost.amount} ({arm.cost.unit})."
    if arm.blind:
        isolation = arm.build.command and arm.build.command.isolation
        weaker = f", with isolation {isolation}" if isolation not in (None, "sandbox") else ""
        yield f"Run blind, in {format_count(arm.attempts, 'attempt')}{weaker}."
    else:
        yield "Not run blind: whoever sealed its output could see it."
    for reason, count in sorted(arm.failures.items()):
        yield text.Caution(f"! It failed on {format_count(count, 'input')} ({reason}).")
    if arm.failed_cases:
        yield text.Caution(
            f"! It is counted as wrong on {format_count(arm.failed_cases, 'case')}, "
            "because a file could not be parsed or an input failed."
        )


def replaced_lines(replacements: int) -> Iterator[str]:
    if replacements:
        times = format_count(replacements, "time")
        yield text.Caution(f"! Its sealed observation was replaced {times}, under review.")


def arm_lines(arm: ArmFigures, confidence: str) -> Iterator[str]:
    scopes = sorted(arm.scopes.items(), key=lambda item: not item[1].decision)
    if records := arm.scopes.get(WHOLE_SCOPE):
        rows = [*_rows("the whole set", records)]
    else:
        rows = [row for name, scope in scopes for row in _rows(name, scope)]
        rows += _rows("all (decides nothing)", arm.aggregate)
    yield ""
    yield from text.table(_HEADER, rows, _ONLY_IF_FILLED)
    yield from _method_lines(arm, confidence)
    if any(row[_HEADER.index("unread")] for row in rows):
        yield (
            "unread says how much of a figure comes only from files that the arm could not read, "
            "or inputs that it failed on. Those count against it."
        )
    if arm.slips:
        yield from text.cautions(arm.slips.describe())
    if records:
        yield from _record_lines(records)
    yield from funnel_lines({name: scope.funnel for name, scope in scopes if scope.funnel})
    if arm.analysis:
        yield from analysis_lines(arm.analysis, in_full=bool(arm.cases))
    if arm.cases:
        yield ""
        yield from text.table(
            ("case", "scope", "label", "outcome"),
            ((row.case, row.scope, row.label, _outcome(row)) for row in arm.cases),
        )
    if arm.findings:
        yield from finding_lines(arm.findings)


def _method_lines(arm: ArmFigures, confidence: str) -> Iterator[str]:
    line = f"low and high are bounds at confidence {confidence}"
    raised = [
        describe_confidence(scope.confidence) + ("" if name == WHOLE_SCOPE else f" on {name}")
        for name, scope in arm.scopes.items()
        if scope.confidence
    ]
    yield f"{line}, raised to {format_list(raised)}." if raised else f"{line}."
    figures = [part for scope in arm.scopes.values() for part in scope.walk()]
    if any(part.units for part in figures):
        yield (
            "effective is how many independent cases a figure is worth, "
            "since cases of one unit tend to fail together."
        )
    else:
        yield "This plan has scoring version 1, which treats every case as independent."


def _outcome(row: CaseOutcome) -> str:
    remarks = (
        row.failed and "failed",
        row.rung,
        row.indeterminate and f"indeterminate: {row.indeterminate}",
    )
    return row.outcome + "".join(f" ({remark})" for remark in remarks if remark)


def provenance_lines(ledger: Provenance) -> Iterator[str]:
    yield f"Ledger {ledger.id}, at event {ledger.size}"
    yield from text.cautions(ledger.describe_claims())
    if ledger.trust == "checkpoint":
        yield "Pinned: it extends the checkpoint that you gave."
    elif ledger.trust == "id":
        yield "Pinned by its id. Only a checkpoint would also rule out a copy with another history."
    else:
        yield text.Caution(
            "! This is unpinned: anyone can make a ledger with fresh keys. Check the signers, "
            "or give --trust."
        )
        yield from text.table(
            ("signer", "roles", "key"),
            ((actor.name, ", ".join(actor.roles), actor.key) for actor in ledger.signers),
        )


def comparison_lines(comparison: Comparison | None) -> Iterator[str]:
    if not comparison:
        return
    verdict = "is" if comparison.non_inferior else "is NOT shown to be"
    yield from (
        "",
        text.Heading(f"{comparison.candidate} {verdict} {comparison.describe_claim()}"),
        "",
    )
    yield from text.table(
        _COMPARISON_HEADER,
        [
            (
                *(test.place(), test.metric),
                *(test.cases, test.units.effective if test.units else ""),
                *(test.left_out or "", test.forgiven or ""),
                *(f"{figure:+.6f}" for figure in (test.advantage, test.low, test.high)),
                ("pass" if test.passed else "FAIL") if test.blocks else "does not block",
                _format_distinct(test.distinct, test.units or None, test.cases),
            )
            for test in comparison.tests
        ],
        _ONLY_IF_FILLED,
    )
    yield f"advantage is how far {comparison.candidate} is ahead. 0.01 is 1 point."
    if comparison.baseline_doubts:
        yield comparison.describe_doubts()
    if cost := comparison.lower_cost:
        costs = (
            f"{c.amount} ({c.unit})" if c else "unknown" for c in (cost.candidate, cost.baseline)
        )
        yield f"Lower cost, {' against '.join(costs)}: {'pass' if cost.passed else 'FAIL'}"


def _record_lines(figures: Figures) -> Iterator[str]:
    confusion, predicted = figures.confusion or {}, figures.predicted_classes()
    if len(predicted) <= _MOST_CLASSES:
        yield ""
        rows = (
            (label, *(row.get(key, 0) for key in predicted)) for label, row in confusion.items()
        )
        yield from text.table(
            ("true, and predicted", *(f"{text.safe(key)}>" for key in predicted)), rows
        )
    if calibration := figures.calibration:
        yield ""
        error, brier = calibration.expected_error, calibration.brier
        yield f"Expected calibration error {error}, Brier score {brier}."
        points = (figures.risk_coverage or [])[::-1][::4][::-1]
        yield from text.table(
            ("answering from probability>", "coverage>", "risk>"),
            ([f"{x:.6f}" for x in (p.threshold, p.coverage, p.risk)] for p in points),
        )


def _unread_share(metric: Metric, rate: Rate) -> str:
    if not rate.unread:
        return ""
    if METRICS[metric].side == "at_most":
        return f"{rate.unread:,} of {format_count(rate.hits, 'hit')}"
    return f"{rate.unread:,} of {format_count(rate.of - rate.hits, 'miss')}"


def _format_distinct(distinct: dict[str, int], units: Units | None, cases: int) -> str:
    """Return how many inputs, repositories or groups a figure covers, or "" if ungrouped."""
    # Records that have no group column are each a group by themselves.
    if units:
        is_ungrouped = units.unit == "case" and distinct.get("groups") == units.count
    else:
        is_ungrouped = distinct.get("groups") == cases
    return "" if is_ungrouped else distinct_text(distinct)


def _rows(name: str, figures: Figures, indent: str = "") -> Iterator[tuple[object, ...]]:
    blank, gates, gaps = [""] * 6, figures.gates or {}, figures.overfitting_gap or {}
    yield indent + name, *blank, getattr(figures, "decision", None) or "", "", "", ""
    for metric, rate in figures.metrics.items():
        gate = gates.get(metric)
        if not (rate.of or gate) and (indent or METRICS[metric].is_paired):
            continue
        verdict = "pass" if gate and gate.passed else "FAIL"
        units = (figures.units or {}).get(metric)
        if gate and units and not gate.passed and lacks_units(units.count, units.unit):
            verdict += f", on fewer than {FEWEST_UNITS} units"
        gate_cell = f"{METRICS[metric].describe_gate(gate.bound)}: {verdict}" if gate else ""
        shares = rate.hits / (rate.of or 1), rate.low, rate.high
        bounds = [
            units.effective if units else "",
            *(f"{x:.6f}" if rate.of else "n/a" for x in shares),
        ]
        distinct = _format_distinct(figures.distinct[metric], units, rate.of)
        gap = f"{gaps[metric]:+.6f}" if metric in gaps else ""
        unread = _unread_share(metric, rate)
        yield f"{indent}  {metric}", rate.hits, rate.of, *bounds, gate_cell, unread, distinct, gap
    remarks = {
        "findings on no case": figures.unmatched_findings,
        "unlocated fixed cases": not name.endswith(" or above") and figures.counts.get("unlocated"),
        "abstentions": figures.counts.get("abstained"),
    }
    yield from ((f"{indent}  {what}", n, *blank, "", "", "") for what, n in remarks.items() if n)
    for rung, part in figures.telling_rungs():
        yield from _rows(f"{rung} or above", part, indent + "  ")
    for title, parts in (("class", figures.classes), ("slice", figures.slices)):
        for part_name, part in (parts or {}).items():
            yield from _rows(f"{title} {part_name}", part, indent + "  ")
