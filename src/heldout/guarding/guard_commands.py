"""The commands that search a development tree for repositories and held-out cases."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.errors import format_count
from heldout.terminal import text
from heldout.terminal.command import CommandOutput, IdempotencyKeyOption, RequiredReasonOption
from heldout.terminal.proposal_text import format_new_proposal

if TYPE_CHECKING:
    from heldout.guarding.guard import Guarded, ReportedHeldOutReference

_PLURAL_BY_REFERENCE_KIND = {"advisory": "advisories", "commit": "commits", "file": "files"}


def run_leak_guard_command(
    ledger: Connection,
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="The development tree, or with --message, the file.")
    ] = ".",
    census: Annotated[
        str | None, typer.Option(metavar="FILE", help="Use this exported census, not the ledger.")
    ] = None,
    staged: Annotated[bool, typer.Option("--staged", help="Read git's index.")] = False,
    message: Annotated[
        bool, typer.Option("--message", help="Read PATH as a commit message, in a commit-msg hook.")
    ] = False,
    commits: Annotated[
        str | None, typer.Option(metavar="RANGE", help="Read these commits' messages: origin/main..HEAD.")
    ] = None,
    sarif: Annotated[str | None, typer.Option(metavar="FILE", help="Also write SARIF, for code scanning.")] = None,
) -> CommandOutput:
    """Report each reference to a reserved repository or case, and exit 1 if there is one."""
    from heldout.guarding.guard import guard

    result = guard(
        ledger, path, census=census, staged=staged, message=path if message else None, commits=commits, sarif=sarif
    )
    lines = format_guard_result(result, in_messages=message or commits is not None)
    return CommandOutput(result, lines, int(not result.passed))


def discover_mentioned_repositories(
    ledger: Connection, folder: Annotated[str, typer.Argument(metavar="DIR", help="The development tree.")] = "."
) -> CommandOutput:
    """List the repositories that a tree mentions and that have no disposition, as CSV."""
    from heldout.guarding.guard import discover

    result = discover(ledger, folder)
    found = format_count(len(result.repositories), "repository")
    notes = [
        f"Read {format_count(result.files, 'file')}, and found {found} with no disposition.",
        *text.format_next_command_hint("heldout influence FILE", "with this table saved, and each row checked"),
    ]
    return CommandOutput(result, text.split_csv_rows(result.as_csv()), notes=notes)


def propose_guard_allowlist_entries(
    ledger: Connection,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="The files to allow.")],
    reason: RequiredReasonOption,
    tree: Annotated[str, typer.Option(metavar="DIR", help="The folder that is guarded.")] = ".",
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Propose that the guard allow the references in these files, until the files change."""
    from heldout.guarding.guard import allow

    proposed = allow(ledger, files, reason=reason, folder=tree, idempotency_key=once)
    return CommandOutput(proposed, format_new_proposal(proposed))


def format_guard_result(result: "Guarded", *, in_messages: bool = False) -> Iterator[str]:
    yield from (text.NoWrapLine(_format_held_out_reference_line(row)) for row in result.references)
    yield from (text.NoWrapLine(f"{path}: unread: {why}") for path, why in result.unreadable.items())
    count, noun = (result.messages, "message") if in_messages else (result.files, "file")
    yield (
        f"Read {format_count(count, noun)} and {format_count(result.bytes, 'byte')}, looking for "
        f"{format_count(result.names, 'name')} reserved as of event {result.position}."
    )
    if kinds := [_PLURAL_BY_REFERENCE_KIND[kind] for kind in result.looked_for if kind in _PLURAL_BY_REFERENCE_KIND]:
        yield f"With this key, the guard also looked for the cases' {_join_with_and(kinds)}."
    yield from text.format_warning_lines(result.cautions)
    if result.excepted:
        yield f"Reviewed exceptions cover {format_count(len(result.excepted), 'reference')}."
    if result.references:
        found = format_count(len(result.references), "reference")
        cases = "" if all(row.repository for row in result.references) else " or their cases"
        yield text.RedErrorLine(f"Found {found} to reserved repositories{cases}. [{result.reason}]")
        remedy = "Reword each message" if in_messages else "Remove each"
        yield f"{remedy}. If one informed a decision, record that, which opens its population."
        why = "only if one did" if in_messages else "or: heldout repository allow FILE"
        yield from text.format_next_command_hint("heldout influence FILE", why)
    elif result.reason:
        yield text.RedErrorLine(f"The guard cannot pass what it did not read. [{result.reason}]")
        if in_messages:
            why = "with a range that has commits, all of them fetched"
            yield from text.format_next_command_hint("heldout guard --commits RANGE", why)
        else:
            yield from text.format_next_command_hint("heldout guard DIR", "once all of it can be read")
    else:
        yield "No reference to a reserved repository."
        if not in_messages:
            yield from text.format_next_command_hint("heldout discover", "for the other repositories that it mentions")


def _format_held_out_reference_line(reference: "ReportedHeldOutReference") -> str:
    if reference.kind == "file":
        return f"{reference.path}: a copy of a file that is held out in {reference.population}"
    place = f"{reference.path}:{reference.line}" if reference.line else f"{reference.path} (the path)"
    found = reference.repository or f"the {reference.kind} {reference.identifier}, held out in {reference.population}"
    return f"{place}: {found}"


def _join_with_and(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]
