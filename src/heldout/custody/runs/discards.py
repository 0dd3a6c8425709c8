"""The events that discard an unusable observation, so that its population is not lost.

An observation is unusable if no custodian can read it, or if it rests on a compromised key. The
rules tell that from the ledger alone, and the new one is admitted under review like any other.
"""

from msgspec.structs import replace

from heldout.custody.authority.compromises import doubts
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.base_events import DirectEvent
from heldout.custody.model import (
    OBSERVATIONS,
    PLANS,
    POPULATIONS,
    ArmEvent,
    Discard,
    OnPlan,
    Plan,
    live_plan,
    note_discard,
    observation_of,
    require_arm,
    unadmitted_plan,
)
from heldout.custody.runs.leases import RUNS, results_of, standing_of
from heldout.custody.runs.outcomes import is_final
from heldout.custody.storage.resealing import is_readable
from heldout.errors import Refused
from heldout.ledger.encoding import Digest
from heldout.ledger.events import Event, Step
from heldout.ledger.state import HEADS, State


class AdmissionAnnulled(OnPlan, DirectEvent, frozen=True, tag="plan.annulled/1"):
    recorded_by = ("custodian", "runner")

    plan_digest: Digest

    def apply(self, step: Step) -> str:
        plan = live_plan(step.state, self.plan, self.plan_digest)
        if not must_admit_again(step.state, plan):
            raise Refused(
                "admission_stands",
                f"{self.plan} has no admission that is unusable.",
                "`heldout status` shows the next step.",
            )
        step.relies_on = (_terms_at(plan),)
        step.state.put(PLANS, self.plan, replace(plan, state="registered"))
        return "registered"

    def describe(self) -> str:
        return f"annul the admission of {self.plan}, which can no longer be used"


class ObservationDiscarded(ArmEvent, DirectEvent, frozen=True, tag="observation.discarded/1"):
    recorded_by = ("custodian", "runner")

    @property
    def stream(self) -> str:
        return f"observation/{self.arm_key}"

    def apply(self, step: Step) -> str:
        plan, arm_key = unadmitted_plan(step.state, self.plan, self.plan_digest), self.arm_key
        require_arm(plan.terms, self.arm)
        if not (cause := why_unusable(step.state, plan, self.arm)):
            raise Refused(
                "observation_stands",
                f"{self.arm} has no sealed output that is unusable.",
                "Seal other output to propose a replacement, which is reviewed.",
            )
        step.relies_on = (plan.registered_at,)
        observation, run = observation_of(step.state, arm_key), step.state.get(RUNS, arm_key)
        held = [f"{n:,} {reason}" for reason, n in sorted(run.counts.items())] if run else []
        if observation:
            held = held or [observation.totals.describe()]
            step.state.put(OBSERVATIONS, arm_key, replace(observation, discarded=True))
        note_discard(step.state, arm_key, Discard(step.position, cause, ", ".join(held), not run))
        if run:
            empty = replace(run, counts={}, repeated={}, until=None, round=run.round + 1)
            step.state.put(RUNS, arm_key, replace(empty, position=step.position))
        return "discarded"

    def describe(self) -> str:
        return f"discard the output of {self.arm} for {self.plan}, which can no longer be used"


def why_unusable(state: State, plan: Plan, arm: str) -> str | None:
    arm_key, population = f"{plan.terms.name}/{arm}", plan.terms.population
    if observation := observation_of(state, arm_key):
        part, parts = SealedPart("observation", arm_key, population), [observation.findings]
        position = state.existing(HEADS, f"observation/{arm_key}").position
    elif run := state.get(RUNS, arm_key):
        # Otherwise losing a file would be a way to run again what had failed for good.
        reason = standing_of(state, plan.terms, run)
        if reason != "reported" and is_final(reason):
            return None
        part = SealedPart("result", arm_key, population)
        parts = [result.sealed for result in results_of(state, arm_key)]
        position = run.position
    else:
        return None
    if not all(is_readable(state, part, sealed) for sealed in parts):
        return f"no custodian can read the sealed output of {arm}"
    if parts and doubts(state, [position]) and not is_in_doubt(state, plan):
        return f"the sealed output of {arm} rests on a compromised key"
    return None


def must_admit_again(state: State, plan: Plan) -> bool:
    if plan.state != "admitted":
        return False
    admission = state.existing(HEADS, f"plan/{plan.terms.name}").position
    if doubts(state, [admission]) and not is_in_doubt(state, plan):
        return True
    return any(why_unusable(state, plan, arm) for arm in plan.terms.arms)


def is_in_doubt(state: State, plan: Plan) -> bool:
    """Return whether a plan's freeze or terms rest on a compromised key, which nothing repairs."""
    frozen_at = state.existing(POPULATIONS, plan.terms.population).frozen_at
    return bool(doubts(state, [frozen_at, _terms_at(plan)]))


def steps_to_redo(state: State, plan: Plan, arm: str) -> list[Event]:
    """Return the events that must come before this arm can be sealed or run again, if any."""
    if not why_unusable(state, plan, arm):
        return []
    discarded = ObservationDiscarded(plan.terms.name, plan.digest, arm)
    if plan.state == "admitted":
        return [AdmissionAnnulled(plan.terms.name, plan.digest), discarded]
    return [discarded]


def _terms_at(plan: Plan) -> int:
    return plan.amendment.position if plan.amendment else plan.registered_at
