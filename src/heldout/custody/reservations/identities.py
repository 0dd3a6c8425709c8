"""An identity: one repository under all the names that are linked, and what is known of it."""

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
    """An event that named an identity, and the artifact with the names. A record has none."""

    position: int
    type: str
    names: str


class Identity(Record, frozen=True):
    aliases: tuple[str, ...] = ()
    """Its keys, other than the one that it is filed under."""
    populations: tuple[str, ...] = ()
    disposition: Disposition | None = None
    influenced_at: int | None = None
    influenced_since: str | None = None
    """The earliest time claimed for an influence. Empty if one has no date."""
    burnt: bool = False
    """By a recovery, since a lost commit may have used it."""
    marks: tuple[Mark, ...] = ()
    shaped: tuple[str, ...] = ()
    """The digests of the files that it is known to have shaped."""

    def joined(self, other: "Identity") -> "Identity":
        """Takes the stricter of everything."""
        dispositions = self.disposition, other.disposition
        positions = [at for at in (self.influenced_at, other.influenced_at) if at]
        times = [at for at in (self.influenced_since, other.influenced_since) if at is not None]
        return Identity(
            aliases=self.aliases + other.aliases,
            populations=tuple(dict.fromkeys(self.populations + other.populations)),
            disposition="influenced" if positions else dispositions[0] or dispositions[1],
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
"""By position: what that event says of each of its records."""
_SHELVES = Table("shelf", dict[int, str])
"""By their first digits, and then by position: the keys of an event's records."""
_FEW = 100
"""Fewer keys are quicker looked up one by one than against every repository."""
_shelf_of = itemgetter(slice(4))


def repository_key(ledger: str, repository: str) -> str:
    """Salted with the ledger's id, so that two ledgers' keys cannot be compared."""
    return digest(f"{ledger}\nrepository\n{repository}".encode())


def record_key(ledger: str, fingerprint: str) -> str:
    return digest(f"{ledger}\nrecord\n{fingerprint}".encode())


def identity_of(state: State, key: str) -> tuple[str, Identity]:
    """The key that an identity is filed under, and the identity."""
    root = state.get(_FILED_UNDER, key) or key
    identity = state.get(IDENTITIES, root)
    for position, keys in (state.get(_SHELVES, _shelf_of(key)) or {}).items():
        if key in keys:
            said = state.existing(_SAID, str(position))
            identity = identity.joined(said) if identity else said
    return root, identity or _UNKNOWN


def known_among(state: State, keys: Iterable[str]) -> dict[str, Identity]:
    """As `identity_of` for many keys, less those that the ledger has never met."""
    keys, found = list(keys), dict[str, tuple[int, ...]]()
    if len(keys) < _FEW:
        return {key: own for key in keys if (own := identity_of(state, key)[1]) is not _UNKNOWN}
    said, filed = state.all(_SAID), state.all(IDENTITIES).keys() | state.all(_FILED_UNDER).keys()
    for name, some in _shelved(keys if said else ()):
        if shelf := state.get(_SHELVES, name):
            wanted = set(some)
            for position, held in shelf.items():
                for key in sorted(wanted.intersection(held.split())):
                    found[key] = (*found.get(key, ()), position)
    # Most records have one history, so each history is worked out once.
    history = cache(lambda positions: reduce(Identity.joined, (said[str(p)] for p in positions)))
    known = {key: history(positions) for key, positions in found.items()}
    return known | {key: identity_of(state, key)[1] for key in sorted(filed.intersection(keys))}


def file_records(state: State, keys: Iterable[str], position: int, said: Identity) -> None:
    state.put(_SAID, str(position), said)
    for name, own in _shelved(keys):
        state.put(_SHELVES, name, (state.get(_SHELVES, name) or {}) | {position: " ".join(own)})


def _shelved(keys: Iterable[str]) -> Iterator[tuple[str, Iterator[str]]]:
    return groupby(sorted(keys), _shelf_of)


def identity_named(view: View, repository: str) -> tuple[str, Identity]:
    return identity_of(view.state, repository_key(view.checkpoint.ledger, repository))


def all_identities(state: State) -> dict[str, Identity]:
    held = (keys for shelf in state.all(_SHELVES).values() for keys in shelf.values())
    return filed_singly(state) | known_among(state, (k for keys in held for k in keys.split()))


def filed_singly(state: State) -> dict[str, Identity]:
    """Every repository, and the records that a recovery burnt."""
    aliases = state.all(_FILED_UNDER)
    return {root: row for root, row in state.all(IDENTITIES).items() if root not in aliases}


def merge(state: State, keys: list[str], mark: Mark) -> None:
    """File the identities of these keys as one, under the key of the one with most names."""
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
