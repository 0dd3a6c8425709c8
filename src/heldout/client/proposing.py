"""Making a proposal, and turning a commit into the result that an operation returns."""

from copy import deepcopy

from msgspec.structs import asdict, replace

from heldout.client.connection import Committed, Connection
from heldout.client.home_checks import told_of_claim
from heldout.client.lost_commits import told_of_loss
from heldout.client.plan_checks import check_units, list_claims, list_plan_cautions
from heldout.custody.plans.registration import PlanRegistered
from heldout.custody.reservations.name_lists import OpenNames
from heldout.custody.reviews.proposals import PROPOSALS, Action, Proposal
from heldout.custody.rulebook import RULEBOOK
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import ResultConfirmed
from heldout.errors import BadInput
from heldout.ledger.chain import View
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.ledger.merkle import leaf_hash
from heldout.projections.heads import Logged, logged
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.proposal_review import Review, review_of
from heldout.projections.results import Result
from heldout.redaction import redacted
from heldout.scoring.sufficiency import Sufficiency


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
    ledger: Connection, commit: Committed | None, sufficiency: Sufficiency | None = None
) -> Proposed:
    """Return the result of a commit that made a proposal.

    Pass `sufficiency` if a plan's units were just checked, so that its labels are not opened again.
    """
    assert commit
    view = ledger.view()
    proposal = view.state.existing(PROPOSALS, commit.stream.removeprefix("proposal/"))
    review = review_locally(ledger, view, proposal, ledger.name_opener(), sufficiency)
    if proposal.state == "unreviewed":
        effects = [event.summary for event in list_committed_events(ledger, commit)[1:]]
        review = replace(review, effects=effects, obstacle=None)
    return Proposed(
        **asdict(review),
        repeated=commit.repeated,
        next=next_steps(view, proposal.action.concerns(view.state)),
    )


def outcome(ledger: Connection, commit: Committed | None) -> Recorded:
    events = list_committed_events(ledger, commit) if commit else []
    return Recorded(events, bool(commit and commit.repeated), next_steps(ledger.view()))


def either(ledger: Connection, commit: Committed | None) -> Proposed | Recorded:
    if commit and commit.is_proposal:
        return describe_proposal(ledger, commit)
    return outcome(ledger, commit)


def propose(ledger: Connection, action: Action, idempotency_key: str | None) -> Proposed:
    commit = ledger.commit(lambda txn: [txn.propose(action)], idempotency_key, lambda: action)
    return describe_proposal(ledger, commit)


def stated_conflicts(text: str) -> str:
    stated = stated_text(text, "--conflicts")
    return "none" if stated.lower() == "none" else stated


def stated_text(text: str, option: str) -> str:
    """Return a user's free text with secrets redacted, since anyone with the ledger can read it."""
    stated = redacted(text.strip().encode(errors="replace").decode())
    if not 0 < len(stated) <= LONGEST_TEXT:
        raise BadInput(
            "bad_value",
            f"{option} is empty, or over {LONGEST_TEXT} characters.",
            "Say it in a sentence or two.",
        )
    return stated


def review_locally(
    ledger: Connection,
    view: View,
    proposal: Proposal,
    open_names: OpenNames,
    sufficiency: Sufficiency | None = None,
) -> Review:
    """Return a proposal's review, with the cautions that only this client's key or state shows."""
    review, cautions = review_of(view, proposal, open_names), list[str]()
    match proposal.action if proposal.state == "pending" or sufficiency else None:
        case PlanRegistered(terms=terms):
            sufficiency = sufficiency or check_units(ledger.key_holder(view), terms)
            claims = list_claims(view, terms, sufficiency.sources if sufficiency else None)
            review = replace(review, claims=claims)
            cautions += list_plan_cautions(terms, sufficiency, claims)
            if sufficiency:
                obstacle = review.obstacle or (sufficiency.refusal and sufficiency.refusal.message)
                review = replace(review, gates=sufficiency.gates, obstacle=obstacle)
        case HomeClaimed():
            cautions += told_of_claim(ledger.log, view)
        case ResultConfirmed(population=population):
            cautions += told_of_loss(ledger.log, view, population)
    return replace(review, cautions=[*review.cautions, *cautions])


def list_committed_events(ledger: Connection, commit: Committed) -> list[Logged]:
    if commit.admitted:
        return deepcopy(list(map(logged, commit.admitted.entries, commit.admitted.leaves)))
    prover, events = ledger.log.prover(), list[Logged]()
    while True:
        body = prover.body(commit.position + len(events))
        entry = RULEBOOK.decode(body)
        events.append(logged(entry, leaf_hash(body)))
        if entry.ends_commit:
            return events
