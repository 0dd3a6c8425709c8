"""Looks up the plan, population and observations that a score is computed from."""

from typing import NamedTuple

from heldout.custody.model import (
    PLANS,
    POPULATIONS,
    Observation,
    Plan,
    Population,
    get_or_refuse,
    list_observations,
)
from heldout.errors import Refused
from heldout.ledger.state import State


class PlanParts(NamedTuple):
    plan: Plan
    population: Population
    observations: dict[str, Observation]


def get_plan_parts(state: State, name: str) -> PlanParts:
    plan = get_or_refuse(state, PLANS, name)
    population = state.get_existing(POPULATIONS, plan.terms.population)
    return PlanParts(plan, population, list_observations(state, plan.terms))


def require_released_plan(state: State, name: str) -> PlanParts:
    release = get_plan_parts(state, name)
    if release.plan.state != "released":
        unfinished = release.plan.state == "admitted" and release.population.spent_at
        raise Refused(
            "not_released",
            f"The plan {name} is {release.plan.state}, and has no released labels to score.",
            f"Its spend was interrupted: run `heldout spend {name}` to finish it."
            if unfinished
            else "`heldout status` shows the next step.",
        )
    return release
