"""Proposing, checking and amending a plan, which states the claims before any arm runs."""

from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.client.plan_checks import list_arm_claims, list_plan_cautions, require_enough_units
from heldout.client.proposing import Proposed, clean_free_text, describe_proposal
from heldout.client.transaction import Transaction
from heldout.config.readers import PlanSource, describe_source, find_base_folder, read_plan
from heldout.custody.model import PLANS, POPULATIONS, get_or_refuse, require_unadmitted_plan
from heldout.custody.plans.amendments import PlanAmended
from heldout.custody.plans.gates import GateAllowance, compute_gate_allowances
from heldout.custody.plans.plan_cautions import (
    list_authorization_blockers,
    list_stage_cautions,
    list_terms_cautions,
)
from heldout.custody.plans.registration import PlanRegistered, require_registrable
from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import find_earlier_tries, find_max_confidences
from heldout.errors import HeadMoved, Refused
from heldout.kinds.kind_intake import load_intake
from heldout.ledger.events import Event
from heldout.ledger.state import State
from heldout.projections.claims import ArmClaim
from heldout.projections.results import Result
from heldout.scoring.sufficiency import SufficiencyCheck


class PlanCheck(Result, frozen=True):
    plan: str
    digest: str
    gates: list[GateAllowance]
    cautions: list[str]
    claims: dict[str, ArmClaim]
    """What a GO would claim, for each arm that could be authorized."""


def plan(ledger: Connection, file: PlanSource, *, idempotency_key: str | None = None) -> Proposed:
    """Propose a plan. Raises Insufficient if even perfect results could not pass it."""
    read, checked = read_plan(file), list[SufficiencyCheck | None]([None])

    def decide(transaction: Transaction) -> list[Event]:
        terms = _keep_scoring_version(transaction.state, read)
        _require_plan_fits_population(transaction.state, terms, file)
        _refuse_if_amendable(transaction, terms)
        transaction.check_event(proposal := transaction.propose(PlanRegistered(terms)))
        checked[0] = require_enough_units(transaction, terms)
        return [proposal]

    commit = ledger.commit(decide, idempotency_key, lambda: ("plan", read))
    return describe_proposal(ledger, commit, checked[0])


def amend_plan(
    ledger: Connection,
    file: PlanSource,
    *,
    reason: str,
    despite_samples: bool = False,
    idempotency_key: str | None = None,
) -> Proposed:
    """Propose the one amendment that a plan may get, after a failure that repeats in a blind run.

    `file` is the plan's file, with another tolerance, other accepted notifications, or another
    way to launch the arm that failed. That is tried on the samples, unless `despite_samples`.
    """
    read, why = read_plan(file), clean_free_text(reason, "--reason")

    def decide(transaction: Transaction) -> list[Event]:
        terms = _keep_scoring_version(transaction.state, read)
        digest = require_unadmitted_plan(transaction.state, terms.name).digest
        return [transaction.propose(PlanAmended(terms.name, digest, terms, why))]

    before = ledger.begin_transaction(ledger.view())
    live = before.state.get(PLANS, read.name)
    if live and not (live.amendment or despite_samples) and live.terms.arms != read.arms:
        from heldout.running.open_runs import check_amended_command

        before.check_event(*decide(before))
        for arm in (arm for arm, own in read.arms.items() if own != live.terms.arms[arm]):
            check_amended_command(
                ledger, _keep_scoring_version(before.state, read), arm, find_base_folder(file)
            )
    return describe_proposal(
        ledger, ledger.commit(decide, idempotency_key, lambda: ("amend", read, why))
    )


def check_plan(ledger: Connection, file: PlanSource) -> PlanCheck:
    """Check a plan, and return how many mistakes each of its gates would allow.

    This records nothing. It needs a key only to count the repositories or groups of each gate.
    """
    read, view = read_plan(file), ledger.view()
    state = view.state
    terms = _keep_scoring_version(state, read)
    _require_plan_fits_population(state, terms, file)
    population = require_registrable(State(state), terms)
    cautions = [
        obstacle.message for obstacle in list_authorization_blockers(state, population, terms)
    ]
    checked = require_enough_units(ledger.begin_if_key_is_valid(view), terms)
    claims = list_arm_claims(view, terms, checked.sources if checked else None)
    cautions += list_terms_cautions(terms) + list_stage_cautions(state, terms)
    cautions += list_plan_cautions(terms, checked, claims)
    if population.seen:
        cautions.insert(0, f"An arm could have seen {population.name}, so a new plan opens it.")
    confidences = find_max_confidences(terms, find_earlier_tries(state, terms))
    gates = (
        checked.gates if checked else compute_gate_allowances(terms, population.census, confidences)
    )
    return PlanCheck(terms.name, terms.digest(), gates, cautions, claims)


def _keep_scoring_version(state: State, terms: Terms) -> Terms:
    """Return the terms with the earlier plan's scoring version, if an arm could have seen cases."""
    population = get_or_refuse(state, POPULATIONS, terms.population)
    if population.seen and population.plan:
        return replace(terms, scoring=state.get_existing(PLANS, population.plan).terms.scoring)
    return terms


def _refuse_if_amendable(transaction: Transaction, terms: Terms) -> None:
    """Refuse a new plan that would open its population, if an amendment would avoid that."""
    if live := transaction.state.get(PLANS, terms.name):
        try:
            transaction.make_rule_step().preview_consequences(
                PlanAmended(terms.name, live.digest, terms, "a trial")
            )
        except (Refused, HeadMoved):
            return
        raise Refused(
            "amend_instead",
            f"As a new plan this would open {terms.population}, and as an amendment it would not.",
            "Give --amend, and a --reason.",
        )


def _require_plan_fits_population(state: State, terms: Terms, file: PlanSource) -> None:
    population = get_or_refuse(state, POPULATIONS, terms.population)
    load_intake(population.kind).check_plan(population, terms, describe_source(file))
