"""Rules for adding, rotating and replacing actors' keys, and for declaring one compromised.

No key serves two actors. A retired key still verifies its past, and signs nothing new.
"""

from msgspec.structs import replace

from heldout.custody.authority.actors import (
    ACTOR_BY_PUBLIC_KEY_TABLE,
    ACTORS_TABLE,
    GRANTS_TABLE,
    Actor,
    ActorPublicKey,
    find_actor_and_delegators,
)
from heldout.custody.base_events import ReviewedEvent
from heldout.custody.model import get_or_refuse
from heldout.custody.reviews.review_policy import require_custodian_and_reviewers
from heldout.errors import Refused
from heldout.ledger.encoding import Count, Name, Text
from heldout.ledger.events import Event, Step
from heldout.ledger.keys import SshPublicKeyString, is_valid_public_key
from heldout.ledger.state import State, Table

PROPOSED_PUBLIC_KEYS_TABLE = Table("proposed_key", bool)


def add_actor_public_key(step: Step, name: str, key: SshPublicKeyString, vouched_by: int | None = None) -> None:
    if holder := step.state.get(ACTOR_BY_PUBLIC_KEY_TABLE, key):
        raise Refused(
            "key_shared",
            f"The key for {name} is, or was, the key of {holder}.",
            "Each actor needs a new key of their own: `heldout keygen NAME`.",
        )
    # Otherwise a thief could take their own replacement out of a waiting proposal.
    if vouched_by and step.state.get(PROPOSED_PUBLIC_KEYS_TABLE, key):
        raise Refused(
            "key_proposed",
            f"The key for {name} is named in a proposal, and so needs a review.",
            "Make another with `heldout keygen NAME`.",
        )
    if not is_valid_public_key(key):
        raise Refused("key_unusable", f"{name}'s key is not a valid Ed25519 point.", "Copy the .pub file again.")
    actor = step.state.get(ACTORS_TABLE, name) or Actor(name, ())
    keys = (*actor.keys, ActorPublicKey(step.position, key, vouched_by))
    step.state.put(ACTORS_TABLE, name, replace(actor, keys=keys))
    step.state.put(ACTOR_BY_PUBLIC_KEY_TABLE, key, name)


def require_signing_key_id(step: Step) -> int:
    key = step.state.get_existing(ACTORS_TABLE, step.actor).find_signing_key(step.start + 1)
    if key.compromised_from:
        raise Refused("key_retired", "A compromised key cannot add keys or grants.", "Have it replaced.")
    return key.id


class ActorEvent(Event, frozen=True):
    actor: Name

    @property
    def stream(self) -> str:
        return f"actor/{self.actor}"

    def find_barred_reviewers(self, state: State) -> set[str]:
        """Return the actor, and whoever delegated to them and so may hold their key."""
        actor = state.get(ACTORS_TABLE, self.actor)
        grants = actor.grants if actor else ()
        return {self.actor}.union(*(find_actor_and_delegators(state, self.actor, grant) for grant in grants))


class KeyRotated(ActorEvent, frozen=True, tag="key.rotated/1"):
    """An actor's change of their own key, signed with the old key."""

    key: SshPublicKeyString

    def require_actor_permission(self, step: Step) -> None:
        _require_signing_key_owner(step, self.actor)

    def apply_event_to_state(self, step: Step) -> str:
        add_actor_public_key(step, self.actor, self.key, require_signing_key_id(step))
        return "active"

    def describe(self) -> str:
        return f"rotate the key of {self.actor} to {self.key}"


class _ReviewedSigningKeyEvent(ActorEvent, ReviewedEvent, frozen=True):
    proposed_by = ("custodian", "reviewer")
    # The producer may be signing with the very key that is in doubt, so reviewers alone vouch.
    rests_on_producer = False

    def list_streams_outdating_proposal(self) -> tuple[str, ...]:
        # Otherwise a thief could make the proposal stale by rotating the key.
        return ()


class KeyReplaced(_ReviewedSigningKeyEvent, frozen=True, tag="key.replaced/1"):
    """A new key for an actor who lost theirs."""

    key: SshPublicKeyString
    reason: Text

    def get_proposed_public_key(self) -> str | None:
        return self.key

    def apply_event_to_state(self, step: Step) -> str:
        get_or_refuse(step.state, ACTORS_TABLE, self.actor)
        add_actor_public_key(step, self.actor, self.key)
        return "active"

    def describe(self) -> str:
        return f"replace the key of {self.actor} with {self.key} ({self.reason})"


class KeyCompromised(_ReviewedSigningKeyEvent, frozen=True, tag="key.compromised/1"):
    """A declaration that someone else may have held an actor's keys from `position` on."""

    position: Count
    reason: Text
    replacement: SshPublicKeyString | None = None
    only_that_key: bool = False

    def get_proposed_public_key(self) -> str | None:
        return self.replacement

    def require_actor_permission(self, step: Step) -> None:
        # Giving up one's key from now on needs no review. Undoing its past costs others too.
        if self.replacement or self.position != step.position:
            Event.require_actor_permission(self, step)
        _require_signing_key_owner(step, self.actor)

    def apply_event_to_state(self, step: Step) -> str:
        actor = get_or_refuse(step.state, ACTORS_TABLE, self.actor)
        if not 0 < self.position <= step.position:
            raise Refused(
                "no_such_position",
                f"There is no position {self.position} yet.",
                "Give the first event that the thief could have signed.",
            )
        first = actor.find_signing_key(self.position).id
        later = [key.id for key in actor.keys if key.id > first and not self.only_that_key]
        _mark_keys_compromised(step, {first: self.position} | {key_id: key_id for key_id in later})
        if self.replacement:
            add_actor_public_key(step, self.actor, self.replacement)
        require_custodian_and_reviewers(step.state)
        return "active" if step.state.get_existing(ACTORS_TABLE, self.actor).current_signing_key else "keyless"

    def describe(self) -> str:
        instead = f", and replace it with {self.replacement}" if self.replacement else ""
        what = f"declare the key of {self.actor} compromised from event {self.position}"
        return f"{what}{instead} ({self.reason})"

    def describe_irreversible_effect(self, state: State) -> str | None:
        signed = f"{self.actor}'s key signed for from event {self.position}"
        return f"Approving this ends every result that {signed}."


def _require_signing_key_owner(step: Step, actor: str) -> None:
    if step.actor != actor:
        raise Refused(
            "not_own_key",
            f"Only {actor} may do this to their key without a review.",
            "Propose it, with `heldout key replace` or `heldout key compromised`.",
        )


def _mark_keys_compromised(step: Step, since: dict[int, int]) -> None:
    """Mark keys as compromised, and void the keys and grants that they alone added afterwards."""
    actors = step.state.get_all(ACTORS_TABLE).values()
    for key in sorted((key for actor in actors for key in actor.keys), key=lambda key: key.id):
        if key.vouched_by in since and key.id >= since[key.vouched_by]:
            since[key.id] = key.id
    for actor in actors:
        keys = tuple(
            replace(key, compromised_from=min(since[key.id], key.compromised_from or step.position))
            if key.id in since
            else key
            for key in actor.keys
        )
        step.state.put(ACTORS_TABLE, actor.name, replace(actor, keys=keys))
    for name, grant in step.state.get_all(GRANTS_TABLE).items():
        if grant.vouched_by in since and grant.id >= since[grant.vouched_by]:
            step.state.put(GRANTS_TABLE, name, replace(grant, state="void", changed_at=step.position))
