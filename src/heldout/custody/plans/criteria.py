"""The evidence policy: the criteria to meet before anything ships, and reviews of each."""

from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.authority.actors import (
    find_event_principals,
    find_principals,
    is_still_authorized,
    keep_one_per_person,
)
from heldout.custody.base_events import DirectEvent, ReviewedEvent
from heldout.custody.model import PLANS, PlanEvent, get_or_refuse
from heldout.custody.reviews.review_policy import require_no_conflict
from heldout.errors import BadInput, Refused, format_list
from heldout.ledger.encoding import Count, Digest, Name, Record, Text, Time, digest, encode
from heldout.ledger.events import Step, get_provenance
from heldout.ledger.state import State, Table


class RequiredEvidence(Record, frozen=True):
    kind: Literal["junit", "file"]
    digest: Digest | None = None
    """The digest that the evidence file must have, if the policy pins one."""


class Criterion(Record, frozen=True):
    about: Text
    needs: dict[Name, RequiredEvidence]
    approvals: Count
    valid_days: Count | None = None


class EvidenceJudge(Record, frozen=True):
    command: Annotated[tuple[Text, ...], Meta(min_length=1)]
    mode: Literal["shadow", "advisory"]
    seconds: Count


class EvidencePolicy(Record, frozen=True):
    criteria: dict[Name, Criterion]
    judge: EvidenceJudge | None = None

    def digest(self) -> str:
        return digest(encode(self))


class CriterionReview(Record, frozen=True):
    """One reviewer's latest approval or refusal of one criterion, for one plan."""

    position: int
    actor: str
    time: str
    holds: bool
    until: str | None
    policy: str


class JudgeQuery(Record, frozen=True):
    position: int
    evidence: str


_EVIDENCE_POLICY = Table("evidence policy", tuple[int, EvidencePolicy])
_CRITERION_REVIEWS = Table("word", tuple[CriterionReview, ...])
_JUDGE_QUERIES = Table("query", tuple[JudgeQuery, ...])


def get_evidence_policy(state: State) -> EvidencePolicy | None:
    row = state.get(_EVIDENCE_POLICY, "current")
    return row[1] if row else None


def get_policy_positions(state: State) -> tuple[int, ...]:
    return (state.get(_EVIDENCE_POLICY, "current") or ())[:1]


def list_criterion_reviews(state: State, plan: str, criterion: str) -> list[CriterionReview]:
    """Return the reviews of a criterion whose reviewer's grant and key are still valid."""
    policy = get_evidence_policy(state)
    reviews = state.get(_CRITERION_REVIEWS, f"{plan}/{criterion}") or ()
    # A new policy voids approvals, but not refusals.
    return [
        review
        for review in reviews
        if policy
        and (review.policy == policy.digest() or not review.holds)
        and is_still_authorized(state, review.position)
    ]


def list_refused_criteria(state: State, plan: str) -> list[str]:
    names = policy.criteria if (policy := get_evidence_policy(state)) else ()
    return [
        name
        for name in names
        if not all(r.holds for r in list_criterion_reviews(state, plan, name))
    ]


def count_distinct_reviewers(state: State, reviews: list[CriterionReview]) -> int:
    return len(keep_one_per_person(state, (review.position for review in reviews), set()))


def list_judge_queries(state: State, plan: str, criterion: str) -> tuple[JudgeQuery, ...]:
    return state.get(_JUDGE_QUERIES, f"{plan}/{criterion}") or ()


def is_under_review(state: State, plan: str, criterion: str) -> bool:
    """Return whether the judge has queried a criterion since a reviewer last ruled on it."""
    latest = max(
        (review.position for review in list_criterion_reviews(state, plan, criterion)), default=0
    )
    return any(query.position > latest for query in list_judge_queries(state, plan, criterion))


class EvidencePolicySet(ReviewedEvent, frozen=True, tag="evidence.policy_set/1"):
    stream = "evidence"
    proposed_by = ("custodian", "reviewer")

    policy: EvidencePolicy

    def apply(self, step: Step) -> str:
        step.state.put(_EVIDENCE_POLICY, "current", (step.position, self.policy))
        return "set"

    def describe(self) -> str:
        return f"require evidence of {format_list(self.policy.criteria, 20)} before anything ships"


class _CriterionEvent(PlanEvent, DirectEvent, frozen=True):
    criterion: Name

    @property
    def stream(self) -> str:
        return f"evidence/{self.plan}"

    def _require_criterion(self, step: Step) -> EvidencePolicy:
        policy = get_evidence_policy(step.state)
        if not policy or self.criterion not in policy.criteria:
            raise BadInput(
                "no_such_criterion",
                f'The evidence policy has no criterion "{self.criterion}".',
                f"It has: {format_list(policy.criteria if policy else (), 20)}.",
            )
        return policy


class CriterionReviewed(_CriterionEvent, frozen=True, tag="criterion.reviewed/1"):
    recorded_by = ("reviewer",)

    holds: bool
    reason: Text
    conflicts: Text
    until: Time | None = None

    def apply(self, step: Step) -> str:
        state, policy = step.state, self._require_criterion(step)
        # The last cause of a plan is its proposal.
        causes = get_provenance(state, get_or_refuse(state, PLANS, self.plan).registered_at).by
        reviewers = find_principals(state, step.actor, step.grant)
        if self.holds and reviewers & find_event_principals(state, causes[-1]):
            raise Refused(
                "own_plan",
                f"{step.actor} proposed {self.plan}, and cannot approve its evidence.",
                "Ask another reviewer.",
            )
        require_no_conflict(state, self.conflicts)
        key = f"{self.plan}/{self.criterion}"
        others = (
            other for other in state.get(_CRITERION_REVIEWS, key) or () if other.actor != step.actor
        )
        review = CriterionReview(
            step.position, step.actor, step.time, self.holds, self.until, policy.digest()
        )
        state.put(_CRITERION_REVIEWS, key, (*others, review))
        return "reviewed"

    def describe(self) -> str:
        verb = "approve" if self.holds else "refuse"
        return (
            f"{verb} {self.criterion} for {self.plan} ({self.reason}; conflicts: {self.conflicts})"
        )


class EvidenceQueried(_CriterionEvent, frozen=True, tag="evidence.queried/1"):
    recorded_by = ("custodian",)

    evidence: Digest

    def apply(self, step: Step) -> str:
        judge, earlier = (
            self._require_criterion(step).judge,
            list_judge_queries(step.state, self.plan, self.criterion),
        )
        if not judge or judge.mode != "advisory" or self.evidence in (q.evidence for q in earlier):
            raise Refused(
                "not_to_be_queried",
                "Only an advisory judge opens a review, and only once for one piece of evidence.",
                "A reviewer can refuse the criterion.",
            )
        queries = (*earlier, JudgeQuery(step.position, self.evidence))
        step.state.put(_JUDGE_QUERIES, f"{self.plan}/{self.criterion}", queries)
        return "queried"

    def describe(self) -> str:
        return f"open a review of the evidence of {self.criterion} for {self.plan}"
