"""Commands that rotate, replace and revoke actors' keys."""

from typing import Annotated

import typer

from heldout.client.connection import Connection
from heldout.team.role_commands import ActorNameCliArgument
from heldout.terminal.command import CommandOutput, IdempotencyKeyOption, RequiredReasonOption, make_passphrase_prompt
from heldout.terminal.proposal_text import make_ledger_write_cli_output


def rotate_own_signing_key(
    ledger: Connection, new: Annotated[str, typer.Argument(metavar="FILE", help="Your new private key.")]
) -> CommandOutput:
    """Replace your key with a new one, which can read the same sealed data."""
    from heldout.team import key_operations

    return make_ledger_write_cli_output(
        key_operations.rotate_key(ledger, new, passphrase=make_passphrase_prompt("the new key"))
    )


def propose_replacement_signing_key(
    ledger: Connection,
    name: ActorNameCliArgument,
    public_key: Annotated[str, typer.Argument(metavar="FILE.pub", help="Their new public key.")],
    reason: RequiredReasonOption,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Propose a new key for an actor who lost theirs."""
    from heldout.team import key_operations

    return make_ledger_write_cli_output(
        key_operations.replace_key(ledger, name, public_key, reason=reason, idempotency_key=once)
    )


def declare_signing_key_stolen(
    ledger: Connection,
    name: ActorNameCliArgument,
    reason: RequiredReasonOption,
    position: Annotated[
        int | None, typer.Option("--from", metavar="N", help="The first event that a thief could have signed.")
    ] = None,
    only_that_key: Annotated[
        bool, typer.Option("--only-that-key", help="Spare the keys that replaced it under review.")
    ] = False,
    replacement: Annotated[str | None, typer.Option(metavar="FILE.pub", help="A new key.")] = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Declare a key stolen. With no --from, you can end your own at once."""
    from heldout.team import key_operations

    return make_ledger_write_cli_output(
        key_operations.declare_compromised(
            ledger,
            name,
            position,
            reason=reason,
            replacement=replacement,
            only_that_key=only_that_key,
            idempotency_key=once,
        )
    )


def reseal_data_for_entitled_readers(
    ledger: Connection,
    again_for: Annotated[str | None, typer.Option(metavar="NAME", help="An actor whose copies do not open.")] = None,
) -> CommandOutput:
    """Encrypt the sealed data that you can read for the entitled keys that lack it."""
    from heldout.team import key_operations

    return make_ledger_write_cli_output(key_operations.reseal(ledger, again_for=again_for))
