"""Reading, approving, rejecting and withdrawing proposals."""

from collections.abc import Callable, Sequence

from msgspec.structs import asdict, replace

from heldout.custody.freeze import freezes_in
from heldout.custody.model import named
from heldout.custody.reviews import (
    PROPOSALS,
    Action,
    Proposal,
    ProposalApproved,
    ProposalRejected,
    ProposalWithdrawn,
    pending,
)
from heldout.errors import BadInput, Invalid
from heldout.ledger.chain import View
from heldout.ledger.events import Event
from heldout.ledger.records import LONGEST_TEXT
from heldout.operations.session import Ledger, Receipt, Writing
from heldout.projections.base import Result
from heldout.projections.reviews import Review, review_of, tried
from heldout.projections.status import NextStep, next_steps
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
    effects: Sequence[str] = ()
    """What the approval recorded."""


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

    effects: list[str] = []

    def approval(writing: Writing) -> Event:
        row = named(writing.state, PROPOSALS, proposal)
        event = ProposalApproved(row.id, row.content(), stated)
        writing.check(event)
        _recompute(writing, row.action)
        effects[:] = _effects(writing.view, row)
        return event

    closed = _close(ledger, proposal, approval, idempotency_key, ("approve", stated))
    if closed.repeated:
        before = ledger.view(closed.position - 1)
        effects = _effects(before, before.state.existing(PROPOSALS, proposal))
    return replace(closed, effects=effects)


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
        next=next_steps(view, row.action.concerns(view.state)),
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
    view = ledger.view()
    row = view.state.existing(PROPOSALS, proposal)
    steps = next_steps(view, row.action.concerns(view.state))
    return Closed(
        row.id, row.state, row.action.describe(), receipt.position, receipt.repeated, steps
    )


def _effects(view: View, proposal: Proposal) -> list[str]:
    return [event.describe() for event in tried(view, proposal).effects]


def _recompute(writing: Writing, action: Action) -> None:
    """The reviewer signs commitments, censuses and keys, and so checks each against its source."""
    for freeze in freezes_in(action):
        opening = writing.unseal(freeze.labels, "labels", freeze.population)
        read_labels(opening, freeze.population, freeze.kind, freeze.census)
    for address, expected in action.digests(writing.ledger, writing.read).items():
        if writing.read(address) != expected:
            raise Invalid(
                "keys_contradicted",
                "The digests are not those of the names that the proposal shows.",
                "Reject it.",
            )
