"""Spending a population and opening an observation. Each is recorded before it reveals data."""

from collections.abc import Callable, Mapping
from functools import partial

from heldout.client.connection import Connection
from heldout.client.lost_commits import require_no_lost_spend
from heldout.client.plan_checks import find_linked_repositories, require_a_passable_scope
from heldout.client.proposing import clean_free_text
from heldout.client.transaction import Transaction
from heldout.client.unsealing import unseal_manifest
from heldout.curation.open_curation import map_opaque_paths
from heldout.custody.authority.compromises import find_suspect_signatures
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import require_arm
from heldout.custody.plans.plan_cautions import list_authorization_blockers
from heldout.custody.populations.lifecycle import PopulationOpened
from heldout.custody.populations.spend import PlanReleased, PopulationSpent
from heldout.custody.runs.observations import list_commitments
from heldout.custody.storage.recovery import LOST_ARTIFACTS
from heldout.errors import BadInput, Invalid, Refused
from heldout.kinds.kind_intake import ArmOutputContext, load_intake
from heldout.ledger.chain import Chain, VerifiedCommit
from heldout.ledger.events import Event
from heldout.ledger.log import utc_timestamp
from heldout.operations.sealing import unseal_observation
from heldout.projections.next_steps import NextStep, list_next_steps
from heldout.projections.releases import PlanParts, get_plan_parts
from heldout.projections.results import Result
from heldout.projections.spend_obstacles import find_spend_obstacles
from heldout.scoring.finding_details import RankedFinding
from heldout.scoring.openings import read_observation
from heldout.scoring.score import (
    compute_result_digest,
    extract_verdicts,
    measure_release,
    remeasure_and_verify,
)

_MAX_CLOCK_SKEW_SECONDS = 600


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
        parts = get_plan_parts(transaction.state, plan)
        transaction.require_role(PopulationSpent.recorded_by, parts.population.name, "spend")
        if parts.population.spent_at and parts.population.plan == plan:
            return []
        is_behind = max(latest_time, transaction.view.time) > utc_timestamp(_MAX_CLOCK_SKEW_SECONDS)
        linked = (
            find_linked_repositories(transaction, parts.population)
            if parts.plan.terms.scoring > 1
            else ()
        )
        event = PopulationSpent(parts.population.name, plan, parts.plan.digest, is_behind, linked)
        _require_spend_not_wasted(ledger, transaction, parts, event, artifacts)
        if linked:
            require_a_passable_scope(transaction, parts.plan, linked)
        # A part that will not open would waste the spend. Nothing in them is read yet.
        for _, unseal in _list_part_decrypters(transaction, parts):
            unseal()
        for sealed in (parts.population.manifest, *(o.raw for o in parts.observations.values())):
            if sealed and not transaction.state.get(LOST_ARTIFACTS, sealed.artifact):
                transaction.read(sealed.artifact)
        return [event]

    def decide_release(transaction: Transaction) -> list[Event]:
        parts = get_plan_parts(transaction.state, plan)
        if parts.plan.state == "released":
            return []
        labels = parts.population.labels.commitment
        outputs = list_commitments(transaction.state, parts.plan)
        transaction.check_event(PlanReleased(plan, labels, outputs, None))
        # Each is opened twice, so that its bytes are not held while the arms are measured.
        openings = _list_part_decrypters(transaction, parts)
        measured = measure_release(parts, lambda address: dict(openings)[address]())
        event = PlanReleased(
            plan, labels, outputs, compute_result_digest(measured), extract_verdicts(measured)
        )
        del measured
        for _, unseal in openings:
            transaction.add_artifact(unseal())
        return [event]

    def visit(_: Chain, admitted: VerifiedCommit) -> None:
        nonlocal latest_time
        artifacts.update(*(entry.event.artifacts() for entry in admitted.entries))
        latest_time = max(latest_time, admitted.entries[0].time)

    ledger.log.stop_using_cache(visit=visit)
    require_no_lost_spend(ledger.log, ledger.view().state)
    recorded = ledger.commit(decide_spend, idempotency_key, lambda: ("spend", plan), read_back=True)
    released = ledger.commit(decide_release)
    view = ledger.view()
    parts = get_plan_parts(view.state, plan)
    if not released or parts.plan.result is None:
        measured = remeasure_and_verify(parts, ledger.log.store.read_artifact)
        if isinstance(measured, Invalid):
            raise measured
    population = parts.population
    assert population.spent_at
    committed = bool(recorded and not recorded.repeated)
    steps = list_next_steps(view, population.name)
    return Spent(plan, population.name, population.spent_at, committed, steps)


def list_authorization_obstacles(ledger: Connection, plan: str) -> list[str]:
    """Return the reasons why a plan that can be spent could never authorize a release."""
    state = ledger.view().state
    row, population, _ = get_plan_parts(state, plan)
    if population.state != "available" or row.state != "admitted":
        return []
    obstacles = list_authorization_blockers(state, population, row.terms)
    return [obstacle.message for obstacle in obstacles if obstacle.reason != "compromised"]


def _require_spend_not_wasted(
    ledger: Connection,
    transaction: Transaction,
    parts: PlanParts,
    event: PopulationSpent,
    artifacts: set[str],
) -> None:
    """Refuse a spend whose result could never authorize or be verified, or should wait.

    `artifacts` has the address of every artifact that an event refers to.
    """
    spent = transaction.copy_with_events(event)
    for obstacle in find_spend_obstacles(transaction.state, parts.plan):
        raise obstacle.make_refusal()
    for doubt in find_suspect_signatures(spent.state, [transaction.view.checkpoint.size + 1]):
        raise Refused(
            "compromised",
            f"A spend under your key or grant could never authorize, since {doubt.describe()}.",
            "Have another custodian spend it, or fix what `heldout role list` marks.",
        )
    missing = artifacts.difference(ledger.log.store.list_artifacts())
    for address in sorted(missing - transaction.state.get_all(LOST_ARTIFACTS).keys()):
        transaction.read(address)


def open_observation(
    ledger: Connection, plan: str, arm: str, *, reason: str | None = None
) -> Opened:
    """Record that the population is opened, for good, and then show one arm's observation."""
    why = clean_free_text(reason or f"a custodian looked at the observation of {arm}", "--reason")

    def decide(transaction: Transaction) -> list[Event]:
        parts = get_plan_parts(transaction.state, plan)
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
    reader = ledger.begin_transaction(ledger.view())
    parts = get_plan_parts(reader.state, plan)
    population, kind = parts.population, parts.population.kind
    observed = read_observation(unseal_observation(reader, parts, arm), plan, arm, kind)
    manifest = unseal_manifest(reader, population)
    reading = ArmOutputContext(manifest, kind, population.census, parts.plan.terms, arm)
    paths = map_opaque_paths(reader, population, manifest)
    opened = load_intake(kind).restore_observation_names(observed, reading, paths)
    return Opened(population.name, plan, arm, *opened)


def _list_part_decrypters(
    transaction: Transaction, parts: PlanParts
) -> list[tuple[str, Callable[[], bytes]]]:
    """Return the labels' and each observation's commitment, with a function that decrypts it."""
    # This is not a dict, since a forged part may repeat a commitment.
    name, labels = parts.population.name, parts.population.labels
    observations = [
        (sealed.findings.commitment, partial(unseal_observation, transaction, parts, arm))
        for arm, sealed in parts.observations.items()
    ]
    part = SealedPart("labels", name, name)
    return [(labels.commitment, partial(transaction.unseal, labels, part)), *observations]
