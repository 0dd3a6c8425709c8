"""Reading, approving, rejecting and withdrawing proposals."""

from collections.abc import Callable

from msgspec.structs import asdict

from heldout.custody.freeze import PopulationFrozen
from heldout.custody.model import named
from heldout.custody.reservations import listing, repository_key
from heldout.custody.reviews import (
    PROPOSALS,
    ProposalApproved,
    ProposalRejected,
    ProposalWithdrawn,
    pending,
)
from heldout.errors import BadInput, Invalid
from heldout.ledger.events import Event
from heldout.ledger.records import LONGEST_TEXT
from heldout.operations.session import Ledger, Receipt, Writing
from heldout.projections.base import Result
from heldout.projections.reviews import Review, review_of
from heldout.projections.status import NextStep, next_steps, subject_of
from heldout.scoring.openings import read_labels


class Proposed(Review, frozen=True):
    repeated: bool
    next: list[NextStep]


class Closed(Result, frozen=True):
    proposal: str
    state: str
    summary: str
    position: int
    repeated: bool
    next: list[NextStep]


def review(ledger: Ledger, proposal: str, *, at: int | None = None) -> Review:
    """What approving one proposal will do."""
    view = ledger.view(at)
    return review_of(view, named(view.state, PROPOSALS, proposal))


def reviews(ledger: Ledger, *, at: int | None = None) -> list[Review]:
    """Every proposal that waits, oldest first."""
    view = ledger.view(at)
    return [review_of(view, row) for row in pending(view.state)]


def approve(
    ledger: Ledger, proposal: str, *, conflicts: str, idempotency_key: str | None = None
) -> Closed:
    """Approve, and so record, what was proposed. `conflicts` is "none", or what they are.

    Raises HeadMoved if the proposal is stale.
    """
    stated = stated_text(conflicts, "--conflicts")

    def approval(writing: Writing) -> Event:
        row = named(writing.state, PROPOSALS, proposal)
        event = ProposalApproved(row.id, row.content(), stated)
        writing.check(event)
        if isinstance(row.action, PopulationFrozen):
            _recompute(writing, row.action)
        return event

    return _close(ledger, proposal, approval, idempotency_key, ("approve", stated))


def reject(
    ledger: Ledger, proposal: str, *, reason: str | None = None, idempotency_key: str | None = None
) -> Closed:
    event = ProposalRejected(proposal, stated_text(reason, "--reason") if reason else None)
    return _close(ledger, proposal, lambda _: event, idempotency_key, event)


def withdraw(
    ledger: Ledger, proposal: str, *, reason: str | None = None, idempotency_key: str | None = None
) -> Closed:
    """Take back one's own proposal."""
    event = ProposalWithdrawn(proposal, stated_text(reason, "--reason") if reason else None)
    return _close(ledger, proposal, lambda _: event, idempotency_key, event)


def proposed(ledger: Ledger, receipt: Receipt | None) -> Proposed:
    """The result of a commit that made a proposal."""
    assert receipt
    view = ledger.view()
    row = view.state.existing(PROPOSALS, receipt.stream.removeprefix("proposal/"))
    return Proposed(
        **asdict(review_of(view, row)),
        repeated=receipt.repeated,
        next=next_steps(view.state, subject_of(view.state, row)),
    )


def stated_text(text: str, option: str) -> str:
    """Free text for an event, which anyone with the store or a bundle can read."""
    stated = text.strip().encode(errors="replace").decode()
    if not 0 < len(stated) <= LONGEST_TEXT:
        raise BadInput(
            "bad_value",
            f"{option} is empty, or over {LONGEST_TEXT} characters.",
            "Say it in a sentence or two.",
        )
    return stated


def _close(
    ledger: Ledger,
    proposal: str,
    event: Callable[[Writing], Event],
    idempotency_key: str | None,
    request: object,
) -> Closed:
    receipt = ledger.commit(lambda w: [event(w)], idempotency_key, lambda: (proposal, request))
    assert receipt
    state = ledger.view().state
    row = state.existing(PROPOSALS, proposal)
    steps = next_steps(state, subject_of(state, row))
    return Closed(
        row.id, row.state, row.action.describe(), receipt.position, receipt.repeated, steps
    )


def _recompute(writing: Writing, freeze: PopulationFrozen) -> None:
    """The reviewer signs a commitment, a census and keys, and so checks each against its source."""
    read_labels(
        writing.unseal(freeze.labels, "labels", freeze.population),
        freeze.population,
        freeze.kind,
        freeze.census,
    )
    names = writing.read(freeze.names).decode(errors="replace").splitlines()
    keys = listing(repository_key(writing.view.checkpoint.ledger, name) for name in names)
    if keys != writing.read(freeze.keys):
        raise Invalid(
            "keys_contradicted",
            "The reservation keys are not those of the repositories that the proposal shows.",
            "Reject it.",
        )
