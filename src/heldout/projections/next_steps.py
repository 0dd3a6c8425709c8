"""Works out which commands should be run next on a ledger, and by whom."""

from msgspec.structs import replace

from heldout.custody.authority.actors import (
    ACTORS,
    Role,
    grant_for,
    holders,
    lineage,
    people_behind,
)
from heldout.custody.authority.compromises import doubts
from heldout.custody.model import PLANS, POPULATIONS, Population, observations
from heldout.custody.plans.decisions import DECISIONS
from heldout.custody.plans.plan_cautions import unauthorizing
from heldout.custody.plans.readiness import readiness_of, rehearsal_for
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.candidates import CURATIONS, FROZEN_AT, pieces_of
from heldout.custody.populations.spend import blocking
from heldout.custody.reviews.proposals import Proposal, counting_approvals, pending
from heldout.custody.runs.leases import RUNS, standing_of, way_forward
from heldout.custody.runs.outcomes import outcome_of
from heldout.custody.storage.home_changes import probed
from heldout.custody.storage.recovery import is_unconfirmed
from heldout.custody.storage.resealing import lacking, sealed_parts, served
from heldout.errors import format_list
from heldout.ledger.chain import View
from heldout.ledger.state import State
from heldout.projections.proposal_review import Tried, tried
from heldout.projections.results import Result
from heldout.projections.spend_obstacles import (
    missing_parts,
    obstacles_to_spending,
    past_mending,
    to_redo,
    waiting_for_review,
)

_PROPOSING = "freeze", "plan", "admit", "population retire", "population withdraw"


class NextStep(Result, frozen=True):
    population: str | None
    who: list[str]
    """The actors who can run the command. It is empty if anyone can."""
    command: str
    why: str


def next_steps(view: View, only: str | None = None) -> list[NextStep]:
    """List the next steps for the population `only`, or for all. Dead proposals come last."""
    return steps_after(view, only, tried_proposals(view, only))


def tried_proposals(view: View, only: str | None) -> list[tuple[Proposal, Tried]]:
    return [
        (proposal, tried(view, proposal))
        for proposal in pending(view.state)
        if only is None or proposal.action.concerns(view.state) in (None, only)
    ]


def steps_after(
    view: View, only: str | None, previews: list[tuple[Proposal, Tried]]
) -> list[NextStep]:
    state, in_review = view.state, set()
    steps, unapprovable = list[NextStep](), list[NextStep]()
    for proposal, preview in previews:
        step = _after_proposal(view, proposal, preview)
        if preview.obstacle:
            unapprovable.append(step)
        else:
            steps.append(step)
            in_review.add(step.population)
    populations = [state.get(POPULATIONS, only)] if only else state.all(POPULATIONS).values()
    for population in populations:
        if population and population.name not in in_review:
            steps += _after_population(view, population)
    for name in [only] if only else state.all(CURATIONS):
        if name not in in_review and state.get(CURATIONS, name) is not None:
            steps += _after_curation(view, name)
    steps = _resealing(view, only) + steps
    freeze = "heldout freeze NAME CASES"
    first_step = NextStep(None, _who(view, None, "custodian"), freeze, "put cases into custody")
    return _probing(view) + ((steps + unapprovable) or [first_step])


def run_states(state: State, terms: Terms) -> dict[str, str]:
    runs = {arm: state.get(RUNS, f"{terms.name}/{arm}") for arm in terms.arms}
    return {
        arm: "running" if run.until else outcome_of(standing_of(state, terms, run))
        for arm, run in runs.items()
        if run
    }


def _probing(view: View) -> list[NextStep]:
    reasons = {
        "untested": "this bucket must pass a probe before any spend",
        "failed": "this bucket failed its latest probe: fix the bucket, or move the ledger",
    }
    why = reasons.get(probed(view.state))
    return [NextStep(None, _who(view, None, "custodian"), "heldout probe", why)] if why else []


