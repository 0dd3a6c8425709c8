"""Looks up the plan, population and observations that a score is computed from."""

from typing import NamedTuple

from heldout.custody.model import (
    PLANS,
    POPULATIONS,
    Observation,
    Plan,
    Population,
    get_or_refuse,
    observations,
)
from heldout.errors import Refused
from heldout.ledger.state import State


class Release(NamedTuple):
    plan: Plan
    population: Population
    observations: dict[str, Observation]


def parts_of(state: State, name: str) -> Release:
    plan = get_or_refuse(state, PLANS, name)
    population = state.existing(POPULATIONS, plan.terms.population)
    return Release(plan, population, observations(state, plan.terms))


def release_of(state: State, name: str) -> Release:
    release = parts_of(state, name)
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
