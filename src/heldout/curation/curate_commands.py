"""Commands that take real fixes to a frozen population."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from heldout.client.connection import Connection
from heldout.custody.populations.kinds import is_pilot
from heldout.errors import format_count, format_list
from heldout.terminal import source_options, text
from heldout.terminal.command import CommandOutput, Once
from heldout.terminal.proposal_text import exclusion_lines, proposed_lines
from heldout.terminal.review_text import census_lines
from heldout.terminal.source_options import Clones, DistinctFrom

if TYPE_CHECKING:
    from heldout.curation.accepted_cases import Shortfall

Name = Annotated[str, typer.Argument(metavar="NAME", help="The curation's name.")]
Fetch = Annotated[
    bool, typer.Option("--fetch", help="Clone or update them first: in DIR, or else in a cache.")
]


def sites(
    ledger: Connection,
    clone: Annotated[str, typer.Argument(metavar="CLONE", help="A clone's folder.")],
    commits: Annotated[list[str], typer.Argument(metavar="COMMIT...", help="One fix's commits.")],
) -> CommandOutput:
    """Show the functions that one fix changed. Needs no ledger."""
    from heldout.curation import add_candidates

    found = add_candidates.preview_sites(clone, *commits)

    def lines() -> Iterator[str]:
        yield f"From {found.before} to {found.after}"
        yield ""
        yield from text.table(
            ("side", "function", "path", "line>", "end_line>"),
            (
                (side, site.function, site.path, site.line, site.end_line)
                for side, own in (("vulnerable", found.sites), ("fixed", found.fixed_sites))
                for site in own
            ),
        )
        if found.left_out:
            yield ""
            yield (
                "No sites: "
                f"{format_list(f'{path} ({why})' for path, why in found.left_out.items())}."
            )
        yield from text.cautions(f"{path} has syntax errors." for path in found.unparsed)
        yield from text.then("heldout curate add NAME ADVISORIES --clones DIR")

    return CommandOutput(found, lines())


def add(
    ledger: Connection,
    name: Name,
    source: Annotated[
        str,
        typer.Argument(
            metavar="ADVISORIES", help="OSV records, OSSF files, or a `repository, commit` table."
        ),
    ],
    clones: Clones = None,
    fetch: Fetch = False,
    form: Annotated[
        Literal["osv", "ossf", "csv"] | None,
        typer.Option("--format", case_sensitive=False, help="Default: as the content shows."),
    ] = None,
    ordinary: Annotated[
        int | None,
        typer.Option(metavar="N", help="Ordinary changes for each fix, 1 to 1000. Default: 20."),
    ] = None,
    families: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your own table of CWE families.")
    ] = None,
) -> CommandOutput:
    """Derive candidates from fix commits, draw ordinary changes, and seal them for review."""
    from heldout.curation import add_candidates

    added = add_candidates.add_candidates(
        ledger,
        name,
        source,
        clones=clones,
        fetch=fetch,
        format=form,
        ordinary=ordinary,
        families=families,
    )

    def lines() -> Iterator[str]:
        new = format_count(added.candidates, "new candidate")
        yield f"Added {new} to {name}, with {format_count(added.ordinary, 'ordinary change')}."
        if void := added.reviews_void:
            yield from text.cautions([f"It replaced {format_count(void, 'reviewed candidate')}."])
        yield from exclusion_lines(
            "excluded", [(row.advisory, row.reason, row.detail) for row in added.excluded]
        )
        yield from shortfall_lines(added.shortfalls)
        yield from text.next_steps(added.next)

    return CommandOutput(added, lines())


def status(
    ledger: Connection,
    name: Name,
    plan: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A draft plan, whose gates say what is needed."),
    ] = None,
) -> CommandOutput:
    """Count what is accepted, and how many more fixes a draft plan needs. Shows no label."""
    from heldout.curation.curation_status import curation_status
    from heldout.custody.populations.census import FEWEST_VULNERABLE

    now = curation_status(ledger, name, plan=plan)

    def lines() -> Iterator[str]:
        reasons = format_list((f"{reason} {count}" for reason, count in now.excluded.items()), 50)
        yield f"{name}: {now.accepted} accepted, {now.waiting} waiting. Excluded: {reasons}."
        if now.census.cases:
            yield from census_lines(now.census, left_out=False)
        if now.scopes:
            yield ""
            yield from text.table(
                ("claimed scope", "accepted>", "more needed>"),
                (
                    (scope, need.accepted, "no number will do" if need.more is None else need.more)
                    for scope, need in now.scopes.items()
                ),
            )
            yield "That is for perfect results to pass. A real detector needs room for mistakes."
        if now.short_repositories:
            short = format_count(now.short_repositories, "repository")
            yield from text.cautions([f"Too few ordinary changes: {short}."])
        if is_pilot(now.census):
            lacking = format_count(FEWEST_VULNERABLE - now.census.vulnerable, "more accepted fix")
            yield from text.cautions([f"It is a pilot without {lacking}."])
        yield from text.next_steps(now.next)

    return CommandOutput(now, lines())


def check(
    ledger: Connection, name: Name, clones: Clones = None, fetch: Fetch = False
) -> CommandOutput:
    """Derive every diff and repeat every draw from your own clones, to trust no one else's."""
    from heldout.curation import add_candidates

    done = add_candidates.check_candidates(ledger, name, clones=clones, fetch=fetch)
    same = (
        f"{format_count(done.candidates, 'candidate')} and "
        f"{format_count(done.ordinary, 'ordinary change')}"
    )
    review = f"heldout curate review {name} --conflicts none"
    return CommandOutput(done, [f"These clones give the same {same}.", *text.then(review)])


