"""Commands that review, approve, reject and withdraw proposals."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.terminal import text
from heldout.terminal.command import At, CommandOutput, Once, Reason, Yes, at_terminal, confirm
from heldout.terminal.proposal_text import REPEATED
from heldout.terminal.review_text import review_lines

if TYPE_CHECKING:
    from heldout.operations.reviewing import Closed

ProposalId = Annotated[str, typer.Argument(metavar="ID", help="The proposal's id.")]


def review(
    ledger: Connection,
    proposal: Annotated[
        str | None, typer.Argument(metavar="ID", help="One proposal. Default: all that wait.")
    ] = None,
    at: At = None,
) -> CommandOutput:
    """Show what approving a proposal will do."""
    from heldout.operations import reviewing

    chosen = reviewing.review(ledger, proposal, at=at) if proposal else None
    reviews = [chosen] if chosen else reviewing.reviews(ledger, at=at)

    def lines() -> Iterator[str]:
        for number, row in enumerate(reviews):
            if number:
                yield from ("", "")
            yield from review_lines(row, in_full=bool(chosen))
            approval = f"heldout approve {row.proposal} --conflicts none"
            rejection = f"heldout reject {row.proposal} --reason TEXT"
            if row.state in ("pending", "stale"):
                yield from text.then(
                    *([rejection] if row.obstacle else [approval, f"or: {rejection}"])
                )
        if not reviews:
            yield "No proposal waits."
        if not any(row.state in ("pending", "stale") for row in reviews):
            yield from text.then("heldout status")

    return CommandOutput(chosen or {"proposals": reviews}, lines())


def approve(
    ledger: Connection,
    proposal: ProposalId,
    conflicts: Annotated[
        str, typer.Option(help='Your conflicts of interest in this proposal, or "none".')
    ],
    yes: Yes = False,
    once: Once = None,
) -> CommandOutput:
    """Approve someone else's proposal. A freeze, a plan and an admission each need this."""
    from heldout.operations import reviewing

    if at_terminal() and (losses := reviewing.review(ledger, proposal).losses):
        confirm(" ".join(losses), yes)
    return _closed(reviewing.approve(ledger, proposal, conflicts=conflicts, idempotency_key=once))


def reject(
    ledger: Connection, proposal: ProposalId, reason: Reason = None, once: Once = None
) -> CommandOutput:
    """Reject someone else's proposal."""
    from heldout.operations import reviewing

    return _closed(reviewing.reject(ledger, proposal, reason=reason, idempotency_key=once))


def withdraw(
    ledger: Connection, proposal: ProposalId, reason: Reason = None, once: Once = None
) -> CommandOutput:
    """Take back your own proposal."""
    from heldout.operations import reviewing

    return _closed(reviewing.withdraw(ledger, proposal, reason=reason, idempotency_key=once))


def _closed(closed: "Closed") -> CommandOutput:
    line = f"{closed.state.capitalize()} {closed.proposal}, the proposal to {closed.summary}."
    if closed.state == "pending":
        line = f"Your approval of {closed.proposal} is recorded. It needs another reviewer's too."
    lines = [line, *(f"  - and so: {effect}" for effect in closed.effects[1:])]
    if closed.repeated:
        lines.append(REPEATED)
    return CommandOutput(closed, [*lines, *text.next_steps(closed.next)])
