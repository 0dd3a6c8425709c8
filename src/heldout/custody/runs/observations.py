"""The events that seal, replace and admit arms' observations.

An observation is sealed once. Replacing it is reviewed, and after admission neither is possible.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from heldout.custody.authority.actors import require_role
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.base_events import DirectEvent, ReviewedEvent
from heldout.custody.model import (
    OBSERVATIONS,
    PLANS,
    POPULATIONS,
    ArmEvent,
    Observation,
    ObservationTotals,
    Plan,
    PlanEvent,
    find_observation,
    list_discards,
    list_observations,
    require_arm,
    require_unadmitted_plan,
)
from heldout.custody.plans.plan_cautions import list_authorization_blockers, list_stage_cautions
from heldout.custody.plans.readiness import require_stages_passed
from heldout.custody.plans.registration import mark_seen
from heldout.custody.runs.leases import (
    RUNS,
    hash_commitments,
    list_run_results,
    require_completed_run,
    require_not_blind,
)
from heldout.errors import Invalid, Refused, format_count, format_list
from heldout.ledger.chain import View
from heldout.ledger.encoding import Digest, Name, Text
from heldout.ledger.events import Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import HEADS, State, get_stream_version


class _ObservationEvent(ArmEvent, frozen=True):
    findings: Sealed
    totals: ObservationTotals
    raw: Sealed | None = None
    """The arm's sealed raw output. None for a blind run, whose results hold the raw files."""
    fingerprint: Digest | None = None
    """A digest of the output under the sealer's private key, to tell a retry from a replacement."""

    @property
    def stream(self) -> str:
        return f"observation/{self.arm_key}"

    def artifacts(self) -> tuple[str, ...]:
        return tuple(part.artifact for part in (self.findings, self.raw) if part)

    def _check_and_find_earlier(self, step: Step) -> Observation | None:
        plan = require_unadmitted_plan(step.state, self.plan, self.plan_digest)
        require_arm(plan.terms, self.arm)
        step.relies_on = (plan.registered_at,)
        if not self.raw:
            require_role(step, ("custodian",), plan.terms.population, "collect a run's results")
            step.relies_on += (require_completed_run(step.state, plan.terms, self.arm).position,)
        elif step.state.get(RUNS, self.arm_key):
            raise Refused(
                "run_started",
                f"{self.arm} has been run blind, and no other output can stand in for that run.",
                f"Finish it with `heldout run {self.plan} --clones DIR`.",
            )
        else:
            require_not_blind(plan.terms)
            require_stages_passed(step.state, plan.terms)
        return find_observation(step.state, self.arm_key)

    def _store_observation(self, step: Step) -> None:
        earlier = step.state.get(OBSERVATIONS, self.arm_key)
        replacements = earlier.replacements + 1 if earlier else 0
        row = Observation(self.findings, self.raw, self.totals, self.fingerprint, replacements)
        if run := step.state.get(RUNS, self.arm_key):
            made = [result.commitment for result in list_run_results(step.state, self.arm_key)]
            row = replace(row, results=hash_commitments(made), attempts=run.lease.attempt)
            row = replace(row, replacements=max(replacements, run.round))
        step.state.put(OBSERVATIONS, self.arm_key, row)


class ObservationSealed(_ObservationEvent, DirectEvent, frozen=True, tag="observation.sealed/1"):
    recorded_by = ("custodian", "runner")

    def apply(self, step: Step) -> str:
        if self._check_and_find_earlier(step):
            raise Refused(
                "already_sealed",
                f"{self.arm} already has a sealed observation.",
                "Run `heldout seal` again to propose a replacement.",
            )
        self._store_observation(step)
        mark_seen(step, step.state.get_existing(PLANS, self.plan).terms.population)
        return "sealed"

    def describe(self) -> str:
        return f"seal {self.arm}'s observation for {self.plan}: {self.totals.describe()}"


