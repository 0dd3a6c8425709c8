"""What the ledger knows of each repository or record, under all the names that are linked."""

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from itertools import groupby
from operator import itemgetter
from typing import Literal

from msgspec.structs import replace

from heldout.ledger.chain import View
from heldout.ledger.encoding import Record, digest
from heldout.ledger.state import State, Table

InfluenceStatus = Literal["enumerated_only", "influenced"]


class EventNamingRepoOrRecord(Record, frozen=True):
    """An event that named a repository or record, with the address of its list of names, if any."""

    position: int
    type: str
    names: str


class RepoOrRecordHistory(Record, frozen=True):
    aliases: tuple[str, ...] = ()
    """The identity's reservation keys, other than the root key that it is stored under."""
    populations: tuple[str, ...] = ()
    disposition: InfluenceStatus | None = None
    influenced_at: int | None = None
    influenced_since: str | None = None
    """The earliest time claimed for an influence. Empty if one has no date."""
    burnt: bool = False
    """Whether a recovery barred this identity, since a lost commit may have used it."""
    marks: tuple[EventNamingRepoOrRecord, ...] = ()
    shaped: tuple[str, ...] = ()
    """The digests of the files that this repository or record is known to have shaped."""

    def merge_reservation_history(self, other: "RepoOrRecordHistory") -> "RepoOrRecordHistory":
        """Return the union of two identities, with the stricter value of each field."""
        positions = [at for at in (self.influenced_at, other.influenced_at) if at]
        times = [at for at in (self.influenced_since, other.influenced_since) if at is not None]
        return RepoOrRecordHistory(
            aliases=self.aliases + other.aliases,
            populations=tuple(dict.fromkeys(self.populations + other.populations)),
            disposition="influenced" if positions else self.disposition or other.disposition,
            influenced_at=min(positions, default=None),
            influenced_since=min(times, default=None),
            burnt=self.burnt or other.burnt,
            marks=tuple(dict.fromkeys(self.marks + other.marks)),
            shaped=tuple(dict.fromkeys(self.shaped + other.shaped)),
        )


RESERVATION_HISTORIES_TABLE = Table("identity", RepoOrRecordHistory)
_ROOT_KEY_BY_ALIAS_TABLE = Table("alias", str)
_EMPTY_RESERVATION_HISTORY = RepoOrRecordHistory()
# Records come a million to an event, which says the same of each. So they have no row apiece.
_RECORD_HISTORY_BY_EVENT_TABLE = Table("said", RepoOrRecordHistory)
"""What each event says of every one of its records, by the position of the event."""
_RECORD_KEYS_BY_PREFIX_TABLE = Table("shelf", dict[int, str])
"""The keys of each event's records, by the keys' first four digits and the event's position."""
# Fewer keys are quicker looked up one by one than against every repository.
_MIN_KEYS_FOR_BULK_LOOKUP = 100
_get_reservation_key_prefix = itemgetter(slice(4))


def hash_repository_name(ledger: str, repository: str) -> str:
    """Return a repository's reservation key, salted so that ledgers cannot be compared."""
    return digest(f"{ledger}\nrepository\n{repository}".encode())


def hash_record_fingerprint(ledger: str, fingerprint: str) -> str:
    return digest(f"{ledger}\nrecord\n{fingerprint}".encode())


def find_repo_or_record_history(state: State, key: str) -> tuple[str, RepoOrRecordHistory]:
    """Return the root key of a repository or record, and what the ledger knows of it."""
    root = state.get(_ROOT_KEY_BY_ALIAS_TABLE, key) or key
    identity = state.get(RESERVATION_HISTORIES_TABLE, root)
    for position, keys in (state.get(_RECORD_KEYS_BY_PREFIX_TABLE, _get_reservation_key_prefix(key)) or {}).items():
        if key in keys:
            recorded = state.get_existing(_RECORD_HISTORY_BY_EVENT_TABLE, str(position))
            identity = identity.merge_reservation_history(recorded) if identity else recorded
    return root, identity or _EMPTY_RESERVATION_HISTORY


