"""Commands on a population after its freeze."""

import shlex
from collections.abc import Iterator
from typing import Annotated

import typer

from heldout.client.connection import Connection
from heldout.errors import format_count, format_list
from heldout.terminal import text
from heldout.terminal.command import At, CommandOutput, Once, Reason, Why, Yes, confirm
from heldout.terminal.proposal_text import proposed_lines
from heldout.terminal.review_text import census_lines
from heldout.terminal.source_options import Name


def show(ledger: Connection, name: Name, at: At = None) -> CommandOutput:
    """Show a population's case census and its life so far."""
    from heldout.operations import populations

    shown = populations.population(ledger, name, at=at)

    def lines() -> Iterator[str]:
        yield text.Heading(f"{name} is {shown.state}, and its labels are {shown.labels}")
        yield from census_lines(shown.census)
        if shown.repositories:
            yield f"Repositories: {format_list(shown.repositories)}"
        yield ""
        yield from text.table(("event>", "type"), ((t.position, t.type) for t in shown.events))
        yield from text.then("heldout status")

    return CommandOutput(shown, lines())


def withdraw(
    ledger: Connection,
    name: Name,
    reason: Why,
    inventory: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Let this tree's present references to it stand."),
    ] = None,
    once: Once = None,
) -> CommandOutput:
    """Propose to withdraw it unspent. If no arm saw it, `freeze --replaces` can then mend it."""
    from heldout.operations import populations

    proposed = populations.withdraw_population(
        ledger, name, reason=reason, inventory=inventory, idempotency_key=once
    )
    return CommandOutput(proposed, proposed_lines(proposed))


def open_population(
    ledger: Connection, name: Name, reason: Reason = None, yes: Yes = False
) -> CommandOutput:
    """Hand it to development, for good. A spend that came before still stands."""
    from heldout.operations import populations

    if populations.population(ledger, name).state != "opened":
        confirm(f"This opens {name} to development, for good.", yes)
    shown = populations.open_population(ledger, name, reason=reason)
    line = f"{name} is opened. The guard lets its repositories pass, and none is held out again."
    return CommandOutput(shown, [line, *text.then(f"heldout population export {name} FILE.csv")])


def retire(ledger: Connection, name: Name, reason: Why, once: Once = None) -> CommandOutput:
    """Propose to retire it. That is final, and its result then authorizes nothing."""
    from heldout.operations import populations

    proposed = populations.retire_population(ledger, name, reason=reason, idempotency_key=once)
    return CommandOutput(proposed, proposed_lines(proposed))


def export(
    ledger: Connection,
    name: Name,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A new .csv file.")],
) -> CommandOutput:
    """Write an opened population's cases as a case table."""
    from heldout.operations import populations

    wrote = populations.export_cases(ledger, name, file)
    rehearse = f"heldout rehearse PLAN.toml {shlex.quote(file)} --arm NAME=FILE-OR-FOLDER"
    return CommandOutput(
        wrote, [f"Wrote {format_count(wrote.cases, 'case')} to {file}.", *text.then(rehearse)]
    )
