"""Commands that make keys and ledgers."""

import shlex
from collections.abc import Iterator
from getpass import getpass
from pathlib import Path
from typing import Annotated

import typer

from heldout.client.connection import Connection
from heldout.errors import BadInput
from heldout.terminal import text
from heldout.terminal.command import CommandOutput, parse_name_equals_value_options
from heldout.terminal.progress_meter import pause_progress_bar

RoleHolderKeyFilesOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME=FILE.pub", help="Gives this role. Repeatable.")
]


def generate_signing_key_pair(
    ledger: Connection,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Writes FILE and FILE.pub.")],
    passphrase: Annotated[bool, typer.Option("--passphrase", help="Encrypt the key.")] = False,
) -> CommandOutput:
    """Make a key. Any ssh-ed25519 key that you have will do as well."""
    from heldout.team import new_ledger

    secret = None
    if passphrase:
        pause_progress_bar()
        secret = getpass("New passphrase: ")
        if not secret or secret != getpass("Again: "):
            raise BadInput("bad_passphrase", "The passphrases are empty, or differ.", "Try again.")
    pair = new_ledger.keygen(file, passphrase=secret)
    name, private = shlex.quote(Path(file).name), shlex.quote(pair.private_file)
    wrote = f"Wrote {pair.private_file}, which only you may read, and {pair.public_file}."
    init = f"heldout init --as {name} --key {private} --reviewer NAME=FILE.pub"
    return CommandOutput(
        pair, [wrote, *text.format_next_command_hint(init, "or send the .pub file to whoever runs this")]
    )


def create_ledger(
    ledger: Connection,
    name: Annotated[str, typer.Option("--as", metavar="NAME", help="Your name, as custodian.")],
    reviewer: RoleHolderKeyFilesOption = None,
    custodian: RoleHolderKeyFilesOption = None,
    runner: RoleHolderKeyFilesOption = None,
    solo: Annotated[bool, typer.Option("--solo", help="Work alone: no review, and nothing authorizes.")] = False,
) -> CommandOutput:
    """Start a ledger, and name its custodians, reviewers and runners."""
    from heldout.team import new_ledger

    founded = new_ledger.init(
        ledger,
        name,
        reviewers=parse_name_equals_value_options(reviewer, "--reviewer"),
        custodians=parse_name_equals_value_options(custodian, "--custodian"),
        runners=parse_name_equals_value_options(runner, "--runner"),
        solo=solo,
    )

    def lines() -> Iterator[str]:
        yield f"Created a ledger at {founded.location}"
        yield f"Its id is {founded.ledger}. Give that to auditors, for --trust."
        if founded.replaces:
            yield from text.format_warning_lines([f"This client saw another ledger here before: {founded.replaces}."])
        yield ""
        rows = ((actor.name, ", ".join(actor.roles)) for actor in founded.actors)
        yield from text.format_table(("actor", "roles"), rows)
        yield from text.format_next_command_hints(founded.next)

    return CommandOutput(founded, lines())


def forget_ledger_seen_at_location(ledger: Connection) -> CommandOutput:
    """Accept that another ledger is now at this location. Rollbacks are still refused."""
    from heldout.team import new_ledger

    result = new_ledger.forget(ledger)
    line = f"Forgot that {result.ledger or 'any ledger'} was at {result.location}."
    return CommandOutput(result, [line, *text.format_next_command_hint("heldout verify --trust LEDGER-ID")])
