"""The events of a blind run, in which only the holder of an arm's lease seals its results.

A final result is never replaced.
"""

from collections import Counter
from typing import Annotated

from msgspec.structs import replace

from heldout.custody.base_events import DirectEvent
from heldout.custody.model import (
    FILE_LISTS,
    PLANS,
    POPULATIONS,
    ArmEvent,
    OnPlan,
    observation_of,
    require_arm,
    unadmitted_plan,
)
from heldout.custody.plans.readiness import require_ready
from heldout.custody.plans.registration import mark_seen
from heldout.custody.plans.terms import Terms
from heldout.custody.runs.outcomes import TOLERABLE, Outcome, Reason, is_final, outcome_of, overall
from heldout.errors import HeadMoved, Invalid, Refused, format_count
from heldout.ledger.encoding import Count, Digest, Record, Time, digest, whole
from heldout.ledger.events import Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State, Table

Token = Annotated[str, whole("[0-9a-f]{24}")]


class InputResult(Record, frozen=True):
    token: Token
    """An opaque id for the input, which only a holder of the manifest can resolve."""
    reason: Reason
    commitment: Digest
    """The commitment to what the release will say of the arm's result on this input."""
    sealed: Sealed
    repeated: bool = False
    """Whether this result and the input's previous result are both instrument failures."""


class Lease(Record, frozen=True):
    sequence: Count
    predecessor: Count
    """The position of the run's last event, or 0."""
    attempt: Count
    owner: Token


class Run(Record, frozen=True):
    lease: Lease
    position: int
    actor: str
    until: str | None
    """When the run's lease expires. None once its attempt has ended."""
    counts: dict[Reason, int]
    repeated: dict[Reason, int]
    """How many inputs have had an instrument failure more than once, by reason."""
    round: int = 0
    """How often the run's results were discarded, so that it began again."""

    def following(self) -> Lease:
        return replace(self.lease, sequence=self.lease.sequence + 1, predecessor=self.position)


RUNS = Table("run", Run)
_RESULTS = Table("result", InputResult)


def next_attempt(run: Run | None, owner: str) -> Lease:
    if run is None:
        return Lease(1, 0, 1, owner)
    return replace(run.following(), attempt=run.lease.attempt + 1, owner=owner)


def result_for(state: State, arm_key: str, token: str) -> InputResult | None:
    return state.get(_RESULTS, _prefix(state, arm_key) + token)


def results_of(state: State, arm_key: str) -> list[InputResult]:
    prefix = _prefix(state, arm_key)
    return [row for key, row in state.all(_RESULTS).items() if key.startswith(prefix)]


def _prefix(state: State, arm_key: str) -> str:
    run = state.get(RUNS, arm_key)
    return f"{arm_key}/{run.round if run else 0}/"


def is_repeat(state: State, arm_key: str, result: InputResult) -> bool:
    earlier = result_for(state, arm_key, result.token)
    return bool(earlier and outcome_of(earlier.reason) == outcome_of(result.reason) == "instrument")


def results_digest(commitments: list[str]) -> str:
    return digest("".join(sorted(commitments)).encode())


def standing_of(state: State, terms: Terms, run: Run) -> Reason:
    inputs = state.existing(POPULATIONS, terms.population).census.inputs
    return overall(run.counts, run.repeated, inputs, terms.tolerated_failures)


def is_stuck(state: State, terms: Terms, run: Run) -> bool:
    """Return whether more inputs keep failing than the plan tolerates."""
    inputs = state.existing(POPULATIONS, terms.population).census.inputs
    lasting = {reason: n for reason, n in run.counts.items() if is_final(reason)} | run.repeated
    return overall(lasting, run.repeated, inputs, terms.tolerated_failures) in run.repeated


def has_work_left(state: State, terms: Terms, run: Run) -> bool:
    inputs = state.existing(POPULATIONS, terms.population).census.inputs
    return sum(n for reason, n in run.counts.items() if is_final(reason)) < inputs


