"""The text that a command prints after it has made a proposal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from heldout.client.proposing import Proposed, Recorded
from heldout.errors import format_list
from heldout.kinds.sources import Omission
from heldout.terminal import text
from heldout.terminal.command import CommandOutput
from heldout.terminal.review_text import review_lines

REPEATED = "This was already recorded, so nothing new was added."
_MOST_OF_A_REASON = 8


def proposed_lines(proposed: Proposed, left_out: Sequence[Omission] = ()) -> Iterator[str]:
    yield from review_lines(proposed)
    yield from omission_lines(left_out)
    if proposed.repeated:
        yield REPEATED
    yield from text.next_steps(proposed.next)


def omission_lines(left_out: Sequence[Omission]) -> Iterator[str]:
    return exclusion_lines("left out or merged", [(r.where, r.reason, r.detail) for r in left_out])


def exclusion_lines(title: str, rows: list[tuple[str, str, str]]) -> Iterator[str]:
    """Yield a table of what was left out, with a few rows for each reason, so none is buried."""
    counts, listed = Counter[str](), []
    for what, reason, detail in rows:
        counts[reason] += 1
        if counts[reason] <= _MOST_OF_A_REASON:
            listed.append((what, f"{reason}: {detail}"))
    if listed:
        yield ""
        yield from text.table((title, "why"), listed)
    if len(listed) < len(rows):
        rest = (f"{r} {n - _MOST_OF_A_REASON}" for r, n in counts.items() if n > _MOST_OF_A_REASON)
        yield f"--json lists the others: {format_list(rest)}."


def shown(result: Proposed | Recorded) -> CommandOutput:
    if isinstance(result, Proposed):
        return CommandOutput(result, proposed_lines(result))
    lines = [f"Event {event.position}: {event.summary}." for event in result.events]
    if result.repeated:
        lines.append(REPEATED)
    if not lines:
        lines = ["No key lacks a sealed part that your key can read, so nothing was recorded."]
    return CommandOutput(result, [*lines, *text.next_steps(result.next)])
