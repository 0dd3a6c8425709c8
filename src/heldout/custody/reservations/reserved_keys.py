"""A reservation key that was ever frozen or influenced is never held out again, under any name.

The one exception: a population withdrawn before any arm could have seen it may lend its keys to
its replacement.
"""

from collections.abc import Iterable
from functools import cache

from heldout.custody.model import POPULATIONS, Population
from heldout.custody.reservations.identities import (
    Identity,
    identity_of,
    known_among,
)
from heldout.errors import Refused, format_count
from heldout.ledger.state import State


def holding(state: State, identity: Identity) -> list[Population]:
    """The populations that froze an identity, less those that lent it on."""
    frozen = [state.existing(POPULATIONS, name) for name in identity.populations]
    return [row for row in frozen if not any(n in identity.populations for n in row.replacements)]


def is_reserved(state: State, identity: Identity) -> bool:
    """Only opening hands a repository to development: a spend or a withdrawal does not."""
    return any(not population.opened for population in holding(state, identity))


def obstacle(state: State, key: str, lenders: Iterable[str] = ()) -> tuple[str, str] | None:
    """Why this key cannot be held out: a reason code, and a phrase."""
    return _obstacle(state, identity_of(state, key)[1], lenders)


def obstacles(
    state: State, keys: Iterable[str], lenders: tuple[str, ...]
) -> dict[str, tuple[str, str]]:
    """Of many records, by key."""
    why_of = cache(lambda identity: _obstacle(state, identity, lenders))
    return {key: why for key, own in known_among(state, keys).items() if (why := why_of(own))}


def _obstacle(state: State, identity: Identity, lenders: Iterable[str]) -> tuple[str, str] | None:
    for population in holding(state, identity):
        if population.name not in lenders:
            return "already_reserved", f"frozen in {population.name}"
    for name in identity.populations:
        if state.existing(POPULATIONS, name).used_at:
            return "already_reserved", f"frozen in {name}"
    if identity.disposition == "influenced":
        return "influenced", f"influenced, at event {identity.influenced_at}"
    return ("burnt", "burnt by a recovery") if identity.burnt else None


def refuse_used_keys(obstacles: list[tuple[str, str]], noun: str, population: str) -> None:
    if obstacles:
        reason, history = obstacles[0]
        raise Refused(
            reason,
            f"{format_count(len(obstacles), noun)} of {population} cannot be held out. "
            f"One had been {history}.",
            "Leave these out.",
        )
