"""How much review each proposal needs. No change may leave a ledger that cannot give it."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from heldout.custody.authority.actors import ACTORS_TABLE, GRANTS_TABLE, Role
from heldout.custody.base_events import ReviewedEvent
from heldout.errors import Refused, format_count, format_list
from heldout.ledger.encoding import Record, Text, make_regex_constraint
from heldout.ledger.events import Step
from heldout.ledger.state import State, Table


class ReviewPolicy(Record, frozen=True):
    approvals: dict[str, int]
    """How many approvals each type of proposed event needs. A type that is not listed needs one."""
    conflicts_disqualify: bool
    solo: bool
    position: int

    def count_required_approvals(self, topic: str) -> int:
        # Otherwise one reviewer could lower what two were meant to decide.
        if topic == PolicySet.topic():
            return max(self.approvals.values(), default=1)
        return self.approvals.get(topic, 1)


REVIEW_POLICY_TABLE = Table("policy", ReviewPolicy)


def get_review_policy(state: State) -> ReviewPolicy:
    return state.get_existing(REVIEW_POLICY_TABLE, "current")


def require_no_conflict_of_interest(state: State, conflicts: str) -> None:
    if conflicts != "none" and get_review_policy(state).conflicts_disqualify:
        raise Refused(
            "conflict_disqualifies",
            "Under this ledger's policy, a reviewer with a conflict cannot approve or attest.",
            "Ask another reviewer.",
        )


class PolicySet(ReviewedEvent, frozen=True, tag="policy.set/1"):
    stream = "policy"
    proposed_by = ("custodian", "reviewer")

    approvals: dict[Annotated[str, make_regex_constraint("[a-z_.]{1,64}")], Annotated[int, Meta(ge=1, le=100)]]
    conflicts_disqualify: bool
    reason: Text

    def apply_event_to_state(self, step: Step) -> str:
        policy = replace(
            get_review_policy(step.state),
            approvals=dict(self.approvals),
            conflicts_disqualify=self.conflicts_disqualify,
            position=step.position,
        )
        step.state.put(REVIEW_POLICY_TABLE, "current", policy)
        require_custodian_and_reviewers(step.state)
        return "set"

    def describe(self) -> str:
        needs = format_list((f"{kind} {n}" for kind, n in sorted(self.approvals.items())), 100)
        conflicts = "disqualifies" if self.conflicts_disqualify else "is only recorded"
        return f"set the policy: more than one approval for {needs}; a conflict {conflicts}"


def count_approvals_needed(state: State, action: ReviewedEvent, producer: str) -> int:
    policy = get_review_policy(state)
    needed = 0 if policy.solo else policy.count_required_approvals(action.topic())
    if action.rests_on_producer:
        return needed
    # A key's owner cannot approve its replacement, and must not be the reviewer who is missing.
    able = _find_unrestricted_role_holders(state, "reviewer") - action.find_barred_reviewers(state) - {producer}
    return min(needed, max(1, len(able)))


def require_custodian_and_reviewers(state: State) -> None:
    """Refuse a change that leaves the ledger without a custodian and enough other reviewers."""
    policy = get_review_policy(state)
    needed = 0 if policy.solo else policy.count_required_approvals(PolicySet.topic())
    reviewers = _find_unrestricted_role_holders(state, "reviewer")
    if not any(
        len(reviewers - {custodian}) >= needed for custodian in _find_unrestricted_role_holders(state, "custodian")
    ):
        raise Refused(
            "no_working_team",
            "That would leave the ledger without a custodian and "
            f"{format_count(needed, 'other actor')} "
            "to review, each with a working key and a grant that has no limit.",
            "Grant the role to someone else first, or give a replacement key.",
        )


def _find_unrestricted_role_holders(state: State, role: Role) -> set[str]:
    # Only grants with no limit count, so that no clock and no delegation decides the answer.
    return {
        grant.actor
        for grant in state.get_all(GRANTS_TABLE).values()
        if (grant.role, grant.state) == (role, "active")
        and not (grant.populations or grant.since or grant.until or grant.parent)
        and state.get_existing(ACTORS_TABLE, grant.actor).current_signing_key
    }
