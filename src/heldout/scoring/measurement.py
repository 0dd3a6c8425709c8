"""Measures every arm on one population, for a score, a replay or a rehearsal."""

from collections.abc import Mapping, Set
from functools import partial
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import EarlierTries, compute_confidence
from heldout.custody.populations.kinds import Kind
from heldout.projections.results import Result
from heldout.scoring.comparison import ArmComparison, compare_arms
from heldout.scoring.figures import CaseOutcome, Figures, GateJudge, ScopeScore, Stratum
from heldout.scoring.finding_details import FindingAnalysis, NearMissSummary, ScoredFinding
from heldout.scoring.kind_scoring import FindingDetails, PopulationLabels, load_scoring
from heldout.scoring.observed import ArmOutput, Cost, is_favoured_baseline, sum_costs
from heldout.scoring.tallies import Tally
from heldout.scoring.units import CaseSources, LinkedRepos


class ArmMeasurement(NamedTuple):
    scopes: dict[str, ScopeScore]
    aggregate: Figures
    cases: list[CaseOutcome]
    cost: Cost | None
    details: FindingDetails | None
    slips: NearMissSummary | None
    tallies: dict[str, Tally]


class ArmFigures(Result, frozen=True, kw_only=True):
    """The results for one arm that a score and a rehearsal both report."""

    scopes: dict[str, ScopeScore]
    aggregate: Figures
    analysis: FindingAnalysis | UnsetType = UNSET
    slips: NearMissSummary | UnsetType = UNSET
    cases: list[CaseOutcome] | UnsetType = UNSET
    findings: list[ScoredFinding] | UnsetType | None = UNSET
    """The arm's findings. None if it gives only verdicts, predictions or a vote."""


def select_arm_figures(
    arm: ArmMeasurement, terms: Terms, *, cases: bool, findings: bool
) -> ArmFigures:
    details = arm.details
    return ArmFigures(
        scopes=arm.scopes,
        aggregate=arm.aggregate,
        analysis=details.analysis() if details and terms.has_ladder else UNSET,
        slips=arm.slips or UNSET,
        cases=arm.cases if cases else UNSET,
        findings=(details.findings() if details else None) if findings else UNSET,
    )


class Measurement(NamedTuple):
    arms: dict[str, ArmMeasurement]
    comparison: ArmComparison | None
    sources: CaseSources


class ScoringContext(NamedTuple):
    """The ledger's facts that affect a plan's scoring: earlier tries and linked repositories."""

    tries: EarlierTries | None = None
    linked: LinkedRepos = ()
    counts_units: bool = False
    """Whether to count independent units even under scoring version 1."""


def make_judge(
    terms: Terms, context: ScoringContext, sources: CaseSources, arm: str, scope: str | None
) -> GateJudge:
    unit = sources.default_unit if terms.scoring > 1 or context.counts_units else None
    return GateJudge(terms, arm, compute_confidence(terms, context.tries, arm, scope), unit)


def measure_arms(
    terms: Terms,
    kind: Kind,
    labels: PopulationLabels,
    observed: Mapping[str, ArmOutput],
    context: ScoringContext,
    *,
    decide: bool,
) -> Measurement:
    tallies, sources = load_scoring(kind).tally_arms(terms, labels, observed, context.linked)
    judge_of = partial(make_judge, terms, context, sources)
    arms = {}
    for arm, (tallied, _, _, details, slips) in tallies.items():
        scopes = {
            scope: judge_of(arm, scope).score_scope(
                scope, tally, claimed=decide and scope in terms.scopes
            )
            for scope, tally in tallied.scopes.items()
        }
        aggregate = judge_of(arm, None).make_figures(Stratum(None), tallied.aggregate, judged=False)
        cost = _compute_cost(terms, observed, arm)
        arms[arm] = ArmMeasurement(
            scopes, aggregate, tallied.cases, cost, details, slips, tallied.scopes
        )
    costs = {arm: _get_compared_cost(terms, observed, arm) for arm in arms}
    return Measurement(arms, compare_arms(terms, tallies, costs, judge_of), sources)


def _compute_cost(
    terms: Terms, observed: Mapping[str, ArmOutput], arm: str, leaving_out: Set[str] = frozenset()
) -> Cost | None:
    parts = [observed[part].get_cost(leaving_out) for part in terms.list_component_arms(arm)]
    return parts[0] if arm in observed else sum_costs(parts)


def _get_compared_cost(terms: Terms, observed: Mapping[str, ArmOutput], arm: str) -> Cost | None:
    """Return an arm's cost. A baseline's leaves out the inputs on which either arm failed."""
    if not (terms.compare and terms.compare.baseline == arm):
        return _compute_cost(terms, observed, arm)
    parts = *terms.list_component_arms(arm), *terms.list_component_arms(terms.compare.candidate)
    outputs = [observed[part] for part in parts if part in observed]
    failed = set[str]()
    if is_favoured_baseline(terms, arm, observed) or any(
        output.has_unread_file_or_failure() for output in outputs
    ):
        failed.update(*(output.list_failed_inputs() for output in outputs))
    return _compute_cost(terms, observed, arm, failed)
