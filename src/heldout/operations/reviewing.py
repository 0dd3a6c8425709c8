"""Reading, approving, rejecting and withdrawing proposals."""

from collections.abc import Callable

from heldout.client.connection import Connection
from heldout.client.home_checks import require_new_ledger_home_approvable
from heldout.client.lost_commits import refuse_if_retired_in_lost_history
from heldout.client.plan_checks import require_enough_independent_units
from heldout.client.proposing import (
    clean_conflict_of_interest_text,
    list_committed_events,
    make_proposal_review_summary,
    redact_and_validate_free_text,
)
from heldout.client.transaction import Transaction
from heldout.client.unsealing import unseal_labels
from heldout.custody.model import PLANS, get_or_refuse
from heldout.custody.plans.registration import PlanRegistered
from heldout.custody.populations.freeze import PartsFrozen, PopulationFrozen, list_proposed_freeze_events
from heldout.custody.reservations.influence import InfluenceRecorded, RepositoryInfluenceRow
from heldout.custody.reservations.name_lists import RepositoryNameListRef
from heldout.custody.reservations.rosters import decode_repository_json_rows
from heldout.custody.reviews.approvals import ProposalApproved, ProposalRejected
from heldout.custody.reviews.proposals import PROPOSALS_TABLE, Action, ProposalWithdrawn, list_pending_proposals
from heldout.custody.runs.observations import PlanAdmitted
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import ResultConfirmed
from heldout.errors import Invalid
from heldout.ledger.events import Event
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.proposal_review import Review
from heldout.projections.results import Result
from heldout.projections.spend_obstacles import require_no_pending_correction
from heldout.scoring.kind_scoring import load_kind_scoring


class Closed(Result, frozen=True):
    """The result of approving, rejecting or withdrawing a proposal."""

    proposal: str
    state: str
    summary: str
    effects: list[str]
    """The events that an approval caused. There are none while it needs more approvals."""
    position: int
    repeated: bool
    next: list[SuggestedNextCommand]


def review(ledger: Connection, proposal: str, *, at: int | None = None) -> Review:
    """Return what approving a proposal would do, with any cautions and obstacles."""
    view = ledger.view(at)
    found = get_or_refuse(view.state, PROPOSALS_TABLE, proposal)
    return make_proposal_review_summary(ledger, view, found, ledger.make_repository_names_decrypter())


def reviews(ledger: Connection, *, at: int | None = None) -> list[Review]:
    """Return the review of every proposal that is waiting, oldest first."""
    view, open_names = ledger.view(at), ledger.make_repository_names_decrypter()
    return [make_proposal_review_summary(ledger, view, row, open_names) for row in list_pending_proposals(view.state)]


def approve(ledger: Connection, proposal: str, *, conflicts: str, idempotency_key: str | None = None) -> Closed:
    """Approve a proposal. It takes effect once it has enough approvals.

    `conflicts` describes the reviewer's conflicts of interest, or is "none". Raises `HeadMoved` if
    what the proposal was based on has changed.
    """
    stated = clean_conflict_of_interest_text(conflicts)

    def make_approval(transaction: Transaction) -> Event:
        row = get_or_refuse(transaction.state, PROPOSALS_TABLE, proposal)
        event = ProposalApproved(row.id, row.compute_proposed_event_digest(), stated)
        transaction.require_rules_allow_event(event)
        match row.action:
            case PlanAdmitted(plan=plan):
                state = transaction.state
                require_no_pending_correction(state, get_or_refuse(state, PLANS, plan))
            case PlanRegistered(terms=terms):
                require_enough_independent_units(transaction, terms)
            case HomeClaimed():
                require_new_ledger_home_approvable(ledger.ledger_log, transaction.view, row.action)
            case ResultConfirmed(population=population):
                refuse_if_retired_in_lost_history(ledger.ledger_log, transaction.view, population)
        _verify_proposal_digests(transaction, row.action)
        return event

    return _approve_reject_or_withdraw(ledger, proposal, make_approval, idempotency_key, ("approve", stated))


