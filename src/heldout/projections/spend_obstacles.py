"""Finds the reasons why an admitted plan should not be spent yet.

A spend cannot be undone, so `spend` refuses on any of them, and `status` does not recommend it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from heldout.custody.authority.compromises import doubts
from heldout.custody.authority.key_changes import KeyCompromised
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, Plan, observations
from heldout.custody.plans.registration import PlanRegistered
from heldout.custody.populations.lifecycle import PopulationRetired, PopulationWithdrawn
from heldout.custody.reviews.proposals import Proposal, moved_heads, pending
from heldout.custody.runs.discards import is_in_doubt, must_admit_again, why_unusable
from heldout.custody.runs.leases import RUNS
from heldout.custody.runs.observations import ObservationReplaced
from heldout.custody.storage.recovery import LOST_ARTIFACTS
from heldout.custody.storage.resealing import is_readable
from heldout.errors import Refused, Untrusted
from heldout.ledger.chain import View
from heldout.ledger.state import HEADS, State


class Obstacle(NamedTuple):
    reason: str
    cause: str
    command: str
    """The command that removes the obstacle, without the leading `heldout`."""

    def refusal(self) -> Refused:
        message = f"Nothing was recorded, since {self.cause}."
        return Refused(self.reason, message, f"Run `heldout {self.command}`.")


def obstacles_to_spending(state: State, plan: Plan) -> Iterator[Obstacle]:
    yield from past_mending(state, plan)
    yield from to_redo(state, plan)
    name = plan.terms.name
    if must_admit_again(state, plan):
        found = doubts(state, [state.existing(HEADS, f"plan/{name}").position])
        if found:
            cause = f"the admission could never authorize: {found[0].describe()}"
            yield Obstacle("compromised", cause, f"admit {name}")
    yield from waiting_for_review(state, plan)


def past_mending(state: State, plan: Plan) -> Iterator[Obstacle]:
    """Yield the obstacles that cannot be repaired, so that the population must be ended."""
    population = state.existing(POPULATIONS, plan.terms.population)
    name = population.name
    if not is_readable(state, SealedPart("labels", name, name), population.labels):
        retire = f"population retire {name} --reason TEXT"
        yield Obstacle("part_lost", f"nobody can read the labels of {name}", retire)
    end = f"open {name}" if population.seen else f"withdraw {name} --reason TEXT"
    if is_in_doubt(state, plan):
        cause = f"{plan.terms.name} rests on a compromised key, and could never authorize"
        yield Obstacle("compromised", cause, f"population {end}")
    needs_manifest = plan.state == "registered" or must_admit_again(state, plan)
    if needs_manifest and not is_readable(
        state, SealedPart("manifest", name, name), population.manifest
    ):
        cause = f"nobody can read the manifest of {name}, without which nothing is admitted"
        yield Obstacle("part_lost", cause, f"population {end}")


def missing_parts(view: View, plan: Plan) -> Iterator[Obstacle]:
    population = view.state.existing(POPULATIONS, plan.terms.population)
    sealed = observations(view.state, plan.terms).values()
    outputs = (part for observation in sealed for part in (observation.findings, observation.raw))
    try:
        for part in (population.labels, population.manifest, *outputs):
            if part and not view.state.get(LOST_ARTIFACTS, part.artifact):
                view.read_artifact(part.artifact)
    except Untrusted as error:
        yield Obstacle(error.reason, error.message, "store recover --reason TEXT")


def to_redo(state: State, plan: Plan) -> Iterator[Obstacle]:
    name = plan.terms.name
    for arm in plan.terms.arms:
        if cause := why_unusable(state, plan, arm):
            was_run = state.get(RUNS, f"{name}/{arm}")
            again = f"run {name} --clones DIR" if was_run else f"seal {name} {arm} FILE-OR-FOLDER"
            yield Obstacle("observation_unusable", cause, again)


def waiting_for_review(state: State, plan: Plan) -> Iterator[Obstacle]:
    for proposal in pending(state):
        if _bears_on(state, proposal, plan):
            cause = f"the proposal to {proposal.action.describe()} waits for review"
            yield Obstacle("review_pending", cause, f"review {proposal.id}")


def _bears_on(state: State, proposal: Proposal, plan: Plan) -> bool:
    # A withdrawal or a correction counts even when it is stale, since its reason still holds.
    match proposal.action:
        case PopulationWithdrawn(population=name) | PopulationRetired(population=name):
            return name == plan.terms.population
        case ObservationReplaced(plan=name):
            return name == plan.terms.name
        case PlanRegistered(terms=terms):
            return terms.population == plan.terms.population and not moved_heads(state, proposal)
    return isinstance(proposal.action, KeyCompromised)


def require_no_correction(state: State, plan: Plan) -> None:
    """Refuse to admit a plan while a correction waits, since that could then never be approved."""
    for proposal in pending(state):
        action = proposal.action
        if isinstance(action, ObservationReplaced) and action.plan == plan.terms.name:
            raise Refused(
                "review_pending",
                f"The proposal {proposal.id} to correct {action.arm}'s observation is pending.",
                f"Approve, reject or withdraw it first: `heldout review {proposal.id}`.",
            )
