"""Recording a readiness stage: a rehearsal that is judged, and bound to the arm's files."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import astuple

from heldout.custody.readiness import (
    Reached,
    Readiness,
    StageRehearsed,
    bases_of,
    readiness_of,
    require_prerequisites,
)
from heldout.custody.terms import Terms
from heldout.errors import BadInput, some
from heldout.formats.files import PathName
from heldout.formats.plan_file import read_plan
from heldout.intake.sources import Cases, Output
from heldout.ledger.records import digest, encode
from heldout.operations.access import Ledger
from heldout.operations.rehearsing import Rehearsal, development, rehearsal_of


class StageResult(Rehearsal, frozen=True):
    arm: str
    stage: str
    passed: bool
    position: int
    readiness: list[Readiness]
    """Of every stage of the plan, after this one."""


def rehearse_stage(
    ledger: Ledger,
    plan: PathName,
    source: Cases,
    stage: str,
    arms: Mapping[str, Output] | None = None,
    *,
    clones: PathName | None = None,
    jobs: int | None = None,
    cases: bool = False,
    findings: bool = False,
) -> StageResult:
    """Rehearse one stage, STAGE or ARM/STAGE, and record how it ended. Check `passed`.

    An arm with a command is run on `clones`. For any other, give its output in `arms`.
    """
    terms = read_plan(Path(plan))
    arm, name = _named(terms, stage)
    planned, basis = terms.arms[arm], bases_of(terms, arm)[name]
    if (clones is not None, [*(arms or ())]) != ((True, []) if planned.command else (False, [arm])):
        advice = "Give --clones DIR alone." if planned.command else f"Give --arm {arm}=FILE alone."
        message = "A stage runs an arm that has a command, so that its files made the output."
        raise BadInput("usage", message, advice)
    reader = ledger.writing(ledger.view())
    reader.require(StageRehearsed.recorded_by, None, "record a stage")
    require_prerequisites(reader.state, arm, basis)
    alone = Terms(
        *(terms.name, terms.population, terms.scopes, False, terms.match, basis.gates),
        *(terms.confidence, {arm: planned}, terms.scoring),
    )
    data = development(ledger, plan, source, alone, reversal=(planned.stages or {})[name].reversal)
    done = rehearsal_of(data, arms or {}, clones, jobs, cases=cases, findings=findings, decide=True)
    reached = tuple(
        Reached(scope, metric, rate.hits, rate.of)
        for scope, own in done.arms[arm].scopes.items()
        for metric, rate in own.metrics.items()
        if scope in basis.scopes and metric in basis.gates
    )
    listed = digest(encode(sorted((case.name, case.label) for case in data.built.labels.cases)))
    event = StageRehearsed(arm, name, basis, listed, reached)
    commit = ledger.commit(lambda _: [event])
    assert commit
    now = readiness_of(ledger.view().state, terms)
    return StageResult(*astuple(done), arm, name, event.passed(), commit.position, now)  # type: ignore[call-arg]


def _named(terms: Terms, stage: str) -> tuple[str, str]:
    known = [(arm, name) for arm, own in terms.arms.items() for name in own.stages or ()]
    meant = [pair for pair in known if stage in (pair[1], "/".join(pair))]
    if len(meant) != 1:
        raise BadInput(
            "no_such_stage",
            f'"{stage}" is not one stage of {terms.name}, which has: {some(map("/".join, known))}.',
            "Give one of those, or add [arms.ARM.stages.STAGE] to the plan.",
        )
    return meant[0]
