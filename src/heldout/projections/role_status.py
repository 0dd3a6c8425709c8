"""Lists the ledger's grants, keys and review policy, and what depends on a compromised key."""

from typing import Literal

from heldout.custody.authority.actors import ACTORS, GRANTS, Grant, GrantState, Role, lineage
from heldout.custody.authority.compromises import Doubt, doubts
from heldout.custody.reviews.review_policy import policy_of
from heldout.ledger.state import State
from heldout.projections.results import Result

GrantStanding = GrantState | Literal["parent_ended", "overdue", "not_yet"]
KeyState = Literal["working", "retired", "compromised"]


class GrantShown(Result, frozen=True):
    grant: int
    actor: str
    role: Role
    state: GrantStanding
    populations: list[str]
    since: str | None
    until: str | None
    parent: int | None
    doubts: list[Doubt]


class KeyShown(Result, frozen=True):
    key: str
    actor: str
    position: int
    state: KeyState
    compromised_from: int | None
    doubts: list[Doubt]


class Authority(Result, frozen=True):
    solo: bool
    approvals: dict[str, int]
    conflicts_disqualify: bool
    grants: list[GrantShown]
    keys: list[KeyShown]

    def cautions(self) -> list[str]:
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


def authority_of(state: State, time: str) -> Authority:
    policy = policy_of(state)
    keys = []
    for actor in state.all(ACTORS).values():
        for key in actor.keys:
            usual: KeyState = "working" if key is actor.keys[-1] else "retired"
            now = "compromised" if key.compromised_from else usual
            found = doubts(state, [key.id])
            keys.append(KeyShown(key.key, actor.name, key.id, now, key.compromised_from, found))
    grants = [
        GrantShown(
            grant.id,
            grant.actor,
            grant.role,
            grant_standing(state, grant, time),
            list(grant.populations),
            grant.since,
            grant.until,
            grant.parent,
            doubts(state, [grant.id, *grant.resumed_at[-1:]]),
        )
        for grant in sorted(state.all(GRANTS).values(), key=lambda grant: grant.id)
    ]
    return Authority(policy.solo, dict(policy.approvals), policy.conflicts_disqualify, grants, keys)


def grant_standing(state: State, grant: Grant, time: str) -> GrantStanding:
    if grant.state != "active":
        return grant.state
    if any(parent.state != "active" for parent in lineage(state, grant.parent)):
        return "parent_ended"
    if grant.holds_at(time):
        return "active"
    return "overdue" if grant.until and grant.until <= time else "not_yet"
