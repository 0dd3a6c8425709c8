"""Who may do what: actors, their keys, and their grants."""

from collections.abc import Iterable, Iterator, Set
from typing import Literal

from heldout.errors import Refused, format_list
from heldout.ledger.encoding import Record
from heldout.ledger.events import Step, get_event_provenance
from heldout.ledger.state import State, Table

Role = Literal["custodian", "reviewer", "runner"]
GrantLifecycleStatus = Literal["active", "suspended", "revoked", "replaced", "void"]


class ActorPublicKey(Record, frozen=True):
    id: int
    """The position of the event that added this key to the ledger."""
    key: str
    vouched_by: int | None = None
    """The id of the key whose signature alone added this key, with no review."""
    compromised_from: int | None = None


class Actor(Record, frozen=True):
    name: str
    keys: tuple[ActorPublicKey, ...]
    """The actor's keys, oldest first. All but the last are retired."""
    grants: tuple[int, ...] = ()

    @property
    def current_signing_key(self) -> ActorPublicKey | None:
        return None if self.keys[-1].compromised_from else self.keys[-1]

    def find_signing_key(self, position: int) -> ActorPublicKey:
        return next((key for key in reversed(self.keys) if key.id < position), self.keys[0])


class Grant(Record, frozen=True):
    id: int
    """The position of the event that made this grant."""
    actor: str
    role: Role
    state: GrantLifecycleStatus
    populations: tuple[str, ...] = ()
    """The populations that the grant is limited to. Empty if it covers the whole ledger."""
    since: str | None = None
    until: str | None = None
    parent: int | None = None
    vouched_by: int | None = None
    changed_at: int | None = None
    resumed_at: tuple[int, ...] = ()

    def is_grant_valid_at(self, time: str) -> bool:
        return (self.since or time) <= time and (self.until is None or time < self.until)

    def grant_covers_population(self, population: str | None) -> bool:
        return not self.populations or population in self.populations


ACTORS_TABLE = Table("actor", Actor)
GRANTS_TABLE = Table("grant", Grant)
ACTOR_BY_PUBLIC_KEY_TABLE = Table("key", str)


def walk_delegation_chain(state: State, grant: int | None) -> Iterator[Grant]:
    while grant is not None:
        row = state.get_existing(GRANTS_TABLE, str(grant))
        yield row
        grant = row.parent


def is_grant_active(state: State, grant: int | None) -> bool:
    """Return whether a grant, and every grant that it was delegated from, is active."""
    return all(row.state == "active" for row in walk_delegation_chain(state, grant))


def find_actor_and_delegators(state: State, actor: str, grant: int | None) -> set[str]:
    """Return an actor and all who delegated the grant to them. They count as one person."""
    return {actor, *(row.actor for row in walk_delegation_chain(state, grant))}


def find_event_signer_and_delegators(state: State, position: int) -> set[str]:
    grounds = get_event_provenance(state, position)
    return find_actor_and_delegators(state, grounds.actor, grounds.grant)


def keep_one_event_per_person(state: State, positions: Iterable[int], excluded: Set[str]) -> list[int]:
    """Return the positions of these events, less each that a person already counted is behind."""
    people, kept = {*excluded}, []
    for position in positions:
        if people.isdisjoint(signers := find_event_signer_and_delegators(state, position)):
            kept.append(position)
            people |= signers
    return kept


def is_event_signer_still_authorized(state: State, position: int) -> bool:
    """Return whether the grant and the key behind a proposal or an approval are still valid."""
    grounds = get_event_provenance(state, position)
    stolen_from = state.get_existing(ACTORS_TABLE, grounds.actor).find_signing_key(grounds.commit).compromised_from
    return is_grant_active(state, grounds.grant) and not (stolen_from and stolen_from <= position)


def find_grant(
    state: State, actor: str, roles: tuple[Role, ...], population: str | None, time: str | None
) -> Grant | None:
    """Return the grant that gives an actor one of these roles for a population, if there is one.

    With no `time`, any time will do. The newest grant that is not a delegation is preferred.
    """
    best = None
    for grant_id in state.get_existing(ACTORS_TABLE, actor).grants:
        grant = state.get_existing(GRANTS_TABLE, str(grant_id))
        if (
            grant.role in roles
            and grant.grant_covers_population(population)
            and grant.state == "active"
            and (not grant.parent or is_grant_active(state, grant.parent))
            and (not time or grant.is_grant_valid_at(time))
            and (not grant.parent or not best or best.parent)
        ):
            best = grant
    return best


def list_role_holders(
    state: State, roles: tuple[Role, ...], population: str | None, time: str | None = None
) -> list[Actor]:
    return [
        actor
        for actor in state.get_all(ACTORS_TABLE).values()
        if actor.current_signing_key and find_grant(state, actor.name, roles, population, time)
    ]


def require_role(step: Step, roles: tuple[Role, ...], population: str | None, purpose: str) -> Grant:
    grant = find_grant(step.state, step.actor, roles, population, step.time)
    if grant is None:
        where = f"for {population}" if population else "for the whole ledger"
        able = list_role_holders(step.state, roles, population, step.time)
        raise Refused(
            "role_missing",
            f"To {purpose} takes a grant as {' or '.join(roles)} {where}, "
            f"and {step.actor} has none that holds at {step.time}.",
            f"Use the key of: {format_list(actor.name for actor in able)}. `heldout role list` shows the grants.",
        )
    return grant
