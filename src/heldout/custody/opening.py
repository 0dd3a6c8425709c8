"""Opening hands a population to development. It costs only the opener, so it needs no review."""

from typing import Literal

from msgspec.structs import replace

from heldout.custody.authority import DirectEvent
from heldout.custody.model import PLANS, POPULATIONS, named
from heldout.errors import Refused
from heldout.ledger.events import Event, Step
from heldout.ledger.records import Name, Text


class PopulationOpened(DirectEvent, frozen=True, tag="population.opened/1"):
    recorded_by = ("custodian",)

    population: Name
    reason: Text

    @property
    def stream(self) -> str:
        return f"population/{self.population}"

    def apply(self, step: Step) -> str:
        population = named(step.state, POPULATIONS, self.population)
        if population.state == "opened":
            raise Refused(
                "population_opened",
                f"The population {self.population} is already opened.",
                "There is nothing more to record.",
            )
        if population.state == "available" and population.plan:
            step.then(PlanEnded(population.plan, "void"))
        step.state.put(POPULATIONS, self.population, replace(population, state="opened"))
        return "opened"

    def describe(self) -> str:
        return f"open {self.population} to development, for good ({self.reason})"


class PlanEnded(Event, frozen=True, tag="plan.ended/1"):
    plan: Name
    state: Literal["replaced", "void"]

    @property
    def stream(self) -> str:
        return f"plan/{self.plan}"

    def apply(self, step: Step) -> str:
        plan = step.state.existing(PLANS, self.plan)
        step.state.put(PLANS, self.plan, replace(plan, state=self.state))
        return self.state

    def describe(self) -> str:
        return f"end the plan {self.plan}, as {self.state}"
