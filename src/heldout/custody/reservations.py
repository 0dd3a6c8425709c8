"""A reservation key that was ever frozen or influenced is never held out again, under any name.

The one exception: a population withdrawn before any arm could have seen it may lend its keys to
its replacement.
"""

from collections.abc import Iterable
from functools import cache

from heldout.custody.identities import IDENTITIES, Identity, Mark, identity_of
from heldout.custody.model import POPULATIONS, Population
from heldout.errors import Refused, counted
from heldout.ledger.events import Step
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
    _, identity = identity_of(state, key)
    for population in holding(state, identity):
        if population.name not in lenders:
            return "already_reserved", f"frozen in {population.name}"
    for name in identity.populations:
        if state.existing(POPULATIONS, name).used_at:
            return "already_reserved", f"frozen in {name}"
    if identity.disposition == "influenced":
        return "influenced", f"influenced, at event {identity.influenced_at}"
    return ("burnt", "burnt by a recovery") if identity.burnt else None


def reserve(step: Step, keys: list[str], lenders: tuple[str, ...], mark: Mark, name: str) -> None:
    noun = "repository" if mark.names else "record"
    if refused := [why for key in keys if (why := obstacle(step.state, key, lenders))]:
        raise Refused(
            refused[0][0],
            f"{counted(len(refused), noun)} of {name} cannot be held out. "
            f"One had been {refused[0][1]}.",
            "Leave these out.",
        )
    frozen_in = cache(lambda identity: identity.frozen_in(name, mark))
    for root, identity in dict(identity_of(step.state, key) for key in keys).items():
        step.state.put(IDENTITIES, root, frozen_in(identity))
