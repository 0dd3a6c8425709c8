"""Where each population, plan and proposal stands."""

from heldout.custody.authority.compromises import doubts
from heldout.custody.model import PLANS, POPULATIONS, Plan, Visibility, observations
from heldout.custody.populations.kinds import is_pilot
from heldout.custody.reviews.review_policy import policy_of
from heldout.ledger.chain import View
from heldout.ledger.state import HEADS, State
from heldout.projections.next_steps import NextStep, run_states, steps_after, tried_proposals
from heldout.projections.proposal_review import Standing, standing
from heldout.projections.results import Result
from heldout.projections.role_status import GrantShown, authority_of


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


class ProposalStatus(Result, frozen=True):
    proposal: str
    state: Standing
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
    overdue: list[GrantShown]
    cautions: list[str]
    """What rests on a compromised key."""
    next: list[NextStep]


def status_of(view: View, time: str) -> Status:
    """`time` decides which grants are overdue, and nothing else."""
    state = view.state
    authority, trials = authority_of(state, time), tried_proposals(view, None)
    return Status(
        ledger=view.checkpoint.ledger,
        position=view.checkpoint.size,
        populations={
            name: PopulationStatus(
                row.state, row.visibility, row.census.cases, is_pilot(row.census), row.plan
            )
            for name, row in state.all(POPULATIONS).items()
        },
        plans={name: _plan_status(state, plan) for name, plan in state.all(PLANS).items()},
        proposals=[
            ProposalStatus(
                row.id,
                standing(state, row),
                row.producer,
                row.action.describe(),
                trial.losses,
            )
            for row, trial in trials
        ],
        solo=policy_of(state).solo,
        cautions=authority.cautions() + _doubtful(state),
        overdue=[grant for grant in authority.grants if grant.state == "overdue"],
        next=steps_after(view, None, trials),
    )


def _plan_status(state: State, plan: Plan) -> PlanStatus:
    terms, sealed = plan.terms, observations(state, plan.terms)
    unsealed, runs = sorted(terms.arms.keys() - sealed.keys()), run_states(state, terms)
    return PlanStatus(plan.state, terms.population, plan.digest, list(sealed), unsealed, runs)


def _doubtful(state: State) -> list[str]:
    cautions = []
    for name, row in state.all(POPULATIONS).items():
        streams = [f"population/{name}", *[f"plan/{row.plan}"] * bool(row.plan)]
        roots = [row.turns[0].position, *(state.existing(HEADS, s).position for s in streams)]
        if row.state in ("available", "spent") and (found := doubts(state, roots)):
            cautions.append(f"{name} rests on a doubt: {found[0].describe()}.")
    return cautions
