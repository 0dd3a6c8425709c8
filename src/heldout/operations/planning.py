"""Proposing, checking and amending a plan, which states the claims before any arm runs."""

from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.client.plan_checks import list_claims, list_plan_cautions, require_units
from heldout.client.proposing import Proposed, describe_proposal, stated_text
from heldout.client.transaction import Transaction
from heldout.config.readers import PlanSource, describe_source, find_base_folder, read_plan
from heldout.custody.model import PLANS, POPULATIONS, get_or_refuse, unadmitted_plan
from heldout.custody.plans.amendments import PlanAmended
from heldout.custody.plans.gates import Allowance, allowances
from heldout.custody.plans.plan_cautions import plan_cautions, stage_cautions, unauthorizing
from heldout.custody.plans.registration import PlanRegistered, require_registrable
from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import find_tries, strictest_confidences
from heldout.errors import HeadMoved, Refused
from heldout.kinds.kind_intake import load_intake
from heldout.ledger.events import Event
from heldout.ledger.state import State
from heldout.projections.claims import ArmClaim
from heldout.projections.results import Result
from heldout.scoring.sufficiency import Sufficiency


class PlanCheck(Result, frozen=True):
    plan: str
    digest: str
    gates: list[Allowance]
    cautions: list[str]
    claims: dict[str, ArmClaim]
    """What a GO would claim, for each arm that could be authorized."""


def plan(ledger: Connection, file: PlanSource, *, idempotency_key: str | None = None) -> Proposed:
    """Propose a plan. Raises Insufficient if even perfect results could not pass it."""
    read, checked = read_plan(file), list[Sufficiency | None]([None])

    def decide(transaction: Transaction) -> list[Event]:
        terms = _as_scored(transaction.state, read)
        _require_fitting(transaction.state, terms, file)
        _refuse_if_amendable(transaction, terms)
        transaction.check(proposal := transaction.propose(PlanRegistered(terms)))
        checked[0] = require_units(transaction, terms)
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
    read, why = read_plan(file), stated_text(reason, "--reason")

    def decide(transaction: Transaction) -> list[Event]:
        terms = _as_scored(transaction.state, read)
        digest = unadmitted_plan(transaction.state, terms.name).digest
        return [transaction.propose(PlanAmended(terms.name, digest, terms, why))]

    before = ledger.begin(ledger.view())
    live = before.state.get(PLANS, read.name)
    if live and not (live.amendment or despite_samples) and live.terms.arms != read.arms:
        from heldout.running.open_runs import try_relaunch

        before.check(*decide(before))
        for arm in (arm for arm, own in read.arms.items() if own != live.terms.arms[arm]):
            try_relaunch(ledger, _as_scored(before.state, read), arm, find_base_folder(file))
    return describe_proposal(
        ledger, ledger.commit(decide, idempotency_key, lambda: ("amend", read, why))
    )


def check_plan(ledger: Connection, file: PlanSource) -> PlanCheck:
    """Check a plan, and return how many mistakes each of its gates would allow.

    This records nothing. It needs a key only to count the repositories or groups of each gate.
    """
    read, view = read_plan(file), ledger.view()
    state = view.state
    terms = _as_scored(state, read)
    _require_fitting(state, terms, file)
    population = require_registrable(State(state), terms)
    cautions = [obstacle.message for obstacle in unauthorizing(state, population, terms)]
    checked = require_units(ledger.key_holder(view), terms)
    claims = list_claims(view, terms, checked.sources if checked else None)
    cautions += plan_cautions(terms) + stage_cautions(state, terms)
    cautions += list_plan_cautions(terms, checked, claims)
    if population.seen:
        cautions.insert(0, f"An arm could have seen {population.name}, so a new plan opens it.")
    confidences = strictest_confidences(terms, find_tries(state, terms))
    gates = checked.gates if checked else allowances(terms, population.census, confidences)
    return PlanCheck(terms.name, terms.digest(), gates, cautions, claims)


def _as_scored(state: State, terms: Terms) -> Terms:
    """Return the terms with the earlier plan's scoring version, if an arm could have seen cases."""
    population = get_or_refuse(state, POPULATIONS, terms.population)
    if population.seen and population.plan:
        return replace(terms, scoring=state.existing(PLANS, population.plan).terms.scoring)
    return terms


def _refuse_if_amendable(transaction: Transaction, terms: Terms) -> None:
    """Refuse a new plan that would open its population, if an amendment would avoid that."""
    if live := transaction.state.get(PLANS, terms.name):
        try:
            transaction.step().preview(PlanAmended(terms.name, live.digest, terms, "a trial"))
        except (Refused, HeadMoved):
            return
        raise Refused(
            "amend_instead",
            f"As a new plan this would open {terms.population}, and as an amendment it would not.",
            "Give --amend, and a --reason.",
        )


def _require_fitting(state: State, terms: Terms, file: PlanSource) -> None:
    population = get_or_refuse(state, POPULATIONS, terms.population)
    load_intake(population.kind).check_plan(population, terms, describe_source(file))
