"""Commands that verify, explain and prove."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from heldout.client.connection import Connection
from heldout.errors import BadInput, format_count
from heldout.projections.results import to_json
from heldout.terminal import text
from heldout.terminal.command import AtLedgerPositionOption, CommandOutput, TrustedLedgerPinOption
from heldout.terminal.score_text import format_ledger_provenance

_MAX_DIFF_VALUE_CHARS = 100


def verify_ledger(ledger: Connection, trust: TrustedLedgerPinOption = None) -> CommandOutput:
    """Check every signature, rule, artifact and recorded result."""
    from heldout.auditing.verify import verify

    result = verify(ledger, trust=trust)
    lines = [
        f"Verified {format_count(result.events, 'event')} in "
        f"{format_count(result.commits, 'commit')}, "
        f"{format_count(result.artifacts, 'artifact')} and "
        f"{format_count(result.results, 'result')}.",
        *text.format_warning_lines(result.cautions),
        "",
        *format_ledger_provenance(result.ledger),
        "",
        "This could not rule out:",
        *(f"  - {doubt}" for doubt in result.not_ruled_out),
        *text.format_next_command_hint("heldout checkpoint > checkpoint.txt", "and give it to someone else to keep"),
    ]
    return CommandOutput(result, lines)


def print_checkpoint(ledger: Connection) -> CommandOutput:
    """Print a signed note that pins the history so far, to publish or mail."""
    from heldout.auditing.verify import checkpoint

    result = checkpoint(ledger)
    notes = text.format_next_command_hint("heldout verify --trust FILE", "with this note saved as FILE")
    return CommandOutput(result, map(text.NoWrapLine, result.note.splitlines()), notes=notes)


def show_event_authority(
    ledger: Connection,
    position: Annotated[int, typer.Argument(metavar="POSITION", help="From `heldout log`.")],
    at: AtLedgerPositionOption = None,
) -> CommandOutput:
    """Show the grants and approvals behind an event, and whether they are still good."""
    from heldout.auditing import explain

    result = explain.why(ledger, position, at=at)
    then = result.then
    words = {"event": "", "follows": "cause:", "grant": "grant:", "key": "key:"}

    def lines() -> Iterator[str]:
        rows = []
        for link in result.chain:
            indent = "  " * link.depth
            what = f"{indent}{words[link.relation]} {link.summary}".removeprefix(" ")
            rows.append((link.position, link.actor, what))
        yield from text.format_table(("event>", "signed by", "what"), rows)
        grant = f"under grant {then.grant}" if then.grant else "and needed no grant"
        was_approved = any(approval < position for approval in then.approvals)
        review = f", with {format_count(len(then.approvals), 'approval')}" if was_approved else ""
        solo = ", unreviewed" if then.solo else ""
        yield ""
        yield f"Then: it was authorized, {grant}{review}{solo}."
        if result.now.good:
            yield "Now: that authority is still good."
        else:
            yield text.RedErrorLine("Now: that authority is no longer good.")
            yield from (f"  - {problem.message}" for problem in result.now.problems)
        yield from text.format_next_command_hint(f"heldout prove {position}")

    return CommandOutput(result, lines())


def show_ledger_diff(
    ledger: Connection,
    start: Annotated[int, typer.Argument(metavar="A", help="The earlier event's position.")],
    end: Annotated[int, typer.Argument(metavar="B", help="The later event's position.")],
    projection: Annotated[
        list[str] | None,
        typer.Option(help="status, census, roles (the default three), heads, reviews, scores, watchlist."),
    ] = None,
) -> CommandOutput:
    """Show how the ledger's status, census and roles changed between two events."""
    from heldout.auditing import explain

    result = explain.diff(ledger, start, end, *projection or ())

    def cell(value: object) -> str:
        whole = json.dumps(value, ensure_ascii=False)
        return whole if len(whole) <= _MAX_DIFF_VALUE_CHARS else f"{whole[:_MAX_DIFF_VALUE_CHARS]}… (--json has all)"

    def lines() -> Iterator[str]:
        for change in result.changes:
            yield text.BoldHeadingLine(" ".join(change.path))
            sides = ("-", change.before), ("+", change.after)
            yield from (text.NoWrapLine(f"  {sign} {cell(v)}") for sign, v in sides if v is not None)
        if not result.changes:
            yield "Nothing changed."
        yield from text.format_next_command_hint(f"heldout log --at {max(start, end)}")

    return CommandOutput(result, lines())


def write_or_check_receipt(
    ledger: Connection,
    positions: Annotated[
        list[int] | None, typer.Argument(metavar="POSITION...", help="Events to prove, in order.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="CHECKPOINT", help="Prove that the log extends this.")] = None,
    under: Annotated[str | None, typer.Option(metavar="CHECKPOINT", help="Prove under this, not the latest.")] = None,
    output: Annotated[str | None, typer.Option(metavar="FILE", help="Where to save it.")] = None,
    check: Annotated[
        str | None, typer.Option(metavar="RECEIPT", help="Check a receipt instead, with no ledger.")
    ] = None,
    trust: TrustedLedgerPinOption = None,
) -> CommandOutput:
    """Write a small receipt for events, or for two checkpoints, that checks offline."""
    from heldout.auditing.prove import prove
    from heldout.files.file_io import write_file_without_clobbering

    is_proving = positions or since or under or output
    if (check and is_proving) or (trust and not check):
        raise BadInput("usage", "--check goes with --trust alone.", "See `heldout prove --help`.")
    if check:
        return _show_receipt_check(check, trust)
    receipt = prove(ledger, positions or (), since=since, under=under)
    data = msgspec.json.format(to_json(receipt), indent=1)
    notes = text.format_next_command_hint(
        f"heldout prove --check {output or 'FILE'} --trust CHECKPOINT", "on any machine"
    )
    if output:
        write_file_without_clobbering(Path(output), data + b"\n", replaces=b'"signer"')
        return CommandOutput(receipt, [f"Wrote {output}.", *notes])
    # In ASCII, so that no character of it is escaped on its way to the terminal.
    return CommandOutput(receipt, map(text.NoWrapLine, json.dumps(json.loads(data), indent=1).split("\n")), notes=notes)


def _show_receipt_check(file: str, trust: str | None) -> CommandOutput:
    from heldout.auditing.prove import check_receipt

    proved = check_receipt(file, trust=trust)
    lines = [f"The receipt holds for ledger {proved.ledger}, as {proved.signer} signed it at event {proved.size}."]
    if proved.extends:
        lines.append(f"That extends the checkpoint of {proved.extends} events.")
    if rows := [(row.position, row.actor, row.type, row.summary) for row in proved.events]:
        lines += ["", *text.format_table(("event>", "actor", "type", "what"), rows)]
    if proved.trust == "unpinned":
        unpinned = f"! This is unpinned: only {proved.key} vouches for it. Give --trust."
        lines.append(text.YellowWarningLine(unpinned))
    lines += text.format_next_command_hint("heldout replay BUNDLE", "to check the rules and the score as well")
    return CommandOutput(proved, lines)
