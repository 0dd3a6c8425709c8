"""Warnings about a plan, and the reasons why its result can never authorize a release."""

from heldout.custody.authority.compromises import find_compromised_signatures
from heldout.custody.model import Population
from heldout.custody.plans.readiness import list_stage_readiness
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import MIN_CASES_TO_AUTHORIZE
from heldout.custody.populations.census_cautions import describe_too_small_population
from heldout.custody.populations.kinds import is_too_small_to_authorize
from heldout.custody.reviews.review_policy import get_review_policy
from heldout.custody.storage.recovery import is_result_unconfirmed_after_recovery
from heldout.errors import format_count, format_list
from heldout.ledger.encoding import Record
from heldout.ledger.state import STREAM_HEADS_TABLE, State


class AuthorizationBlocker(Record, frozen=True):
    """A reason why a result authorizes nothing, whatever its decisions."""

    reason: str
    message: str
    advice: str


def list_authorization_blockers(state: State, population: Population, terms: Terms) -> list[AuthorizationBlocker]:
    blockers, advice = [], "Measure again on new cases."
    if get_review_policy(state).solo:
        message = "This is unreviewed: the ledger's founder works alone, so it never authorizes."
        blockers.append(AuthorizationBlocker("unreviewed", message, "Start a ledger that has a reviewer."))
    if is_result_unconfirmed_after_recovery(state, population):
        confirm = f"A custodian can run `heldout population confirm {population.name} --reason TEXT`."
        message = "Commits were lost after this spend, and one may have ended its result."
        blockers.append(AuthorizationBlocker("unconfirmed", message, confirm))
    streams = [f"plan/{terms.name}", *(f"observation/{terms.name}/{arm}" for arm in terms.arms)]
    heads = [state.get(STREAM_HEADS_TABLE, stream) for stream in streams if population.plan == terms.name]
    roots = [population.freeze_event_position, population.confirmed_at or 1]
    if suspect := find_compromised_signatures(state, [*roots, *(head.position for head in heads if head)]):
        repair = "Fix what `heldout role list` marks, and only then measure on new cases."
        message = f"This never authorizes, since {suspect[0].describe_compromised_signature()}."
        blockers.append(AuthorizationBlocker("compromised", message, repair))
    if population.state == "retired":
        blockers.append(
            AuthorizationBlocker("retired", f"{population.name} is retired, and authorizes nothing.", advice)
        )
    if population.contaminated:
        message = f"{population.name} is contaminated: it was not held out up to its spend."
        blockers.append(AuthorizationBlocker("contaminated", message, advice))
    if is_too_small_to_authorize(population.census):
        advice = f"Freeze at least {MIN_CASES_TO_AUTHORIZE} vulnerable cases for a real claim."
        blockers.append(AuthorizationBlocker("pilot", describe_too_small_population(population.census), advice))
    if population.visibility == "public" and not terms.accept_public:
        message = "The labels are public and the plan lacks `accept_public = true`, "
        advice = "Say so in the plan before any arm runs, or use private labels."
        blockers.append(AuthorizationBlocker("public_labels", message + "so it never authorizes.", advice))
    return blockers


def list_plan_terms_cautions(terms: Terms) -> list[str]:
    cautions = _describe_weak_isolation(terms)
    for rung in dict.fromkeys(gate.rung for gate in terms.rung_gates):
        if below := [arm for arm in terms.list_plan_arm_names() if not terms.can_arm_reach_rung(arm, rung)]:
            cautions.append(f"{format_list(below)} cannot reach {rung}, and so will be NO-GO.")
    return cautions


def list_stage_readiness_cautions(state: State, terms: Terms) -> list[str]:
    return [
        f"{terms.name} cannot go on while {stage.describe_stage_readiness()}."
        if stage.state != "passed"
        else f"On these files, {stage.arm} failed {stage.stage} {format_count(stage.failures, 'time')}."
        for stage in list_stage_readiness(state, terms)
        if stage.state != "passed" or stage.failures
    ]


def _describe_weak_isolation(terms: Terms) -> list[str]:
    reaches = {
        "network": "the network, and so look its inputs up or send them out",
        "none": "all that its runner can: the ledger, the key, other inputs and the network",
    }
    return [
        f"The arm {name} can reach {reaches[arm.command.isolation]}."
        for name, arm in terms.arms.items()
        if arm.command and arm.command.isolation in reaches
    ]
