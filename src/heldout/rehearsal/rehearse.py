"""Score or time arms on development data. This needs no ledger, and decides nothing."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from heldout.client.connection import Connection
from heldout.config.readers import PlanSource, describe_source, read_plan
from heldout.custody.model import require_arm
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census
from heldout.custody.populations.kinds import load_implementation
from heldout.errors import BadInput
from heldout.kinds.detection.cases.file_lists import list_files_in
from heldout.kinds.detection.matching.evidence_soundness import require_worked
from heldout.kinds.kind_intake import (
    DevelopmentSet,
    Reading,
    find_kind,
    load_intake,
    observe,
    read_files,
)
from heldout.kinds.plain_paths import as_cases, as_output
from heldout.kinds.sources import CaseFormat, Cases, Omission, Output
from heldout.paths import PathName
from heldout.scoring.comparison import Comparison
from heldout.scoring.kind_scoring import load_scoring
from heldout.scoring.measurement import ArmFigures, Measured, Standard, measure, shown
from heldout.scoring.observed import Observed
from heldout.scoring.score_table import ScoreTable

if TYPE_CHECKING:
    from heldout.running.open_runs import Budgets


class Rehearsal(ScoreTable, frozen=True):
    plan: str
    confidence: str
    census: Census
    left_out: list[Omission]
    ledger: str | None
    """The id of the ledger that was checked not to hold these cases out, if there was a ledger."""
    arms: dict[str, ArmFigures]
    comparison: Comparison | None


class Development(NamedTuple):
    """Development cases that are not held out, with the plan to rehearse on them."""

    ledger: Connection
    plan: PlanSource
    terms: Terms
    built: DevelopmentSet
    census: Census
    checked: str | None


def rehearse(
    plan: PlanSource,
    source: PathName | Cases,
    arms: Mapping[str, PathName | Output],
    *,
    format: CaseFormat | None = None,
    cases: bool = False,
    findings: bool = False,
    clones: PathName | None = None,
    jobs: int | None = None,
    ledger: Connection | None = None,
) -> Rehearsal:
    """Score development data with the readers, checks and matching of a real spend.

    `source` and `format` are as for `freeze`, and each value of `arms` is an output as for `seal`.
    With `clones`, each arm that has a command and is not among `arms` is run, in the open, and
    the paths in the output of the others are checked against their inputs' files.
    Refuses cases that `ledger` holds out. By default that is the configured one, if there is one.
    """
    with (
        as_cases(source, format) as source,
        nullcontext(ledger) if ledger else Connection() as configured,
    ):
        data = development(configured, plan, source)
    measured = measure_development(data, arms, clones, jobs, decide=False)
    return rehearsal_of(data, measured, cases=cases, findings=findings)


def measure_development(
    data: Development,
    arms: Mapping[str, PathName | Output],
    clones: PathName | None,
    jobs: int | None,
    *,
    decide: bool,
) -> Measured:
    ledger, plan, terms, built, census, _ = data
    observed: dict[str, Observed] = {}
    files_of = None
    if clones is not None and arms:
        files_of = list_files_in(clones, built.manifest.inputs).files_of
    for arm, output in arms.items():
        require_arm(terms, arm)
        output = as_output(output)
        reading = Reading(built.manifest, built.kind, census, terms, arm, files_of)
        observed[arm] = observe(read_files(output, reading), output, reading)
    left = [name for name, arm in terms.arms.items() if arm.command and name not in arms]
    if clones is not None and (left or not arms):
        from heldout.running import open_runs

        ran = open_runs.in_the_open(
            ledger, plan, terms, built.kind, built.manifest, clones, jobs, left
        )
        for arm, done in ran.items():
            observed[arm] = findings = open_runs.observed_in(done, terms.arms[arm], built.manifest)
            require_worked(findings, arm, terms)
    return measure(
        terms, built.kind, built.labels, observed, Standard(None, built.linked), decide=decide
    )


def rehearsal_of(
    data: Development, measured: Measured, *, cases: bool, findings: bool
) -> Rehearsal:
    return Rehearsal(
        plan=data.terms.name,
        confidence=data.terms.confidence,
        census=data.census,
        left_out=[*data.built.left_out],
        ledger=data.checked,
        arms={
            name: shown(arm, data.terms, cases=cases, findings=findings)
            for name, arm in measured.arms.items()
        },
        comparison=measured.comparison,
    )


def budget(
    plan: PlanSource,
    source: PathName | Cases,
    *,
    clones: PathName,
    format: CaseFormat | None = None,
    percentile: float = 95,
    arms: Sequence[str] = (),
    jobs: int | None = None,
    ledger: Connection | None = None,
) -> "Budgets":
    """Time the arms on development data, and suggest a time budget for each size of input.

    Refuses cases that `ledger` holds out, as `rehearse` does.
    """
    from heldout.running import open_runs

    if not 0 < percentile <= 100:
        raise BadInput("bad_value", f"{percentile} is not a percentile.", "Give one such as 95.")
    with (
        as_cases(source, format) as source,
        nullcontext(ledger) if ledger else Connection() as configured,
    ):
        _, _, terms, built, *_ = development(configured, plan, source)
    done = open_runs.in_the_open(
        configured, plan, terms, built.kind, built.manifest, clones, jobs, arms
    )
    budgets = {arm: open_runs.budget_of([*ran.values()], percentile) for arm, ran in done.items()}
    return open_runs.Budgets(percentile, budgets)


def development(
    ledger: Connection,
    plan: PlanSource,
    source: Cases,
    terms: Terms | None = None,
    *,
    reversal: bool = False,
) -> Development:
    """Read the development cases and the plan. `terms`, if given, replace the plan file."""
    kind = find_kind(source)
    terms = terms or read_plan(plan, rehearsal=True, default_scope=kind.only_scope)
    if terms.scopes and terms.kind_rules is not load_implementation(kind, "rules"):
        message = f"{describe_source(plan)}: its scopes do not fit the format {source.format}."
        raise BadInput("bad_plan", message, 'Only --format records goes with scopes = ["all"].')
    view = ledger.view_if_any()
    built = load_intake(kind).read_development_set(source, view, reversal=reversal)
    census = load_scoring(built.kind).take_census(built.labels)
    return Development(ledger, plan, terms, built, census, view.checkpoint.ledger if view else None)
