"""Granting, suspending, resuming and revoking a role, and delegating a narrower one."""

from typing import ClassVar

from msgspec.structs import replace

from heldout.custody.authority.actors import (
    ACTORS_TABLE,
    GRANTS_TABLE,
    Grant,
    GrantLifecycleStatus,
    Role,
    is_grant_active,
    walk_delegation_chain,
)
from heldout.custody.authority.key_changes import ActorEvent, add_actor_public_key, require_signing_key_id
from heldout.custody.base_events import ReviewedEvent
from heldout.custody.model import get_or_refuse
from heldout.custody.reviews.review_policy import require_custodian_and_reviewers
from heldout.errors import Refused, format_list
from heldout.ledger.encoding import Count, Name, Text, UtcTimestampString
from heldout.ledger.events import Step
from heldout.ledger.keys import SshPublicKeyString
from heldout.ledger.state import State


class _NewGrantEvent(ActorEvent, frozen=True, kw_only=True):
    role: Role
    reason: Text
    key: SshPublicKeyString | None = None
    """The public key of an actor who is new to the ledger."""
    populations: tuple[Name, ...] = ()
    since: UtcTimestampString | None = None
    until: UtcTimestampString | None = None

    def _add_grant(self, step: Step, parent: int | None = None, vouched_by: int | None = None) -> str:
        if bool(self.key) == bool(step.state.get(ACTORS_TABLE, self.actor)):
            raise Refused(
                "actor_exists" if self.key else "key_needed",
                f"{self.actor} already has a key." if self.key else f"{self.actor} has no key yet.",
                "Give a public key for a new actor, and none for one who has a key.",
            )
        if self.since and self.until and self.until <= self.since:
            raise Refused("empty_grant", "The grant ends before it begins.", "Correct its times.")
        if self.key:
            add_actor_public_key(step, self.actor, self.key, vouched_by)
        limits = self.populations, self.since, self.until
        grant = Grant(step.position, self.actor, self.role, "active", *limits, parent, vouched_by)
        actor = step.state.get_existing(ACTORS_TABLE, self.actor)
        step.state.put(GRANTS_TABLE, str(grant.id), grant)
        step.state.put(ACTORS_TABLE, actor.name, replace(actor, grants=(*actor.grants, grant.id)))
        return "active"

    def _describe_grant(self) -> str:
        populations = f" for {format_list(self.populations, 100)}" if self.populations else ""
        since = f" from {self.since}" if self.since else ""
        until = f" until {self.until}" if self.until else ""
        return f"{self.actor} a {self.role}{populations}{since}{until}"


class RoleGranted(_NewGrantEvent, ReviewedEvent, frozen=True, kw_only=True, tag="role.granted/1"):
    proposed_by = ("custodian", "reviewer")

    replaces: Count | None = None

    def get_proposed_public_key(self) -> str | None:
        return self.key

    def apply_event_to_state(self, step: Step) -> str:
        stream_state = self._add_grant(step)
        if self.replaces is not None:
            _change_grant_status(step, self.actor, self.replaces, ("active", "suspended"), "replaced")
        return stream_state

    def describe(self) -> str:
        instead = "" if self.replaces is None else f", in place of grant {self.replaces}"
        return f"make {self._describe_grant()}{instead} ({self.reason})"


class RoleDelegated(_NewGrantEvent, frozen=True, kw_only=True, tag="role.delegated/1"):
    parent: Count

    def require_actor_permission(self, step: Step) -> None:
        parent = get_or_refuse(step.state, GRANTS_TABLE, str(self.parent))
        held = parent.actor == step.actor and is_grant_active(step.state, parent.id)
        if not held or not parent.is_grant_valid_at(step.time):
            raise Refused(
                "role_missing",
                f"{step.actor} does not hold grant {parent.id} at {step.time}.",
                "`heldout role list` shows the grants.",
            )
        step.grant = parent.id

    def apply_event_to_state(self, step: Step) -> str:
        if not self.is_narrower_than_parent_grant(step.state.get_existing(GRANTS_TABLE, str(self.parent))):
            raise Refused(
                "not_narrower",
                f"A delegation must be narrower than its parent, grant {self.parent}.",
                "Limit its populations or its time, within the parent's.",
            )
        return self._add_grant(step, self.parent, require_signing_key_id(step))

    def is_narrower_than_parent_grant(self, parent: Grant) -> bool:
        within = (
            (self.role == parent.role or (parent.role, self.role) == ("custodian", "runner"))
            and all(map(parent.grant_covers_population, self.populations or [None]))
            and (self.since or "") >= (parent.since or "")
            and (parent.until is None or (self.until or "~") <= parent.until)
        )
        reach = self.role, set(self.populations), self.until
        return within and reach != (parent.role, set(parent.populations), parent.until)

    def describe(self) -> str:
        return f"make {self._describe_grant()}, under grant {self.parent} ({self.reason})"


class _GrantChangeEvent(ActorEvent, ReviewedEvent, frozen=True):
    proposed_by = ("custodian", "reviewer")
    verb: ClassVar[str]
    before: ClassVar[tuple[GrantLifecycleStatus, ...]]
    becomes: ClassVar[GrantLifecycleStatus]

    grant: Count
    reason: Text

    def list_streams_outdating_proposal(self) -> tuple[str, ...]:
        # Otherwise a holder could make their revocation stale by rotating their key.
        return ()

    def apply_event_to_state(self, step: Step) -> str:
        _change_grant_status(step, self.actor, self.grant, self.before, self.becomes)
        return "active" if step.state.get_existing(ACTORS_TABLE, self.actor).current_signing_key else "keyless"

    def describe(self) -> str:
        return f"{self.verb} grant {self.grant}, of {self.actor} ({self.reason})"


class RoleSuspended(_GrantChangeEvent, frozen=True, tag="role.suspended/1"):
    verb, before, becomes = "suspend", ("active",), "suspended"


class RoleResumed(_GrantChangeEvent, frozen=True, tag="role.resumed/1"):
    verb, before, becomes = "resume", ("suspended",), "active"

    def list_streams_outdating_proposal(self) -> tuple[str, ...]:
        return (self.stream,)


class RoleRevoked(_GrantChangeEvent, frozen=True, tag="role.revoked/1"):
    verb, before, becomes = "revoke", ("active", "suspended"), "revoked"

    def require_actor_permission(self, step: Step) -> None:
        # Whoever delegated a grant without a review can revoke it without one.
        if not is_delegator_of_grant(step.state, step.actor, self.grant):
            super().require_actor_permission(step)


def is_delegator_of_grant(state: State, actor: str, grant: int) -> bool:
    parent = get_or_refuse(state, GRANTS_TABLE, str(grant)).parent
    return any(ancestor.actor == actor for ancestor in walk_delegation_chain(state, parent))


def _change_grant_status(
    step: Step, actor: str, grant_id: int, before: tuple[GrantLifecycleStatus, ...], becomes: GrantLifecycleStatus
) -> None:
    grant = get_or_refuse(step.state, GRANTS_TABLE, str(grant_id))
    if grant.actor != actor or grant.state not in before:
        raise Refused(
            "wrong_grant",
            f"Grant {grant_id}, of {grant.actor}, is {grant.state}. "
            f"This needs one of {actor}'s that is {' or '.join(before)}.",
            "`heldout role list` shows the grants.",
        )
    resumed_at = (*grant.resumed_at, step.position) if becomes == "active" else grant.resumed_at
    changed = replace(grant, state=becomes, changed_at=step.position, resumed_at=resumed_at)
    step.state.put(GRANTS_TABLE, str(grant_id), changed)
    require_custodian_and_reviewers(step.state)
