"""The events that discard an unusable observation, so that its population is not lost.

An observation is unusable if no custodian can read it, or if it rests on a compromised key. The
rules tell that from the ledger alone, and the new one is admitted under review like any other.
"""

from msgspec.structs import replace

from heldout.custody.authority.compromises import find_compromised_signatures
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.base_events import DirectlyRecordedEvent
from heldout.custody.model import (
    OBSERVATIONS_TABLE,
    PLANS,
    POPULATIONS,
    ArmEvent,
    DiscardedArmOutput,
    Plan,
    PlanEvent,
    find_arm_observation,
    require_arm_in_plan,
    require_live_plan,
    require_unadmitted_plan,
    store_discarded_output,
)
from heldout.custody.runs.leases import BLIND_RUNS_TABLE, compute_blind_run_end_reason, list_blind_run_results
from heldout.custody.runs.outcomes import is_unretryable_run_end_reason
from heldout.custody.storage.resealing import can_anyone_unseal_part
from heldout.errors import Refused
from heldout.ledger.encoding import Digest
from heldout.ledger.events import Event, Step
from heldout.ledger.state import STREAM_HEADS_TABLE, State


class AdmissionAnnulled(PlanEvent, DirectlyRecordedEvent, frozen=True, tag="plan.annulled/1"):
    recorded_by = ("custodian", "runner")

    plan_digest: Digest

    def apply_event_to_state(self, step: Step) -> str:
        plan = require_live_plan(step.state, self.plan, self.plan_digest)
        if not must_readmit_plan(step.state, plan):
            raise Refused(
                "admission_stands",
                f"{self.plan} has no admission that is unusable.",
                "`heldout status` shows the next step.",
            )
        step.relies_on = (_get_plan_terms_event_position(plan),)
        step.state.put(PLANS, self.plan, replace(plan, state="registered"))
        return "registered"

    def describe(self) -> str:
        return f"annul the admission of {self.plan}, which can no longer be used"


class ObservationDiscarded(ArmEvent, DirectlyRecordedEvent, frozen=True, tag="observation.discarded/1"):
    recorded_by = ("custodian", "runner")

    @property
    def stream(self) -> str:
        return f"observation/{self.plan_and_arm_id}"

    def apply_event_to_state(self, step: Step) -> str:
        plan, arm_key = require_unadmitted_plan(step.state, self.plan, self.plan_digest), self.plan_and_arm_id
        require_arm_in_plan(plan.terms, self.arm)
        if not (cause := explain_unusable_arm_output(step.state, plan, self.arm)):
            raise Refused(
                "observation_stands",
                f"{self.arm} has no sealed output that is unusable.",
                "Seal other output to propose a replacement, which is reviewed.",
            )
        step.relies_on = (plan.registered_at,)
        observation, run = find_arm_observation(step.state, arm_key), step.state.get(BLIND_RUNS_TABLE, arm_key)
        held = [f"{n:,} {reason}" for reason, n in sorted(run.counts.items())] if run else []
        if observation:
            held = held or [observation.totals.describe_observation_totals()]
            step.state.put(OBSERVATIONS_TABLE, arm_key, replace(observation, discarded=True))
        store_discarded_output(step.state, arm_key, DiscardedArmOutput(step.position, cause, ", ".join(held), not run))
        if run:
            empty = replace(run, counts={}, repeated={}, until=None, round=run.round + 1)
            step.state.put(BLIND_RUNS_TABLE, arm_key, replace(empty, position=step.position))
        return "discarded"

    def describe(self) -> str:
        return f"discard the output of {self.arm} for {self.plan}, which can no longer be used"


def explain_unusable_arm_output(state: State, plan: Plan, arm: str) -> str | None:
    arm_key, population = f"{plan.terms.name}/{arm}", plan.terms.population
    if observation := find_arm_observation(state, arm_key):
        part, parts = SealedPart("observation", arm_key, population), [observation.findings]
        position = state.get_existing(STREAM_HEADS_TABLE, f"observation/{arm_key}").position
    elif run := state.get(BLIND_RUNS_TABLE, arm_key):
        # Otherwise losing a file would be a way to run again what had failed for good.
        reason = compute_blind_run_end_reason(state, plan.terms, run)
        if reason != "reported" and is_unretryable_run_end_reason(reason):
            return None
        part = SealedPart("result", arm_key, population)
        parts = [result.sealed for result in list_blind_run_results(state, arm_key)]
        position = run.position
    else:
        return None
    if not all(can_anyone_unseal_part(state, part, sealed) for sealed in parts):
        return f"no custodian can read the sealed output of {arm}"
    if parts and find_compromised_signatures(state, [position]) and not is_plan_compromised(state, plan):
        return f"the sealed output of {arm} rests on a compromised key"
    return None


def must_readmit_plan(state: State, plan: Plan) -> bool:
    if plan.state != "admitted":
        return False
    admission = state.get_existing(STREAM_HEADS_TABLE, f"plan/{plan.terms.name}").position
    if find_compromised_signatures(state, [admission]) and not is_plan_compromised(state, plan):
        return True
    return any(explain_unusable_arm_output(state, plan, arm) for arm in plan.terms.arms)


def is_plan_compromised(state: State, plan: Plan) -> bool:
    """Return whether a plan's freeze or terms rest on a compromised key, which nothing repairs."""
    frozen_at = state.get_existing(POPULATIONS, plan.terms.population).freeze_event_position
    return bool(find_compromised_signatures(state, [frozen_at, _get_plan_terms_event_position(plan)]))


def build_output_discard_events(state: State, plan: Plan, arm: str) -> list[Event]:
    """Return the events that must come before this arm can be sealed or run again, if any."""
    if not explain_unusable_arm_output(state, plan, arm):
        return []
    discarded = ObservationDiscarded(plan.terms.name, plan.digest, arm)
    if plan.state == "admitted":
        return [AdmissionAnnulled(plan.terms.name, plan.digest), discarded]
    return [discarded]


def _get_plan_terms_event_position(plan: Plan) -> int:
    return plan.amendment.position if plan.amendment else plan.registered_at
