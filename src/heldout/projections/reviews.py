"""A proposal as its reviewer should see it: what approving it will do."""

from copy import deepcopy
from typing import Literal

from heldout.custody.census import Census
from heldout.custody.freeze import PopulationFrozen
from heldout.custody.gates import Allowance, allowances
from heldout.custody.model import POPULATIONS
from heldout.custody.opening import PopulationOpened
from heldout.custody.plans import PlanRegistered
from heldout.custody.reviews import Action, Outcome, Proposal, moved_heads
from heldout.errors import HeldoutError, counted, some
from heldout.ledger.chain import View
from heldout.ledger.events import Event
from heldout.ledger.state import State
from heldout.projections.base import Result
from heldout.projections.cautions import population_cautions, unauthorizing

Standing = Outcome | Literal["stale"]


class Review(Result, frozen=True):
    proposal: str
    state: Standing
    producer: str
    position: int
    summary: str
    cautions: list[str]
    effects: list[str]
    """The events that approving would record."""
    obstacle: str | None
    """Why approving would be refused."""
    content: str
    heads: dict[str, int]
    action: Action
    census: Census | None
    repositories: list[str] | None
    gates: list[Allowance] | None


def standing(state: State, proposal: Proposal) -> Standing:
    stale = proposal.state == "pending" and moved_heads(state, proposal)
    return "stale" if stale else proposal.state


def review_of(view: View, proposal: Proposal) -> Review:
    proposal = deepcopy(proposal)  # The caller may change what it gets, and the state must not.
    action = proposal.action
    effects, obstacle = _tried(view, proposal)
    cautions = [
        f"Approving this OPENS {event.population}, which can then never be spent: {event.reason}."
        for event in effects
        if isinstance(event, PopulationOpened)
    ]
    census, repositories, gates = None, None, None
    if isinstance(action, PopulationFrozen):
        census = action.census
        repositories = view.read_artifact(action.names).decode(errors="replace").splitlines()
        cautions += population_cautions(census, len(repositories))
    elif isinstance(action, PlanRegistered):
        population = view.state.existing(POPULATIONS, action.terms.population)
        gates = allowances(action.terms, population.census)
        cautions += [bar.message for bar in unauthorizing(population, action.terms)]
    return Review(
        proposal=proposal.id,
        state=standing(view.state, proposal),
        producer=proposal.producer,
        position=proposal.position,
        summary=action.describe(),
        cautions=cautions,
        effects=[event.describe() for event in effects],
        obstacle=obstacle,
        content=proposal.content(),
        heads=proposal.heads,
        action=action,
        census=census,
        repositories=repositories,
        gates=gates,
    )


def _tried(view: View, proposal: Proposal) -> tuple[list[Event], str | None]:
    if proposal.state != "pending":
        return [], f"It is already {proposal.state}."
    if moved := moved_heads(view.state, proposal):
        return [], f"It is stale: {counted(len(moved), 'head')} moved ({some(moved)})."
    try:
        return view.step(proposal.producer).preview(proposal.action), None
    except HeldoutError as refusal:
        return [], refusal.message
