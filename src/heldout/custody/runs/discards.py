"""An observation that can no longer be used is made again, so that the population is not lost.

It is unusable if no custodian can read it, or if it rests on a compromised key. The rules tell
that from the ledger alone, and the new observation is admitted under review like any other.
"""

from msgspec.structs import replace

from heldout.custody.authority.compromises import doubts
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.base_events import DirectEvent
from heldout.custody.model import (
    OBSERVATIONS,
    PLANS,
    POPULATIONS,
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
from heldout.ledger.encoding import Digest, Name
from heldout.ledger.events import Event, Step
from heldout.ledger.state import HEADS, State


class AdmissionAnnulled(OnPlan, DirectEvent, frozen=True, tag="plan.annulled/1"):
    recorded_by = ("custodian", "runner")

    plan_digest: Digest

    @property
    def stream(self) -> str:
        return f"plan/{self.plan}"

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


class ObservationDiscarded(OnPlan, DirectEvent, frozen=True, tag="observation.discarded/1"):
    recorded_by = ("custodian", "runner")

    plan_digest: Digest
    arm: Name

    @property
    def stream(self) -> str:
        return f"observation/{self.plan}/{self.arm}"

    def apply(self, step: Step) -> str:
        plan, of = unadmitted_plan(step.state, self.plan, self.plan_digest), self._of
        require_arm(plan.terms, self.arm)
        if not (cause := why_unusable(step.state, plan, self.arm)):
            raise Refused(
                "observation_stands",
                f"{self.arm} has no sealed output that is unusable.",
                "Seal other output to propose a replacement, which is reviewed.",
            )
        step.relies_on = (plan.registered_at,)
        observation, run = observation_of(step.state, of), step.state.get(RUNS, of)
        held = [f"{n:,} {reason}" for reason, n in sorted(run.counts.items())] if run else []
        if observation:
            held = held or [observation.totals.describe()]
            step.state.put(OBSERVATIONS, of, replace(observation, discarded=True))
        note_discard(step.state, of, Discard(step.position, cause, ", ".join(held), not run))
        if run:
            empty = replace(run, counts={}, repeated={}, until=None, round=run.round + 1)
            step.state.put(RUNS, of, replace(empty, position=step.position))
        return "discarded"

    @property
    def _of(self) -> str:
        return f"{self.plan}/{self.arm}"

    def describe(self) -> str:
        return f"discard the output of {self.arm} for {self.plan}, which can no longer be used"


def why_unusable(state: State, plan: Plan, arm: str) -> str | None:
    """Return why the arm's observation, or its run's results, must be made again."""
    of, population = f"{plan.terms.name}/{arm}", plan.terms.population
    if observation := observation_of(state, of):
        part, parts = SealedPart("observation", of, population), [observation.findings]
        position = state.existing(HEADS, f"observation/{of}").position
    elif run := state.get(RUNS, of):
        # Or losing a file would be a way to run again what had failed for good.
        standing = standing_of(state, plan.terms, run)
        if standing != "reported" and is_final(standing):
            return None
        part, parts = (
            SealedPart("result", of, population),
            [r.sealed for r in results_of(state, of)],
        )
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
    """Return whether its freeze or its terms rest on a compromised key, which nothing mends."""
    frozen_at = state.existing(POPULATIONS, plan.terms.population).turns[0].position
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
