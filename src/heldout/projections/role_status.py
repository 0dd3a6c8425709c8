"""Lists the ledger's grants, keys and review policy, and what depends on a compromised key."""

from typing import Literal

from heldout.custody.authority.actors import (
    ACTORS_TABLE,
    GRANTS_TABLE,
    Grant,
    GrantLifecycleStatus,
    Role,
    walk_delegation_chain,
)
from heldout.custody.authority.compromises import CompromisedKeySignature, find_compromised_signatures
from heldout.custody.reviews.review_policy import get_review_policy
from heldout.ledger.state import State
from heldout.projections.results import Result

EffectiveRoleGrantState = GrantLifecycleStatus | Literal["parent_ended", "overdue", "not_yet"]
SigningKeyValidity = Literal["working", "retired", "compromised"]


class RoleGrantStatusRow(Result, frozen=True):
    grant: int
    actor: str
    role: Role
    state: EffectiveRoleGrantState
    populations: list[str]
    since: str | None
    until: str | None
    parent: int | None
    doubts: list[CompromisedKeySignature]


class SigningKeyStatusRow(Result, frozen=True):
    key: str
    actor: str
    position: int
    state: SigningKeyValidity
    compromised_from: int | None
    doubts: list[CompromisedKeySignature]


class Authority(Result, frozen=True):
    solo: bool
    approvals: dict[str, int]
    conflicts_disqualify: bool
    grants: list[RoleGrantStatusRow]
    keys: list[SigningKeyStatusRow]

    def list_grant_and_key_warnings(self) -> list[str]:
        """List the grants and keys that must be replaced before new results can authorize."""
        active = [grant for grant in self.grants if grant.state == "active"]
        actors = {grant.actor for grant in active}
        newest = {key.actor: key for key in self.keys if key.actor in actors}.values()
        cautions = [
            f"Replace grant {grant.grant}, since {grant.doubts[0].describe_compromised_signature()}."
            for grant in active
            if grant.doubts
        ]
        cautions += (
            f"Replace the key of {key.actor}, since {key.doubts[0].describe_compromised_signature()}."
            for key in newest
            if key.doubts and key.state == "working"
        )
        return cautions + [f"{k.actor} has no working key." for k in newest if k.state != "working"]


def summarize_grants_and_keys(state: State, time: str) -> Authority:
    policy = get_review_policy(state)
    keys = []
    for actor in state.get_all(ACTORS_TABLE).values():
        for key in actor.keys:
            usual: SigningKeyValidity = "working" if key is actor.keys[-1] else "retired"
            now = "compromised" if key.compromised_from else usual
            found = find_compromised_signatures(state, [key.id])
            keys.append(SigningKeyStatusRow(key.key, actor.name, key.id, now, key.compromised_from, found))
    grants = [
        RoleGrantStatusRow(
            grant.id,
            grant.actor,
            grant.role,
            get_effective_role_grant_state(state, grant, time),
            list(grant.populations),
            grant.since,
            grant.until,
            grant.parent,
            find_compromised_signatures(state, [grant.id, *grant.resumed_at[-1:]]),
        )
        for grant in sorted(state.get_all(GRANTS_TABLE).values(), key=lambda grant: grant.id)
    ]
    return Authority(policy.solo, dict(policy.approvals), policy.conflicts_disqualify, grants, keys)


def get_effective_role_grant_state(state: State, grant: Grant, time: str) -> EffectiveRoleGrantState:
    if grant.state != "active":
        return grant.state
    if any(parent.state != "active" for parent in walk_delegation_chain(state, grant.parent)):
        return "parent_ended"
    if grant.is_grant_valid_at(time):
        return "active"
    return "overdue" if grant.until and grant.until <= time else "not_yet"
