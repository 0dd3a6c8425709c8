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

Disposition = Literal["enumerated_only", "influenced"]


class Mark(Record, frozen=True):
    """An event that named a repository or record, with the address of its list of names, if any."""

    position: int
    type: str
    names: str


class Identity(Record, frozen=True):
    aliases: tuple[str, ...] = ()
    """The identity's reservation keys, other than the root key that it is stored under."""
    populations: tuple[str, ...] = ()
    disposition: Disposition | None = None
    influenced_at: int | None = None
    influenced_since: str | None = None
    """The earliest time claimed for an influence. Empty if one has no date."""
    burnt: bool = False
    """Whether a recovery barred this identity, since a lost commit may have used it."""
    marks: tuple[Mark, ...] = ()
    shaped: tuple[str, ...] = ()
    """The digests of the files that this repository or record is known to have shaped."""

    def joined(self, other: "Identity") -> "Identity":
        """Return the union of two identities, with the stricter value of each field."""
        positions = [at for at in (self.influenced_at, other.influenced_at) if at]
        times = [at for at in (self.influenced_since, other.influenced_since) if at is not None]
        return Identity(
            aliases=self.aliases + other.aliases,
            populations=tuple(dict.fromkeys(self.populations + other.populations)),
            disposition="influenced" if positions else self.disposition or other.disposition,
            influenced_at=min(positions, default=None),
            influenced_since=min(times, default=None),
            burnt=self.burnt or other.burnt,
            marks=tuple(dict.fromkeys(self.marks + other.marks)),
            shaped=tuple(dict.fromkeys(self.shaped + other.shaped)),
        )


IDENTITIES = Table("identity", Identity)
_FILED_UNDER = Table("alias", str)
_UNKNOWN = Identity()
# Records come a million to an event, which says the same of each. So they have no row apiece.
_SAID = Table("said", Identity)
"""What each event says of every one of its records, by the position of the event."""
_SHELVES = Table("shelf", dict[int, str])
"""The keys of each event's records, by the keys' first four digits and the event's position."""
# Fewer keys are quicker looked up one by one than against every repository.
_FEW = 100
_shelf_of = itemgetter(slice(4))


def repository_key(ledger: str, repository: str) -> str:
    """Return a repository's reservation key, salted so that ledgers cannot be compared."""
    return digest(f"{ledger}\nrepository\n{repository}".encode())


def record_key(ledger: str, fingerprint: str) -> str:
    return digest(f"{ledger}\nrecord\n{fingerprint}".encode())


def identity_of(state: State, key: str) -> tuple[str, Identity]:
    """Return the root key of a repository or record, and what the ledger knows of it."""
    root = state.get(_FILED_UNDER, key) or key
    identity = state.get(IDENTITIES, root)
    for position, keys in (state.get(_SHELVES, _shelf_of(key)) or {}).items():
        if key in keys:
            recorded = state.existing(_SAID, str(position))
            identity = identity.joined(recorded) if identity else recorded
    return root, identity or _UNKNOWN


def known_among(state: State, keys: Iterable[str]) -> dict[str, Identity]:
    keys, events = list(keys), dict[str, tuple[int, ...]]()
    if len(keys) < _FEW:
        identities = {key: identity_of(state, key)[1] for key in keys}
        return {key: identity for key, identity in identities.items() if identity is not _UNKNOWN}
    by_event = state.all(_SAID)
    stored = state.all(IDENTITIES).keys() | state.all(_FILED_UNDER).keys()
    for prefix, group in _shelved(keys if by_event else ()):
        if bucket := state.get(_SHELVES, prefix):
            wanted = set(group)
            for position, held in bucket.items():
                for key in sorted(wanted.intersection(held.split())):
                    events[key] = (*events.get(key, ()), position)
    # Most records have one history, so each history is worked out once.
    history = cache(
        lambda positions: reduce(Identity.joined, (by_event[str(p)] for p in positions))
    )
    known = {key: history(positions) for key, positions in events.items()}
    return known | {key: identity_of(state, key)[1] for key in sorted(stored.intersection(keys))}


def file_records(state: State, keys: Iterable[str], position: int, identity: Identity) -> None:
    state.put(_SAID, str(position), identity)
    for prefix, group in _shelved(keys):
        bucket = state.get(_SHELVES, prefix) or {}
        state.put(_SHELVES, prefix, bucket | {position: " ".join(group)})


def _shelved(keys: Iterable[str]) -> Iterator[tuple[str, Iterator[str]]]:
    return groupby(sorted(keys), _shelf_of)


def identity_named(view: View, repository: str) -> tuple[str, Identity]:
    return identity_of(view.state, repository_key(view.checkpoint.ledger, repository))


def all_identities(state: State) -> dict[str, Identity]:
    held = (keys for bucket in state.all(_SHELVES).values() for keys in bucket.values())
    return filed_singly(state) | known_among(state, (k for keys in held for k in keys.split()))


def filed_singly(state: State) -> dict[str, Identity]:
    """Return the identities that have their own row: repositories, and records a recovery burnt."""
    aliases = state.all(_FILED_UNDER)
    return {root: row for root, row in state.all(IDENTITIES).items() if root not in aliases}


def merge(state: State, keys: list[str], mark: Mark) -> None:
    """Merge the identities of these keys into one, stored under the key with the most aliases."""
    sides = dict(identity_of(state, key) for key in keys)
    root = max(sides, key=lambda key: len(sides[key].aliases))
    merged = sides.pop(root).joined(Identity(marks=(mark,)))
    aliases = list(merged.aliases)
    for key, side in sides.items():
        merged = merged.joined(replace(side, aliases=()))
        for alias in (key, *side.aliases):
            state.put(_FILED_UNDER, alias, root)
            aliases.append(alias)
    state.put(IDENTITIES, root, replace(merged, aliases=tuple(aliases)))
