"""The head of each stream, and the log's events in the form that `heldout log` shows."""

from heldout.errors import BadInput, format_list
from heldout.ledger.events import Entry, Event
from heldout.ledger.state import STREAM_HEADS_TABLE, Head, State
from heldout.projections.results import Result


class Logged(Result, frozen=True):
    position: int
    type: str
    stream: str
    version: int
    actor: str
    time: str
    digest: str
    summary: str
    event: Event


def make_event_log_row(entry: Entry[Event], leaf: bytes) -> Logged:
    return Logged(
        position=entry.position,
        type=entry.event.topic(),
        stream=entry.stream,
        version=entry.version,
        actor=entry.actor,
        time=entry.time,
        digest=leaf.hex(),
        summary=entry.event.describe(),
        event=entry.event,
    )


def get_event_stream_head(state: State, stream: str) -> Head:
    head = state.get(STREAM_HEADS_TABLE, stream)
    if head is None:
        others = [name for name in state.get_all(STREAM_HEADS_TABLE) if name.startswith(("population/", "plan/"))]
        raise BadInput(
            "no_such_stream",
            f'The stream "{stream}" has no events.',
            f"The populations and plans are: {format_list(others)}.",
        )
    return head
