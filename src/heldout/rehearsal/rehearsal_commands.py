"""The commands `rehearse` and `budget`, which score and time arms on development data."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from msgspec import UNSET
from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.custody.plans.readiness import rehearsal_for
from heldout.errors import BadInput, format_count
from heldout.running.run_commands import Arms, Clones
from heldout.scoring.score import Score
from heldout.terminal import source_options, text
from heldout.terminal.analysis_text import readiness_lines
from heldout.terminal.command import CommandOutput, PerCase, assignments
from heldout.terminal.proposal_text import omission_lines
from heldout.terminal.score_text import arm_lines, comparison_lines
from heldout.terminal.source_options import PerFinding, Sarif

if TYPE_CHECKING:
    from heldout.rehearsal.rehearse import Rehearsal
    from heldout.rehearsal.stages import StageResult


def rehearse_command(
    ledger: Connection,
    plan: Annotated[str, typer.Argument(metavar="PLAN-FILE", help="The plan, in TOML.")],
    path: source_options.CasesPath,
    arm: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE-OR-FOLDER", help="An arm's output. Repeatable."),
    ] = None,
    clones: Annotated[
        str | None, typer.Option(metavar="DIR", help="Run the other arms, on these clones.")
    ] = None,
    stage: Annotated[
        str | None,
        typer.Option(
            metavar="[ARM/]STAGE", help="Judge it as this readiness stage, and record it."
        ),
    ] = None,
    jobs: source_options.Jobs = None,
    cases: PerCase = False,
    findings: PerFinding = False,
    sarif: Sarif = None,
    form: source_options.Format = "csv",
    families: source_options.FamilyTable = None,
    repository: source_options.Repository = None,
    commit: source_options.Commit = None,
    ecosystem: source_options.Ecosystem = None,
    family: source_options.Family = None,
    cwe: source_options.Cwe = None,
    slice: source_options.Slice = None,
    distinct_from: source_options.DistinctFrom = None,
    literal_class: source_options.LiteralClass = None,
    drop_column: source_options.DropColumn = None,
    keep_column: source_options.KeepColumn = None,
    root: source_options.Root = None,
    case_column: source_options.CaseColumn = "case",
    flagged_column: source_options.FlaggedColumn = "flagged",
) -> CommandOutput:
    """Score development data, with no decisions. Refuses cases that the ledger holds out."""
    from heldout.kinds.sources import Cases, Output
    from heldout.rehearsal import rehearse

    if not (arm or clones):
        raise BadInput("usage", "There is nothing to score.", "Give --arm NAME=FILE, or --clones.")
    filling = repository, commit, ecosystem, family, cwe, slice
    source = Cases(
        path,
        form,
        families,
        *filling,
        distinct_from=tuple(distinct_from or ()),
        literal_classes=tuple(literal_class or ()),
        drop_columns=tuple(drop_column or ()),
        keep_columns=tuple(keep_column or ()),
    )
    outputs = {
        name: Output(file, root, case_column, flagged_column)
        for name, file in assignments(arm, "--arm").items()
    }
    options: dict[str, Any] = {"cases": cases, "findings": findings or bool(sarif)}
    options |= {"clones": clones, "jobs": jobs}
    if stage:
        from heldout.rehearsal.stages import rehearse_stage

        staged = rehearse_stage(ledger, plan, source, stage, outputs, **options)
        staged = saving(staged, sarif, findings)
        return CommandOutput(staged, _stage_lines(staged, plan), 0 if staged.passed else 1)
    result = rehearse.rehearse(plan, source, outputs, ledger=ledger, **options)
    result = saving(result, sarif, findings)

    def lines() -> Iterator[str]:
        size = format_count(result.census.cases, "case")
        yield text.Heading(f"A rehearsal on {size}. It decides nothing.")
        if not result.ledger:
            yield f"No ledger is at {ledger.location}, so these cases may be held out elsewhere."
        yield from _measured_lines(result)
        yield from text.then("heldout freeze NAME CASES", "with cases that development never saw")

    return CommandOutput(result, lines())


def _measured_lines(result: "Rehearsal") -> Iterator[str]:
    yield from omission_lines(result.left_out)
    for name, measured in result.arms.items():
        yield from ("", text.Heading(f"Arm {name}"))
        yield from arm_lines(measured, result.confidence)
    yield from comparison_lines(result.comparison)


def _stage_lines(result: "StageResult", plan: str) -> Iterator[str]:
    style, ending = (text.Heading, "passed") if result.passed else (text.Failure, "failed")
    yield style(f"{result.arm} {ending} the stage {result.stage}, at event {result.position}.")
    yield from _measured_lines(result)
    yield from readiness_lines(result.readiness)
    if result.influence:
        yield f"The proposal {result.influence} records that these cases influenced development."
    left = (f"heldout {rehearsal_for(s)}" for s in result.readiness if s.state != "passed")
    yield from text.then(next(left, f"heldout plan {shlex.quote(plan)}"))


def budget(
    ledger: Connection,
    plan: Annotated[str, typer.Argument(metavar="PLAN.toml", help="A plan file with commands.")],
    path: source_options.CasesPath,
    clones: Clones,
    percentile: Annotated[float, typer.Option(help="The share to be on time, of 100.")] = 95,
    arms: Arms = None,
    jobs: source_options.Jobs = None,
    form: source_options.Format = "csv",
    repository: source_options.Repository = None,
    commit: source_options.Commit = None,
    ecosystem: source_options.Ecosystem = None,
) -> CommandOutput:
    """Time the arms on development cases, and give a budget for each size of input."""
    from heldout.kinds.sources import Cases
    from heldout.rehearsal import rehearse

    cases = Cases(path, form, None, repository, commit, ecosystem)
    found = rehearse.budget(
        plan, cases, clones=clones, percentile=percentile, arms=arms or (), jobs=jobs, ledger=ledger
    )

    def lines() -> Iterator[str]:
        for name, arm in found.arms.items():
            yield text.Row(f'[arms."{name}".on_time]')
            for size, row in arm.on_time.items():
                basis = f"percentile {percentile:g} of {format_count(row.runs, 'run')}"
                known = f"{size} = {row.seconds}  # {basis}"
                yield text.Row(known if row.seconds else f"# {size}: too many failed for {basis}")
            peaks = f"The longest took {arm.longest} s, and the largest {arm.memory_mb} MB."
            yield text.Row(f"# {peaks} Not completed: {arm.not_completed}.")

    notes = text.then(
        f"heldout plan {shlex.quote(plan)} --check", "with those lines, and an on_time_rate gate"
    )
    return CommandOutput(found, lines(), notes=notes)


Scored = TypeVar("Scored", bound="Score | Rehearsal")


def saving(result: Scored, sarif: str | None, findings: bool) -> Scored:
    """Write the findings to the file `sarif`, then drop them unless `findings` is true."""
    if sarif:
        from heldout.rehearsal.inspect_output import write_sarif

        write_sarif(result.arms, sarif)
        for name in () if findings else result.arms:
            result.arms[name] = replace(result.arms[name], findings=UNSET)  # type: ignore[assignment]
    return result