class _OnRun(ArmEvent, DirectEvent, frozen=True):
    recorded_by = ("custodian", "runner")

    lease: Lease

    @property
    def stream(self) -> str:
        return f"run/{self.arm_key}"

    def _owned(self, step: Step) -> tuple[Terms, Run]:
        terms = unadmitted_plan(step.state, self.plan, self.plan_digest).terms
        run = step.state.get(RUNS, self.arm_key)
        if not (run and run.until) or (run.following(), run.actor) != (self.lease, step.actor):
            raise HeadMoved(
                "lease_lost",
                f"This process does not own the run of {self.arm}, so nothing more was sealed.",
                "Another `heldout run` has taken it over. Let that one finish.",
            )
        step.relies_on = (run.position,)
        return terms, replace(run, lease=self.lease, position=step.position)


class RunLeased(_OnRun, frozen=True, tag="run.leased/1"):
    until: Time
    takes_over: bool = False
    """Whether the run is taken from an owner whose lease has not expired."""

    def apply(self, step: Step) -> str:
        plan = unadmitted_plan(step.state, self.plan, self.plan_digest)
        require_arm(plan.terms, self.arm)
        run = step.state.get(RUNS, self.arm_key)
        if not plan.terms.arms[self.arm].command or observation_of(step.state, self.arm_key):
            raise Refused(
                "not_to_be_run",
                f"{self.arm} has no command in {self.plan}, or has an observation already.",
                "`heldout status` shows the next step.",
            )
        if self.lease != next_attempt(run, self.lease.owner):
            raise HeadMoved("lease_moved", f"The run of {self.arm} has moved on.", "Try again.")
        if run and run.until and step.time < run.until and not self.takes_over:
            raise HeadMoved(
                "run_leased",
                f"{run.actor} is running {self.arm}, under a lease that holds until {run.until}.",
                "Wait for that. If it is dead, give --take-over.",
            )
        if run and not run.until and not has_work_left(step.state, plan.terms, run):
            raise Refused(
                "run_finished",
                f"Every input has a final outcome for {self.arm}, and none is run again.",
                "`heldout status` shows the next step.",
            )
        require_ready(step.state, plan.terms)
        step.relies_on = (run.position if run else plan.registered_at,)
        leased = Run(self.lease, step.position, step.actor, self.until, counts={}, repeated={})
        if run:
            leased = replace(leased, counts=run.counts, repeated=run.repeated, round=run.round)
        step.state.put(RUNS, self.arm_key, leased)
        mark_seen(step, plan.terms.population)
        return "running"

    def describe(self) -> str:
        how = ", taking it from its owner" if self.takes_over else ""
        return f"start attempt {self.lease.attempt} at running {self.arm} for {self.plan}{how}"


class RunRenewed(_OnRun, frozen=True, tag="run.renewed/1"):
    until: Time
    results: tuple[InputResult, ...] = ()

    def apply(self, step: Step) -> str:
        terms, run = self._owned(step)
        if self.results:
            run = self._with_results(step, terms, run)
        step.state.put(RUNS, self.arm_key, replace(run, until=self.until))
        return "running"

    def _with_results(self, step: Step, terms: Terms, run: Run) -> Run:
        counts, repeated = Counter(run.counts), Counter(run.repeated)
        for result in self.results:
            if result.repeated and not is_repeat(step.state, self.arm_key, result):
                raise Refused(
                    "not_repeated",
                    "That result is marked as a repeated failure, and its input had not failed.",
                    "Run the input again first.",
                )
            if earlier := result_for(step.state, self.arm_key, result.token):
                if is_final(earlier.reason):
                    raise Refused(
                        "outcome_final",
                        "That input has a final outcome, and is never run again.",
                        "Run only what is missing, interrupted or instrument-failed.",
                    )
                counts[earlier.reason] -= 1
                repeated[earlier.reason] -= earlier.repeated
            counts[result.reason] += 1
            repeated[result.reason] += result.repeated
            step.state.put(_RESULTS, _prefix(step.state, self.arm_key) + result.token, result)
        if counts.total() > step.state.existing(POPULATIONS, terms.population).census.inputs:
            raise Refused(
                "too_many_results", "There are more results than inputs.", "Seal one for each."
            )
        return replace(run, counts=dict(+counts), repeated=dict(+repeated))

    def describe(self) -> str:
        count = len(self.results)
        sealing = f", and seal {format_count(count, 'result')}" if count else ""
        return f"renew the lease on {self.arm} for {self.plan}{sealing}"

    def artifacts(self) -> tuple[str, ...]:
        return tuple(result.sealed.artifact for result in self.results)


