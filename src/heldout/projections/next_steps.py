"""Works out which commands should be run next on a ledger, and by whom."""

from msgspec.structs import replace

from heldout.custody.authority.actors import (
    ACTORS,
    Role,
    find_event_principals,
    find_grant,
    list_role_holders,
    walk_delegation_chain,
)
from heldout.custody.authority.compromises import find_suspect_signatures
from heldout.custody.model import PLANS, POPULATIONS, Population, list_observations
from heldout.custody.plans.decisions import DECISIONS
from heldout.custody.plans.plan_cautions import list_authorization_blockers
from heldout.custody.plans.readiness import format_rehearse_command, list_stage_readiness
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.candidates import (
    CURATION_FREEZE_POSITIONS,
    CURATIONS,
    list_curation_parts,
)
from heldout.custody.populations.spend import list_blocking_proposals
from heldout.custody.reviews.proposals import Proposal, list_pending_proposals, list_valid_approvals
from heldout.custody.runs.leases import RUNS, suggest_run_command, summarize_run
from heldout.custody.runs.outcomes import classify_reason
from heldout.custody.storage.home_changes import get_probe_outcome
from heldout.custody.storage.recovery import is_result_unconfirmed
from heldout.custody.storage.resealing import (
    find_keys_with_copy,
    find_keys_without_copy,
    list_live_sealed_parts,
)
from heldout.errors import format_list
from heldout.ledger.chain import View
from heldout.ledger.state import State
from heldout.projections.proposal_review import ProposalPreview, preview_proposal
from heldout.projections.results import Result
from heldout.projections.spend_obstacles import (
    find_blocking_proposals,
    find_fatal_obstacles,
    find_missing_parts,
    find_spend_obstacles,
    find_unusable_observations,
)

_REVIEWED_COMMANDS = "freeze", "plan", "admit", "population retire", "population withdraw"


class NextStep(Result, frozen=True):
    population: str | None
    who: list[str]
    """The actors who can run the command. It is empty if anyone can."""
    command: str
    why: str


def list_next_steps(view: View, only: str | None = None) -> list[NextStep]:
    """List the next steps for the population `only`, or for all. Dead proposals come last."""
    return derive_next_steps(view, only, preview_proposals(view, only))


def preview_proposals(view: View, only: str | None) -> list[tuple[Proposal, ProposalPreview]]:
    return [
        (proposal, preview_proposal(view, proposal))
        for proposal in list_pending_proposals(view.state)
        if only is None or proposal.action.find_population(view.state) in (None, only)
    ]


def derive_next_steps(
    view: View, only: str | None, previews: list[tuple[Proposal, ProposalPreview]]
) -> list[NextStep]:
    state, in_review = view.state, set()
    steps, unapprovable = list[NextStep](), list[NextStep]()
    for proposal, preview in previews:
        step = _suggest_proposal_step(view, proposal, preview)
        if preview.obstacle:
            unapprovable.append(step)
        else:
            steps.append(step)
            in_review.add(step.population)
    populations = [state.get(POPULATIONS, only)] if only else state.get_all(POPULATIONS).values()
    for population in populations:
        if population and population.name not in in_review:
            steps += _suggest_population_steps(view, population)
    for name in [only] if only else state.get_all(CURATIONS):
        if name not in in_review and state.get(CURATIONS, name) is not None:
            steps += _suggest_curation_steps(view, name)
    steps = _suggest_resealing(view, only) + steps
    freeze = "heldout freeze NAME CASES"
    first_step = NextStep(
        None, _find_actors(view, None, "custodian"), freeze, "put cases into custody"
    )
    return _suggest_bucket_probe(view) + ((steps + unapprovable) or [first_step])


def get_run_states(state: State, terms: Terms) -> dict[str, str]:
    runs = {arm: state.get(RUNS, f"{terms.name}/{arm}") for arm in terms.arms}
    return {
        arm: "running" if run.until else classify_reason(summarize_run(state, terms, run))
        for arm, run in runs.items()
        if run
    }


