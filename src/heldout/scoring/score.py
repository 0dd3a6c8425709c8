"""Computes the score of a spent plan from its released labels and observations."""

from collections import Counter
from itertools import chain

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from heldout.custody.model import Amendment, Visibility
from heldout.custody.plans.arms import Arm, CombinedArm
from heldout.custody.plans.plan_cautions import AuthorizationBlocker, list_authorization_blockers
from heldout.custody.plans.readiness import StageReadiness, list_stage_readiness
from heldout.custody.populations.kinds import is_pilot
from heldout.custody.reservations.lineage import list_shaped_files
from heldout.custody.reviews.review_policy import get_review_policy
from heldout.custody.runs.leases import RUNS
from heldout.custody.runs.outcomes import RunReason
from heldout.errors import Invalid, Untrusted
from heldout.ledger.chain import DAMAGED_COPY_ADVICE, View
from heldout.ledger.encoding import digest, encode
from heldout.ledger.events import ReadArtifact
from heldout.ledger.pins import Pin
from heldout.ledger.state import get_stream_version
from heldout.projections.arm_history import COMPARISON_KEY, FindVerdicts, get_recorded_verdicts
from heldout.projections.claims import ArmClaim, describe_unit_caveat, make_arm_claim
from heldout.projections.releases import PlanParts, require_released_plan
from heldout.projections.signers import Provenance, get_ledger_provenance
from heldout.scoring.comparison import ArmComparison
from heldout.scoring.kind_scoring import PopulationLabels, load_scoring
from heldout.scoring.measurement import (
    ArmFigures,
    ArmMeasurement,
    Measurement,
    ScoringContext,
    measure_arms,
    select_arm_figures,
)
from heldout.scoring.observed import Cost
from heldout.scoring.openings import read_labels, read_observation, require_complete
from heldout.scoring.score_table import ScoreTable
from heldout.scoring.units import LinkedRepos


class ArmScore(ArmFigures, frozen=True, kw_only=True):
    build: Arm
    replacements: int
    """How often the sealed observation was replaced before admission."""
    blind: bool
    """Whether `heldout run` made the arm's output unseen, as opposed to a person sealing it."""
    attempts: int
    failures: dict[RunReason, int]
    """The number of inputs on which the arm's blind run failed, by reason."""
    failed_cases: int
    """The number of cases on inputs where the arm failed, or in files that it could not read."""
    combines: CombinedArm | None
    cost: Cost | None
    shaped: list[str]
    """The arm's files that this population influenced. Any such file bars authorization."""
    claim: ArmClaim | UnsetType = UNSET
    """What a GO for this arm claims. Scoring version 1 has no claim."""


class Score(ScoreTable, frozen=True):
    plan: str
    plan_digest: str
    population: str
    labels: Visibility
    pilot: bool
    reviewed: bool
    confidence: str
    registered_at: int
    spent_at: int | None
    inputs_handed_out: bool
    bars: list[AuthorizationBlocker]
    """The reasons why even a GO would authorize nothing."""
    arms: dict[str, ArmScore]
    comparison: ArmComparison | None
    readiness: list[StageReadiness]
    ledger: Provenance
    amendment: Amendment | UnsetType = UNSET


def compute_score(
    view: View,
    plan: str,
    pin: Pin | None = None,
    *,
    cases: bool = False,
    findings: bool = False,
    find_verdicts: FindVerdicts = get_recorded_verdicts,
) -> Score:
    release = require_released_plan(view.state, plan)
    measured = remeasure_and_verify(release, view.read_artifact)
    if isinstance(measured, Invalid):
        raise measured
    terms, population = release.plan.terms, release.population
    arms, sources, tries = {}, measured.sources, release.plan.tries
    for arm, result in measured.arms.items():
        figures = select_arm_figures(result, terms, cases=cases, findings=findings)
        arms[arm] = _make_arm_score(view, release, arm, result, figures)
        if terms.scoring > 1:
            holds_for = describe_unit_caveat(terms, sources.default_unit == "case", sources.number)
            claim = make_arm_claim(view.state, terms, arm, tries, holds_for, find_verdicts)
            arms[arm] = replace(arms[arm], claim=claim)
    return Score(
        plan=plan,
        plan_digest=terms.digest(),
        population=population.name,
        labels=population.visibility,
        pilot=is_pilot(population.census),
        reviewed=not get_review_policy(view.state).solo,
        confidence=terms.confidence,
        registered_at=release.plan.registered_at,
        spent_at=population.spent_at,
        inputs_handed_out=bool(get_stream_version(view.state, f"inputs/{plan}")),
        bars=list_authorization_blockers(view.state, population, terms),
        arms=arms,
        comparison=measured.comparison,
        readiness=list_stage_readiness(view.state, terms),
        ledger=get_ledger_provenance(view, pin),
        amendment=release.plan.amendment or UNSET,
    )


