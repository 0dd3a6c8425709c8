"""Making a proposal, and turning a commit into the result that an operation returns."""

from copy import deepcopy

from msgspec.structs import asdict, replace

from heldout.client.connection import Connection, LedgerCommitResult
from heldout.client.home_checks import list_new_ledger_home_cautions
from heldout.client.lost_commits import list_lost_ledger_commit_cautions
from heldout.client.plan_checks import (
    build_go_claims_by_candidate_arm,
    check_enough_independent_units,
    list_plan_cautions,
)
from heldout.custody.plans.registration import PlanRegistered
from heldout.custody.reservations.name_lists import RepositoryNameListReader
from heldout.custody.reviews.proposals import PROPOSALS_TABLE, Action, Proposal
from heldout.custody.rulebook import CUSTODY_EVENT_RULEBOOK
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import ResultConfirmed
from heldout.errors import BadInput
from heldout.ledger.chain import View
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS
from heldout.ledger.merkle import hash_merkle_leaf
from heldout.projections.heads import Logged, make_event_log_row
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.proposal_review import Review, summarize_proposal_for_review
from heldout.projections.results import Result
from heldout.redaction import redact_secrets
from heldout.scoring.sufficiency import SampleSufficiencyResult


class Proposed(Review, frozen=True, kw_only=True):
    """A proposal that was just made, as its reviewer will see it."""

    repeated: bool
    """True if an earlier call with the same idempotency key had already made the proposal."""
    next: list[SuggestedNextCommand]


class Recorded(Result, frozen=True):
    """The result of a step that needs no review."""

    events: list[Logged]
    repeated: bool
    next: list[SuggestedNextCommand]


def build_new_proposal_result(
    ledger: Connection, commit: LedgerCommitResult | None, sufficiency: SampleSufficiencyResult | None = None
) -> Proposed:
    """Return the result of a commit that made a proposal.

    Pass `sufficiency` if a plan's units were just checked, so that its labels are not opened again.
    """
    assert commit
    view = ledger.view()
    proposal = view.state.get_existing(PROPOSALS_TABLE, commit.stream.removeprefix("proposal/"))
    review = make_proposal_review_summary(ledger, view, proposal, ledger.make_repository_names_decrypter(), sufficiency)
    if proposal.state == "unreviewed":
        effects = [event.summary for event in list_committed_events(ledger, commit)[1:]]
        review = replace(review, effects=effects, obstacle=None)
    return Proposed(
        **asdict(review),
        repeated=commit.repeated,
        next=list_suggested_next_commands(view, proposal.action.find_event_population(view.state)),
    )


def build_recorded_events_result(ledger: Connection, commit: LedgerCommitResult | None) -> Recorded:
    events = list_committed_events(ledger, commit) if commit else []
    return Recorded(events, bool(commit and commit.repeated), list_suggested_next_commands(ledger.view()))


def build_proposed_or_recorded_result(ledger: Connection, commit: LedgerCommitResult | None) -> Proposed | Recorded:
    if commit and commit.is_proposal_commit:
        return build_new_proposal_result(ledger, commit)
    return build_recorded_events_result(ledger, commit)


def commit_proposal_to_ledger(ledger: Connection, action: Action, idempotency_key: str | None) -> Proposed:
    commit = ledger.commit_ledger_events(lambda txn: [txn.make_proposal_event(action)], idempotency_key, lambda: action)
    return build_new_proposal_result(ledger, commit)


def clean_conflict_of_interest_text(text: str) -> str:
    stated = redact_and_validate_free_text(text, "--conflicts")
    return "none" if stated.lower() == "none" else stated


def redact_and_validate_free_text(text: str, option: str) -> str:
    """Return a user's free text with secrets redacted, since anyone with the ledger can read it."""
    stated = redact_secrets(text.strip().encode(errors="replace").decode())
    if not 0 < len(stated) <= MAX_TEXT_FIELD_CHARS:
        raise BadInput(
            "bad_value",
            f"{option} is empty, or over {MAX_TEXT_FIELD_CHARS} characters.",
            "Say it in a sentence or two.",
        )
    return stated


def make_proposal_review_summary(
    ledger: Connection,
    view: View,
    proposal: Proposal,
    open_names: RepositoryNameListReader,
    sufficiency: SampleSufficiencyResult | None = None,
) -> Review:
    """Return a proposal's review, with the cautions that only this client's key or state shows."""
    review, cautions = summarize_proposal_for_review(view, proposal, open_names), list[str]()
    match proposal.action if proposal.state == "pending" or sufficiency else None:
        case PlanRegistered(terms=terms):
            sufficiency = sufficiency or check_enough_independent_units(
                ledger.begin_transaction_if_signer_valid(view), terms
            )
            claims = build_go_claims_by_candidate_arm(view, terms, sufficiency.sources if sufficiency else None)
            review = replace(review, claims=claims)
            cautions += list_plan_cautions(terms, sufficiency, claims)
            if sufficiency:
                obstacle = review.obstacle or (sufficiency.refusal and sufficiency.refusal.message)
                review = replace(review, gates=sufficiency.gates, obstacle=obstacle)
        case HomeClaimed():
            cautions += list_new_ledger_home_cautions(ledger.ledger_log, view)
        case ResultConfirmed(population=population):
            cautions += list_lost_ledger_commit_cautions(ledger.ledger_log, view, population)
    return replace(review, cautions=[*review.cautions, *cautions])


def list_committed_events(ledger: Connection, commit: LedgerCommitResult) -> list[Logged]:
    if commit.admitted:
        return deepcopy(list(map(make_event_log_row, commit.admitted.entries, commit.admitted.leaves)))
    prover, events = ledger.ledger_log.get_merkle_prover(), list[Logged]()
    while True:
        body = prover.read_event_bytes(commit.position + len(events))
        entry = CUSTODY_EVENT_RULEBOOK.decode(body)
        events.append(make_event_log_row(entry, hash_merkle_leaf(body)))
        if entry.ends_commit:
            return events
