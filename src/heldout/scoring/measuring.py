"""Every arm on one population. Scores, replays and rehearsals all come through here."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from heldout.custody.census import Classification, Kind
from heldout.custody.terms import Terms
from heldout.projections.base import Result
from heldout.scoring import metrics, records
from heldout.scoring.cases import Labels
from heldout.scoring.comparing import Comparison, comparison_of
from heldout.scoring.explaining import Analysis, Explaining, ScoredFinding
from heldout.scoring.figures import (
    CaseOutcome,
    Figures,
    ScopeScore,
    Stratum,
    figures_of,
    scope_score,
)
from heldout.scoring.observed import Cost, Observed, Predictions, cost_of, total_cost
from heldout.scoring.records import RecordLabels

AnyLabels = Labels | RecordLabels


class MeasuredArm(NamedTuple):
    scopes: dict[str, ScopeScore]
    aggregate: Figures
    cases: list[CaseOutcome]
    cost: Cost | None
    explaining: Explaining | None
    """None for records."""


class ArmFigures(Result, frozen=True, kw_only=True):
    """What a score and a rehearsal both say of an arm."""

    scopes: dict[str, ScopeScore]
    aggregate: Figures
    analysis: Analysis | UnsetType = UNSET
    cases: list[CaseOutcome] | UnsetType = UNSET
    findings: list[ScoredFinding] | UnsetType | None = UNSET
    """None for an arm with none of its own: verdicts, predictions or a vote."""


def shown(arm: MeasuredArm, terms: Terms, *, cases: bool, findings: bool) -> ArmFigures:
    explaining = arm.explaining
    return ArmFigures(
        scopes=arm.scopes,
        aggregate=arm.aggregate,
        analysis=explaining.analysis() if explaining and terms.has_ladder else UNSET,
        cases=arm.cases if cases else UNSET,
        findings=(explaining.findings() if explaining else None) if findings else UNSET,
    )


class Measured(NamedTuple):
    arms: dict[str, MeasuredArm]
    comparison: Comparison | None


def measure(
    terms: Terms, kind: Kind, labels: AnyLabels, observed: Mapping[str, Observed], *, decide: bool
) -> Measured:
    """Each observed arm, and each combined arm whose components all are."""
    predicted = {arm: own for arm, own in observed.items() if isinstance(own, Predictions)}
    explaining: dict[str, Explaining] = {}
    if isinstance(kind, Classification):
        assert isinstance(labels, RecordLabels)
        tallied = {arm: records.tallied(kind, labels, own) for arm, own in predicted.items()}
    else:
        assert isinstance(labels, Labels)
        found = {arm: own for arm, own in observed.items() if not isinstance(own, Predictions)}
        each = metrics.tallied(terms, kind, labels, found)
        tallied = {arm: own.tallied for arm, own in each.items()}
        explaining = {arm: own.explaining for arm, own in each.items()}
    costs = {arm: cost_of(own) for arm, own in observed.items()}
    for arm, combination in (terms.combined or {}).items():
        costs[arm] = total_cost([costs.get(part) for part in combination.components()])
    arms = {
        arm: MeasuredArm(
            {
                scope: scope_score(
                    terms, arm, scope, tally, claimed=decide and scope in terms.scopes
                )
                for scope, tally in own.scopes.items()
            },
            figures_of(terms, arm, Stratum(None), own.aggregate, judged=False),
            own.cases,
            costs[arm],
            explaining.get(arm),
        )
        for arm, own in tallied.items()
    }
    return Measured(arms, comparison_of(terms, tallied, costs))
