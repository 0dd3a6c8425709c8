"""Commands that read a development tree."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.cli import text
from heldout.cli.app import Once, Shown, Why
from heldout.cli.custody import proposed_lines
from heldout.errors import counted
from heldout.operations.access import Ledger

if TYPE_CHECKING:
    from heldout.operations.guarding import Guarded

Folder = Annotated[str, typer.Argument(metavar="DIR", help="The development tree.")]


def guard(
    ledger: Ledger,
    folder: Folder = ".",
    census: Annotated[
        str | None, typer.Option(metavar="FILE", help="Go by this export, and not by the ledger.")
    ] = None,
    staged: Annotated[bool, typer.Option("--staged", help="Read git's index.")] = False,
    sarif: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write SARIF, for code scanning.")
    ] = None,
) -> Shown:
    """Report each reference to a reserved repository, and exit 1 if there is one."""
    from heldout.operations import guarding

    result = guarding.guard(ledger, folder, census=census, staged=staged, sarif=sarif)
    return Shown(result, guard_lines(result), int(not result.passed))


def discover(ledger: Ledger, folder: Folder = ".") -> Shown:
    """List the repositories that a tree mentions and that have no disposition, as CSV."""
    from heldout.operations import guarding

    result = guarding.discover(ledger, folder)
    found = counted(len(result.repositories), "repository")
    notes = [
        f"Read {counted(result.files, 'file')}, and found {found} with no disposition.",
        *text.then("heldout influence FILE", "with this table saved, and each row checked"),
    ]
    return Shown(result, text.csv_lines(result.as_csv()), notes=notes)


def allow(
    ledger: Ledger,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Each exact file.")],
    reason: Why,
    tree: Annotated[str, typer.Option(metavar="DIR", help="The folder that is guarded.")] = ".",
    once: Once = None,
) -> Shown:
    """Propose that files may keep their references, for as long as they stay as they are."""
    from heldout.operations import guarding

    proposed = guarding.allow(ledger, files, reason=reason, folder=tree, idempotency_key=once)
    return Shown(proposed, proposed_lines(proposed))


def guard_lines(result: "Guarded") -> Iterator[str]:
    for row in result.references:
        place = f"{row.path}:{row.line}" if row.line else f"{row.path} (the path)"
        yield text.Row(f"{place}: {row.repository}")
    yield from (text.Row(f"{path}: unread: {why}") for path, why in result.unreadable.items())
    yield (
        f"Read {counted(result.files, 'file')} and {counted(result.bytes, 'byte')}, looking for "
        f"{counted(result.names, 'name')} reserved as of event {result.position}."
    )
    if result.excepted:
        yield f"Reviewed exceptions cover {counted(len(result.excepted), 'reference')}."
    if result.references:
        found = counted(len(result.references), "reference")
        yield text.Failure(f"Found {found} to reserved repositories. [{result.reason}]")
        yield "Remove each. If one informed a decision, record that, which opens its population."
        yield from text.then("heldout influence FILE", "or: heldout repository allow FILE")
    elif result.reason:
        yield text.Failure(f"What was not read is not clean. [{result.reason}]")
        yield from text.then("heldout guard DIR", "once the folder can be read")
    else:
        yield "No reference to a reserved repository."
        yield from text.then("heldout discover", "for the other repositories that it mentions")
