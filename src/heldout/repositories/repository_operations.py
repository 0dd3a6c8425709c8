"""Recording and reading what is known of repositories: influence, links and the census."""

from collections.abc import Sequence
from pathlib import Path

from heldout.client.connection import Connection
from heldout.client.lookalike_names import propose_influencing_repositories
from heldout.client.proposing import Proposed, build_new_proposal_result
from heldout.client.transaction import Transaction
from heldout.custody.reservations import links
from heldout.custody.reservations.identities import find_repository_history_by_name
from heldout.custody.reservations.links import RepositoryAliasPair
from heldout.files.csv_writer import format_csv
from heldout.guarding.watchlist_file import write_reserved_repo_watchlist
from heldout.ledger.events import Event
from heldout.paths import PathName
from heldout.projections.repository_census import RepositoryCensus, tabulate_known_repositories
from heldout.projections.results import Result
from heldout.projections.watchlist import make_reserved_name_watchlist
from heldout.repositories import roster_tables
from heldout.repositories.link_suggestions import find_likely_repository_aliases


class CensusExported(Result, frozen=True):
    file: str
    position: int
    names: int
    exceptions: int


class Suggested(Result, frozen=True):
    links: list[RepositoryAliasPair]

    def as_csv(self) -> str:
        """Return the suggested repository links as the CSV table that `link` reads."""
        rows = ((row.repository, row.same_as, row.reason) for row in self.links)
        return format_csv(("repository", "same_as", "reason"), rows)


def influence(
    ledger: Connection, table: PathName, *, distinct_from: Sequence[str] = (), idempotency_key: str | None = None
) -> Proposed:
    """Propose to record which repositories influenced development, from a table of dispositions.

    The result's `losses` says which populations an approval would open. `distinct_from` names
    populations whose repositories only look like some of those in the table.
    """
    rows = roster_tables.read_repository_influence_csv(Path(table))
    return propose_influencing_repositories(ledger, rows, distinct_from, idempotency_key)


def link(
    ledger: Connection, pairs: PathName | Sequence[tuple[str, str, str]], *, idempotency_key: str | None = None
) -> Proposed:
    """Propose that different names are one repository, such as after a rename or a fork.

    `pairs` is the path of a table, or a (name, other name, reason) for each link.
    """
    if isinstance(pairs, Sequence) and not isinstance(pairs, str):
        rows = [roster_tables.parse_repository_alias_pair(*pair) for pair in pairs]
    else:
        rows = roster_tables.read_repository_alias_csv(Path(pairs))

    def decide(transaction: Transaction) -> list[Event]:
        roster = transaction.store_sealed_repository_roster(
            rows, links.encode_hashed_repository_aliases, links.list_linked_repository_names(rows)
        )
        return [transaction.make_proposal_event(links.RepositoriesLinked(roster))]

    return build_new_proposal_result(
        ledger, ledger.commit_ledger_events(decide, idempotency_key, lambda: ("link", rows))
    )


def suggest_links(ledger: Connection, paths: Sequence[PathName]) -> Suggested:
    """Return repository links that the ledger lacks, from clones and saved GitHub API replies."""
    view = ledger.view()

    def identify(name: str) -> str:
        return find_repository_history_by_name(view, name)[0]

    found = find_likely_repository_aliases([Path(path) for path in paths])
    return Suggested([row for row in found if identify(row.repository) != identify(row.same_as)])


def census(ledger: Connection, *, at: int | None = None) -> RepositoryCensus:
    """Return every repository that the ledger knows, with its state and the events behind it.

    Only a key holder gets their names. Anyone else gets counts.
    """
    return tabulate_known_repositories(ledger.view(at), ledger.make_repository_names_decrypter())


def census_csv(result: RepositoryCensus) -> str:
    """Return the result of `census` as a CSV table, with one row for each repository."""
    return format_csv(
        ("repository", "state", "reserved", "disposition", "populations", "other_names", "events"),
        (
            (
                row.repository,
                row.state,
                str(row.reserved).lower(),
                row.disposition,
                " ".join(row.populations),
                " ".join(row.names[1:]),
                " | ".join(f"{event.position} {event.type} {event.detail}" for event in row.events),
            )
            for row in result.repositories
        ),
    )


def export_census(ledger: Connection, path: PathName, *, at: int | None = None) -> CensusExported:
    """Write the reserved names to a file for `guard`, as digests that are safe to commit."""
    watchlist = make_reserved_name_watchlist(ledger.view(at))
    write_reserved_repo_watchlist(Path(path), watchlist)
    names, exceptions = len(watchlist.names), len(watchlist.exceptions)
    return CensusExported(str(path), watchlist.position, names, exceptions)