def freeze(
    ledger: Connection,
    name: Name,
    population: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Default: the curation's name.")
    ] = None,
    labels: source_options.Labels = None,
    parts: source_options.Parts = 1,
    replaces: source_options.Replaces = None,
    clones: source_options.FreezeClones = None,
    distinct_from: DistinctFrom = None,
    once: Once = None,
) -> CommandOutput:
    """Propose to freeze the accepted fixes, with their ordinary changes."""
    from heldout.curation.freeze_curation import freeze_curation

    frozen = freeze_curation(
        ledger,
        name,
        population=population,
        labels=labels,
        parts=parts,
        replaces=replaces or (),
        clones=clones,
        distinct_from=distinct_from or (),
        idempotency_key=once,
    )
    return CommandOutput(frozen, proposed_lines(frozen, frozen.left_out))


def dispute(
    ledger: Connection,
    population: Annotated[str, typer.Argument(metavar="POPULATION", help="Its name.")],
    change: Annotated[
        str, typer.Argument(metavar="CHANGE", help="An ordinary change: its id, or its commit.")
    ],
    evidence: Annotated[str, typer.Option(help="What shows that it was vulnerable. It is sealed.")],
    once: Once = None,
) -> CommandOutput:
    """Propose that an ordinary change was in fact vulnerable, which retires the population."""
    from heldout.curation import dispute as disputing

    made = disputing.dispute(ledger, population, change, evidence=evidence, idempotency_key=once)
    return CommandOutput(made, proposed_lines(made))


def evidence(
    ledger: Connection, proposal: Annotated[str, typer.Argument(metavar="ID", help="A proposal.")]
) -> CommandOutput:
    """Show the sealed finding of a dispute, before approving it."""
    from heldout.curation import dispute as disputing

    found = disputing.read_dispute(ledger, proposal)
    at = f", {found.repository} at {found.commit}" if found.commit else ""
    approve = f"heldout approve {shlex.quote(proposal)} --conflicts none"
    lines = [f"Case {found.case}{at}", found.evidence, *text.then(approve, "or reject it")]
    return CommandOutput(found, lines)


def shortfall_lines(shortfalls: "list[Shortfall]") -> Iterator[str]:
    if shortfalls:
        yield ""
        rows = ((row.repository, row.drawn, row.wanted) for row in shortfalls)
        yield from text.table(("too few ordinary changes", "drawn>", "wanted>"), rows)