def reject(
    ledger: Connection, proposal: str, *, reason: str | None = None, idempotency_key: str | None = None
) -> Closed:
    """Reject a waiting proposal, as its reviewer."""
    event = ProposalRejected(proposal, redact_and_validate_free_text(reason, "--reason") if reason else None)
    return _approve_reject_or_withdraw(ledger, proposal, lambda _: event, idempotency_key, event)


def withdraw(
    ledger: Connection, proposal: str, *, reason: str | None = None, idempotency_key: str | None = None
) -> Closed:
    """Withdraw a waiting proposal that you made."""
    event = ProposalWithdrawn(proposal, redact_and_validate_free_text(reason, "--reason") if reason else None)
    return _approve_reject_or_withdraw(ledger, proposal, lambda _: event, idempotency_key, event)


def _approve_reject_or_withdraw(
    ledger: Connection,
    proposal: str,
    make_event: Callable[[Transaction], Event],
    idempotency_key: str | None,
    request: object,
) -> Closed:
    waiting = ledger.view().state.get(PROPOSALS_TABLE, proposal)
    is_claim = bool(waiting and isinstance(waiting.action, HomeClaimed))
    commit = ledger.commit_ledger_events(
        lambda txn: [make_event(txn)], idempotency_key, lambda: (proposal, request), at_mirror=is_claim
    )
    assert commit
    view = ledger.view()
    row = view.state.get_existing(PROPOSALS_TABLE, proposal)
    steps = list_suggested_next_commands(view, row.action.find_event_population(view.state))
    effects = [event.summary for event in list_committed_events(ledger, commit)[1:]]
    summary = row.action.describe()
    return Closed(row.id, row.state, summary, effects, commit.position, commit.repeated, steps)


def _verify_proposal_digests(transaction: Transaction, action: Action) -> None:
    """Check a proposal's digests and counts against its sealed data, before the reviewer signs."""
    names = {
        item.address: _read_verified_repository_names(transaction, item) for item in action.get_repository_name_lists()
    }
    expected = action.compute_hashed_name_artifacts(transaction.ledger, names.__getitem__)
    if isinstance(action, PopulationFrozen | PartsFrozen):
        from heldout.curation.freeze_curation import require_freeze_matches_curation
        from heldout.kinds.kind_intake import load_kind_intake

        labelled = [(freeze, unseal_labels(transaction, freeze)) for freeze in list_proposed_freeze_events(action)]
        transaction.make_rule_checking_step().preview_follow_up_events(action)
        for freeze, labels in labelled:
            sources = load_kind_scoring(freeze.kind).count_case_repos_or_groups(labels)
            if freeze.units not in (None, sources.repo_or_group_cluster_count):
                message = "The labels do not have that number of repositories or groups."
                raise Invalid("census_contradicted", message, "Reject it.")
            load_kind_intake(freeze.kind).check_proposed_freeze_labels(transaction, freeze, labels, names[freeze.names])
        require_freeze_matches_curation(transaction, action, names)
    elif isinstance(action, InfluenceRecorded):
        from heldout.client.lookalike_names import refuse_lookalike_repository_names

        rows = decode_repository_json_rows(names[action.roster.names], RepositoryInfluenceRow)
        refuse_lookalike_repository_names(transaction, [row.repository for row in rows], action.distinct_from)
    for address, content in expected.items():
        if transaction.read(address) != content:
            raise Invalid(
                "keys_contradicted", "The digests are not those of the names that the proposal shows.", "Reject it."
            )


def _read_verified_repository_names(transaction: Transaction, listed: RepositoryNameListRef) -> bytes:
    if listed.sealing and listed.sealing.sealed.commitment != listed.address:
        message = "The proposal's sealed names do not match the commitment that it gives for them."
        raise Invalid("keys_contradicted", message, "Reject it.")
    return transaction.read_repository_name_list(listed)
