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
    """Show a population's state, case counts and history."""
    from heldout.operations import populations

    population = populations.population(ledger, name, at=at)

    def lines() -> Iterator[str]:
        yield text.Heading(f"{name} is {population.state}, and its labels are {population.labels}")
        yield from census_lines(population.census)
        if population.repositories:
            yield f"Repositories: {format_list(population.repositories)}"
        yield ""
        yield from text.table(("event>", "type"), ((t.position, t.type) for t in population.events))
        yield from text.then("heldout status")

    return CommandOutput(population, lines())


def withdraw(
    ledger: Connection,
    name: Name,
    reason: Why,
    inventory: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Allow the references that this folder already has."),
    ] = None,
    once: Once = None,
) -> CommandOutput:
    """Propose to withdraw an unspent population. If no arm saw it, a freeze can replace it."""
    from heldout.operations import populations

    proposed = populations.withdraw_population(
        ledger, name, reason=reason, inventory=inventory, idempotency_key=once
    )
    return CommandOutput(proposed, proposed_lines(proposed))


def open_population(
    ledger: Connection, name: Name, reason: Reason = None, yes: Yes = False
) -> CommandOutput:
    """Open a population to development, for good. An earlier spend stays valid."""
    from heldout.operations import populations

    if populations.population(ledger, name).state != "opened":
        confirm(f"This opens {name} to development, for good.", yes)
    opened = populations.open_population(ledger, name, reason=reason)
    line = f"{name} is opened. The guard lets its repositories pass, and none is held out again."
    return CommandOutput(opened, [line, *text.then(f"heldout population export {name} FILE.csv")])


def retire(ledger: Connection, name: Name, reason: Why, once: Once = None) -> CommandOutput:
    """Propose to retire a population. That is final, and its result then authorizes nothing."""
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
