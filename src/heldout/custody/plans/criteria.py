"""The evidence policy: the criteria to meet before anything ships, and reviews of each."""

from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.authority.actors import (
    by_different_people,
    people_behind,
    principals,
    still_counts,
)
from heldout.custody.base_events import DirectEvent, ReviewedEvent
from heldout.custody.model import PLANS, OnPlan, get_or_refuse
from heldout.custody.reviews.review_policy import require_no_conflict
from heldout.errors import BadInput, Refused, format_list
from heldout.ledger.encoding import Count, Digest, Name, Record, Text, Time, digest, encode
from heldout.ledger.events import Step, grounds_of
from heldout.ledger.state import State, Table


class Need(Record, frozen=True):
    kind: Literal["junit", "file"]
    digest: Digest | None = None
    """The digest that the evidence file must have, if the policy pins one."""


class Criterion(Record, frozen=True):
    about: Text
    needs: dict[Name, Need]
    approvals: Count
    valid_days: Count | None = None


class Judge(Record, frozen=True):
    command: Annotated[tuple[Text, ...], Meta(min_length=1)]
    mode: Literal["shadow", "advisory"]
    seconds: Count


class EvidencePolicy(Record, frozen=True):
    criteria: dict[Name, Criterion]
    judge: Judge | None = None

    def digest(self) -> str:
        return digest(encode(self))


class Word(Record, frozen=True):
    """One reviewer's latest approval or refusal of one criterion, for one plan."""

    position: int
    actor: str
    time: str
    holds: bool
    until: str | None
    policy: str


class Query(Record, frozen=True):
    position: int
    evidence: str


_POLICY = Table("evidence policy", tuple[int, EvidencePolicy])
_WORDS = Table("word", tuple[Word, ...])
_QUERIES = Table("query", tuple[Query, ...])


def evidence_policy(state: State) -> EvidencePolicy | None:
    row = state.get(_POLICY, "current")
    return row[1] if row else None


def policy_position(state: State) -> tuple[int, ...]:
    return (state.get(_POLICY, "current") or ())[:1]


def words_on(state: State, plan: str, criterion: str) -> list[Word]:
    """Return the reviews of a criterion whose reviewer's grant and key are still valid."""
    policy = evidence_policy(state)
    reviews = state.get(_WORDS, f"{plan}/{criterion}") or ()
    # A new policy voids approvals, but not refusals.
    return [
        review
        for review in reviews
        if policy
        and (review.policy == policy.digest() or not review.holds)
        and still_counts(state, review.position)
    ]


def refused_criteria(state: State, plan: str) -> list[str]:
    names = policy.criteria if (policy := evidence_policy(state)) else ()
    return [name for name in names if not all(r.holds for r in words_on(state, plan, name))]


def people_in(state: State, reviews: list[Word]) -> int:
    return len(by_different_people(state, (review.position for review in reviews), set()))


def queries_on(state: State, plan: str, criterion: str) -> tuple[Query, ...]:
    return state.get(_QUERIES, f"{plan}/{criterion}") or ()


def is_under_review(state: State, plan: str, criterion: str) -> bool:
    """Return whether the judge has queried a criterion since a reviewer last ruled on it."""
    latest = max((review.position for review in words_on(state, plan, criterion)), default=0)
    return any(query.position > latest for query in queries_on(state, plan, criterion))


class EvidencePolicySet(ReviewedEvent, frozen=True, tag="evidence.policy_set/1"):
    stream = "evidence"
    proposed_by = ("custodian", "reviewer")

    policy: EvidencePolicy

    def apply(self, step: Step) -> str:
        step.state.put(_POLICY, "current", (step.position, self.policy))
        return "set"

    def describe(self) -> str:
        return f"require evidence of {format_list(self.policy.criteria, 20)} before anything ships"


class _OnCriterion(OnPlan, DirectEvent, frozen=True):
    criterion: Name

    @property
    def stream(self) -> str:
        return f"evidence/{self.plan}"

    def _policy(self, step: Step) -> EvidencePolicy:
        policy = evidence_policy(step.state)
        if not policy or self.criterion not in policy.criteria:
            raise BadInput(
                "no_such_criterion",
                f'The evidence policy has no criterion "{self.criterion}".',
                f"It has: {format_list(policy.criteria if policy else (), 20)}.",
            )
        return policy


class CriterionReviewed(_OnCriterion, frozen=True, tag="criterion.reviewed/1"):
    recorded_by = ("reviewer",)

    holds: bool
    reason: Text
    conflicts: Text
    until: Time | None = None

    def apply(self, step: Step) -> str:
        state, policy = step.state, self._policy(step)
        # The last cause of a plan is its proposal.
        causes = grounds_of(state, get_or_refuse(state, PLANS, self.plan).registered_at).by
        reviewers = principals(state, step.actor, step.grant)
        if self.holds and reviewers & people_behind(state, causes[-1]):
            raise Refused(
                "own_plan",
                f"{step.actor} proposed {self.plan}, and cannot approve its evidence.",
                "Ask another reviewer.",
            )
        require_no_conflict(state, self.conflicts)
        key = f"{self.plan}/{self.criterion}"
        others = (other for other in state.get(_WORDS, key) or () if other.actor != step.actor)
        review = Word(step.position, step.actor, step.time, self.holds, self.until, policy.digest())
        state.put(_WORDS, key, (*others, review))
        return "reviewed"

    def describe(self) -> str:
        verb = "approve" if self.holds else "refuse"
        return (
            f"{verb} {self.criterion} for {self.plan} ({self.reason}; conflicts: {self.conflicts})"
        )


class EvidenceQueried(_OnCriterion, frozen=True, tag="evidence.queried/1"):
    recorded_by = ("custodian",)

    evidence: Digest

    def apply(self, step: Step) -> str:
        judge, earlier = self._policy(step).judge, queries_on(step.state, self.plan, self.criterion)
        if not judge or judge.mode != "advisory" or self.evidence in (q.evidence for q in earlier):
            raise Refused(
                "not_to_be_queried",
                "Only an advisory judge opens a review, and only once for one piece of evidence.",
                "A reviewer can refuse the criterion.",
            )
        queries = (*earlier, Query(step.position, self.evidence))
        step.state.put(_QUERIES, f"{self.plan}/{self.criterion}", queries)
        return "queried"

    def describe(self) -> str:
        return f"open a review of the evidence of {self.criterion} for {self.plan}"
