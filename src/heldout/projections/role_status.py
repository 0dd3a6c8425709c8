"""Lists the ledger's grants, keys and review policy, and what depends on a compromised key."""

from typing import Literal

from heldout.custody.authority.actors import (
    ACTORS,
    GRANTS,
    Grant,
    GrantState,
    Role,
    walk_delegation_chain,
)
from heldout.custody.authority.compromises import SuspectSignature, find_suspect_signatures
from heldout.custody.reviews.review_policy import get_review_policy
from heldout.ledger.state import State
from heldout.projections.results import Result

EffectiveGrantState = GrantState | Literal["parent_ended", "overdue", "not_yet"]
KeyState = Literal["working", "retired", "compromised"]


class GrantStatus(Result, frozen=True):
    grant: int
    actor: str
    role: Role
    state: EffectiveGrantState
    populations: list[str]
    since: str | None
    until: str | None
    parent: int | None
    doubts: list[SuspectSignature]


class KeyStatus(Result, frozen=True):
    key: str
    actor: str
    position: int
    state: KeyState
    compromised_from: int | None
    doubts: list[SuspectSignature]


class Authority(Result, frozen=True):
    solo: bool
    approvals: dict[str, int]
    conflicts_disqualify: bool
    grants: list[GrantStatus]
    keys: list[KeyStatus]

    def list_cautions(self) -> list[str]:
        """List the grants and keys that must be replaced before new results can authorize."""
        active = [grant for grant in self.grants if grant.state == "active"]
        actors = {grant.actor for grant in active}
        newest = {key.actor: key for key in self.keys if key.actor in actors}.values()
        cautions = [
            f"Replace grant {grant.grant}, since {grant.doubts[0].describe()}."
            for grant in active
            if grant.doubts
        ]
        cautions += (
            f"Replace the key of {key.actor}, since {key.doubts[0].describe()}."
            for key in newest
            if key.doubts and key.state == "working"
        )
        return cautions + [f"{k.actor} has no working key." for k in newest if k.state != "working"]


def summarize_authority(state: State, time: str) -> Authority:
    policy = get_review_policy(state)
    keys = []
    for actor in state.get_all(ACTORS).values():
        for key in actor.keys:
            usual: KeyState = "working" if key is actor.keys[-1] else "retired"
            now = "compromised" if key.compromised_from else usual
            found = find_suspect_signatures(state, [key.id])
            keys.append(KeyStatus(key.key, actor.name, key.id, now, key.compromised_from, found))
    grants = [
        GrantStatus(
            grant.id,
            grant.actor,
            grant.role,
            get_effective_grant_state(state, grant, time),
            list(grant.populations),
            grant.since,
            grant.until,
            grant.parent,
            find_suspect_signatures(state, [grant.id, *grant.resumed_at[-1:]]),
        )
        for grant in sorted(state.get_all(GRANTS).values(), key=lambda grant: grant.id)
    ]
    return Authority(policy.solo, dict(policy.approvals), policy.conflicts_disqualify, grants, keys)


def get_effective_grant_state(state: State, grant: Grant, time: str) -> EffectiveGrantState:
    if grant.state != "active":
        return grant.state
    if any(parent.state != "active" for parent in walk_delegation_chain(state, grant.parent)):
        return "parent_ended"
    if grant.covers_time(time):
        return "active"
    return "overdue" if grant.until and grant.until <= time else "not_yet"