class RunEnded(_OnRun, frozen=True, tag="run.ended/1"):
    outcome: Outcome
    reason: Reason

    def apply(self, step: Step) -> str:
        terms, run = self._owned(step)
        reason = standing_of(step.state, terms, run)
        if (self.outcome, self.reason) != (outcome_of(reason), reason):
            raise Refused(
                "wrong_outcome",
                "That outcome is not what the run's results add up to.",
                "Record the outcome of those results.",
            )
        step.state.put(RUNS, self.arm_key, replace(run, until=None))
        return self.outcome

    def describe(self) -> str:
        return f"end the run of {self.arm} for {self.plan}: {self.outcome} ({self.reason})"


class InputsHandedOut(OnPlan, DirectEvent, frozen=True, tag="inputs.handed_out/1"):
    recorded_by = ("custodian", "runner")

    plan_digest: Digest
    files: Sealed | None = None
    """The sealed paths of each input's files, if the freeze did not seal them."""

    @property
    def stream(self) -> str:
        return f"inputs/{self.plan}"

    def apply(self, step: Step) -> str:
        plan = unadmitted_plan(step.state, self.plan, self.plan_digest)
        require_not_blind(plan.terms)
        require_ready(step.state, plan.terms)
        step.relies_on = (plan.registered_at,)
        if self.files and not step.state.get(FILE_LISTS, plan.terms.population):
            step.state.put(FILE_LISTS, plan.terms.population, self.files)
        mark_seen(step, plan.terms.population)
        return "handed out"

    def artifacts(self) -> tuple[str, ...]:
        return (self.files.artifact,) if self.files else ()

    def describe(self) -> str:
        return f"hand out the inputs for {self.plan}"


def require_not_blind(terms: Terms) -> None:
    if terms.require_blind:
        raise Refused(
            "blind_required",
            f"{terms.name} requires blind runs, so nobody may run an arm for themselves.",
            f"Use `heldout run {terms.name} --clones DIR`.",
        )


def may_be_amended_for(state: State, terms: Terms, arm: str) -> bool:
    """Return whether the arm has a repeated failure, and nobody can have seen why."""
    run, command = state.get(RUNS, f"{terms.name}/{arm}"), terms.arms[arm].command
    return bool(run and run.repeated and command and command.isolation == "sandbox")


def way_forward(state: State, terms: Terms, arm: str) -> tuple[str, str]:
    """Return the `heldout` command to give next for an incomplete run, and the reason for it."""
    run, rerun = state.get(RUNS, f"{terms.name}/{arm}"), f"run {terms.name} --clones DIR"
    if not run or run.until:
        return rerun, "to go on"
    amendment, inspect = state.existing(PLANS, terms.name).amendment, f"open {terms.name} {arm}"
    reason = standing_of(state, terms, run)
    failed = f"{arm} has failed twice on {format_count(sum(run.repeated.values()), 'input')}"
    can_amend = not amendment and may_be_amended_for(state, terms, arm)
    how = "change tolerated_failures, accepted_notifications or its command in the file"
    amend = "plan PLAN.toml --amend --reason TEXT", f"{failed}: {how}"
    if is_final(reason):
        if can_amend and outcome_of(reason) in TOLERABLE:
            return amend
        why = f"{arm} has final failures that the plan does not tolerate"
        return f"population open {terms.population}", f"{why}; then `heldout {inspect} --failures`"
    if not is_stuck(state, terms, run):
        return rerun, "to try once more what failed or is left"
    if amendment and amendment.position > run.position and amendment.relaunches(arm):
        return rerun, "to try what failed, as amended"
    why = f"{failed}. Unless this machine is the cause, all that is left is to see why"
    return amend if can_amend else (f"{inspect} --failures", why)


def completed_run(state: State, terms: Terms, arm: str) -> Run:
    run = state.get(RUNS, f"{terms.name}/{arm}")
    reason = standing_of(state, terms, run) if run else "inputs_left"
    if not run or run.until or reason != "reported":
        command, why = way_forward(state, terms, arm)
        raise Invalid(
            "run_not_completed",
            f"The run of {arm} is not completed: "
            + ("it has not ended." if run and run.until else f"{outcome_of(reason)} ({reason})."),
            f"Run `heldout {command}` ({why}).",
        )
    return run