def _suggest_bucket_probe(view: View) -> list[NextStep]:
    reasons = {
        "untested": "this bucket must pass a probe before any spend",
        "failed": "this bucket failed its latest probe: fix the bucket, or move the ledger",
    }
    why = reasons.get(get_probe_outcome(view.state))
    return (
        [NextStep(None, _find_actors(view, None, "custodian"), "heldout probe", why)] if why else []
    )


def _suggest_resealing(view: View, only: str | None) -> list[NextStep]:
    steps = {}
    for part, sealed in list_live_sealed_parts(view.state):
        if only in (None, part.population or only) and find_keys_without_copy(
            view.state, part, sealed, view.time
        ):
            sealed_for = find_keys_with_copy(view.state, sealed)
            readers = list_role_holders(view.state, part.keeper_roles, part.population, view.time)
            if able := tuple(actor.name for actor in readers if actor.keys[-1].id in sealed_for):
                why = "a new key cannot read some sealed parts yet"
                steps[able] = NextStep(None, list(able), "heldout key reseal", why)
    # If one group of actors lies within another, its members can reseal the parts of both.
    return [steps[able] for able in steps if not any({*other} < {*able} for other in steps)]


def _suggest_proposal_step(view: View, proposal: Proposal, preview: ProposalPreview) -> NextStep:
    state, action = view.state, proposal.action
    subject = action.find_population(state)
    barred = action.find_barred_reviewers(state)
    for position in (proposal.position, *list_valid_approvals(state, proposal)):
        barred |= find_event_principals(state, position)
    reviewers = [name for name in _find_actors(view, subject, "reviewer") if name not in barred]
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


def _suggest_curation_steps(view: View, name: str) -> list[NextStep]:
    # Public counts cannot tell a second review of a candidate from a first.
    pieces = [piece for piece in list_curation_parts(view.state, name) if piece.kind != "opinion"]
    if not pieces or pieces[-1].position < (view.state.get(CURATION_FREEZE_POSITIONS, name) or 0):
        return []
    batches = [piece for piece in pieces if piece.kind == "candidates"]
    added = sum(batch.count for batch in batches)
    reviewed = sum(piece.count for piece in pieces if piece.kind == "reviews")
    custodians, steps = _find_actors(view, name, "custodian"), []
    if added > reviewed:
        barred = set.intersection(
            *(find_event_principals(view.state, batch.position) for batch in batches)
        )
        reviewers = [actor for actor in _find_actors(view, name, "reviewer") if actor not in barred]
        review = f"heldout curate review {name} --conflicts none"
        steps.append(NextStep(name, reviewers, review, "or `heldout curate sheet`, for a table"))
    if reviewed:
        why = f"once `heldout curate status {name}` shows enough"
        steps.append(NextStep(name, custodians, f"heldout curate freeze {name}", why))
    more = f"heldout curate add {name} ADVISORIES --clones DIR"
    return steps or [NextStep(name, custodians, more, "there is no candidate yet")]


