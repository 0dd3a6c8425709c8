"""The state of each population, plan and proposal, as `heldout status` shows it."""

from collections.abc import Iterator
from copy import deepcopy

from msgspec import UNSET, UnsetType

from heldout.custody.authority.compromises import find_suspect_signatures
from heldout.custody.model import PLANS, POPULATIONS, Plan, Visibility, list_observations
from heldout.custody.populations.kinds import is_pilot
from heldout.custody.reviews.review_policy import get_review_policy
from heldout.errors import format_count, format_list
from heldout.ledger.chain import View
from heldout.ledger.state import HEADS, State
from heldout.projections.arm_history import COMPARISON_KEY
from heldout.projections.next_steps import (
    NextStep,
    derive_next_steps,
    get_run_states,
    preview_proposals,
)
from heldout.projections.proposal_review import ReviewState, get_proposal_state
from heldout.projections.results import Result
from heldout.projections.role_status import GrantStatus, summarize_authority


class PopulationStatus(Result, frozen=True):
    state: str
    labels: Visibility
    cases: int
    pilot: bool
    plan: str | None


class PlanStatus(Result, frozen=True):
    state: str
    population: str
    digest: str
    sealed: list[str]
    unsealed: list[str]
    runs: dict[str, str]
    """For each arm that has been run blind, `running` or how its last attempt ended."""
    verdicts: dict[str, dict[str, bool]] | UnsetType = UNSET
    """Whether the spend recorded a GO, by arm and scope. Format version 1 recorded no verdicts.

    A candidate also has, under `comparison`, whether it passed its comparison.
    """

    def describe_verdict(self, arm: str) -> str:
        scopes = dict((self.verdicts or {})[arm])
        failed = "" if scopes.pop(COMPARISON_KEY, True) else ", and it failed its comparison"
        if all(scopes.values()):
            return "GO on its gates, but it failed its comparison" if failed else "GO"
        if not any(scopes.values()):
            return f"NO-GO{failed}"
        no_go = [scope for scope, is_go in scopes.items() if not is_go]
        others = format_count(len(scopes) - len(no_go), "other scope")
        return f"NO-GO on {format_list(no_go, 3)}; GO on {others}{failed}"


class ProposalStatus(Result, frozen=True):
    proposal: str
    state: ReviewState
    producer: str
    summary: str
    losses: list[str]


class Status(Result, frozen=True):
    ledger: str
    position: int
    populations: dict[str, PopulationStatus]
    plans: dict[str, PlanStatus]
    proposals: list[ProposalStatus]
    solo: bool
    overdue: list[GrantStatus]
    cautions: list[str]
    """Warnings about whatever depends on a compromised key."""
    next: list[NextStep]


def make_status(view: View, time: str) -> Status:
    """Return the ledger's status. `time` only decides which grants are overdue."""
    state = view.state
    authority, previews = summarize_authority(state, time), preview_proposals(view, None)
    return Status(
        ledger=view.checkpoint.ledger,
        position=view.checkpoint.size,
        populations={
            name: PopulationStatus(
                row.state, row.visibility, row.census.cases, is_pilot(row.census), row.plan
            )
            for name, row in state.get_all(POPULATIONS).items()
        },
        plans={name: _make_plan_status(state, plan) for name, plan in state.get_all(PLANS).items()},
        proposals=[
            ProposalStatus(
                row.id,
                get_proposal_state(state, row),
                row.producer,
                row.action.describe(),
                preview.losses,
            )
            for row, preview in previews
        ],
        solo=get_review_policy(state).solo,
        cautions=[*authority.list_cautions(), *_warn_of_compromised_populations(state)],
        overdue=[grant for grant in authority.grants if grant.state == "overdue"],
        next=derive_next_steps(view, None, previews),
    )


def _make_plan_status(state: State, plan: Plan) -> PlanStatus:
    terms, sealed = plan.terms, list_observations(state, plan.terms)
    unsealed, runs = sorted(terms.arms.keys() - sealed.keys()), get_run_states(state, terms)
    verdicts = deepcopy(plan.verdicts) or UNSET
    return PlanStatus(
        plan.state, terms.population, plan.digest, list(sealed), unsealed, runs, verdicts
    )


def _warn_of_compromised_populations(state: State) -> Iterator[str]:
    for name, population in state.get_all(POPULATIONS).items():
        roots = [
            population.turns[0].position,
            state.get_existing(HEADS, f"population/{name}").position,
        ]
        if population.plan:
            roots.append(state.get_existing(HEADS, f"plan/{population.plan}").position)
        if population.state in ("available", "spent") and (
            found := find_suspect_signatures(state, roots)
        ):
            yield f"{name} cannot be relied on, since {found[0].describe()}."
