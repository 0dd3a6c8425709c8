"""Spending a population and opening an observation. Each is recorded before it reveals data."""

from collections.abc import Callable, Mapping
from functools import partial

from heldout.client.connection import Connection
from heldout.client.lost_commits import require_no_lost_spend
from heldout.client.plan_checks import find_linked, require_a_scope_left
from heldout.client.proposing import stated_text
from heldout.client.transaction import Transaction
from heldout.client.unsealing import manifest_of
from heldout.curation.open_curation import true_paths
from heldout.custody.authority.compromises import doubts
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import require_arm
from heldout.custody.plans.plan_cautions import unauthorizing
from heldout.custody.populations.lifecycle import PopulationOpened
from heldout.custody.populations.spend import PlanReleased, PopulationSpent
from heldout.custody.runs.observations import commitments
from heldout.custody.storage.recovery import LOST_ARTIFACTS
from heldout.errors import BadInput, Invalid, Refused
from heldout.kinds.kind_intake import Reading, load_intake
from heldout.ledger.chain import Admitted, Chain
from heldout.ledger.events import Event
from heldout.ledger.log import now
from heldout.operations.sealing import observation_opening
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.releases import Release, parts_of
from heldout.projections.results import Result
from heldout.projections.spend_obstacles import obstacles_to_spending
from heldout.scoring.finding_details import RankedFinding
from heldout.scoring.openings import read_observation
from heldout.scoring.score import measured_release, remeasured, result_digest, verdicts_of

_CLOCKS_DIFFER_BY = 600


class Spent(Result, frozen=True):
    plan: str
    population: str
    position: int
    committed: bool
    """Whether this call recorded the spend. If not, it at most finished an earlier call's work."""
    next: list[NextStep]


class Opened(Result, frozen=True):
    """An arm's output under the user's own names: `findings` by input, or `flagged` by case."""

    population: str
    plan: str
    arm: str
    findings: dict[str, list[RankedFinding]] | None
    flagged: Mapping[str, bool | str | None] | None
    """Whether the arm flagged each case, or for records, its prediction."""


def spend(ledger: Connection, plan: str, *, idempotency_key: str | None = None) -> Spent:
    """Use up a plan's population: record the spend, then release the labels and the outputs.

    After a crash, call it again. Raises `Invalid`, after the release, if the sealed outputs cannot
    be measured.
    """
    artifacts, latest_time = set[str](), ""

    def decide_spend(transaction: Transaction) -> list[Event]:
        parts = parts_of(transaction.state, plan)
        transaction.require(PopulationSpent.recorded_by, parts.population.name, "spend")
        if parts.population.spent_at and parts.population.plan == plan:
            return []
        is_behind = max(latest_time, transaction.view.time) > now(_CLOCKS_DIFFER_BY)
        linked = find_linked(transaction, parts.population) if parts.plan.terms.scoring > 1 else ()
        event = PopulationSpent(parts.population.name, plan, parts.plan.digest, is_behind, linked)
        _require_worthwhile(ledger, transaction, parts, event, artifacts)
        if linked:
            require_a_scope_left(transaction, parts.plan, linked)
        # A part that will not open would waste the spend. Nothing in them is read yet.
        for _, unseal in _openings(transaction, parts):
            unseal()
        for sealed in (parts.population.manifest, *(o.raw for o in parts.observations.values())):
            if sealed and not transaction.state.get(LOST_ARTIFACTS, sealed.artifact):
                transaction.read(sealed.artifact)
        return [event]

    def decide_release(transaction: Transaction) -> list[Event]:
        parts = parts_of(transaction.state, plan)
        if parts.plan.state == "released":
            return []
        labels = parts.population.labels.commitment
        outputs = commitments(transaction.state, parts.plan)
        transaction.check(PlanReleased(plan, labels, outputs, None))
        # Each is opened twice, so that its bytes are not held while the arms are measured.
        openings = _openings(transaction, parts)
        measured = measured_release(parts, lambda address: dict(openings)[address]())
        event = PlanReleased(plan, labels, outputs, result_digest(measured), verdicts_of(measured))
        del measured
        for _, unseal in openings:
            transaction.put(unseal())
        return [event]

    def visit(_: Chain, admitted: Admitted) -> None:
        nonlocal latest_time
        artifacts.update(*(entry.event.artifacts() for entry in admitted.entries))
        latest_time = max(latest_time, admitted.entries[0].time)

    ledger.log.distrust_cache(visit=visit)
    require_no_lost_spend(ledger.log, ledger.view().state)
    recorded = ledger.commit(decide_spend, idempotency_key, lambda: ("spend", plan), read_back=True)
    released = ledger.commit(decide_release)
    view = ledger.view()
    parts = parts_of(view.state, plan)
    if not released or parts.plan.result is None:
        measured = remeasured(parts, ledger.log.store.read_artifact)
        if isinstance(measured, Invalid):
            raise measured
    population = parts.population
    assert population.spent_at
    committed = bool(recorded and not recorded.repeated)
    steps = next_steps(view, population.name)
    return Spent(plan, population.name, population.spent_at, committed, steps)


