"""Shows a reviewer a proposal, and what approving it would do."""

from copy import deepcopy
from typing import Literal, NamedTuple

from msgspec import UNSET, UnsetType

from heldout.custody.base_events import Scoped
from heldout.custody.model import POPULATIONS, Totals
from heldout.custody.plans.amendments import PlanAmended, changed_keys
from heldout.custody.plans.gates import Allowance, allowances
from heldout.custody.plans.registration import PlanRegistered
from heldout.custody.plans.tries import find_tries, strictest_confidences
from heldout.custody.populations.census import Census
from heldout.custody.populations.disputes import PopulationDisputed
from heldout.custody.populations.freeze import freezes_in
from heldout.custody.populations.lifecycle import PopulationWithdrawn
from heldout.custody.reservations.column_layouts import LAYOUTS
from heldout.custody.reservations.guard_allowlist import Excepted, FilesExcepted
from heldout.custody.reservations.influence import Influence, InfluenceRecorded, RecordsInfluenced
from heldout.custody.reservations.links import Link, RepositoriesLinked
from heldout.custody.reservations.name_lists import OpenNames
from heldout.custody.reservations.rosters import read_keys, read_names, read_rows
from heldout.custody.reviews.proposals import (
    Action,
    Outcome,
    Proposal,
    counting_approvals,
    moved_heads,
    require_approvable,
)
from heldout.custody.reviews.review_policy import approvals_needed
from heldout.custody.runs.observations import PlanAdmitted
from heldout.errors import HeldoutError, Untrusted
from heldout.ledger.chain import View
from heldout.ledger.events import Event, grounds_of
from heldout.ledger.state import Row, State
from heldout.projections.claims import ArmClaim
from heldout.projections.releases import parts_of
from heldout.projections.results import Result
from heldout.projections.spend_obstacles import require_no_correction

Standing = Outcome | Literal["stale"]


class FrozenPart(Result, frozen=True):
    population: str
    census: Census
    repositories: list[str]
    """The names of the part's repositories. It is empty for a reader who may not see them."""
    reserves: int
    """The number of repositories that the part reserves."""


class Review(Result, frozen=True, kw_only=True):
    proposal: str
    state: Standing
    losses: list[str]
    """Warnings of what approval would end for good. They also come first in `cautions`."""
    cautions: list[str]
    producer: str
    position: int
    summary: str
    effects: list[str]
    """A description of each event that approval would record."""
    obstacle: str | None
    """The reason why approval would be refused, if it would be."""
    approved_by: list[str]
    approvals_needed: int
    content: str
    heads: dict[str, int]
    action: Action
    census: Census | None
    """The case counts of a single proposed population. For several, see `parts`."""
    parts: list[FrozenPart]
    gates: list[Allowance]
    dispositions: list[Influence]
    links: list[Link]
    files: list[Excepted]
    overlap: dict[str, int]
    """For a training set, how many of each population's records it holds, where measured."""
    observations: dict[str, Totals] | UnsetType = UNSET
    """For an admission, the public totals of each arm's observation."""
    changes: list[str] | UnsetType = UNSET
    """For an amendment, the names of the settings that it changes."""
    claims: dict[str, ArmClaim] | UnsetType = UNSET
    """For a plan, what a GO would claim for each arm that could be authorized."""


class Tried(NamedTuple):
    effects: list[Event]
    obstacle: str | None
    losses: list[str]


def standing(state: State, proposal: Proposal) -> Standing:
    stale = proposal.state == "pending" and moved_heads(state, proposal)
    return "stale" if stale else proposal.state


def tried(view: View, proposal: Proposal) -> Tried:
    """Run the proposal's rules on a scratch copy of the state."""
    if proposal.state != "pending":
        return Tried([], f"It is already {proposal.state}.", [])
    try:
        require_approvable(view.state, proposal)
        effects = view.step(proposal.producer).preview(proposal.action)
        if isinstance(proposal.action, PlanAdmitted):
            require_no_correction(view.state, parts_of(view.state, proposal.action.plan).plan)
    except Untrusted:
        raise
    except HeldoutError as refusal:
        return Tried([], refusal.message, [])
    return Tried(effects, None, losses(view.state, effects))


