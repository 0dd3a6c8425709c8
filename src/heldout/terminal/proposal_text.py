"""The text that a command prints after it has made a proposal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from heldout.client.proposing import Proposed, Recorded
from heldout.errors import format_list
from heldout.kinds.sources import OmittedCase
from heldout.terminal import text
from heldout.terminal.command import CommandOutput
from heldout.terminal.review_text import format_proposal_for_review

ALREADY_RECORDED_NOTE = "This was already recorded, so nothing new was added."
_MAX_ROWS_PER_EXCLUSION_REASON = 8


def format_new_proposal(proposed: Proposed, left_out: Sequence[OmittedCase] = ()) -> Iterator[str]:
    yield from format_proposal_for_review(proposed)
    yield from format_left_out_cases(left_out)
    if proposed.repeated:
        yield ALREADY_RECORDED_NOTE
    yield from text.format_next_command_hints(proposed.next)


def format_left_out_cases(left_out: Sequence[OmittedCase]) -> Iterator[str]:
    return format_exclusion_reason_table("left out or merged", [(r.where, r.reason, r.detail) for r in left_out])


def format_exclusion_reason_table(title: str, rows: list[tuple[str, str, str]]) -> Iterator[str]:
    """Yield a table of what was left out, with a few rows for each reason, so none is buried."""
    counts, listed = Counter[str](), []
    for what, reason, detail in rows:
        counts[reason] += 1
        if counts[reason] <= _MAX_ROWS_PER_EXCLUSION_REASON:
            listed.append((what, f"{reason}: {detail}"))
    if listed:
        yield ""
        yield from text.format_table((title, "why"), listed)
    if len(listed) < len(rows):
        rest = (
            f"{r} {n - _MAX_ROWS_PER_EXCLUSION_REASON}" for r, n in counts.items() if n > _MAX_ROWS_PER_EXCLUSION_REASON
        )
        yield f"--json lists the others: {format_list(rest)}."


def make_ledger_write_cli_output(result: Proposed | Recorded) -> CommandOutput:
    if isinstance(result, Proposed):
        return CommandOutput(result, format_new_proposal(result))
    lines = [f"Event {event.position}: {event.summary}." for event in result.events]
    if result.repeated:
        lines.append(ALREADY_RECORDED_NOTE)
    if not lines:
        lines = ["No key lacks a sealed part that your key can read, so nothing was recorded."]
    return CommandOutput(result, [*lines, *text.format_next_command_hints(result.next)])
