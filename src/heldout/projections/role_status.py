"""Actors, grants and policy, and what rests on a key that was compromised."""

from typing import Literal

from heldout.custody.authority.actors import ACTORS, GRANTS, Grant, GrantState, Role, lineage
from heldout.custody.authority.compromises import Doubt, doubts
from heldout.custody.reviews.review_policy import policy_of
from heldout.ledger.state import State
from heldout.projections.results import Result

GrantStanding = GrantState | Literal["parent_ended", "overdue", "not_yet"]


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
    state: Literal["working", "retired", "compromised"]
    compromised_from: int | None
    doubts: list[Doubt]


class Authority(Result, frozen=True):
    solo: bool
    approvals: dict[str, int]
    conflicts_disqualify: bool
    grants: list[GrantShown]
    keys: list[KeyShown]

    def cautions(self) -> list[str]:
        """What must be mended before new results can authorize."""
        live = [grant for grant in self.grants if grant.state == "active"]
        newest = {key.actor: key for key in self.keys if any(g.actor == key.actor for g in live)}
        return [
            *(
                f"Replace grant {g.grant}, since {g.doubts[0].describe()}."
                for g in live
                if g.doubts
            ),
            *(
                f"Replace the key of {k.actor}, since {k.doubts[0].describe()}."
                for k in newest.values()
                if k.doubts and k.state == "working"
            ),
            *(f"{k.actor} has no working key." for k in newest.values() if k.state != "working"),
        ]


def authority_of(state: State, time: str) -> Authority:
    policy = policy_of(state)
    keys = [
        KeyShown(
            key.key,
            actor.name,
            key.id,
            "compromised" if key.compromised_from else "retired" if later else "working",
            key.compromised_from,
            doubts(state, [key.id]),
        )
        for actor in state.all(ACTORS).values()
        for later, key in zip(range(len(actor.keys))[::-1], actor.keys, strict=True)
    ]
    grants = grants_of(state, time)
    return Authority(policy.solo, dict(policy.approvals), policy.conflicts_disqualify, grants, keys)


def grants_of(state: State, time: str) -> list[GrantShown]:
    return [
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


def grant_standing(state: State, grant: Grant, time: str) -> GrantStanding:
    if grant.state != "active":
        return grant.state
    if any(parent.state != "active" for parent in lineage(state, grant.parent)):
        return "parent_ended"
    if grant.holds_at(time):
        return "active"
    return "overdue" if grant.until and grant.until <= time else "not_yet"
