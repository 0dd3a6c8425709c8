"""The events that discard an unusable observation, so that its population is not lost.

An observation is unusable if no custodian can read it, or if it rests on a compromised key. The
rules tell that from the ledger alone, and the new one is admitted under review like any other.
"""

from msgspec.structs import replace

from heldout.custody.authority.compromises import find_suspect_signatures
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.base_events import DirectEvent
from heldout.custody.model import (
    OBSERVATIONS,
    PLANS,
    POPULATIONS,
    ArmEvent,
    DiscardedOutput,
    Plan,
    PlanEvent,
    find_observation,
    record_discard,
    require_arm,
    require_live_plan,
    require_unadmitted_plan,
)
from heldout.custody.runs.leases import RUNS, list_run_results, summarize_run
from heldout.custody.runs.outcomes import is_final_reason
from heldout.custody.storage.resealing import is_readable
from heldout.errors import Refused
from heldout.ledger.encoding import Digest
from heldout.ledger.events import Event, Step
from heldout.ledger.state import HEADS, State


class AdmissionAnnulled(PlanEvent, DirectEvent, frozen=True, tag="plan.annulled/1"):
    recorded_by = ("custodian", "runner")

    plan_digest: Digest

    def apply(self, step: Step) -> str:
        plan = require_live_plan(step.state, self.plan, self.plan_digest)
        if not must_admit_again(step.state, plan):
            raise Refused(
                "admission_stands",
                f"{self.plan} has no admission that is unusable.",
                "`heldout status` shows the next step.",
            )
        step.relies_on = (_get_terms_position(plan),)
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
        plan, arm_key = (
            require_unadmitted_plan(step.state, self.plan, self.plan_digest),
            self.arm_key,
        )
        require_arm(plan.terms, self.arm)
        if not (cause := explain_unusable_output(step.state, plan, self.arm)):
            raise Refused(
                "observation_stands",
                f"{self.arm} has no sealed output that is unusable.",
                "Seal other output to propose a replacement, which is reviewed.",
            )
        step.relies_on = (plan.registered_at,)
        observation, run = find_observation(step.state, arm_key), step.state.get(RUNS, arm_key)
        held = [f"{n:,} {reason}" for reason, n in sorted(run.counts.items())] if run else []
        if observation:
            held = held or [observation.totals.describe()]
            step.state.put(OBSERVATIONS, arm_key, replace(observation, discarded=True))
        record_discard(
            step.state, arm_key, DiscardedOutput(step.position, cause, ", ".join(held), not run)
        )
        if run:
            empty = replace(run, counts={}, repeated={}, until=None, round=run.round + 1)
            step.state.put(RUNS, arm_key, replace(empty, position=step.position))
        return "discarded"

    def describe(self) -> str:
        return f"discard the output of {self.arm} for {self.plan}, which can no longer be used"


def explain_unusable_output(state: State, plan: Plan, arm: str) -> str | None:
    arm_key, population = f"{plan.terms.name}/{arm}", plan.terms.population
    if observation := find_observation(state, arm_key):
        part, parts = SealedPart("observation", arm_key, population), [observation.findings]
        position = state.get_existing(HEADS, f"observation/{arm_key}").position
    elif run := state.get(RUNS, arm_key):
        # Otherwise losing a file would be a way to run again what had failed for good.
        reason = summarize_run(state, plan.terms, run)
        if reason != "reported" and is_final_reason(reason):
            return None
        part = SealedPart("result", arm_key, population)
        parts = [result.sealed for result in list_run_results(state, arm_key)]
        position = run.position
    else:
        return None
    if not all(is_readable(state, part, sealed) for sealed in parts):
        return f"no custodian can read the sealed output of {arm}"
    if (
        parts
        and find_suspect_signatures(state, [position])
        and not is_plan_compromised(state, plan)
    ):
        return f"the sealed output of {arm} rests on a compromised key"
    return None


def must_admit_again(state: State, plan: Plan) -> bool:
    if plan.state != "admitted":
        return False
    admission = state.get_existing(HEADS, f"plan/{plan.terms.name}").position
    if find_suspect_signatures(state, [admission]) and not is_plan_compromised(state, plan):
        return True
    return any(explain_unusable_output(state, plan, arm) for arm in plan.terms.arms)


def is_plan_compromised(state: State, plan: Plan) -> bool:
    """Return whether a plan's freeze or terms rest on a compromised key, which nothing repairs."""
    frozen_at = state.get_existing(POPULATIONS, plan.terms.population).frozen_at
    return bool(find_suspect_signatures(state, [frozen_at, _get_terms_position(plan)]))


def list_discard_events(state: State, plan: Plan, arm: str) -> list[Event]:
    """Return the events that must come before this arm can be sealed or run again, if any."""
    if not explain_unusable_output(state, plan, arm):
        return []
    discarded = ObservationDiscarded(plan.terms.name, plan.digest, arm)
    if plan.state == "admitted":
        return [AdmissionAnnulled(plan.terms.name, plan.digest), discarded]
    return [discarded]


def _get_terms_position(plan: Plan) -> int:
    return plan.amendment.position if plan.amendment else plan.registered_at