def review_of(view: View, proposal: Proposal, open_names: OpenNames) -> Review:
    proposal = deepcopy(proposal)  # The caller may change what it gets, and the state must not.
    state, action, preview = view.state, proposal.action, tried(view, proposal)
    has_names = all(freeze.kind.rules.has_repositories for freeze in freezes_in(action))
    name_lists = [open_names(name_list) if has_names else b"" for name_list in action.name_lists()]
    parts = [
        FrozenPart(
            freeze.population,
            freeze.census,
            read_names(names or b""),
            freeze.count_repositories(view),
        )
        for freeze, names in zip(freezes_in(action), name_lists, strict=False)
    ]
    rows = name_lists[0] if name_lists else None

    def read_listed(row_type: type[Row], *actions: type[Action]) -> list[Row]:
        return read_rows(rows, row_type) if rows and isinstance(action, actions) else []

    cautions = [*preview.losses, *action.list_cautions(view)]
    if isinstance(action, PopulationDisputed):
        cautions.append(f"Its finding is sealed. Read it: `heldout curate evidence {proposal.id}`.")
    if key := action.new_key():
        cautions.append(f"Check with its owner that this is their key: {key}")
    if None in name_lists:
        cautions.append("Its repositories' names are shown only with a key.")
    approvals = counting_approvals(state, proposal)
    return Review(
        proposal=proposal.id,
        state=standing(state, proposal),
        losses=preview.losses,
        cautions=cautions,
        producer=proposal.producer,
        position=proposal.position,
        summary=action.describe(),
        effects=[event.describe() for event in preview.effects],
        obstacle=preview.obstacle,
        approved_by=[grounds_of(state, position).actor for position in approvals],
        approvals_needed=approvals_needed(state, action, proposal.producer),
        content=proposal.content(),
        heads=proposal.heads,
        action=action,
        census=parts[0].census if len(parts) == 1 else None,
        parts=parts,
        gates=_gates(state, action) if isinstance(action, PlanRegistered) else [],
        dispositions=read_listed(Influence, InfluenceRecorded),
        links=read_listed(Link, RepositoriesLinked),
        files=read_listed(Excepted, FilesExcepted, PopulationWithdrawn),
        overlap=_overlap(view, action) if isinstance(action, RecordsInfluenced) else {},
        observations=_totals(state, action) if isinstance(action, PlanAdmitted) else UNSET,
        changes=_changes(state, action) if isinstance(action, PlanAmended) else UNSET,
    )


def _totals(state: State, action: PlanAdmitted) -> dict[str, Totals]:
    return {arm: row.totals for arm, row in parts_of(state, action.plan).observations.items()}


def _changes(state: State, action: PlanAmended) -> list[str]:
    plan = parts_of(state, action.plan).plan
    if plan.amendment and plan.terms == action.terms:
        return list(plan.amendment.changes)
    return list(changed_keys(plan.terms, action.terms))


def _gates(state: State, action: PlanRegistered) -> list[Allowance]:
    terms = action.terms
    confidences = strictest_confidences(terms, find_tries(state, terms))
    return allowances(terms, state.existing(POPULATIONS, terms.population).census, confidences)


def _overlap(view: View, action: RecordsInfluenced) -> dict[str, int]:
    keys = set(action.keys_at_stake(view.read_artifact))
    return {
        name: len(keys.intersection(read_keys(view.read_artifact(row.keys))))
        for name, row in view.state.all(POPULATIONS).items()
        if (layouts := view.state.get(LAYOUTS, name))
        and (action.fields in layouts or name in action.compared_with)
    }


def losses(state: State, effects: list[Event]) -> list[str]:
    """Return a warning for each of these events that ends a population or a result for good."""
    warnings = (event.describe_loss(state) for event in effects if isinstance(event, Scoped))
    return [warning for warning in warnings if warning]