def _make_arm_score(
    view: View, release: PlanParts, arm: str, result: ArmMeasurement, figures: ArmFigures
) -> ArmScore:
    terms = release.plan.terms
    names = terms.list_component_arms(arm)
    sealed = [release.observations[name] for name in names]
    runs = (view.state.get(RUNS, f"{terms.name}/{name}") for name in names)
    counts = sum((Counter(run.counts) for run in runs if run), Counter[RunReason]())
    return ArmScore(
        build=terms.resolve_arm_build(arm),
        replacements=sum(part.replacements for part in sealed),
        blind=all(part.results for part in sealed),
        attempts=max(part.attempts for part in sealed),
        failures={reason: count for reason, count in counts.items() if reason != "reported"},
        failed_cases=sum(bool(row.failed) for row in result.cases),
        combines=(terms.combined or {}).get(arm),
        cost=result.cost,
        shaped=list_shaped_files(view.state, terms, arm),
        **asdict(figures),
    )


def measure_release(
    release: PlanParts, read: ReadArtifact, *, counts_units: bool = False, further_links: int = 0
) -> Measurement | Invalid:
    """Measure each arm of a spent plan, or return the `Invalid` error that prevents that.

    With `counts_units`, a plan of scoring version 1 gets the intervals of a new plan.
    `further_links` is the number of links between its repositories that the spend did not record.
    """
    terms, population = release.plan.terms, release.population
    scoring = load_scoring(population.kind)
    try:
        labels = read_labels(
            read(population.labels.commitment), population.name, population.kind, population.census
        )
        ids = {case.id for case in labels.cases}
        inputs = scoring.list_inputs(labels)
        _require_known_repositories(release.plan.linked, labels)
        observed = {}
        for arm, sealed in release.observations.items():
            observed[arm] = read_observation(
                read(sealed.findings.commitment), terms.name, arm, population.kind
            )
            require_complete(observed[arm], arm, sealed, terms, population.kind, inputs, ids)
    except Invalid as invalid:
        return invalid
    linked: LinkedRepos = release.plan.linked
    if further_links:
        linked = scoring.assume_worst_links(labels, linked, further_links)
    standard = ScoringContext(release.plan.tries, linked, counts_units)
    return measure_arms(terms, population.kind, labels, observed, standard, decide=True)


def _require_known_repositories(linked: LinkedRepos, labels: PopulationLabels) -> None:
    if linked and not {case.group for case in labels.cases}.issuperset(chain(*linked)):
        message = "The spend joins repositories that the population does not have."
        raise Invalid("links_contradicted", message, "Whoever spent it must explain.")


def extract_verdicts(measured: Measurement | Invalid) -> dict[str, dict[str, bool]] | None:
    if isinstance(measured, Invalid):
        return None
    verdicts = {
        arm: {name: row.decision == "GO" for name, row in result.scopes.items() if row.decision}
        for arm, result in measured.arms.items()
    }
    if compared := measured.comparison:
        is_cheap_enough = not compared.lower_cost or compared.lower_cost.passed
        verdicts[compared.candidate][COMPARISON_KEY] = compared.non_inferior and is_cheap_enough
    return verdicts


def compute_result_digest(measured: Measurement | Invalid) -> str | None:
    """Digest only outcomes, rungs and verdicts, so that reports can grow without changing it."""
    if isinstance(measured, Invalid):
        return None
    covered = {
        arm: {
            "cases": [
                (row.case, row.outcome, *(row.alarms or ()), *filter(None, [row.rung]))
                for row in result.cases
            ],
            "decisions": {
                name: row.decision for name, row in result.scopes.items() if row.decision
            },
        }
        for arm, result in measured.arms.items()
    }
    return digest(encode(covered))


def remeasure_and_verify(release: PlanParts, read: ReadArtifact) -> Measurement | Invalid:
    """Measure a spent plan again, and raise `Untrusted` if the ledger recorded another result."""
    measured = measure_release(release, read)
    verdicts_match = release.plan.verdicts in (None, extract_verdicts(measured))
    if compute_result_digest(measured) != release.plan.result or not verdicts_match:
        raise Untrusted(
            "result_mismatch",
            f"The plan.released event of {release.plan.terms.name} records a result "
            "that its labels and observations do not give.",
            DAMAGED_COPY_ADVICE,
        )
    return measured
