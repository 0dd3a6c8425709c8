"""The command `report`, which writes an HTML page."""

from typing import Annotated

import typer

from heldout.client.connection import Connection
from heldout.terminal import text
from heldout.terminal.command import CommandOutput, TrustedLedgerPinOption

PlanOrBundleArgument = Annotated[
    str | None, typer.Argument(metavar="[PLAN-OR-BUNDLE]", help="A plan, or a .zip file. Default: the ledger.")
]
HtmlOutputOption = Annotated[str, typer.Option(metavar="FILE", help="The HTML page to write.")]


def write_html_report_command(
    ledger: Connection,
    subject: PlanOrBundleArgument = None,
    *,
    output: HtmlOutputOption,
    trust: TrustedLedgerPinOption = None,
) -> CommandOutput:
    """Write a report as one HTML page that works offline. Exits 0 on any verdict."""
    from heldout.reporting.report import report

    result = report(ledger, subject, output, trust=trust)
    lines = [f"Wrote {result.report}, on {result.plan or 'the ledger'} as of event {result.size}."]
    if result.plan:
        lines += text.format_next_command_hint(f"heldout export {result.plan} bundle.zip", "on the ledger, as proof")
    else:
        lines += text.format_warning_lines(["It names held-out repositories: keep it from developers."])
        lines += text.format_next_command_hint("heldout status")
    return CommandOutput(result, lines)
