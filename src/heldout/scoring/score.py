"""Computes the score of a spent plan from its released labels and observations."""

from collections import Counter
from itertools import chain

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from heldout.custody.model import Amendment, Visibility
from heldout.custody.plans.arms import Arm, Combination
from heldout.custody.plans.plan_cautions import Bar, unauthorizing
from heldout.custody.plans.readiness import Readiness, readiness_of
from heldout.custody.populations.kinds import is_pilot
from heldout.custody.reservations.lineage import shaped_files
from heldout.custody.reviews.review_policy import policy_of
from heldout.custody.runs.leases import RUNS
from heldout.custody.runs.outcomes import Reason
from heldout.errors import Invalid, Untrusted
from heldout.ledger.chain import GET_A_SOUND_COPY, View
from heldout.ledger.encoding import digest, encode
from heldout.ledger.events import ReadArtifact
from heldout.ledger.pins import Pin
from heldout.ledger.state import version_of
from heldout.projections.arm_history import COMPARISON, FindVerdicts, get_recorded_verdicts
from heldout.projections.claims import ArmClaim, describe_units, make_claim
from heldout.projections.releases import Release, release_of
from heldout.projections.signers import Provenance, provenance
from heldout.scoring.comparison import Comparison
from heldout.scoring.kind_scoring import AnyLabels, load_scoring
from heldout.scoring.measurement import ArmFigures, Measured, MeasuredArm, Standard, measure, shown
from heldout.scoring.observed import Cost
from heldout.scoring.openings import read_labels, read_observation, require_whole
from heldout.scoring.score_table import ScoreTable
from heldout.scoring.units import Linked


class ArmScore(ArmFigures, frozen=True, kw_only=True):
    build: Arm
    replacements: int
    """How often the sealed observation was replaced before admission."""
    blind: bool
    """Whether `heldout run` made the arm's output unseen, as opposed to a person sealing it."""
    attempts: int
    failures: dict[Reason, int]
    """The number of inputs on which the arm's blind run failed, by reason."""
    failed_cases: int
    """The number of cases on inputs where the arm failed, or in files that it could not read."""
    combines: Combination | None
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
    bars: list[Bar]
    """The reasons why even a GO would authorize nothing."""
    arms: dict[str, ArmScore]
    comparison: Comparison | None
    readiness: list[Readiness]
    ledger: Provenance
    amendment: Amendment | UnsetType = UNSET


def score_of(
    view: View,
    plan: str,
    pin: Pin | None = None,
    *,
    cases: bool = False,
    findings: bool = False,
    find_verdicts: FindVerdicts = get_recorded_verdicts,
) -> Score:
    release = release_of(view.state, plan)
    measured = remeasured(release, view.read_artifact)
    if isinstance(measured, Invalid):
        raise measured
    terms, population = release.plan.terms, release.population
    arms, sources, tries = {}, measured.sources, release.plan.tries
    for arm, result in measured.arms.items():
        figures = shown(result, terms, cases=cases, findings=findings)
        arms[arm] = _arm_score(view, release, arm, result, figures)
        if terms.scoring > 1:
            holds_for = describe_units(terms, sources.default_unit == "case", sources.number)
            claim = make_claim(view.state, terms, arm, tries, holds_for, find_verdicts)
            arms[arm] = replace(arms[arm], claim=claim)
    return Score(
        plan=plan,
        plan_digest=terms.digest(),
        population=population.name,
        labels=population.visibility,
        pilot=is_pilot(population.census),
        reviewed=not policy_of(view.state).solo,
        confidence=terms.confidence,
        registered_at=release.plan.registered_at,
        spent_at=population.spent_at,
        inputs_handed_out=bool(version_of(view.state, f"inputs/{plan}")),
        bars=unauthorizing(view.state, population, terms),
        arms=arms,
        comparison=measured.comparison,
        readiness=readiness_of(view.state, terms),
        ledger=provenance(view, pin),
        amendment=release.plan.amendment or UNSET,
    )


def _arm_score(
    view: View, release: Release, arm: str, result: MeasuredArm, figures: ArmFigures
) -> ArmScore:
    terms = release.plan.terms
    names = terms.components(arm)
    sealed = [release.observations[name] for name in names]
    runs = (view.state.get(RUNS, f"{terms.name}/{name}") for name in names)
    counts = sum((Counter(run.counts) for run in runs if run), Counter[Reason]())
    return ArmScore(
        build=terms.build_of(arm),
        replacements=sum(part.replacements for part in sealed),
        blind=all(part.results for part in sealed),
        attempts=max(part.attempts for part in sealed),
        failures={reason: count for reason, count in counts.items() if reason != "reported"},
        failed_cases=sum(bool(row.failed) for row in result.cases),
        combines=(terms.combined or {}).get(arm),
        cost=result.cost,
        shaped=shaped_files(view.state, terms, arm),
        **asdict(figures),
    )


def measured_release(
    release: Release, read: ReadArtifact, *, counts_units: bool = False, further_links: int = 0
) -> Measured | Invalid:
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
        _require_known(release.plan.linked, labels)
        observed = {}
        for arm, sealed in release.observations.items():
            observed[arm] = read_observation(
                read(sealed.findings.commitment), terms.name, arm, population.kind
            )
            require_whole(observed[arm], arm, sealed, terms, population.kind, inputs, ids)
    except Invalid as invalid:
        return invalid
    linked: Linked = release.plan.linked
    if further_links:
        linked = scoring.assume_links(labels, linked, further_links)
    standard = Standard(release.plan.tries, linked, counts_units)
    return measure(terms, population.kind, labels, observed, standard, decide=True)


def _require_known(linked: Linked, labels: AnyLabels) -> None:
    if linked and not {case.group for case in labels.cases}.issuperset(chain(*linked)):
        message = "The spend joins repositories that the population does not have."
        raise Invalid("links_contradicted", message, "Whoever spent it must explain.")


def verdicts_of(measured: Measured | Invalid) -> dict[str, dict[str, bool]] | None:
    if isinstance(measured, Invalid):
        return None
    verdicts = {
        arm: {name: row.decision == "GO" for name, row in result.scopes.items() if row.decision}
        for arm, result in measured.arms.items()
    }
    if compared := measured.comparison:
        is_cheap_enough = not compared.lower_cost or compared.lower_cost.passed
        verdicts[compared.candidate][COMPARISON] = compared.non_inferior and is_cheap_enough
    return verdicts


def result_digest(measured: Measured | Invalid) -> str | None:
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


def remeasured(release: Release, read: ReadArtifact) -> Measured | Invalid:
    """Measure a spent plan again, and raise `Untrusted` if the ledger recorded another result."""
    measured = measured_release(release, read)
    verdicts_match = release.plan.verdicts in (None, verdicts_of(measured))
    if result_digest(measured) != release.plan.result or not verdicts_match:
        raise Untrusted(
            "result_mismatch",
            f"The plan.released event of {release.plan.terms.name} records a result "
            "that its labels and observations do not give.",
            GET_A_SOUND_COPY,
        )
    return measured