def find_known_reservation_histories(state: State, keys: Iterable[str]) -> dict[str, RepoOrRecordHistory]:
    keys, events = list(keys), dict[str, tuple[int, ...]]()
    if len(keys) < _MIN_KEYS_FOR_BULK_LOOKUP:
        identities = {key: find_repo_or_record_history(state, key)[1] for key in keys}
        return {key: identity for key, identity in identities.items() if identity is not _EMPTY_RESERVATION_HISTORY}
    by_event = state.get_all(_RECORD_HISTORY_BY_EVENT_TABLE)
    stored = state.get_all(RESERVATION_HISTORIES_TABLE).keys() | state.get_all(_ROOT_KEY_BY_ALIAS_TABLE).keys()
    for prefix, group in _group_reservation_keys_by_prefix(keys if by_event else ()):
        if bucket := state.get(_RECORD_KEYS_BY_PREFIX_TABLE, prefix):
            wanted = set(group)
            for position, held in bucket.items():
                for key in sorted(wanted.intersection(held.split())):
                    events[key] = (*events.get(key, ()), position)
    # Most records have one history, so each history is worked out once.
    history = cache(
        lambda positions: reduce(RepoOrRecordHistory.merge_reservation_history, (by_event[str(p)] for p in positions))
    )
    known = {key: history(positions) for key, positions in events.items()}
    return known | {key: find_repo_or_record_history(state, key)[1] for key in sorted(stored.intersection(keys))}


def store_record_reservation_keys(
    state: State, keys: Iterable[str], position: int, identity: RepoOrRecordHistory
) -> None:
    state.put(_RECORD_HISTORY_BY_EVENT_TABLE, str(position), identity)
    for prefix, group in _group_reservation_keys_by_prefix(keys):
        bucket = state.get(_RECORD_KEYS_BY_PREFIX_TABLE, prefix) or {}
        state.put(_RECORD_KEYS_BY_PREFIX_TABLE, prefix, bucket | {position: " ".join(group)})


def _group_reservation_keys_by_prefix(keys: Iterable[str]) -> Iterator[tuple[str, Iterator[str]]]:
    return groupby(sorted(keys), _get_reservation_key_prefix)


def find_repository_history_by_name(view: View, repository: str) -> tuple[str, RepoOrRecordHistory]:
    return find_repo_or_record_history(view.state, hash_repository_name(view.checkpoint.ledger, repository))


def list_all_reservation_histories(state: State) -> dict[str, RepoOrRecordHistory]:
    held = (keys for bucket in state.get_all(_RECORD_KEYS_BY_PREFIX_TABLE).values() for keys in bucket.values())
    return list_root_reservation_histories(state) | find_known_reservation_histories(
        state, (k for keys in held for k in keys.split())
    )


def list_root_reservation_histories(state: State) -> dict[str, RepoOrRecordHistory]:
    """Return the identities that have their own row: repositories, and records a recovery burnt."""
    aliases = state.get_all(_ROOT_KEY_BY_ALIAS_TABLE)
    return {root: row for root, row in state.get_all(RESERVATION_HISTORIES_TABLE).items() if root not in aliases}


def merge_linked_repository_histories(state: State, keys: list[str], mark: EventNamingRepoOrRecord) -> None:
    """Merge the identities of these keys into one, stored under the key with the most aliases."""
    sides = dict(find_repo_or_record_history(state, key) for key in keys)
    root = max(sides, key=lambda key: len(sides[key].aliases))
    merged = sides.pop(root).merge_reservation_history(RepoOrRecordHistory(marks=(mark,)))
    aliases = list(merged.aliases)
    for key, side in sides.items():
        merged = merged.merge_reservation_history(replace(side, aliases=()))
        for alias in (key, *side.aliases):
            state.put(_ROOT_KEY_BY_ALIAS_TABLE, alias, root)
            aliases.append(alias)
    state.put(RESERVATION_HISTORIES_TABLE, root, replace(merged, aliases=tuple(aliases)))
