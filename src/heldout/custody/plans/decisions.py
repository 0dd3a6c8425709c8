"""PROMOTE needs every check to have passed, and never upgrades an earlier gate's verdict."""

from collections.abc import Iterator
from typing import Literal

from heldout.custody.base_events import DirectEvent
from heldout.custody.model import PLANS, OnPlan, get_or_refuse
from heldout.custody.plans.criteria import (
    EvidencePolicy,
    evidence_policy,
    is_under_review,
    people_in,
    policy_position,
    words_on,
)
from heldout.custody.populations.census import Scope
from heldout.errors import Refused, format_list
from heldout.ledger.encoding import Digest, Name, Record, Text, Time
from heldout.ledger.events import Step
from heldout.ledger.state import State, Table

Verdict = Literal["PROMOTE", "HOLD", "ROLLBACK"]


class Fault(Record, frozen=True):
    """A check that failed, or whose answer is unknown."""

    check: Text
    reason: Name
    message: Text


class Opinion(Record, frozen=True):
    relevant: bool | None
    """None if the judge gave no usable answer."""
    reason: Text


class Shown(Record, frozen=True):
    """A piece of evidence that passed screening."""

    criterion: Name
    name: Name
    digest: Digest
    opinion: Opinion | None = None
    until: Time | None = None
    """When it expires."""


class Decided(Record, frozen=True):
    decision: Verdict
    position: int
    faults: tuple[Fault, ...]
    upstream: Verdict | None
    arm: str
    time: str
    evidence: tuple[Shown, ...]
    policy: str | None
    scopes: tuple[str, ...]


DECISIONS = Table("decision", Decided)
"""The latest on each plan, and under PLAN/ARM the latest on each of its arms."""


def upstream_of(state: State, plan: str, stated: Verdict | None) -> Verdict | None:
    """An earlier gate's verdict stands until another is stated. Silence does not lift it."""
    last = state.get(DECISIONS, plan)
    return stated or (last.upstream if last else None)


def verdict_of(upstream: Verdict | None, faults: tuple[Fault, ...]) -> Verdict:
    return upstream if upstream in ("HOLD", "ROLLBACK") else "HOLD" if faults else "PROMOTE"


class PlanDecided(OnPlan, DirectEvent, frozen=True, tag="plan.decided/1"):
    recorded_by = ("custodian",)

    decision: Verdict
    faults: tuple[Fault, ...] = ()
    evidence: tuple[Shown, ...] = ()
    policy: Digest | None = None
    upstream: Verdict | None = None
    arm: Name | None = None
    """The arm that it is about, in a plan with no comparison."""
    scopes: tuple[Scope, ...] = ()
    """The claimed scopes that it is about, if not all of them."""

    @property
    def stream(self) -> str:
        return f"decision/{self.plan}"

    def apply(self, step: Step) -> str:
        plan, policy = get_or_refuse(step.state, PLANS, self.plan), evidence_policy(step.state)
        upstream = upstream_of(step.state, self.plan, self.upstream)
        arm = self.arm or (plan.terms.compare.candidate if plan.terms.compare else "")
        is_claimed = arm in plan.terms.list_candidates() and {*self.scopes} <= {*plan.terms.scopes}
        if self.decision != verdict_of(upstream, self.faults) or not is_claimed:
            raise Refused(
                "wrong_decision",
                "That does not follow from its checks, its upstream verdict and its plan.",
                "Run `heldout decide`.",
            )
        if self.decision == "PROMOTE":
            is_current = self.policy == (policy.digest() if policy else None)
            lacking = [*self._lacking(step.state, policy)] if policy else []
            if plan.state != "released" or not is_current or lacking:
                raise Refused(
                    "not_promotable",
                    f"{self.plan} is not released, or lacks evidence: {format_list(lacking)}.",
                    "Run `heldout decide`.",
                )
            names = policy.criteria if policy else ()
            words = (w.position for name in names for w in words_on(step.state, self.plan, name))
            step.relies_on = (*policy_position(step.state), *words)
        facts = self.faults, upstream, arm, step.time, self.evidence, self.policy
        decided = Decided(self.decision, step.position, *facts, self.scopes or plan.terms.scopes)
        for key in (self.plan, f"{self.plan}/{arm}"):
            step.state.put(DECISIONS, key, decided)
        return self.decision

    def _lacking(self, state: State, policy: EvidencePolicy) -> Iterator[str]:
        """As far as the log can tell. The bytes of a file were screened by whoever decided."""
        shown = {(row.criterion, row.name): row.digest for row in self.evidence}
        for name, criterion in policy.criteria.items():
            words = words_on(state, self.plan, name)
            if (
                any(
                    shown.get((name, own), "") != (need.digest or shown.get((name, own)))
                    for own, need in criterion.needs.items()
                )
                or not all(word.holds for word in words)
                or people_in(state, words) < criterion.approvals
                or is_under_review(state, self.plan, name)
            ):
                yield name

    def describe(self) -> str:
        reasons = format_list(dict.fromkeys(fault.reason for fault in self.faults))
        return f"decide {self.decision} on {self.plan}" + f" ({reasons})" * bool(self.faults)