def _suggest_population_steps(view: View, population: Population) -> list[NextStep]:
    state = view.state

    def step(command: str, why: str, *roles: Role) -> NextStep:
        who = _find_actors(view, population.name, *roles)
        reviewers = _find_actors(view, population.name, "reviewer")
        # What the only reviewer proposes, nobody can approve.
        if command.startswith(_REVIEWED_COMMANDS) and len(reviewers) == 1:
            who = [name for name in who if name not in reviewers] or who
        return NextStep(population.name, who, f"heldout {command}", why)

    if population.state == "withdrawn" and not (population.used_at or population.replacements):
        refreeze = f"freeze NAME CASES --replaces {population.name}"
        return [step(refreeze, "freeze its corrected cases", "custodian")]
    if not population.plan:
        planning = step("plan PLAN.toml", f"say what is claimed on {population.name}", "custodian")
        return [planning] if population.state == "available" else []
    name, plan = population.plan, state.get_existing(PLANS, population.plan)
    unsealed = sorted(plan.terms.arms.keys() - list_observations(state, plan.terms).keys())
    runs = get_run_states(state, plan.terms)
    unfinished = [arm for arm in unsealed if runs.get(arm) != "completed"]
    unready = [
        stage for stage in list_stage_readiness(state, plan.terms) if stage.state != "passed"
    ]
    is_live = population.state == "available"
    if is_live and (fatal := next(find_fatal_obstacles(state, plan), None)):
        return [step(fatal.command, fatal.cause, "custodian")]
    if is_live and (unusable := [*find_unusable_observations(state, plan)]):
        return [step(redo.command, redo.cause, "custodian", "runner") for redo in unusable]
    match plan.state:
        case "registered" | "admitted" if unready and not population.spent_at:
            why = f"{unready[0].describe()}. If you changed the plan, propose that"
            return [step(format_rehearse_command(unready[0]), why, "custodian")]
        case "registered" if running := _describe_active_run(view, plan.terms):
            again = f"If that run has died, `heldout run {name} --clones DIR` resumes it"
            return [NextStep(population.name, [], "heldout status", f"wait: {running}. {again}")]
        case "registered" if unfinished:
            ways = [
                suggest_run_command(state, plan.terms, arm) for arm in unfinished if arm in runs
            ]
            if stuck := [way for way in ways if not way[0].startswith("run ")]:
                return [step(*stuck[0], "custodian")]
            by_hand = [arm for arm in unfinished if not plan.terms.arms[arm].command]
            why = ways[0][1] if ways else f"after `heldout run {name} --check`"
            commands = {f"run {name} --clones DIR": why} if by_hand != unfinished else {}
            commands |= {f"seal {name} {arm} FILE-OR-FOLDER": "the arm's output" for arm in by_hand}
            return [step(command, why, "custodian", "runner") for command, why in commands.items()]
        case "registered" if not any(find_blocking_proposals(state, plan)):
            return [step(f"admit {name}", "every arm is sealed", "custodian")]
        case "admitted" if population.spent_at:
            return [step(f"spend {name}", "finish the release", "custodian")]
        case "admitted" if obstacle := next(find_spend_obstacles(state, plan), None):
            # A proposal that waits has its own step.
            if obstacle.reason != "review_pending":
                return [step(obstacle.command, obstacle.cause, "custodian")]
        case "admitted" if obstacle := next(find_missing_parts(view, plan), None):
            return [step(obstacle.command, obstacle.cause, "custodian")]
        case "admitted" if not (
            list_blocking_proposals(state, population.name, view.read_artifact)
            or _suggest_bucket_probe(view)
        ):
            bars = [
                bar.reason for bar in list_authorization_blockers(state, population, plan.terms)
            ]
            warning = f", and it will never authorize ({format_list(bars)})" if bars else ""
            spend = step(f"spend {name}", f"this cannot be undone{warning}", "custodian")
            able = [who for who in spend.who if not _is_compromised(view, who, population.name)]
            if not able:
                return [step("role list", "each custodian's grant rests on a compromised key")]
            return [replace(spend, who=able)]
        case "released" if is_result_unconfirmed(state, population):
            confirm = f"population confirm {population.name} --reason TEXT"
            return [step(confirm, "after a recovery", "custodian")]
        case "released":
            steps = [step(f"score {name}", "the labels are released")]
            if plan.terms.compare and not state.get(DECISIONS, name):
                steps.append(step(f"decide {name}", "whether its candidate ships", "custodian"))
            return steps
    return []


def _describe_active_run(view: View, terms: Terms) -> str | None:
    """Say who holds a run's lease, going by the latest event's time and not by a clock."""
    for arm in terms.arms:
        run = view.state.get(RUNS, f"{terms.name}/{arm}")
        if run and run.until and view.time < run.until:
            return f"{run.actor} is running {arm}, under a lease until {run.until}"
    return None


def _is_compromised(view: View, custodian: str, population: str) -> bool:
    grant = find_grant(view.state, custodian, ("custodian",), population, view.time)
    key = view.state.get_existing(ACTORS, custodian).keys[-1]
    return bool(
        grant
        and find_suspect_signatures(
            view.state, [key.id, *(g.id for g in walk_delegation_chain(view.state, grant.id))]
        )
    )


def _find_actors(view: View, population: str | None, *roles: Role) -> list[str]:
    return [actor.name for actor in list_role_holders(view.state, roles, population, view.time)]
