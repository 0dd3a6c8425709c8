"""An arm's observation is sealed once. Replacing it is reviewed, and admission ends both."""

from heldout.custody.authority import DirectEvent, ReviewedEvent, Scoped
from heldout.custody.model import (
    OBSERVATIONS,
    PLANS,
    POPULATIONS,
    Observation,
    Plan,
    Totals,
    live_plan,
    named,
    observations,
    require_arm,
)
from heldout.custody.plans import PopulationSeen
from heldout.errors import Invalid, Refused, some
from heldout.ledger.events import Step
from heldout.ledger.records import Digest, Name, Text
from heldout.ledger.sealed import Sealed
from heldout.ledger.state import HEADS, State


def unadmitted_plan(state: State, name: str, digest: str | None = None) -> Plan:
    plan = live_plan(state, name, digest)
    if plan.state == "admitted":
        raise Refused(
            "already_admitted",
            f"The observations of {name} are admitted, and can no longer change.",
            f"Run `heldout spend {name}`.",
        )
    return plan


class OnPlan(Scoped, frozen=True):
    plan: Name

    def concerns(self, state: State) -> str | None:
        return named(state, PLANS, self.plan).terms.population


class _Observed(OnPlan, frozen=True):
    plan_digest: Digest
    arm: Name
    findings: Sealed
    raw: Sealed
    totals: Totals
    fingerprint: Digest
    """Under the sealer's private key, so that their retry is not taken for a replacement."""

    @property
    def stream(self) -> str:
        return f"observation/{self.plan}/{self.arm}"

    def artifacts(self) -> tuple[str, ...]:
        return self.findings.artifact, self.raw.artifact

    def _earlier(self, step: Step) -> Observation | None:
        plan = unadmitted_plan(step.state, self.plan, self.plan_digest)
        require_arm(plan.terms, self.arm)
        step.relies_on = (plan.registered_at,)
        return step.state.get(OBSERVATIONS, f"{self.plan}/{self.arm}")

    def _keep(self, step: Step, replacements: int) -> None:
        observation = Observation(
            self.findings, self.raw, self.totals, self.fingerprint, replacements
        )
        step.state.put(OBSERVATIONS, f"{self.plan}/{self.arm}", observation)


class ObservationSealed(_Observed, DirectEvent, frozen=True, tag="observation.sealed/1"):
    recorded_by = ("custodian", "runner")

    def apply(self, step: Step) -> str:
        if self._earlier(step):
            raise Refused(
                "already_sealed",
                f"{self.arm} already has a sealed observation.",
                "Run `heldout seal` again to propose a replacement.",
            )
        self._keep(step, 0)
        population = step.state.existing(PLANS, self.plan).terms.population
        if not step.state.existing(POPULATIONS, population).seen:
            step.then(PopulationSeen(population))
        return "sealed"

    def describe(self) -> str:
        return f"seal {self.arm}'s observation for {self.plan}: {self.totals.describe()}"


class ObservationReplaced(_Observed, ReviewedEvent, frozen=True, tag="observation.replaced/1"):
    proposed_by = ("custodian", "runner")

    reason: Text | None = None

    def rests_on(self) -> tuple[str, ...]:
        return self.stream, f"plan/{self.plan}"

    def apply(self, step: Step) -> str:
        earlier = self._earlier(step)
        if not earlier:
            raise Refused(
                "nothing_to_replace",
                f"{self.arm} has no sealed observation.",
                "Seal one with `heldout seal`.",
            )
        self._keep(step, earlier.replacements + 1)
        return "replaced"

    def describe(self) -> str:
        return (
            f"replace {self.arm}'s observation for {self.plan} with {self.totals.describe()}, "
            f"which every score will show ({self.reason or 'no reason given'})"
        )


class PlanAdmitted(OnPlan, ReviewedEvent, frozen=True, tag="plan.admitted/1"):
    plan_digest: Digest
    observations: dict[Name, Digest]
    """Each arm's commitment."""

    @property
    def stream(self) -> str:
        return f"plan/{self.plan}"

    def rests_on(self) -> tuple[str, ...]:
        return self.stream, *(f"observation/{self.plan}/{arm}" for arm in self.observations)

    def apply(self, step: Step) -> str:
        plan = unadmitted_plan(step.state, self.plan, self.plan_digest)
        sealed = commitments(step.state, plan)
        if missing := sorted(plan.terms.arms.keys() - sealed.keys()):
            raise Invalid(
                "missing_arm",
                f"{self.plan} has no sealed observation of {some(missing)}.",
                f"Run `heldout seal {self.plan} {missing[0]} FILE-OR-FOLDER`.",
            )
        if self.observations != sealed:
            raise Refused(
                "wrong_observation",
                "These are not the observations that are sealed.",
                f"Run `heldout admit {self.plan}` again.",
            )
        step.relies_on = tuple(step.state.existing(HEADS, s).position for s in self.rests_on())
        step.state.put(PLANS, self.plan, Plan(plan.terms, "admitted", plan.registered_at))
        return "admitted"

    def describe(self) -> str:
        return f"admit the observations of {some(self.observations)}, so {self.plan} can be spent"


def commitments(state: State, plan: Plan) -> dict[str, str]:
    return {arm: row.findings.commitment for arm, row in observations(state, plan.terms).items()}
