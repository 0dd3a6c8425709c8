"""The base class of events, their log entries, and the context in which their rules run."""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

from heldout.errors import Refused
from heldout.ledger.encoding import Count, Digest, Name, Record, UtcTimestampString
from heldout.ledger.state import State, Table

ArtifactReaderFunction = Callable[[str], bytes]


class Event(Record, frozen=True, tag_field="type"):
    """A recorded fact, with the rule that admits it. Its tag is `name/schema version`."""

    @classmethod
    @cache
    def topic(cls) -> str:
        return str(cls.__struct_config__.tag).partition("/")[0]

    @property
    def stream(self) -> str:
        raise NotImplementedError

    def require_actor_permission(self, step: "Step") -> None:
        """Refuse an actor who may not record this event. Consequences skip this check."""
        raise Refused(
            "not_direct", f"{self.topic()} can only follow from another event.", "Use the command that leads to it."
        )

    def apply_event_to_state(self, step: "Step") -> str:
        """Check the event's rules, update the state, and return the stream's new status word."""
        raise NotImplementedError

    def describe(self) -> str:
        """Describe what the event does, as a phrase in the imperative."""
        raise NotImplementedError

    def list_referenced_artifacts(self) -> tuple[str, ...]:
        """Return the addresses of the artifacts that must be stored before this event is."""
        return ()


class IdempotencyKeyAndFingerprint(Record, frozen=True):
    """An idempotency key's digest, and a keyed fingerprint of what was asked under it."""

    key: Digest
    fingerprint: Digest


EventTypeVar = TypeVar("EventTypeVar", bound=Event, covariant=True)


class Entry(Record, Generic[EventTypeVar], frozen=True):
    """An event with its position, actor and time. Its encoding is a leaf of the Merkle tree."""

    position: Count
    stream: str
    version: Count
    actor: Name
    time: UtcTimestampString
    ends_commit: bool
    event: EventTypeVar
    request: IdempotencyKeyAndFingerprint | None = None

    # These two make an entry a domain event to the eventsourcing library.
    @property
    def originator_id(self) -> str:
        return self.stream

    @property
    def originator_version(self) -> int:
        return self.version


class EventSignerAndCauses(Record, frozen=True):
    """The actor who signed an event, and the positions of the events that it depends on."""

    actor: str
    commit: int
    """The position of the first event in the same commit."""
    grant: int | None
    by: tuple[int, ...]
    """The positions of the events that caused this event, if it is a consequence."""
    on: tuple[int, ...]
    """The positions of the other events that this event's rule relied on."""


_EVENT_PROVENANCE_TABLE = Table("grounds", dict[int, EventSignerAndCauses])
_EVENTS_PER_PROVENANCE_ROW = 32
"""The number of events whose provenance shares a row, since the cache pays by the row."""


def get_event_provenance(state: State, position: int) -> EventSignerAndCauses:
    return state.get_existing(_EVENT_PROVENANCE_TABLE, str(position // _EVENTS_PER_PROVENANCE_ROW))[position]


class Step:
    """The context that rules read and update while the events of one commit are checked."""

    def __init__(self, state: State, actor: str, time: str, start: int, read: ArtifactReaderFunction) -> None:
        self.state = State(state)
        self.actor = actor
        self.time = time
        """The commit's timestamp, as the actor stated it."""
        self.start = self.position = start
        """The log position before the commit (`start`), and of the current event (`position`)."""
        self.read_artifact = read
        self.owed: list[Event] = []
        self._causes: list[tuple[int, ...]] = []
        self.grant: int | None = None
        """The position of the event that gave the actor the right to record the current event."""
        self.relies_on: tuple[int, ...] = ()
        self._grounds: dict[int, EventSignerAndCauses] = {}

    def queue_follow_up_event(self, consequence: Event, causes: tuple[int, ...] = ()) -> None:
        """Require `consequence` to follow the current event in the same commit."""
        self.owed.append(consequence)
        self._causes.append(causes or (self.position,))

    def admit(self, event: Event) -> str:
        """Run the next event's rule, on append or on replay, and return the stream's status."""
        self.position = position = self.position + 1
        self.grant, self.relies_on = None, ()
        causes = self._causes.pop(0) if self.owed else ()
        if not causes:
            event.require_actor_permission(self)
        elif event != self.owed.pop(0):
            raise Refused(
                "wrong_consequence",
                f"{event.topic()} is not exactly what the event before it calls for.",
                "Record the event as it was approved.",
            )
        stream_state = event.apply_event_to_state(self)
        if not (self._grounds and position % _EVENTS_PER_PROVENANCE_ROW):
            # A copy, since the rows below this step never change.
            page = str(position // _EVENTS_PER_PROVENANCE_ROW)
            self._grounds = {**(self.state.get(_EVENT_PROVENANCE_TABLE, page) or {})}
            self.state.put(_EVENT_PROVENANCE_TABLE, page, self._grounds)
        grounds = EventSignerAndCauses(self.actor, self.start + 1, self.grant, causes, self.relies_on)
        self._grounds[position] = grounds
        return stream_state

    def preview_follow_up_events(self, event: Event) -> list[Event]:
        """Return an event and all its consequences as if it came next, without changing state."""
        trial = Step(self.state, self.actor, self.time, self.position, self.read_artifact)
        trial.queue_follow_up_event(event)
        events = []
        while trial.owed:
            events.append(trial.owed[0])
            trial.admit(events[-1])
        return events
