"""The event that records a release decision: PROMOTE, HOLD or ROLLBACK.

PROMOTE needs every check to have passed, and never upgrades the verdict of an upstream gate.
"""

from collections.abc import Iterator
from typing import Literal

from heldout.custody.base_events import DirectEvent
from heldout.custody.model import PLANS, PlanEvent, get_or_refuse
from heldout.custody.plans.criteria import (
    EvidencePolicy,
    count_distinct_reviewers,
    get_evidence_policy,
    get_policy_positions,
    is_under_review,
    list_criterion_reviews,
)
from heldout.custody.populations.census import Scope
from heldout.errors import Refused, format_list
from heldout.ledger.encoding import Digest, Name, Record, Text, Time
from heldout.ledger.events import Step
from heldout.ledger.state import State, Table

ReleaseVerdict = Literal["PROMOTE", "HOLD", "ROLLBACK"]


class FailedCheck(Record, frozen=True):
    """A check that failed, or whose answer is unknown."""

    check: Text
    reason: Name
    message: Text


class JudgeOpinion(Record, frozen=True):
    relevant: bool | None
    """Whether the judge found the evidence relevant. None if it gave no usable answer."""
    reason: Text


class ScreenedEvidence(Record, frozen=True):
    criterion: Name
    name: Name
    digest: Digest
    opinion: JudgeOpinion | None = None
    until: Time | None = None


class RecordedDecision(Record, frozen=True):
    decision: ReleaseVerdict
    position: int
    faults: tuple[FailedCheck, ...]
    upstream: ReleaseVerdict | None
    arm: str
    time: str
    evidence: tuple[ScreenedEvidence, ...]
    policy: str | None
    scopes: tuple[str, ...]


DECISIONS = Table("decision", RecordedDecision)
"""The latest release decision on each plan, and under PLAN/ARM on each of its arms."""


def resolve_upstream_verdict(
    state: State, plan: str, stated: ReleaseVerdict | None
) -> ReleaseVerdict | None:
    """Return the stated verdict of an upstream gate, or else the last that was stated."""
    last = state.get(DECISIONS, plan)
    return stated or (last.upstream if last else None)


def derive_verdict(
    upstream: ReleaseVerdict | None, faults: tuple[FailedCheck, ...]
) -> ReleaseVerdict:
    if upstream in ("HOLD", "ROLLBACK"):
        return upstream
    return "HOLD" if faults else "PROMOTE"


class PlanDecided(PlanEvent, DirectEvent, frozen=True, tag="plan.decided/1"):
    recorded_by = ("custodian",)

    decision: ReleaseVerdict
    faults: tuple[FailedCheck, ...] = ()
    evidence: tuple[ScreenedEvidence, ...] = ()
    policy: Digest | None = None
    upstream: ReleaseVerdict | None = None
    arm: Name | None = None
    """The arm that the decision is about, in a plan with no comparison."""
    scopes: tuple[Scope, ...] = ()
    """The claimed scopes that the decision is about. Empty for all of them."""

    @property
    def stream(self) -> str:
        return f"decision/{self.plan}"

    def apply(self, step: Step) -> str:
        plan, policy = get_or_refuse(step.state, PLANS, self.plan), get_evidence_policy(step.state)
        upstream = resolve_upstream_verdict(step.state, self.plan, self.upstream)
        arm = self.arm or (plan.terms.compare.candidate if plan.terms.compare else "")
        is_claimed = arm in plan.terms.list_candidates() and {*self.scopes} <= {*plan.terms.scopes}
        if self.decision != derive_verdict(upstream, self.faults) or not is_claimed:
            raise Refused(
                "wrong_decision",
                "The decision does not follow from its checks, its upstream verdict and its plan.",
                "Run `heldout decide`.",
            )
        if self.decision == "PROMOTE":
            is_current = self.policy == (policy.digest() if policy else None)
            unmet = [*self._find_unmet_criteria(step.state, policy)] if policy else []
            if plan.state != "released" or not is_current or unmet:
                raise Refused(
                    "not_promotable",
                    f"{self.plan} is not released, or lacks evidence: {format_list(unmet)}.",
                    "Run `heldout decide`.",
                )
            names = policy.criteria if policy else ()
            reviews = (
                r.position
                for name in names
                for r in list_criterion_reviews(step.state, self.plan, name)
            )
            step.relies_on = (*get_policy_positions(step.state), *reviews)
        decided = RecordedDecision(
            decision=self.decision,
            position=step.position,
            faults=self.faults,
            upstream=upstream,
            arm=arm,
            time=step.time,
            evidence=self.evidence,
            policy=self.policy,
            scopes=self.scopes or plan.terms.scopes,
        )
        for key in (self.plan, f"{self.plan}/{arm}"):
            step.state.put(DECISIONS, key, decided)
        return self.decision

    def _find_unmet_criteria(self, state: State, policy: EvidencePolicy) -> Iterator[str]:
        # The log cannot show what an evidence file holds. Whoever decided has screened that.
        digests = {(row.criterion, row.name): row.digest for row in self.evidence}
        for name, criterion in policy.criteria.items():
            reviews = list_criterion_reviews(state, self.plan, name)
            if (
                any(
                    digests.get((name, item), "") != (need.digest or digests.get((name, item)))
                    for item, need in criterion.needs.items()
                )
                or not all(review.holds for review in reviews)
                or count_distinct_reviewers(state, reviews) < criterion.approvals
                or is_under_review(state, self.plan, name)
            ):
                yield name

    def describe(self) -> str:
        reasons = format_list(dict.fromkeys(fault.reason for fault in self.faults))
        return f"decide {self.decision} on {self.plan}" + (f" ({reasons})" if self.faults else "")
