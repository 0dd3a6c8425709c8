"""The commands `copy` and `probe`, which mirror a ledger and test an S3 bucket."""

import shlex
from collections.abc import Iterator
from typing import Annotated

import typer

from heldout.client.connection import Connection
from heldout.errors import format_count, format_list
from heldout.terminal import text
from heldout.terminal.command import CommandOutput, SkipConfirmationOption, TrustedLedgerPinOption, ask_to_confirm


def copy_ledger_command(
    ledger: Connection,
    destination: Annotated[str, typer.Argument(metavar="DESTINATION", help="A folder, postgresql://… or s3://…")],
    move: Annotated[bool, typer.Option("--move", help="Make it the ledger's home, and close this one.")] = False,
    trust: TrustedLedgerPinOption = None,
    yes: SkipConfirmationOption = False,
) -> CommandOutput:
    """Create or update a read-only mirror of the ledger."""
    from heldout.mirrors import copy_ledger

    done = copy_ledger.copy(
        ledger, destination, move=move, trust=trust, go_on=lambda warning: ask_to_confirm(warning, yes)
    )

    def lines() -> Iterator[str]:
        events = format_count(done.events_added, "event")
        artifacts = format_count(done.artifacts_added, "artifact")
        yield f"Added {events} and {artifacts} to {done.destination}"
        yield f"It holds {format_count(done.size, 'event')}, with the same root: {done.root}"
        if done.moved:
            yield "It is now the ledger's home. Everyone must give it as --ledger from here on."
            yield from text.format_next_command_hints(done.next)
        else:
            yield "It is a mirror: it takes no writes, and the same command brings it up to date."
            yield from text.format_next_command_hint(f"heldout verify --ledger {shlex.quote(done.destination)}")

    return CommandOutput(done, lines(), is_about_stores=True)


def probe_bucket_command(ledger: Connection) -> CommandOutput:
    """Test whether an S3 bucket can keep a ledger safely. A spend there needs a pass."""
    from heldout.mirrors.probe import probe

    done = probe(ledger)

    def lines() -> Iterator[str]:
        if done.checks:
            rows = []
            for name, check in done.checks.items():
                is_optional = check.outcome == "failed" and name not in done.faults
                outcome = "failed (not needed)" if is_optional else check.outcome
                rows.append((name, outcome, check.found))
            yield from text.format_table(("check", "outcome", "found"), rows)
            yield ""
            if done.passed:
                yield f"{done.location} passed. Untested: {format_list(done.untested)}."
            else:
                faults = format_list(done.faults)
                yield text.RedErrorLine(f"{done.location} failed: {faults}. [probe_failed]")
            unrecorded = "Nothing was recorded, since no ledger has its home here."
            yield f"Recorded as event {done.position}." if done.position else unrecorded
        else:
            yield f"{done.location} needs no probe: only a bucket does."
        if done.next:
            yield from text.format_next_command_hints(done.next)
        elif done.passed:
            yield from text.format_next_command_hint("heldout init", "if it is empty, or `heldout copy --move` to it")

    return CommandOutput(done, lines(), 0 if done.passed else 1, is_about_stores=True)
