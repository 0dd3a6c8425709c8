"""Commands on keys."""

from typing import Annotated

import typer

from heldout.cli.app import Once, Shown, Why, passphrase_prompt
from heldout.cli.roles import Actor, shown
from heldout.operations.access import Ledger


def rotate(
    ledger: Ledger,
    new: Annotated[str, typer.Argument(metavar="FILE", help="Your new private key.")],
) -> Shown:
    """Retire your key for a new one, which gets the sealed parts."""
    from heldout.operations import keys

    return shown(keys.rotate_key(ledger, new, passphrase=passphrase_prompt("the new key")))


def replace(
    ledger: Ledger,
    name: Actor,
    public_key: Annotated[str, typer.Argument(metavar="FILE.pub", help="Their new public key.")],
    reason: Why,
    once: Once = None,
) -> Shown:
    """Propose a new key for an actor who lost theirs."""
    from heldout.operations import keys

    return shown(keys.replace_key(ledger, name, public_key, reason=reason, idempotency_key=once))


def compromised(
    ledger: Ledger,
    name: Actor,
    reason: Why,
    position: Annotated[
        int | None,
        typer.Option("--from", metavar="N", help="The first event that a thief could have signed."),
    ] = None,
    only_that_key: Annotated[
        bool, typer.Option("--only-that-key", help="Spare the keys that replaced it under review.")
    ] = False,
    replacement: Annotated[str | None, typer.Option(metavar="FILE.pub", help="A new key.")] = None,
    once: Once = None,
) -> Shown:
    """Declare a key stolen. With no --from, you can end your own at once."""
    from heldout.operations import keys

    return shown(
        keys.declare_compromised(
            ledger,
            name,
            position,
            reason=reason,
            replacement=replacement,
            only_that_key=only_that_key,
            idempotency_key=once,
        )
    )


def reseal(
    ledger: Ledger,
    again_for: Annotated[
        str | None, typer.Option(metavar="NAME", help="An actor whose copies do not open.")
    ] = None,
) -> Shown:
    """Seal the parts that you can read to the keys that may read them and lack them."""
    from heldout.operations import keys

    return shown(keys.reseal(ledger, again_for=again_for))
