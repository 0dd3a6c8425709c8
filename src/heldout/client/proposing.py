"""Making a proposal, and turning a commit into the result that an operation returns."""

from copy import deepcopy

from msgspec.structs import asdict, replace

from heldout.client.connection import CommitResult, Connection
from heldout.client.home_checks import list_home_claim_cautions
from heldout.client.lost_commits import list_lost_commit_cautions
from heldout.client.plan_checks import check_enough_units, list_arm_claims, list_plan_cautions
from heldout.custody.plans.registration import PlanRegistered
from heldout.custody.reservations.name_lists import NameListOpener
from heldout.custody.reviews.proposals import PROPOSALS, Action, Proposal
from heldout.custody.rulebook import RULEBOOK
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import ResultConfirmed
from heldout.errors import BadInput
from heldout.ledger.chain import View
from heldout.ledger.encoding import MAX_TEXT_CHARS
from heldout.ledger.merkle import leaf_hash
from heldout.projections.heads import Logged, make_log_row
from heldout.projections.next_steps import NextStep, list_next_steps
from heldout.projections.proposal_review import Review, make_review
from heldout.projections.results import Result
from heldout.redaction import redact_secrets
from heldout.scoring.sufficiency import SufficiencyCheck


class Proposed(Review, frozen=True, kw_only=True):
    """A proposal that was just made, as its reviewer will see it."""

    repeated: bool
    """True if an earlier call with the same idempotency key had already made the proposal."""
    next: list[NextStep]


class Recorded(Result, frozen=True):
    """The result of a step that needs no review."""

    events: list[Logged]
    repeated: bool
    next: list[NextStep]


def describe_proposal(
    ledger: Connection, commit: CommitResult | None, sufficiency: SufficiencyCheck | None = None
) -> Proposed:
    """Return the result of a commit that made a proposal.

    Pass `sufficiency` if a plan's units were just checked, so that its labels are not opened again.
    """
    assert commit
    view = ledger.view()
    proposal = view.state.get_existing(PROPOSALS, commit.stream.removeprefix("proposal/"))
    review = make_proposal_review(
        ledger, view, proposal, ledger.make_name_list_decrypter(), sufficiency
    )
    if proposal.state == "unreviewed":
        effects = [event.summary for event in list_committed_events(ledger, commit)[1:]]
        review = replace(review, effects=effects, obstacle=None)
    return Proposed(
        **asdict(review),
        repeated=commit.repeated,
        next=list_next_steps(view, proposal.action.find_population(view.state)),
    )


def describe_recorded_commit(ledger: Connection, commit: CommitResult | None) -> Recorded:
    events = list_committed_events(ledger, commit) if commit else []
    return Recorded(events, bool(commit and commit.repeated), list_next_steps(ledger.view()))


def describe_commit(ledger: Connection, commit: CommitResult | None) -> Proposed | Recorded:
    if commit and commit.is_proposal:
        return describe_proposal(ledger, commit)
    return describe_recorded_commit(ledger, commit)


def commit_proposal(ledger: Connection, action: Action, idempotency_key: str | None) -> Proposed:
    commit = ledger.commit(lambda txn: [txn.propose(action)], idempotency_key, lambda: action)
    return describe_proposal(ledger, commit)


def clean_conflicts_text(text: str) -> str:
    stated = clean_free_text(text, "--conflicts")
    return "none" if stated.lower() == "none" else stated


def clean_free_text(text: str, option: str) -> str:
    """Return a user's free text with secrets redacted, since anyone with the ledger can read it."""
    stated = redact_secrets(text.strip().encode(errors="replace").decode())
    if not 0 < len(stated) <= MAX_TEXT_CHARS:
        raise BadInput(
            "bad_value",
            f"{option} is empty, or over {MAX_TEXT_CHARS} characters.",
            "Say it in a sentence or two.",
        )
    return stated


def make_proposal_review(
    ledger: Connection,
    view: View,
    proposal: Proposal,
    open_names: NameListOpener,
    sufficiency: SufficiencyCheck | None = None,
) -> Review:
    """Return a proposal's review, with the cautions that only this client's key or state shows."""
    review, cautions = make_review(view, proposal, open_names), list[str]()
    match proposal.action if proposal.state == "pending" or sufficiency else None:
        case PlanRegistered(terms=terms):
            sufficiency = sufficiency or check_enough_units(
                ledger.begin_if_key_is_valid(view), terms
            )
            claims = list_arm_claims(view, terms, sufficiency.sources if sufficiency else None)
            review = replace(review, claims=claims)
            cautions += list_plan_cautions(terms, sufficiency, claims)
            if sufficiency:
                obstacle = review.obstacle or (sufficiency.refusal and sufficiency.refusal.message)
                review = replace(review, gates=sufficiency.gates, obstacle=obstacle)
        case HomeClaimed():
            cautions += list_home_claim_cautions(ledger.log, view)
        case ResultConfirmed(population=population):
            cautions += list_lost_commit_cautions(ledger.log, view, population)
    return replace(review, cautions=[*review.cautions, *cautions])


def list_committed_events(ledger: Connection, commit: CommitResult) -> list[Logged]:
    if commit.admitted:
        return deepcopy(list(map(make_log_row, commit.admitted.entries, commit.admitted.leaves)))
    prover, events = ledger.log.get_prover(), list[Logged]()
    while True:
        body = prover.read_event_bytes(commit.position + len(events))
        entry = RULEBOOK.decode(body)
        events.append(make_log_row(entry, leaf_hash(body)))
        if entry.ends_commit:
            return events
