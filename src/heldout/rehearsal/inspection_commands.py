"""The commands `findings` and `evidence check`, which read one output file of a detector."""

from collections.abc import Iterator
from typing import Annotated

import typer

from heldout.client.connection import Connection
from heldout.errors import format_count, format_list
from heldout.terminal import source_options, text
from heldout.terminal.analysis_text import FINDING_TABLE_COLUMN_TITLES, format_coverage_funnels, format_finding_cells
from heldout.terminal.command import CommandOutput

PlanFileOption = Annotated[str | None, typer.Option(metavar="PLAN.toml", help="Read it as an arm of this plan file.")]
PlanArmOption = Annotated[str | None, typer.Option(metavar="NAME", help="Needed if the plan has several.")]
_REHEARSE_COMMAND_HINT = "heldout rehearse PLAN-FILE CASES --arm NAME=FILE"


def show_findings_command(
    ledger: Connection,
    file: Annotated[str, typer.Argument(metavar="FILE", help="SARIF, or evidence in .jsonl.")],
    root: source_options.SarifRootPrefixOption = None,
    plan: PlanFileOption = None,
    arm: PlanArmOption = None,
) -> CommandOutput:
    """Show a report's findings as heldout reads them. Exits 1 if the scan failed."""
    from heldout.rehearsal import inspect_output

    report = inspect_output.findings(file, root=root, plan=plan, arm=arm)

    def lines() -> Iterator[str]:
        yield from text.format_table(FINDING_TABLE_COLUMN_TITLES, map(format_finding_cells, report.findings))
        yield ""
        found = format_count(len(report.findings), "finding")
        yield f"{found}, and {format_count(report.dropped, 'result')} suppressed or not a failure."
        if report.unread:
            yield text.YellowWarningLine(f"! The tool could not read {format_list(report.unread)}.")
        if report.corrections and not plan:
            corrections = sorted(report.corrections.items())
            fixes = (f"{rule} is CWE {format_list(cwes)}" for rule, cwes in corrections)
            yield f"These are the CWEs that the tool states. In a score, {'; '.join(fixes)}."
        if report.failure:
            yield text.RedErrorLine(f"{file} cannot be sealed: {report.failure}. [execution_failed]")
        yield from text.format_next_command_hint(_REHEARSE_COMMAND_HINT)

    return CommandOutput(report, lines(), 1 if report.failure else 0)


def validate_evidence_file_command(
    ledger: Connection,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A detector's evidence on one input.")],
    contract: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A contract of your own. Repeatable.")
    ] = None,
    plan: PlanFileOption = None,
    arm: PlanArmOption = None,
) -> CommandOutput:
    """Validate a detector's evidence file, and list its errors by line. Exits 1 on any."""
    from heldout.rehearsal import inspect_output

    checked = inspect_output.check_evidence(file, contracts=contract or (), plan=plan, arm=arm)

    def lines() -> Iterator[str]:
        for fault in checked.faults:
            yield text.NoWrapLine(f"{file}, line {fault.line}: {fault.message}. [{fault.reason}]")
        if checked.funnel:
            yield f"{file} is valid."
            yield from format_coverage_funnels({"this file": checked.funnel})
        else:
            yield text.RedErrorLine(f"It has {format_count(len(checked.faults), 'fault')}.")
        yield from text.format_next_command_hint(
            _REHEARSE_COMMAND_HINT if checked.valid else "the same command, once it is fixed"
        )

    return CommandOutput(checked, lines(), 0 if checked.valid else 1)
