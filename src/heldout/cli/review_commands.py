"""Commands that review, approve, reject and withdraw proposals."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.terminal import text
from heldout.terminal.command import (
    AtLedgerPositionOption,
    CommandOutput,
    IdempotencyKeyOption,
    ReasonTextOption,
    SkipConfirmationOption,
    ask_to_confirm,
    is_interactive,
)
from heldout.terminal.proposal_text import ALREADY_RECORDED_NOTE
from heldout.terminal.review_text import format_proposal_for_review

if TYPE_CHECKING:
    from heldout.operations.reviewing import Closed

ProposalIdCliArgument = Annotated[str, typer.Argument(metavar="ID", help="The proposal's id.")]


def show_proposals(
    ledger: Connection,
    proposal: Annotated[str | None, typer.Argument(metavar="ID", help="One proposal. Default: all that wait.")] = None,
    at: AtLedgerPositionOption = None,
) -> CommandOutput:
    """Show what approving a proposal will do."""
    from heldout.operations import reviewing

    chosen = reviewing.review(ledger, proposal, at=at) if proposal else None
    reviews = [chosen] if chosen else reviewing.reviews(ledger, at=at)

    def lines() -> Iterator[str]:
        for number, row in enumerate(reviews):
            if number:
                yield from ("", "")
            yield from format_proposal_for_review(row, in_full=bool(chosen))
            approval = f"heldout approve {row.proposal} --conflicts none"
            rejection = f"heldout reject {row.proposal} --reason TEXT"
            if row.state in ("pending", "stale"):
                yield from text.format_next_command_hint(
                    *([rejection] if row.obstacle else [approval, f"or: {rejection}"])
                )
        if not reviews:
            yield "No proposal waits."
        if not any(row.state in ("pending", "stale") for row in reviews):
            yield from text.format_next_command_hint("heldout status")

    return CommandOutput(chosen or {"proposals": reviews}, lines())


def approve_proposal(
    ledger: Connection,
    proposal: ProposalIdCliArgument,
    conflicts: Annotated[str, typer.Option(help='Your conflicts of interest in this proposal, or "none".')],
    yes: SkipConfirmationOption = False,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Approve someone else's proposal. A freeze, a plan and an admission each need this."""
    from heldout.operations import reviewing

    if is_interactive() and (losses := reviewing.review(ledger, proposal).losses):
        ask_to_confirm(" ".join(losses), yes)
    return _make_proposal_outcome_output(reviewing.approve(ledger, proposal, conflicts=conflicts, idempotency_key=once))


def reject_proposal(
    ledger: Connection,
    proposal: ProposalIdCliArgument,
    reason: ReasonTextOption = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Reject someone else's proposal."""
    from heldout.operations import reviewing

    return _make_proposal_outcome_output(reviewing.reject(ledger, proposal, reason=reason, idempotency_key=once))


def withdraw_proposal(
    ledger: Connection,
    proposal: ProposalIdCliArgument,
    reason: ReasonTextOption = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Take back your own proposal."""
    from heldout.operations import reviewing

    return _make_proposal_outcome_output(reviewing.withdraw(ledger, proposal, reason=reason, idempotency_key=once))


def _make_proposal_outcome_output(closed: "Closed") -> CommandOutput:
    line = f"{closed.state.capitalize()} {closed.proposal}, the proposal to {closed.summary}."
    if closed.state == "pending":
        line = f"Your approval of {closed.proposal} is recorded. It needs another reviewer's too."
    lines = [line, *(f"  - and so: {effect}" for effect in closed.effects[1:])]
    if closed.repeated:
        lines.append(ALREADY_RECORDED_NOTE)
    return CommandOutput(closed, [*lines, *text.format_next_command_hints(closed.next)])