def known_bars(ledger: Connection, plan: str) -> list[str]:
    """Return the reasons why a plan that can be spent could never authorize a release."""
    state = ledger.view().state
    row, population, _ = parts_of(state, plan)
    if population.state != "available" or row.state != "admitted":
        return []
    obstacles = unauthorizing(state, population, row.terms)
    return [obstacle.message for obstacle in obstacles if obstacle.reason != "compromised"]


def _require_worthwhile(
    ledger: Connection,
    transaction: Transaction,
    parts: Release,
    event: PopulationSpent,
    artifacts: set[str],
) -> None:
    """Refuse a spend whose result could never authorize or be verified, or should wait.

    `artifacts` has the address of every artifact that an event refers to.
    """
    spent = transaction.after(event)
    for obstacle in obstacles_to_spending(transaction.state, parts.plan):
        raise obstacle.refusal()
    for doubt in doubts(spent.state, [transaction.view.checkpoint.size + 1]):
        raise Refused(
            "compromised",
            f"A spend under your key or grant could never authorize, since {doubt.describe()}.",
            "Have another custodian spend it, or fix what `heldout role list` marks.",
        )
    missing = artifacts.difference(ledger.log.store.artifact_addresses())
    for address in sorted(missing - transaction.state.all(LOST_ARTIFACTS).keys()):
        transaction.read(address)


def open_observation(
    ledger: Connection, plan: str, arm: str, *, reason: str | None = None
) -> Opened:
    """Record that the population is opened, for good, and then show one arm's observation."""
    why = stated_text(reason or f"a custodian looked at the observation of {arm}", "--reason")

    def decide(transaction: Transaction) -> list[Event]:
        parts = parts_of(transaction.state, plan)
        require_arm(parts.plan.terms, arm)
        if arm not in parts.observations:
            raise BadInput(
                "nothing_sealed",
                f"{arm} has no sealed observation for {plan}, so nothing was opened.",
                "`heldout status` shows which arms have one. For a failed run, give --failures.",
            )
        row = parts.population
        return [] if row.opened else [PopulationOpened(row.name, row.predecessor, why)]

    ledger.commit(decide, read_back=True)
    reader = ledger.begin(ledger.view())
    parts = parts_of(reader.state, plan)
    population, kind = parts.population, parts.population.kind
    observed = read_observation(observation_opening(reader, parts, arm), plan, arm, kind)
    manifest = manifest_of(reader, population)
    reading = Reading(manifest, kind, population.census, parts.plan.terms, arm)
    paths = true_paths(reader, population, manifest)
    opened = load_intake(kind).show_observation(observed, reading, paths)
    return Opened(population.name, plan, arm, *opened)


def _openings(transaction: Transaction, parts: Release) -> list[tuple[str, Callable[[], bytes]]]:
    """Return the labels' and each observation's commitment, with a function that decrypts it."""
    # This is not a dict, since a forged part may repeat a commitment.
    name, labels = parts.population.name, parts.population.labels
    observations = [
        (sealed.findings.commitment, partial(observation_opening, transaction, parts, arm))
        for arm, sealed in parts.observations.items()
    ]
    part = SealedPart("labels", name, name)
    return [(labels.commitment, partial(transaction.unseal, labels, part)), *observations]
