"""Finds the signatures by compromised keys that an event depends on."""

from collections.abc import Iterable

from heldout.custody.authority.actors import ACTORS_TABLE, walk_delegation_chain
from heldout.ledger.encoding import Record
from heldout.ledger.events import get_event_provenance
from heldout.ledger.state import State


class CompromisedKeySignature(Record, frozen=True):
    """A signature by a key that someone else may have held."""

    position: int
    actor: str
    compromised_from: int

    def describe_compromised_signature(self) -> str:
        key = f"{self.actor}'s key, which is compromised from event {self.compromised_from}"
        return f"event {self.position} was signed with {key}"


def find_compromised_signatures(state: State, positions: Iterable[int]) -> list[CompromisedKeySignature]:
    """Return the signatures by compromised keys on these events and on all that they depend on."""
    actors = state.get_all(ACTORS_TABLE)
    if not any(key.compromised_from for actor in actors.values() for key in actor.keys):
        return []
    found, queue = [], list(positions)
    seen = set(queue)
    for position in queue:
        grounds = get_event_provenance(state, position)
        key = actors[grounds.actor].find_signing_key(grounds.commit)
        # The ledger's id pins the first commit, whoever signed it.
        if key.compromised_from and position >= key.compromised_from and grounds.commit > 1:
            found.append(CompromisedKeySignature(position, grounds.actor, key.compromised_from))
        sources = [*grounds.by, *grounds.on, min(key.id, grounds.commit)]
        for grant in walk_delegation_chain(state, grounds.grant):
            resumptions = [resumed for resumed in grant.resumed_at if resumed < position]
            sources += [grant.id, *resumptions[-1:]]
        fresh = set(sources) - seen
        seen |= fresh
        queue += fresh
    return sorted(found, key=lambda signature: signature.position)
