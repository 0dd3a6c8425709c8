"""Commands for development data."""

from collections.abc import Iterator
from typing import Annotated

import typer

from heldout.cli import sources, text
from heldout.cli.app import PerCase, Shown, assignments
from heldout.cli.custody import omission_lines
from heldout.cli.score_text import arm_lines, comparison_lines
from heldout.errors import BadInput, counted
from heldout.operations.access import Ledger


def rehearse(
    ledger: Ledger,
    plan: Annotated[str, typer.Argument(metavar="PLAN-FILE", help="The plan, in TOML.")],
    path: sources.CasesPath,
    arm: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE-OR-FOLDER", help="An arm's output. Repeatable."),
    ] = None,
    clones: Annotated[
        str | None, typer.Option(metavar="DIR", help="Run the other arms, on these clones.")
    ] = None,
    jobs: sources.Jobs = None,
    cases: PerCase = False,
    form: sources.Format = "csv",
    families: sources.FamilyTable = None,
    repository: sources.Repository = None,
    commit: sources.Commit = None,
    ecosystem: sources.Ecosystem = None,
    family: sources.Family = None,
    cwe: sources.Cwe = None,
    slice: sources.Slice = None,
    root: sources.Root = None,
    case_column: sources.CaseColumn = "case",
    flagged_column: sources.FlaggedColumn = "flagged",
) -> Shown:
    """Score development data, with no decisions. Refuses cases that the ledger holds out."""
    from heldout.intake.sources import Cases, Output
    from heldout.operations import rehearsing

    if not (arm or clones):
        raise BadInput("usage", "There is nothing to score.", "Give --arm NAME=FILE, or --clones.")
    source = Cases(path, form, families, repository, commit, ecosystem, family, cwe, slice)
    outputs = {
        name: Output(file, root, case_column, flagged_column)
        for name, file in assignments(arm, "--arm").items()
    }
    result = rehearsing.rehearse(
        plan, source, outputs, cases=cases, clones=clones, jobs=jobs, ledger=ledger
    )

    def lines() -> Iterator[str]:
        yield text.Heading(
            f"A rehearsal on {counted(result.census.cases, 'case')}. It decides nothing."
        )
        if not result.ledger:
            yield f"No ledger is at {ledger.location}, so none was asked if it holds these out."
        yield from omission_lines(result.left_out)
        for name, measured in result.arms.items():
            yield ""
            yield text.Heading(f"Arm {name}")
            yield from arm_lines(measured, result.confidence)
        yield from comparison_lines(result.comparison)
        yield from text.then("heldout freeze NAME CASES", "with cases that development never saw")

    return Shown(result, lines())


def findings(
    ledger: Ledger,
    file: Annotated[str, typer.Argument(metavar="FILE", help="SARIF, gzipped or not.")],
    root: sources.Root = None,
) -> Shown:
    """Show a SARIF file's findings as heldout reads them. Exits 1 if the scan failed."""
    from heldout.operations import rehearsing

    report = rehearsing.findings(file, root=root)

    def lines() -> Iterator[str]:
        yield from text.table(
            ("path", "line>", "rule", "cwes"),
            ((f.path, f.line, f.rule, " ".join(map(str, f.cwes))) for f in report.findings),
        )
        yield ""
        yield (
            f"{counted(len(report.findings), 'finding')}, and {counted(report.dropped, 'result')} "
            "suppressed or not a failure."
        )
        if report.failure:
            yield text.Failure(f"{file} cannot be sealed: {report.failure}. [execution_failed]")
        yield from text.then("heldout rehearse PLAN-FILE CASES --arm NAME=FILE")

    return Shown(report, lines(), 1 if report.failure else 0)
