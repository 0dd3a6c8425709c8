"""Refusing a repository's name that may be a known one under another spelling."""

from collections.abc import Collection, Sequence

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, build_new_proposal_result
from heldout.client.transaction import Transaction
from heldout.custody.reservations.identities import RepoOrRecordHistory, hash_repository_name
from heldout.custody.reservations.influence import (
    InfluenceRecorded,
    RepositoryInfluenceRow,
    encode_hashed_influence_rows,
)
from heldout.custody.reservations.name_lists import RepositoryNameDigests, get_repository_name_list
from heldout.custody.reservations.reserved_keys import list_populations_holding_case
from heldout.errors import Refused, format_list
from heldout.ledger.events import Event
from heldout.ledger.state import State
from heldout.projections.repository_census import decode_event_repository_names
from heldout.projections.traces import find_lookalike_repository_names

_DISTINCT_FROM_INFLUENCE_KEYWORD = "influence"
"""The value of --distinct-from for repositories that influenced an arm and were never frozen."""


def refuse_lookalike_repository_names(transaction: Transaction, names: Sequence[str], cleared: Collection[str]) -> None:
    """Refuse a repository name that looks like a known one, since it would escape its history."""

    def is_uncleared(identity: RepoOrRecordHistory) -> bool:
        return not set(list_populations_using_repository(transaction.state, identity)).issubset(cleared)

    for name, trace, identity in find_lookalike_repository_names(transaction.view, names, is_uncleared):
        users = list_populations_using_repository(transaction.state, identity)
        raise make_lookalike_repository_error(name, _find_repository_name_by_hash(transaction, trace, identity), users)


def list_populations_using_repository(state: State, identity: RepoOrRecordHistory) -> list[str]:
    """Return the --distinct-from values that declare a new repository distinct from this one."""
    frozen = [population.name for population in list_populations_holding_case(state, identity)]
    return frozen or ([_DISTINCT_FROM_INFLUENCE_KEYWORD] if identity.influenced_at or identity.burnt else [])


def make_lookalike_repository_error(name: str, known: str | None, users: Sequence[str]) -> Refused:
    options = " ".join(f"--distinct-from {user}" for user in users)
    return Refused(
        "name_unclear",
        f"{name} may be {known or 'a repository'}, which the ledger knows from {format_list(users)}.",
        f"If it is, write that name, or link the two with `heldout repository link`. If it is not, give {options}.",
    )


def _find_repository_name_by_hash(
    transaction: Transaction, trace: RepositoryNameDigests, identity: RepoOrRecordHistory
) -> str | None:
    for mark in identity.marks:
        if listed := transaction.read_repository_names_if_allowed(
            get_repository_name_list(transaction.state, mark.names)
        ):
            for name, _ in decode_event_repository_names(mark, listed):
                if hash_repository_name(transaction.ledger, name) == trace.key:
                    return name
    return None


def propose_influencing_repositories(
    ledger: Connection, rows: list[RepositoryInfluenceRow], distinct_from: Sequence[str], idempotency_key: str | None
) -> Proposed:
    def decide(transaction: Transaction) -> list[Event]:
        names = [row.repository for row in rows]
        refuse_lookalike_repository_names(transaction, names, distinct_from)
        roster = transaction.store_sealed_repository_roster(rows, encode_hashed_influence_rows, names)
        return [transaction.make_proposal_event(InfluenceRecorded(roster, tuple(distinct_from)))]

    commit = ledger.commit_ledger_events(decide, idempotency_key, lambda: ("influence", rows))
    return build_new_proposal_result(ledger, commit)
