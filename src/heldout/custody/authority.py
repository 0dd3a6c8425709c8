"""Who may do what: actors, their keys and their roles."""

from typing import ClassVar, Literal

from heldout.errors import Refused, some
from heldout.ledger.events import Event, ReadArtifact, Step
from heldout.ledger.keys import PublicKey, is_usable
from heldout.ledger.records import Digest, Name, Record
from heldout.ledger.state import State, Table

Role = Literal["custodian", "reviewer", "runner"]


class Actor(Record, frozen=True):
    name: Name
    key: PublicKey
    roles: tuple[Role, ...]


ACTORS = Table("actor", Actor)
KEY_HOLDERS = Table("key", str)


def holders(state: State, *roles: Role) -> list[Actor]:
    return [actor for actor in state.all(ACTORS).values() if set(roles) & set(actor.roles)]


def require_role(state: State, actor: str, roles: tuple[Role, ...], to: str) -> None:
    """The one answer to "may this actor do this here?"."""
    if not any(role in roles for role in state.existing(ACTORS, actor).roles):
        raise Refused(
            "role_missing",
            f"Only a {' or '.join(roles)} may {to}, and {actor} is not one.",
            f"Use the key of: {some(holder.name for holder in holders(state, *roles))}.",
        )


class DirectEvent(Event, frozen=True):
    """An event that needs no review."""

    recorded_by: ClassVar[tuple[Role, ...]]

    def permit(self, step: Step) -> None:
        require_role(step.state, step.actor, self.recorded_by, f"record {self.topic()}")


class ReviewedEvent(Event, frozen=True):
    """An event that only the approval of its proposal can bring about."""

    proposed_by: ClassVar[tuple[Role, ...]] = ("custodian",)

    def rests_on(self) -> tuple[str, ...]:
        """The streams whose movement makes a proposal of this event stale."""
        return (self.stream,)

    def concerns(self, state: State) -> str | None:
        """The one population that it is about, if there is one."""
        return None

    def digests(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        """What each of its lists of digests must hold, worked out from its lists of names."""
        return {}

    def keys_at_stake(self, read: ReadArtifact) -> list[str]:
        """The keys whose populations must not be spent while this waits for review."""
        return []


class LedgerCreated(Event, frozen=True, tag="ledger.created/1"):
    """The first event. Its digest is the ledger's id, so the id pins the first keys too."""

    nonce: Digest
    actors: tuple[Actor, ...]

    @property
    def stream(self) -> str:
        return "ledger"

    def permit(self, step: Step) -> None:
        if step.position != 1:
            raise Refused("ledger_exists", "A ledger is created once.", "Start another elsewhere.")

    def apply(self, step: Step) -> str:
        if not any(
            actor.name == step.actor and "custodian" in actor.roles for actor in self.actors
        ):
            raise Refused(
                "founder_not_custodian",
                "Whoever creates a ledger must be a custodian.",
                "Name them with --as.",
            )
        if not any(actor.name != step.actor and "reviewer" in actor.roles for actor in self.actors):
            raise Refused(
                "no_reviewer",
                f"A ledger needs a reviewer other than {step.actor}.",
                "Add one with --reviewer NAME=FILE.pub.",
            )
        for actor in self.actors:
            step.then(ActorEnrolled(actor.name, actor.key))
            for role in actor.roles:
                step.then(RoleGranted(actor.name, role))
        return "open"

    def describe(self) -> str:
        return "create the ledger"


class ActorEnrolled(Event, frozen=True, tag="actor.enrolled/1"):
    actor: Name
    key: PublicKey

    @property
    def stream(self) -> str:
        return f"actor/{self.actor}"

    def apply(self, step: Step) -> str:
        if step.state.get(ACTORS, self.actor):
            raise Refused(
                "actor_exists", f"{self.actor} already has a key.", "Give each name one key."
            )
        if holder := step.state.get(KEY_HOLDERS, self.key):
            raise Refused(
                "key_shared",
                f"{self.actor} and {holder} have the same key.",
                "Give each actor a key of their own: `heldout keygen NAME`.",
            )
        if not is_usable(self.key):
            raise Refused(
                "key_unusable",
                f"{self.actor}'s key is not a valid Ed25519 point.",
                "Copy the .pub file again.",
            )
        step.state.put(ACTORS, self.actor, Actor(self.actor, self.key, ()))
        step.state.put(KEY_HOLDERS, self.key, self.actor)
        return "active"

    def describe(self) -> str:
        return f"enrol {self.actor}"


class RoleGranted(Event, frozen=True, tag="role.granted/1"):
    actor: Name
    role: Role

    @property
    def stream(self) -> str:
        return f"actor/{self.actor}"

    def apply(self, step: Step) -> str:
        actor = step.state.existing(ACTORS, self.actor)
        step.state.put(ACTORS, actor.name, Actor(actor.name, actor.key, (*actor.roles, self.role)))
        return "active"

    def describe(self) -> str:
        return f"make {self.actor} a {self.role}"
