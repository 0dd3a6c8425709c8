"""Record a readiness stage: a rehearsal that passes or fails, tied to the arm's files."""

from collections.abc import Mapping

from msgspec.structs import astuple

from heldout.client.connection import Connection
from heldout.config.readers import PlanSource, read_plan
from heldout.custody.plans.metrics import Metric
from heldout.custody.plans.readiness import (
    REHEARSED_CASES,
    Reached,
    Readiness,
    StageRehearsed,
    bases_of,
    readiness_of,
    require_prerequisites,
)
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Unit
from heldout.errors import BadInput, format_list
from heldout.kinds.kind_intake import load_intake
from heldout.kinds.plain_paths import as_cases
from heldout.kinds.sources import CaseFormat, Cases, Output
from heldout.paths import PathName
from heldout.rehearsal.rehearse import (
    Rehearsal,
    development,
    measure_development,
    rehearsal_of,
)
from heldout.scoring.tallies import Trials


class StageResult(Rehearsal, frozen=True):
    arm: str
    stage: str
    passed: bool
    position: int
    readiness: list[Readiness]
    """The state of every stage of the plan, after this stage was recorded."""
    influence: str | None
    """The proposal to record that these cases influenced development, on their first use."""


def rehearse_stage(
    ledger: Connection,
    plan: PlanSource,
    source: PathName | Cases,
    stage: str,
    arms: Mapping[str, PathName | Output] | None = None,
    *,
    format: CaseFormat | None = None,
    clones: PathName | None = None,
    jobs: int | None = None,
    cases: bool = False,
    findings: bool = False,
) -> StageResult:
    """Rehearse a readiness stage (STAGE or ARM/STAGE), and record the result. Check `passed`.

    An arm with a command is run on `clones`. For any other, give its output in `arms`.
    """
    terms = read_plan(plan)
    arm, name = _named(terms, stage)
    planned, basis = terms.arms[arm], bases_of(terms, arm)[name]
    is_run, is_given = clones is not None and not arms, clones is None and [*(arms or ())] == [arm]
    if not (is_run if planned.command else is_given):
        advice = "Give --clones DIR alone." if planned.command else f"Give --arm {arm}=FILE alone."
        message = "A stage must run an arm that has a command, and needs the output of any other."
        raise BadInput("usage", message, advice)
    reader = ledger.begin(ledger.view())
    reader.require(StageRehearsed.recorded_by, None, "record a stage")
    require_prerequisites(reader.state, arm, basis)
    alone = Terms(
        *(terms.name, terms.population, terms.scopes, False, terms.match, basis.gates),
        *(terms.confidence, {arm: planned}, terms.scoring),
        unit=terms.unit,
        gate_units=(planned.stages or {})[name].gate_units,
    )
    with as_cases(source, format) as source:
        data = development(
            ledger, plan, source, alone, reversal=(planned.stages or {})[name].reversal
        )
    measured = measure_development(data, arms or {}, clones, jobs, decide=True)
    done = rehearsal_of(data, measured, cases=cases, findings=findings)
    reached = tuple(
        _reached(scope, metric, tally.trials[metric], (figures.units or {})[metric].unit)
        for scope, figures in done.arms[arm].scopes.items()
        for tally in [measured.arms[arm].tallies[scope]]
        for metric in figures.metrics
        if scope in basis.scopes and metric in basis.gates
    )
    intake, manifest = load_intake(data.built.kind), data.built.manifest
    cases_digest = intake.digest_development_set(data.built.labels, manifest)
    event, influence = StageRehearsed(arm, name, basis, cases_digest, reached), None
    # Otherwise the very cases that a stage was passed on could be frozen, and authorize.
    if not reader.state.get(REHEARSED_CASES, cases_digest):
        proposal = intake.propose_influence(ledger, source, manifest, f"the stage {arm}/{name}")
        influence = proposal.proposal if proposal else None
    commit = ledger.commit(lambda _: [event])
    assert commit
    stages = readiness_of(ledger.view().state, terms)
    return StageResult(
        *astuple(done), arm, name, event.passed(), commit.position, stages, influence
    )  # type: ignore[call-arg]


def _reached(scope: str, metric: Metric, trials: Trials, unit: Unit) -> Reached:
    sample = trials.sample(unit)
    units = tuple(sorted((size, hits, count) for (size, hits), count in sample.units.items()))
    return Reached(
        scope, metric, sample.hits, sample.cases, unit, units, sample.alike, sample.frame
    )


def _named(terms: Terms, stage: str) -> tuple[str, str]:
    known = [(arm, name) for arm, build in terms.arms.items() for name in build.stages or ()]
    matches = [pair for pair in known if stage in (pair[1], "/".join(pair))]
    if len(matches) != 1:
        raise BadInput(
            "no_such_stage",
            f'"{stage}" does not name exactly one stage of {terms.name}, which has: '
            f"{format_list(map('/'.join, known))}.",
            "Give one of those, or add [arms.ARM.stages.STAGE] to the plan.",
        )
    return matches[0]