def _resealing(view: View, only: str | None) -> list[NextStep]:
    steps = {}
    for part, sealed in sealed_parts(view.state):
        if only in (None, part.population or only) and lacking(view.state, part, sealed, view.time):
            sealed_for = served(view.state, sealed)
            readers = holders(view.state, part.keeping_roles, part.population, view.time)
            if able := tuple(actor.name for actor in readers if actor.keys[-1].id in sealed_for):
                why = "a new key cannot read some sealed parts yet"
                steps[able] = NextStep(None, list(able), "heldout key reseal", why)
    # If one group of actors lies within another, its members can reseal the parts of both.
    return [steps[able] for able in steps if not any({*other} < {*able} for other in steps)]


def _after_proposal(view: View, proposal: Proposal, preview: Tried) -> NextStep:
    state, action = view.state, proposal.action
    subject = action.concerns(state)
    barred = action.barred(state)
    for position in (proposal.position, *counting_approvals(state, proposal)):
        barred |= people_behind(state, position)
    reviewers = [name for name in _who(view, subject, "reviewer") if name not in barred]
    review = f"heldout review {proposal.id}"
    if preview.obstacle or not reviewers:
        withdraw = f"heldout withdraw {proposal.id}"
        why = (
            "it can no longer be approved"
            if preview.obstacle
            else "nobody may approve it, unless someone else proposes it"
        )
        return NextStep(subject, [proposal.producer], withdraw, why)
    if preview.losses:
        return NextStep(subject, reviewers, review, preview.losses[0])
    approve = f"heldout approve {proposal.id} --conflicts none"
    return NextStep(subject, reviewers, approve, f"after reading `{review}`")


def _after_curation(view: View, name: str) -> list[NextStep]:
    # Public counts cannot tell a second review of a candidate from a first.
    pieces = [piece for piece in pieces_of(view.state, name) if piece.kind != "opinion"]
    if not pieces or pieces[-1].position < (view.state.get(FROZEN_AT, name) or 0):
        return []
    batches = [piece for piece in pieces if piece.kind == "candidates"]
    added = sum(batch.count for batch in batches)
    reviewed = sum(piece.count for piece in pieces if piece.kind == "reviews")
    custodians, steps = _who(view, name, "custodian"), []
    if added > reviewed:
        barred = set.intersection(*(people_behind(view.state, batch.position) for batch in batches))
        reviewers = [actor for actor in _who(view, name, "reviewer") if actor not in barred]
        review = f"heldout curate review {name} --conflicts none"
        steps.append(NextStep(name, reviewers, review, "or `heldout curate sheet`, for a table"))
    if reviewed:
        why = f"once `heldout curate status {name}` shows enough"
        steps.append(NextStep(name, custodians, f"heldout curate freeze {name}", why))
    more = f"heldout curate add {name} ADVISORIES --clones DIR"
    return steps or [NextStep(name, custodians, more, "there is no candidate yet")]


