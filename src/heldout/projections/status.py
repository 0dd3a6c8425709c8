"""Where each population and plan stands, and who must run what next."""

from heldout.custody.authority import Role, holders
from heldout.custody.model import PLANS, POPULATIONS, Plan, Population, Visibility, observations
from heldout.custody.reviews import Proposal, pending
from heldout.custody.spend import blocking
from heldout.ledger.chain import View
from heldout.ledger.state import State
from heldout.projections.base import Result
from heldout.projections.reviews import Standing, Trial, standing, tried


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
    losses: list[str]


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
            ProposalStatus(
                row.id,
                standing(state, row),
                row.producer,
                row.action.describe(),
                tried(view, row).losses,
            )
            for row in pending(state)
        ],
        next=next_steps(view),
    )


def next_steps(view: View, only: str | None = None) -> list[NextStep]:
    """For one population, or for all. Proposals that cannot be approved come last."""
    state, in_review = view.state, set()
    steps, dead = list[NextStep](), list[NextStep]()
    for proposal in pending(state):
        subject = proposal.action.concerns(state)
        if only is None or subject in (None, only):
            trial = tried(view, proposal)
            (dead if trial.obstacle else steps).append(_after_proposal(state, proposal, trial))
            in_review.update([] if trial.obstacle else [subject])
    populations = [state.get(POPULATIONS, only)] if only else state.all(POPULATIONS).values()
    for population in populations:
        if population and population.name not in in_review:
            steps += _after_population(view, population)
    freeze = "heldout freeze NAME CASES"
    fresh = NextStep(None, _who(state, "custodian"), freeze, "put cases into custody")
    return (steps + dead) or [fresh]


def _plan_status(state: State, plan: Plan) -> PlanStatus:
    terms, sealed = plan.terms, observations(state, plan.terms)
    unsealed = sorted(terms.arms.keys() - sealed.keys())
    return PlanStatus(plan.state, terms.population, terms.digest(), list(sealed), unsealed)


def _after_proposal(state: State, proposal: Proposal, trial: Trial) -> NextStep:
    subject = proposal.action.concerns(state)
    reviewers = [name for name in _who(state, "reviewer") if name != proposal.producer]
    review = f"heldout review {proposal.id}"
    if trial.obstacle:
        withdraw = f"heldout withdraw {proposal.id}"
        return NextStep(subject, [proposal.producer], withdraw, "it can no longer be approved")
    if trial.losses:
        return NextStep(subject, reviewers, review, trial.losses[0])
    approve = f"heldout approve {proposal.id} --conflicts none"
    return NextStep(subject, reviewers, approve, f"after reading `{review}`")


def _after_population(view: View, population: Population) -> list[NextStep]:
    state = view.state

    def step(command: str, why: str, *roles: Role) -> NextStep:
        return NextStep(population.name, _who(state, *roles), f"heldout {command}", why)

    if population.state == "withdrawn" and not (population.seen or population.replacements):
        return [step(f"freeze NAME CASES --replaces {population.name}", "mend it", "custodian")]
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
        case "admitted" if population.spent_at or not blocking(
            state, population.name, view.read_artifact
        ):
            why = "finish the release" if population.spent_at else "this cannot be undone"
            return [step(f"spend {name}", why, "custodian")]
        case "released":
            return [step(f"score {name}", "the labels are released")]
    return []


def _who(state: State, *roles: Role) -> list[str]:
    return [actor.name for actor in holders(state, *roles)]
