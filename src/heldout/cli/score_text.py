"""Scores and their provenance, for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from heldout.cli import text
from heldout.errors import counted, some

if TYPE_CHECKING:
    from heldout.operations.rehearsing import RehearsedArm
    from heldout.projections.signers import Provenance
    from heldout.scoring.metrics import Aggregate, ScopeScore
    from heldout.scoring.score import ArmScore, Score

_HEADER = ("scope and metric", "hits>", "of>", "low>", "high>", "gate")


def score_lines(score: Score) -> Iterator[str]:
    yield text.Heading(f"Plan {score.plan} on {score.population}, whose labels are {score.labels}")
    yield f"Registered at event {score.registered_at}, and spent at event {score.spent_at}."
    yield from text.cautions(bar.message for bar in score.bars)
    yield from ["Its inputs were handed out, to be run elsewhere."] * score.inputs_handed_out
    for name, arm in score.arms.items():
        decided = [f"{scope} {row.decision}" for scope, row in arm.scopes.items() if row.decision]
        yield ""
        yield text.Heading(f"Arm {name} {arm.build.version}: {', '.join(decided)}")
        yield from _origin_lines(arm)
        yield from replaced_lines(arm.replacements)
        yield from arm_lines(arm, score.confidence)
    yield ""
    yield from provenance_lines(score.ledger)


def _origin_lines(arm: ArmScore) -> Iterator[str]:
    if arm.combines:
        yield f"It is {arm.combines.describe()}."
    if arm.blind:
        isolation = arm.build.command and arm.build.command.isolation
        weaker = f", with isolation {isolation}" if isolation not in (None, "sandbox") else ""
        yield f"Run blind, in {counted(arm.attempts, 'attempt')}{weaker}."
    else:
        yield "Not run blind: whoever sealed its output could see it."
    if arm.failures:
        failures = some(f"{reason} {count}" for reason, count in sorted(arm.failures.items()))
        yield from text.cautions([f"Inputs that failed, and count against it: {failures}."])


def replaced_lines(replacements: int) -> Iterator[str]:
    if replacements:
        yield from text.cautions(
            [f"Its sealed observation was replaced {counted(replacements, 'time')}, under review."]
        )


def arm_lines(arm: ArmScore | RehearsedArm, confidence: str) -> Iterator[str]:
    scopes = sorted(arm.scopes.items(), key=lambda item: not item[1].decision)
    rows = [row for name, scope in scopes for row in _rows(name, scope)]
    yield ""
    yield from text.table(_HEADER, [*rows, *_rows("all (decides nothing)", arm.aggregate)])
    yield f"low and high are Wilson bounds at confidence {confidence}."
    if arm.cases:
        yield ""
        yield from text.table(
            ("case", "scope", "label", "outcome"),
            (
                (row.case, row.scope, row.label, row.outcome + " (failed)" * bool(row.failed))
                for row in arm.cases
            ),
        )


def provenance_lines(ledger: Provenance) -> Iterator[str]:
    yield f"Ledger {ledger.id}, at event {ledger.size}"
    if ledger.trust == "checkpoint":
        yield "Pinned: it extends the checkpoint given to --trust."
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


def _rows(name: str, scope: ScopeScore | Aggregate) -> Iterator[tuple[object, ...]]:
    gates = getattr(scope, "gates", None) or {}
    yield name, "", "", "", "", getattr(scope, "decision", None) or ""
    for metric, rate in scope.metrics.items():
        gate = gates.get(metric)
        if metric == "pair_accuracy" and not rate.of and not gate:
            continue
        verdict = "pass" if gate and gate.passed else "FAIL"
        judged = f"{gate.side.replace('_', ' ')} {gate.bound}: {verdict}" if gate else ""
        bounds = [f"{bound:.6f}" if rate.of else "n/a" for bound in (rate.low, rate.high)]
        yield f"  {metric}", rate.hits, rate.of, *bounds, judged
    remarks = {
        "findings on no case": scope.unmatched_findings,
        "unlocated fixed cases": scope.counts["unlocated"],
    }
    for remark, count in remarks.items():
        if count:
            yield f"  {remark}", count, "", "", "", ""
