"""Commands for a store that was damaged, restored or replaced."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.errors import Refused, format_count, format_list
from heldout.terminal import text
from heldout.terminal.command import (
    CommandOutput,
    IdempotencyKeyOption,
    RequiredReasonOption,
    TrustedLedgerPinOption,
    ask_to_confirm,
    is_interactive,
)
from heldout.terminal.proposal_text import format_new_proposal, make_ledger_write_cli_output
from heldout.terminal.source_options import PopulationNameCliArgument

if TYPE_CHECKING:
    from heldout.mirrors.recover import Recovered

LedgerCopiesOption = Annotated[
    list[str] | None, typer.Option("--from", metavar="COPY", help="A ledger or a bundle with the lost commits.")
]
_CLAIM_LEDGER_HOME_ADVICE = "If this is a copy that lacks nothing, `heldout store claim` opens no population."


def recover_ledger_command(
    ledger: Connection,
    reason: RequiredReasonOption,
    copies: LedgerCopiesOption = None,
    restored: Annotated[bool, typer.Option("--restored", help="The store is a backup, and may lack commits.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Show what it would do.")] = False,
    trust: TrustedLedgerPinOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Go on even if commits stay lost.")] = False,
) -> CommandOutput:
    """Recover a damaged or restored store. If commits stay lost, available populations open."""
    from heldout.mirrors.recover import recover

    def go_on(planned: "Recovered") -> bool:
        if not check and planned.commits_lost:
            warning = f"{planned.found} This will {'; '.join(planned.effects)}. {_CLAIM_LEDGER_HOME_ADVICE}"
            if not (yes or is_interactive()):
                advice = "Supply the lost commits with --from, or give --yes to go on without them."
                raise Refused("commits_lost", warning, advice)
            ask_to_confirm(warning, yes)
        return not check

    result = recover(ledger, reason=reason, copies=copies or (), restored=restored, trust=trust, go_on=go_on)

    def lines() -> Iterator[str]:
        yield f"Found: {result.found}"
        kept = format_count(result.kept, "event")
        yield f"The store proves {kept}, and copies add {result.supplied}."
        if result.lost_artifacts:
            lost = format_list(result.lost_artifacts)
            yield text.YellowWarningLine(f"! No copy has these artifacts: {lost}.")
        yield "Recorded:" if result.recorded else "Nothing was recorded. Without --check, it would:"
        yield from (f"  - {effect}" for effect in result.effects)
        if result.recorded and result.commits_lost:
            yield "Every other client that saw a lost commit must run `heldout store accept`."
            yield "Hand out a new checkpoint, too."
        elif result.commits_lost:
            yield _CLAIM_LEDGER_HOME_ADVICE
        yield from text.format_next_command_hints(result.next)

    return CommandOutput(result, lines())


def accept_ledger_recovery_command(ledger: Connection) -> CommandOutput:
    """Accept a recovery that lost commits which this client had seen, or end a drill."""
    from heldout.mirrors.recover import accept_recovery

    result = accept_recovery(ledger)
    if not result.recovery:
        return CommandOutput(result, ["Gave up the history of the mirror, and went back to this home's."])
    line = (
        f"Accepted the recovery by {result.actor} at event {result.recovery}, "
        f"and gave up a history of {format_count(result.forgotten, 'event')}."
    )
    return CommandOutput(
        result, [line, *text.format_next_command_hint("heldout role list", "a revocation may have been lost")]
    )


def claim_ledger_home_command(
    ledger: Connection,
    reason: RequiredReasonOption,
    copies: LedgerCopiesOption = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Propose that this complete copy becomes the home, because the old home is gone."""
    from heldout.mirrors.recover import claim_home

    result = claim_home(ledger, reason=reason, copies=copies or (), idempotency_key=once)
    return make_ledger_write_cli_output(result)._replace(is_about_stores=True)


def confirm_recovered_result_command(
    ledger: Connection, name: PopulationNameCliArgument, reason: RequiredReasonOption, once: IdempotencyKeyOption = None
) -> CommandOutput:
    """Propose that a population's result is still valid after a recovery."""
    from heldout.mirrors.recover import confirm_result

    proposed = confirm_result(ledger, name, reason=reason, idempotency_key=once)
    return CommandOutput(proposed, format_new_proposal(proposed))
