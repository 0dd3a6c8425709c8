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
    repeated: bool
    next: list[NextStep]


class Recorded(Result, frozen=True):
    """The result of a step that needs no review."""

    events: list[Logged]
    repeated: bool
    next: list[NextStep]


def describe_proposal(
    ledger: Connection, commit: Committed | None, checked: Sufficiency | None = None
) -> Proposed:
    """Return the result of a commit that made a proposal.

    `checked` is the check of a plan's units, so that its labels are not opened again.
    """
    assert commit
    view = ledger.view()
    row = view.state.existing(PROPOSALS, commit.stream.removeprefix("proposal/"))
    shown = review_locally(ledger, view, row, ledger.name_opener(), checked)
    if row.state == "unreviewed":
        effects = [event.summary for event in list_committed_events(ledger, commit)[1:]]
        shown = replace(shown, effects=effects, obstacle=None)
    return Proposed(
        **asdict(shown),
        repeated=commit.repeated,
        next=next_steps(view, row.action.concerns(view.state)),
    )


def outcome(ledger: Connection, commit: Committed | None) -> Recorded:
    events = list_committed_events(ledger, commit) if commit else []
    return Recorded(events, bool(commit and commit.repeated), next_steps(ledger.view()))


def either(ledger: Connection, commit: Committed | None) -> Proposed | Recorded:
    return (
        describe_proposal(ledger, commit)
        if commit and commit.is_proposal
        else outcome(ledger, commit)
    )


def propose(ledger: Connection, action: Action, idempotency_key: str | None) -> Proposed:
    commit = ledger.commit(lambda w: [w.propose(action)], idempotency_key, lambda: action)
    return describe_proposal(ledger, commit)


def stated_conflicts(text: str) -> str:
    stated = stated_text(text, "--conflicts")
    return "none" if stated.lower() == "none" else stated


def stated_text(text: str, option: str) -> str:
    """Free text for an event, which anyone with the store or a bundle can read."""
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
    checked: Sufficiency | None = None,
) -> Review:
    """Add what this client knows, and the ledger does not, to the review of a waiting proposal."""
    shown, told = review_of(view, proposal, open_names), list[str]()
    match proposal.action if proposal.state == "pending" or checked else None:
        case PlanRegistered(terms=terms):
            checked = checked or check_units(ledger.key_holder(view), terms)
            claims = list_claims(view, terms, checked.sources if checked else None)
            shown = replace(shown, claims=claims)
            told += list_plan_cautions(terms, checked, claims)
            if checked:
                obstacle = shown.obstacle or (checked.refusal and checked.refusal.message)
                shown = replace(shown, gates=checked.gates, obstacle=obstacle)
        case HomeClaimed():
            told += told_of_claim(ledger.log, view)
        case ResultConfirmed(population=population):
            told += told_of_loss(ledger.log, view, population)
    return replace(shown, cautions=[*shown.cautions, *told])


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