class ObservationReplaced(
    _ObservationEvent, ReviewedEvent, frozen=True, tag="observation.replaced/1"
):
    proposed_by = ("custodian", "runner")
    keeps_sealed_parts = False  # The observation's row holds them, until it is replaced in turn.

    reason: Text | None = None

    def list_base_streams(self) -> tuple[str, ...]:
        return self.stream, f"plan/{self.plan}"

    def list_sealed_parts(self, state: State) -> Iterator[tuple[SealedPart, Sealed]]:
        return list_observation_parts(state, self.arm_key, self.findings, self.raw)

    def apply(self, step: Step) -> str:
        if not self._check_and_find_earlier(step):
            raise Refused(
                "nothing_to_replace",
                f"{self.arm} has no sealed observation.",
                "Seal one with `heldout seal`.",
            )
        self._store_observation(step)
        return "replaced"

    def describe(self) -> str:
        return (
            f"replace {self.arm}'s observation for {self.plan} with {self.totals.describe()}, "
            f"which every score will show ({self.reason or 'no reason given'})"
        )


class PlanAdmitted(PlanEvent, ReviewedEvent, frozen=True, tag="plan.admitted/1"):
    plan_digest: Digest
    observations: dict[Name, Digest]
    """The commitment to each arm's sealed observation."""

    def list_base_streams(self) -> tuple[str, ...]:
        return self.stream, *(f"observation/{self.plan}/{arm}" for arm in self.observations)

    def apply(self, step: Step) -> str:
        plan = require_unadmitted_plan(step.state, self.plan, self.plan_digest)
        sealed = list_commitments(step.state, plan)
        if missing := sorted(plan.terms.arms.keys() - sealed.keys()):
            raise Invalid(
                "missing_arm",
                f"{self.plan} has no sealed observation of {format_list(missing)}.",
                f"Run `heldout seal {self.plan} {missing[0]} FILE-OR-FOLDER`.",
            )
        if self.observations != sealed:
            raise Refused(
                "wrong_observation",
                "These are not the observations that are sealed.",
                f"Run `heldout admit {self.plan}` again.",
            )
        step.relies_on = tuple(
            step.state.get_existing(HEADS, s).position for s in self.list_base_streams()
        )
        step.relies_on += require_stages_passed(step.state, plan.terms)
        step.state.put(PLANS, self.plan, replace(plan, state="admitted"))
        return "admitted"

    def describe(self) -> str:
        arms = format_list(self.observations)
        return f"admit the observations of {arms}, so {self.plan} can be spent"

    def list_cautions(self, view: View) -> Iterator[str]:
        state = view.state
        plan = state.get_existing(PLANS, self.plan)
        population = state.get_existing(POPULATIONS, plan.terms.population)
        sealed = list_observations(state, plan.terms)
        yield from _list_observation_cautions(sealed)
        for arm in sealed:
            yield from (
                discard.describe() for discard in list_discards(state, f"{self.plan}/{arm}")
            )
        if plan.amendment:
            yield plan.amendment.describe()
        yield from (
            blocker.message
            for blocker in list_authorization_blockers(state, population, plan.terms)
        )
        yield from list_stage_cautions(state, plan.terms)
        if get_stream_version(state, f"inputs/{self.plan}"):
            yield "Its inputs were handed out, so someone may have seen an arm's output."


def list_commitments(state: State, plan: Plan) -> dict[str, str]:
    return {
        arm: row.findings.commitment for arm, row in list_observations(state, plan.terms).items()
    }


def list_observation_parts(
    state: State, arm_key: str, findings: Sealed, raw: Sealed | None
) -> Iterator[tuple[SealedPart, Sealed]]:
    population = state.get_existing(PLANS, arm_key.partition("/")[0]).terms.population
    yield SealedPart("observation", arm_key, population), findings
    if raw:
        yield SealedPart("raw", arm_key, population), raw


def _list_observation_cautions(sealed: dict[str, Observation]) -> Iterator[str]:
    for arm, row in sealed.items():
        if row.replacements:
            yield f"The output of {arm} was replaced {format_count(row.replacements, 'time')}."
        if unread := row.totals.unread_inputs:
            inputs = f"{unread:,} of {format_count(row.totals.inputs, 'input')}"
            yield (
                f"{arm} could not read a file in {inputs}. "
                "Each case in such a file counts against it."
            )
        empty = [family for family, count in (row.totals.families or {}).items() if not count]
        if row.totals.findings and empty:
            yield f"No finding of {arm} is of {format_list(empty)}, so it may score zero there."
