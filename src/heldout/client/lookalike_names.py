"""Refusing a repository's name that may be a known one under another spelling."""

from collections.abc import Collection, Sequence

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, describe_proposal
from heldout.client.transaction import Transaction
from heldout.custody.reservations.identities import (
    Identity,
    hash_repository_name,
)
from heldout.custody.reservations.influence import (
    InfluenceRecorded,
    InfluenceRow,
    encode_hashed_influences,
)
from heldout.custody.reservations.name_lists import NameTrace, get_name_list
from heldout.custody.reservations.reserved_keys import list_holding_populations
from heldout.errors import Refused, format_list
from heldout.ledger.events import Event
from heldout.ledger.state import State
from heldout.projections.repository_census import parse_mentions
from heldout.projections.traces import find_lookalike_names

_INFLUENCE_SOURCE_NAME = "influence"
"""The value of --distinct-from for repositories that influenced an arm and were never frozen."""


def refuse_lookalike_names(
    transaction: Transaction, names: Sequence[str], cleared: Collection[str]
) -> None:
    """Refuse a repository name that looks like a known one, since it would escape its history."""

    def is_uncleared(identity: Identity) -> bool:
        return not set(list_repository_users(transaction.state, identity)).issubset(cleared)

    for name, trace, identity in find_lookalike_names(transaction.view, names, is_uncleared):
        users = list_repository_users(transaction.state, identity)
        raise unclear_name_error(name, _find_repository_name(transaction, trace, identity), users)


def list_repository_users(state: State, identity: Identity) -> list[str]:
    """Return the --distinct-from values that declare a new repository distinct from this one."""
    frozen = [population.name for population in list_holding_populations(state, identity)]
    return frozen or ([_INFLUENCE_SOURCE_NAME] if identity.influenced_at or identity.burnt else [])


def unclear_name_error(name: str, known: str | None, users: Sequence[str]) -> Refused:
    options = " ".join(f"--distinct-from {user}" for user in users)
    return Refused(
        "name_unclear",
        f"{name} may be {known or 'a repository'}, "
        f"which the ledger knows from {format_list(users)}.",
        "If it is, write that name, or link the two with `heldout repository link`. "
        f"If it is not, give {options}.",
    )


def _find_repository_name(
    transaction: Transaction, trace: NameTrace, identity: Identity
) -> str | None:
    for mark in identity.marks:
        if listed := transaction.read_name_list_if_allowed(
            get_name_list(transaction.state, mark.names)
        ):
            for name, _ in parse_mentions(mark, listed):
                if hash_repository_name(transaction.ledger, name) == trace.key:
                    return name
    return None


def propose_influence(
    ledger: Connection,
    rows: list[InfluenceRow],
    distinct_from: Sequence[str],
    idempotency_key: str | None,
) -> Proposed:
    def decide(transaction: Transaction) -> list[Event]:
        names = [row.repository for row in rows]
        refuse_lookalike_names(transaction, names, distinct_from)
        roster = transaction.store_roster(rows, encode_hashed_influences, names)
        return [transaction.propose(InfluenceRecorded(roster, tuple(distinct_from)))]

    commit = ledger.commit(decide, idempotency_key, lambda: ("influence", rows))
    return describe_proposal(ledger, commit)
