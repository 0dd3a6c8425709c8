"""Where each population and plan stands, and who must run what next."""

from heldout.custody.authority import Role, holders
from heldout.custody.freeze import PopulationFrozen
from heldout.custody.model import PLANS, POPULATIONS, Plan, Population, Visibility, observations
from heldout.custody.plans import PlanRegistered
from heldout.custody.reviews import Proposal, pending
from heldout.ledger.chain import View
from heldout.ledger.state import State
from heldout.projections.base import Result
from heldout.projections.reviews import Standing, standing


class NextStep(Result, frozen=True):
    population: str | None
    who: list[str]
    """The actors who can run it. Empty where anyone can."""
    command: str
    why: str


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


class ProposalStatus(Result, frozen=True):
    proposal: str
    state: Standing
    producer: str
    summary: str


class Status(Result, frozen=True):
    ledger: str
    position: int
    populations: dict[str, PopulationStatus]
    plans: dict[str, PlanStatus]
    proposals: list[ProposalStatus]
    next: list[NextStep]


def status_of(view: View) -> Status:
    state = view.state
    return Status(
        ledger=view.checkpoint.ledger,
        position=view.checkpoint.size,
        populations={
            name: PopulationStatus(
                row.state, row.visibility, row.census.cases, row.census.is_pilot, row.plan
            )
            for name, row in state.all(POPULATIONS).items()
        },
        plans={name: _plan_status(state, plan) for name, plan in state.all(PLANS).items()},
        proposals=[
            ProposalStatus(row.id, standing(state, row), row.producer, row.action.describe())
            for row in pending(state)
        ],
        next=next_steps(state),
    )


def next_steps(state: State, only: str | None = None) -> list[NextStep]:
    """For one population, or for all."""
    waiting = [row for row in pending(state) if only in (None, subject_of(state, row))]
    steps = [_after_proposal(state, proposal) for proposal in waiting]
    in_review = {subject_of(state, row) for row in waiting if standing(state, row) == "pending"}
    populations = [state.get(POPULATIONS, only)] if only else state.all(POPULATIONS).values()
    for population in populations:
        if population and population.name not in in_review:
            steps += _after_population(state, population)
    freeze = "heldout freeze NAME CASES"
    return steps or [NextStep(None, _who(state, "custodian"), freeze, "put cases into custody")]


def subject_of(state: State, proposal: Proposal) -> str:
    """The population that a proposal concerns."""
    action = proposal.action
    if isinstance(action, PopulationFrozen):
        return action.population
    terms = (
        action.terms
        if isinstance(action, PlanRegistered)
        else state.existing(PLANS, action.plan).terms
    )
    return terms.population


def _plan_status(state: State, plan: Plan) -> PlanStatus:
    terms, sealed = plan.terms, observations(state, plan.terms)
    unsealed = sorted(terms.arms.keys() - sealed.keys())
    return PlanStatus(plan.state, terms.population, terms.digest(), list(sealed), unsealed)


def _after_proposal(state: State, proposal: Proposal) -> NextStep:
    subject = subject_of(state, proposal)
    if standing(state, proposal) == "stale":
        withdraw = f"heldout withdraw {proposal.id}"
        return NextStep(subject, [proposal.producer], withdraw, "the proposal is stale")
    return NextStep(
        subject,
        [name for name in _who(state, "reviewer") if name != proposal.producer],
        f"heldout approve {proposal.id} --conflicts none",
        f"after reading `heldout review {proposal.id}`",
    )


def _after_population(state: State, population: Population) -> list[NextStep]:
    def step(command: str, why: str, *roles: Role) -> NextStep:
        return NextStep(population.name, _who(state, *roles), f"heldout {command}", why)

    if not population.plan:
        planning = step("plan PLAN.toml", f"say what is claimed on {population.name}", "custodian")
        return [planning] if population.state == "available" else []
    name, plan = population.plan, _plan_status(state, state.existing(PLANS, population.plan))
    match plan.state:
        case "registered" if plan.unsealed:
            return [
                step(f"seal {name} {arm} FILE-OR-FOLDER", "the arm's output", "custodian", "runner")
                for arm in plan.unsealed
            ]
        case "registered":
            return [step(f"admit {name}", "every arm is sealed", "custodian")]
        case "admitted":
            why = "finish the release" if population.spent_at else "this cannot be undone"
            return [step(f"spend {name}", why, "custodian")]
        case "released":
            return [step(f"score {name}", "the labels are released")]
    return []


def _who(state: State, *roles: Role) -> list[str]:
    return [actor.name for actor in holders(state, *roles)]
