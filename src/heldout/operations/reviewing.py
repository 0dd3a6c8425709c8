"""Reading, approving, rejecting and withdrawing proposals."""

from collections.abc import Callable

from heldout.client.connection import Connection
from heldout.client.home_checks import require_attestable
from heldout.client.lost_commits import require_not_ended
from heldout.client.plan_checks import require_units
from heldout.client.proposing import (
    list_committed_events,
    review_locally,
    stated_conflicts,
    stated_text,
)
from heldout.client.transaction import Transaction
from heldout.client.unsealing import labels_of
from heldout.custody.model import PLANS, get_or_refuse
from heldout.custody.plans.registration import PlanRegistered
from heldout.custody.populations.freeze import PartsFrozen, PopulationFrozen, freezes_in
from heldout.custody.reservations.influence import Influence, InfluenceRecorded
from heldout.custody.reservations.name_lists import NameList
from heldout.custody.reservations.rosters import read_rows
from heldout.custody.reviews.approvals import ProposalApproved, ProposalRejected
from heldout.custody.reviews.proposals import (
    PROPOSALS,
    Action,
    ProposalWithdrawn,
    pending,
)
from heldout.custody.runs.observations import PlanAdmitted
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import ResultConfirmed
from heldout.errors import Invalid
from heldout.ledger.events import Event
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.proposal_review import Review
from heldout.projections.results import Result
from heldout.projections.spend_obstacles import require_no_correction
from heldout.scoring.kind_scoring import load_scoring


class Closed(Result, frozen=True):
    """The result of approving, rejecting or withdrawing a proposal."""

    proposal: str
    state: str
    summary: str
    effects: list[str]
    """The events that an approval caused. There are none while it needs more approvals."""
    position: int
    repeated: bool
    next: list[NextStep]


def review(ledger: Connection, proposal: str, *, at: int | None = None) -> Review:
    """Return what approving a proposal would do, with any cautions and obstacles."""
    view = ledger.view(at)
    found = get_or_refuse(view.state, PROPOSALS, proposal)
    return review_locally(ledger, view, found, ledger.name_opener())


def reviews(ledger: Connection, *, at: int | None = None) -> list[Review]:
    """Return the review of every proposal that is waiting, oldest first."""
    view, open_names = ledger.view(at), ledger.name_opener()
    return [review_locally(ledger, view, row, open_names) for row in pending(view.state)]


def approve(
    ledger: Connection, proposal: str, *, conflicts: str, idempotency_key: str | None = None
) -> Closed:
    """Approve a proposal. It takes effect once it has enough approvals.

    `conflicts` describes the reviewer's conflicts of interest, or is "none". Raises `HeadMoved` if
    what the proposal was based on has changed.
    """
    stated = stated_conflicts(conflicts)

    def make_approval(transaction: Transaction) -> Event:
        row = get_or_refuse(transaction.state, PROPOSALS, proposal)
        event = ProposalApproved(row.id, row.content(), stated)
        transaction.check(event)
        match row.action:
            case PlanAdmitted(plan=plan):
                state = transaction.state
                require_no_correction(state, get_or_refuse(state, PLANS, plan))
            case PlanRegistered(terms=terms):
                require_units(transaction, terms)
            case HomeClaimed():
                require_attestable(ledger.log, transaction.view, row.action)
            case ResultConfirmed(population=population):
                require_not_ended(ledger.log, transaction.view, population)
        _recompute(transaction, row.action)
        return event

    return _close(ledger, proposal, make_approval, idempotency_key, ("approve", stated))


def reject(
    ledger: Connection,
    proposal: str,
    *,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> Closed:
    """Reject a waiting proposal, as its reviewer."""
    event = ProposalRejected(proposal, stated_text(reason, "--reason") if reason else None)
    return _close(ledger, proposal, lambda _: event, idempotency_key, event)


def withdraw(
    ledger: Connection,
    proposal: str,
    *,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> Closed:
    """Withdraw a waiting proposal that you made."""
    event = ProposalWithdrawn(proposal, stated_text(reason, "--reason") if reason else None)
    return _close(ledger, proposal, lambda _: event, idempotency_key, event)


def _close(
    ledger: Connection,
    proposal: str,
    make_event: Callable[[Transaction], Event],
    idempotency_key: str | None,
    request: object,
) -> Closed:
    waiting = ledger.view().state.get(PROPOSALS, proposal)
    is_claim = bool(waiting and isinstance(waiting.action, HomeClaimed))
    commit = ledger.commit(
        lambda txn: [make_event(txn)],
        idempotency_key,
        lambda: (proposal, request),
        at_mirror=is_claim,
    )
    assert commit
    view = ledger.view()
    row = view.state.existing(PROPOSALS, proposal)
    steps = next_steps(view, row.action.concerns(view.state))
    effects = [event.summary for event in list_committed_events(ledger, commit)[1:]]
    summary = row.action.describe()
    return Closed(row.id, row.state, summary, effects, commit.position, commit.repeated, steps)


def _recompute(transaction: Transaction, action: Action) -> None:
    """Check a proposal's digests and counts against its sealed data, before the reviewer signs."""
    names = {item.address: _opened_names(transaction, item) for item in action.name_lists()}
    expected = action.digests(transaction.ledger, names.__getitem__)
    if isinstance(action, PopulationFrozen | PartsFrozen):
        from heldout.curation.freeze_curation import require_as_curated
        from heldout.kinds.kind_intake import load_intake

        labelled = [(freeze, labels_of(transaction, freeze)) for freeze in freezes_in(action)]
        transaction.step().preview(action)
        for freeze, labels in labelled:
            sources = load_scoring(freeze.kind).find_sources(labels)
            if freeze.units not in (None, sources.default_units):
                message = "The labels do not have that number of repositories or groups."
                raise Invalid("census_contradicted", message, "Reject it.")
            load_intake(freeze.kind).check_freeze(transaction, freeze, labels, names[freeze.names])
        require_as_curated(transaction, action, names)
    elif isinstance(action, InfluenceRecorded):
        from heldout.kinds.detection.cases.known_cases import require_clear_names

        rows = read_rows(names[action.roster.names], Influence)
        require_clear_names(transaction, [row.repository for row in rows], action.distinct_from)
    for address, content in expected.items():
        if transaction.read(address) != content:
            raise Invalid(
                "keys_contradicted",
                "The digests are not those of the names that the proposal shows.",
                "Reject it.",
            )


def _opened_names(transaction: Transaction, listed: NameList) -> bytes:
    if listed.sealing and listed.sealing.sealed.commitment != listed.address:
        message = "The proposal's sealed names do not match the commitment that it gives for them."
        raise Invalid("keys_contradicted", message, "Reject it.")
    return transaction.open_names(listed)
