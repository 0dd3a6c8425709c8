"""Measures every arm on one population, for a score, a replay or a rehearsal."""

from collections.abc import Mapping, Set
from functools import partial
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import Tries, confidence_for
from heldout.custody.populations.kinds import Kind
from heldout.projections.results import Result
from heldout.scoring.comparison import Comparison, comparison_of
from heldout.scoring.figures import CaseOutcome, Figures, Judge, ScopeScore, Stratum
from heldout.scoring.finding_details import Analysis, ScoredFinding, Slips
from heldout.scoring.kind_scoring import AnyLabels, FindingDetails, load_scoring
from heldout.scoring.observed import Cost, Observed, is_favoured_baseline, total_cost
from heldout.scoring.tallies import Tally
from heldout.scoring.units import Linked, Sources


class MeasuredArm(NamedTuple):
    scopes: dict[str, ScopeScore]
    aggregate: Figures
    cases: list[CaseOutcome]
    cost: Cost | None
    details: FindingDetails | None
    slips: Slips | None
    tallies: dict[str, Tally]


class ArmFigures(Result, frozen=True, kw_only=True):
    """The results for one arm that a score and a rehearsal both report."""

    scopes: dict[str, ScopeScore]
    aggregate: Figures
    analysis: Analysis | UnsetType = UNSET
    slips: Slips | UnsetType = UNSET
    cases: list[CaseOutcome] | UnsetType = UNSET
    findings: list[ScoredFinding] | UnsetType | None = UNSET
    """The arm's findings. None if it gives only verdicts, predictions or a vote."""


def shown(arm: MeasuredArm, terms: Terms, *, cases: bool, findings: bool) -> ArmFigures:
    details = arm.details
    return ArmFigures(
        scopes=arm.scopes,
        aggregate=arm.aggregate,
        analysis=details.analysis() if details and terms.has_ladder else UNSET,
        slips=arm.slips or UNSET,
        cases=arm.cases if cases else UNSET,
        findings=(details.findings() if details else None) if findings else UNSET,
    )


class Measured(NamedTuple):
    arms: dict[str, MeasuredArm]
    comparison: Comparison | None
    sources: Sources


class Standard(NamedTuple):
    """The ledger's facts that affect a plan's scoring: earlier tries and linked repositories."""

    tries: Tries | None = None
    linked: Linked = ()
    counts_units: bool = False
    """Whether to count independent units even under scoring version 1."""


def make_judge(
    terms: Terms, context: Standard, sources: Sources, arm: str, scope: str | None
) -> Judge:
    unit = sources.default_unit if terms.scoring > 1 or context.counts_units else None
    return Judge(terms, arm, confidence_for(terms, context.tries, arm, scope), unit)


def measure(
    terms: Terms,
    kind: Kind,
    labels: AnyLabels,
    observed: Mapping[str, Observed],
    context: Standard,
    *,
    decide: bool,
) -> Measured:
    tallies, sources = load_scoring(kind).tally(terms, labels, observed, context.linked)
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
        cost = _cost(terms, observed, arm)
        arms[arm] = MeasuredArm(
            scopes, aggregate, tallied.cases, cost, details, slips, tallied.scopes
        )
    costs = {arm: _compared_cost(terms, observed, arm) for arm in arms}
    return Measured(arms, comparison_of(terms, tallies, costs, judge_of), sources)


def _cost(
    terms: Terms, observed: Mapping[str, Observed], arm: str, leaving_out: Set[str] = frozenset()
) -> Cost | None:
    parts = [observed[part].get_cost(leaving_out) for part in terms.components(arm)]
    return parts[0] if arm in observed else total_cost(parts)


def _compared_cost(terms: Terms, observed: Mapping[str, Observed], arm: str) -> Cost | None:
    """Return an arm's cost. A baseline's leaves out the inputs on which either arm failed."""
    if not (terms.compare and terms.compare.baseline == arm):
        return _cost(terms, observed, arm)
    parts = *terms.components(arm), *terms.components(terms.compare.candidate)
    outputs = [observed[part] for part in parts if part in observed]
    failed = set[str]()
    if is_favoured_baseline(terms, arm, observed) or any(
        output.has_excused_fault() for output in outputs
    ):
        failed.update(*(output.list_failed_inputs() for output in outputs))
    return _cost(terms, observed, arm, failed)