def _after_population(view: View, population: Population) -> list[NextStep]:
    state = view.state

    def step(command: str, why: str, *roles: Role) -> NextStep:
        who = _who(view, population.name, *roles)
        reviewers = _who(view, population.name, "reviewer")
        # What the only reviewer proposes, nobody can approve.
        if command.startswith(_PROPOSING) and len(reviewers) == 1:
            who = [name for name in who if name not in reviewers] or who
        return NextStep(population.name, who, f"heldout {command}", why)

    if population.state == "withdrawn" and not (population.used_at or population.replacements):
        refreeze = f"freeze NAME CASES --replaces {population.name}"
        return [step(refreeze, "freeze its corrected cases", "custodian")]
    if not population.plan:
        planning = step("plan PLAN.toml", f"say what is claimed on {population.name}", "custodian")
        return [planning] if population.state == "available" else []
    name, plan = population.plan, state.existing(PLANS, population.plan)
    unsealed = sorted(plan.terms.arms.keys() - observations(state, plan.terms).keys())
    runs = run_states(state, plan.terms)
    unfinished = [arm for arm in unsealed if runs.get(arm) != "completed"]
    unready = [stage for stage in readiness_of(state, plan.terms) if stage.state != "passed"]
    is_live = population.state == "available"
    if is_live and (fatal := next(past_mending(state, plan), None)):
        return [step(fatal.command, fatal.cause, "custodian")]
    if is_live and (unusable := [*to_redo(state, plan)]):
        return [step(redo.command, redo.cause, "custodian", "runner") for redo in unusable]
    match plan.state:
        case "registered" | "admitted" if unready and not population.spent_at:
            why = f"{unready[0].describe()}. If you changed the plan, propose that"
            return [step(rehearsal_for(unready[0]), why, "custodian")]
        case "registered" if running := _describe_running(view, plan.terms):
            again = f"If that run has died, `heldout run {name} --clones DIR` resumes it"
            return [NextStep(population.name, [], "heldout status", f"wait: {running}. {again}")]
        case "registered" if unfinished:
            ways = [way_forward(state, plan.terms, arm) for arm in unfinished if arm in runs]
            if stuck := [way for way in ways if not way[0].startswith("run ")]:
                return [step(*stuck[0], "custodian")]
            by_hand = [arm for arm in unfinished if not plan.terms.arms[arm].command]
            why = ways[0][1] if ways else f"after `heldout run {name} --check`"
            commands = {f"run {name} --clones DIR": why} if by_hand != unfinished else {}
            commands |= {f"seal {name} {arm} FILE-OR-FOLDER": "the arm's output" for arm in by_hand}
            return [step(command, why, "custodian", "runner") for command, why in commands.items()]
        case "registered" if not any(waiting_for_review(state, plan)):
            return [step(f"admit {name}", "every arm is sealed", "custodian")]
        case "admitted" if population.spent_at:
            return [step(f"spend {name}", "finish the release", "custodian")]
        case "admitted" if obstacle := next(obstacles_to_spending(state, plan), None):
            # A proposal that waits has its own step.
            if obstacle.reason != "review_pending":
                return [step(obstacle.command, obstacle.cause, "custodian")]
        case "admitted" if obstacle := next(missing_parts(view, plan), None):
            return [step(obstacle.command, obstacle.cause, "custodian")]
        case "admitted" if not (
            blocking(state, population.name, view.read_artifact) or _probing(view)
        ):
            bars = [bar.reason for bar in unauthorizing(state, population, plan.terms)]
            warning = f", and it will never authorize ({format_list(bars)})" if bars else ""
            spend = step(f"spend {name}", f"this cannot be undone{warning}", "custodian")
            able = [who for who in spend.who if not _is_doubted(view, who, population.name)]
            if not able:
                return [step("role list", "each custodian's grant rests on a compromised key")]
            return [replace(spend, who=able)]
        case "released" if is_unconfirmed(state, population):
            confirm = f"population confirm {population.name} --reason TEXT"
            return [step(confirm, "after a recovery", "custodian")]
        case "released":
            steps = [step(f"score {name}", "the labels are released")]
            if plan.terms.compare and not state.get(DECISIONS, name):
                steps.append(step(f"decide {name}", "whether its candidate ships", "custodian"))
            return steps
    return []


def _describe_running(view: View, terms: Terms) -> str | None:
    """Say who holds a run's lease, going by the latest event's time and not by a clock."""
    for arm in terms.arms:
        run = view.state.get(RUNS, f"{terms.name}/{arm}")
        if run and run.until and view.time < run.until:
            return f"{run.actor} is running {arm}, under a lease until {run.until}"
    return None


def _is_doubted(view: View, custodian: str, population: str) -> bool:
    grant = grant_for(view.state, custodian, ("custodian",), population, view.time)
    key = view.state.existing(ACTORS, custodian).keys[-1]
    return bool(
        grant and doubts(view.state, [key.id, *(g.id for g in lineage(view.state, grant.id))])
    )


def _who(view: View, population: str | None, *roles: Role) -> list[str]:
    return [actor.name for actor in holders(view.state, roles, population, view.time)]
