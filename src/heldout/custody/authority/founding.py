"""The event that creates a ledger, with a custodian and a reviewer or else a lone founder."""

from heldout.custody.authority.actors import Role
from heldout.custody.authority.grants import RoleGranted
from heldout.custody.reviews.review_policy import REVIEW_POLICY_TABLE, ReviewPolicy
from heldout.errors import Refused
from heldout.ledger.encoding import Digest, Name, Record
from heldout.ledger.events import Event, Step
from heldout.ledger.home import HOME_STORES_TABLE, Home
from heldout.ledger.keys import SshPublicKeyString


class FoundingActor(Record, frozen=True):
    name: Name
    key: SshPublicKeyString
    roles: tuple[Role, ...]


class LedgerCreated(Event, frozen=True, tag="ledger.created/1"):
    """A ledger's first event. Its digest is the ledger's id, so the id pins the first keys too."""

    stream = "ledger"

    nonce: Digest
    actors: tuple[FoundingActor, ...]
    home: Home
    solo: bool = False

    def require_actor_permission(self, step: Step) -> None:
        if step.position != 1:
            raise Refused("ledger_exists", "A ledger is created once.", "Start another elsewhere.")

    def apply_event_to_state(self, step: Step) -> str:
        if not any(row.name == step.actor and "custodian" in row.roles for row in self.actors):
            raise Refused(
                "founder_not_custodian", "Whoever creates a ledger must be a custodian.", "Name them with --as."
            )
        has_reviewer = any(a.name != step.actor and "reviewer" in a.roles for a in self.actors)
        if self.solo == has_reviewer:
            raise Refused(
                "no_reviewer",
                f"A ledger has either a reviewer other than {step.actor}, or --solo.",
                "Add one with --reviewer NAME=FILE.pub. Under --solo, no result authorizes.",
            )
        step.state.put(HOME_STORES_TABLE, "now", self.home)
        step.state.put(REVIEW_POLICY_TABLE, "current", ReviewPolicy({}, False, self.solo, step.position))
        for founder in self.actors:
            for index, role in enumerate(founder.roles):
                key = founder.key if index == 0 else None
                step.queue_follow_up_event(RoleGranted(founder.name, role=role, reason="a first grant", key=key))
        return "open"

    def describe(self) -> str:
        return "create the ledger, to work alone" if self.solo else "create the ledger"
