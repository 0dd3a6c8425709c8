"""The evidence policy: the criteria to meet before anything ships, and reviews of each."""

from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.authority.actors import (
    find_actor_and_delegators,
    find_event_signer_and_delegators,
    is_event_signer_still_authorized,
    keep_one_event_per_person,
)
from heldout.custody.base_events import DirectlyRecordedEvent, ReviewedEvent
from heldout.custody.model import PLANS, PlanEvent, get_or_refuse
from heldout.custody.reviews.review_policy import require_no_conflict_of_interest
from heldout.errors import BadInput, Refused, format_list
from heldout.ledger.encoding import Count, Digest, Name, Record, Text, UtcTimestampString, digest, encode
from heldout.ledger.events import Step, get_event_provenance
from heldout.ledger.state import State, Table


class RequiredEvidenceFile(Record, frozen=True):
    kind: Literal["junit", "file"]
    digest: Digest | None = None
    """The digest that the evidence file must have, if the policy pins one."""


class ReleaseCriterion(Record, frozen=True):
    about: Text
    needs: dict[Name, RequiredEvidenceFile]
    approvals: Count
    valid_days: Count | None = None


class EvidenceJudgeSettings(Record, frozen=True):
    command: Annotated[tuple[Text, ...], Meta(min_length=1)]
    mode: Literal["shadow", "advisory"]
    seconds: Count


class ReleaseEvidencePolicy(Record, frozen=True):
    criteria: dict[Name, ReleaseCriterion]
    judge: EvidenceJudgeSettings | None = None

    def compute_policy_digest(self) -> str:
        return digest(encode(self))


class CriterionReview(Record, frozen=True):
    """One reviewer's latest approval or refusal of one criterion, for one plan."""

    position: int
    actor: str
    time: str
    holds: bool
    until: str | None
    policy: str


class EvidenceDoubtRaisedByJudge(Record, frozen=True):
    position: int
    evidence: str


_EVIDENCE_POLICY_TABLE = Table("evidence policy", tuple[int, ReleaseEvidencePolicy])
_CRITERION_REVIEWS_TABLE = Table("word", tuple[CriterionReview, ...])
_JUDGE_EVIDENCE_DOUBTS_TABLE = Table("query", tuple[EvidenceDoubtRaisedByJudge, ...])


def get_evidence_policy(state: State) -> ReleaseEvidencePolicy | None:
    row = state.get(_EVIDENCE_POLICY_TABLE, "current")
    return row[1] if row else None


def get_evidence_policy_positions(state: State) -> tuple[int, ...]:
    return (state.get(_EVIDENCE_POLICY_TABLE, "current") or ())[:1]


def list_criterion_reviews(state: State, plan: str, criterion: str) -> list[CriterionReview]:
    """Return the reviews of a criterion whose reviewer's grant and key are still valid."""
    policy = get_evidence_policy(state)
    reviews = state.get(_CRITERION_REVIEWS_TABLE, f"{plan}/{criterion}") or ()
    # A new policy voids approvals, but not refusals.
    return [
        review
        for review in reviews
        if policy
        and (review.policy == policy.compute_policy_digest() or not review.holds)
        and is_event_signer_still_authorized(state, review.position)
    ]


def list_refused_criteria(state: State, plan: str) -> list[str]:
    names = policy.criteria if (policy := get_evidence_policy(state)) else ()
    return [name for name in names if not all(r.holds for r in list_criterion_reviews(state, plan, name))]


def count_distinct_reviewers(state: State, reviews: list[CriterionReview]) -> int:
    return len(keep_one_event_per_person(state, (review.position for review in reviews), set()))


def list_judge_evidence_doubts(state: State, plan: str, criterion: str) -> tuple[EvidenceDoubtRaisedByJudge, ...]:
    return state.get(_JUDGE_EVIDENCE_DOUBTS_TABLE, f"{plan}/{criterion}") or ()


def is_criterion_awaiting_review(state: State, plan: str, criterion: str) -> bool:
    """Return whether the judge has queried a criterion since a reviewer last ruled on it."""
    latest = max((review.position for review in list_criterion_reviews(state, plan, criterion)), default=0)
    return any(query.position > latest for query in list_judge_evidence_doubts(state, plan, criterion))


class EvidencePolicySet(ReviewedEvent, frozen=True, tag="evidence.policy_set/1"):
    stream = "evidence"
    proposed_by = ("custodian", "reviewer")

    policy: ReleaseEvidencePolicy

    def apply_event_to_state(self, step: Step) -> str:
        step.state.put(_EVIDENCE_POLICY_TABLE, "current", (step.position, self.policy))
        return "set"

    def describe(self) -> str:
        return f"require evidence of {format_list(self.policy.criteria, 20)} before anything ships"


class _CriterionEvent(PlanEvent, DirectlyRecordedEvent, frozen=True):
    criterion: Name

    @property
    def stream(self) -> str:
        return f"evidence/{self.plan}"

    def _require_criterion_in_policy(self, step: Step) -> ReleaseEvidencePolicy:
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
    until: UtcTimestampString | None = None

    def apply_event_to_state(self, step: Step) -> str:
        state, policy = step.state, self._require_criterion_in_policy(step)
        # The last cause of a plan is its proposal.
        causes = get_event_provenance(state, get_or_refuse(state, PLANS, self.plan).registered_at).by
        reviewers = find_actor_and_delegators(state, step.actor, step.grant)
        if self.holds and reviewers & find_event_signer_and_delegators(state, causes[-1]):
            raise Refused(
                "own_plan",
                f"{step.actor} proposed {self.plan}, and cannot approve its evidence.",
                "Ask another reviewer.",
            )
        require_no_conflict_of_interest(state, self.conflicts)
        key = f"{self.plan}/{self.criterion}"
        others = (other for other in state.get(_CRITERION_REVIEWS_TABLE, key) or () if other.actor != step.actor)
        review = CriterionReview(
            step.position, step.actor, step.time, self.holds, self.until, policy.compute_policy_digest()
        )
        state.put(_CRITERION_REVIEWS_TABLE, key, (*others, review))
        return "reviewed"

    def describe(self) -> str:
        verb = "approve" if self.holds else "refuse"
        return f"{verb} {self.criterion} for {self.plan} ({self.reason}; conflicts: {self.conflicts})"


class EvidenceQueried(_CriterionEvent, frozen=True, tag="evidence.queried/1"):
    recorded_by = ("custodian",)

    evidence: Digest

    def apply_event_to_state(self, step: Step) -> str:
        judge, earlier = (
            self._require_criterion_in_policy(step).judge,
            list_judge_evidence_doubts(step.state, self.plan, self.criterion),
        )
        if not judge or judge.mode != "advisory" or self.evidence in (q.evidence for q in earlier):
            raise Refused(
                "not_to_be_queried",
                "Only an advisory judge opens a review, and only once for one piece of evidence.",
                "A reviewer can refuse the criterion.",
            )
        queries = (*earlier, EvidenceDoubtRaisedByJudge(step.position, self.evidence))
        step.state.put(_JUDGE_EVIDENCE_DOUBTS_TABLE, f"{self.plan}/{self.criterion}", queries)
        return "queried"

    def describe(self) -> str:
        return f"open a review of the evidence of {self.criterion} for {self.plan}"
