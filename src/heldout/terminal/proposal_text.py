"""The text that a command prints after it has made a proposal."""

from collections import Counter
from collections.abc import Iterator

from heldout.client.proposing import Proposed, Recorded
from heldout.errors import format_list
from heldout.kinds.sources import Omission
from heldout.terminal import text
from heldout.terminal.command import (
    CommandOutput,
)
from heldout.terminal.review_text import review_lines

REPEATED = "The same was recorded before, so nothing new was."


_MOST_OF_A_REASON = 8


def proposed_lines(proposed: "Proposed", left_out: "list[Omission] | None" = None) -> Iterator[str]:
    yield from review_lines(proposed)
    yield from omission_lines(left_out or [])
    yield from [REPEATED] * proposed.repeated
    yield from text.next_steps(proposed.next)


def omission_lines(left_out: "list[Omission]") -> Iterator[str]:
    return exclusion_lines("left out or merged", [(r.where, r.reason, r.detail) for r in left_out])


def exclusion_lines(title: str, rows: list[tuple[str, str, str]]) -> Iterator[str]:
    """A few for each reason, so that a common one does not bury the rest."""
    counts, shown = Counter[str](), []
    for what, reason, detail in rows:
        counts[reason] += 1
        shown += [(what, f"{reason}: {detail}")] * (counts[reason] <= _MOST_OF_A_REASON)
    if shown:
        yield ""
        yield from text.table((title, "why"), shown)
    if len(shown) < len(rows):
        rest = (f"{r} {n - _MOST_OF_A_REASON}" for r, n in counts.items() if n > _MOST_OF_A_REASON)
        yield f"--json lists the others: {format_list(rest)}."


def shown(result: "Proposed | Recorded") -> CommandOutput:
    from heldout.client.proposing import Proposed

    if isinstance(result, Proposed):
        return CommandOutput(result, proposed_lines(result))
    lines = [f"Event {event.position}: {event.summary}." for event in result.events]
    lines += [REPEATED] * result.repeated
    if not lines:
        lines = ["Nothing that this key can read is lacking anywhere, so nothing was recorded."]
    return CommandOutput(result, [*lines, *text.next_steps(result.next)])
