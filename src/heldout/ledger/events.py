"""Events, the entries that carry them, and the step in which their rules run."""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

from heldout.errors import Refused
from heldout.ledger.encoding import Count, Digest, Name, Record, Time
from heldout.ledger.state import State, Table

ReadArtifact = Callable[[str], bytes]


class Event(Record, frozen=True, tag_field="type"):
    """Something that happened, with the rule that admits it. Its tag is `name/schema version`."""

    @classmethod
    @cache
    def topic(cls) -> str:
        return str(cls.__struct_config__.tag).partition("/")[0]

    @property
    def stream(self) -> str:
        raise NotImplementedError

    def permit(self, step: "Step") -> None:
        """Refuse an actor who may not record this. Not asked of another event's consequence."""
        raise Refused(
            "not_direct",
            f"{self.topic()} can only follow from another event.",
            "Use the command that leads to it.",
        )

    def apply(self, step: "Step") -> str:
        """Refuse the event, or change the state. Returns the stream's new state, in a word."""
        raise NotImplementedError

    def describe(self) -> str:
        """What the event does, as a phrase in the imperative."""
        raise NotImplementedError

    def artifacts(self) -> tuple[str, ...]:
        """The artifacts that must be in the store before this event is."""
        return ()


class Request(Record, frozen=True):
    """An idempotency key's digest, and a keyed fingerprint of what was asked under it."""

    key: Digest
    fingerprint: Digest


Carried = TypeVar("Carried", bound=Event, covariant=True)


class Entry(Record, Generic[Carried], frozen=True):
    """An event in its place in the log. Its encoding is a leaf of the Merkle tree."""

    position: Count
    stream: str
    version: Count
    actor: Name
    time: Time
    ends_commit: bool
    event: Carried
    request: Request | None = None

    # These two make an entry a domain event to the eventsourcing library.
    @property
    def originator_id(self) -> str:
        return self.stream

    @property
    def originator_version(self) -> int:
        return self.version


class Grounds(Record, frozen=True):
    """Who signed an event, and the positions of the events that it stands on."""

    actor: str
    commit: int
    """The position of its commit's first event."""
    grant: int | None
    by: tuple[int, ...]
    """What brought it about, if it follows from other events."""
    on: tuple[int, ...]
    """What else its rule relied on."""


_GROUNDS = Table("grounds", dict[int, Grounds])
_PAGE = 32
"""Every event has grounds, so a row holds those of many: the cache pays by the row."""


def grounds_of(state: State, position: int) -> Grounds:
    return state.existing(_GROUNDS, str(position // _PAGE))[position]


class Step:
    """All that a rule may see and do while one commit is admitted."""

    def __init__(self, state: State, actor: str, time: str, start: int, read: ReadArtifact) -> None:
        self.state = State(state)
        self.actor = actor
        self.time = time
        """What the actor claims."""
        self.start = self.position = start
        """`start` is the position before the commit, and `position` that of the current event."""
        self.read_artifact = read
        self.owed: list[Event] = []
        self._causes: list[tuple[int, ...]] = []
        self.grant: int | None = None
        """Set by `permit`: the event that gave the actor the right to record this one."""
        self.relies_on: tuple[int, ...] = ()
        self._grounds: dict[int, Grounds] = {}

    def then(self, consequence: Event, causes: tuple[int, ...] = ()) -> None:
        """Require this event to follow in the same commit. Its cause is the current event."""
        self.owed.append(consequence)
        self._causes.append(causes or (self.position,))

    def admit(self, event: Event) -> str:
        """Run the next event's rule. Appending and replaying both come through here."""
        self.position = position = self.position + 1
        self.grant, self.relies_on = None, ()
        causes = self._causes.pop(0) if self.owed else ()
        if not causes:
            event.permit(self)
        elif event != self.owed.pop(0):
            raise Refused(
                "wrong_consequence",
                f"{event.topic()} is not exactly what the event before it calls for.",
                "Record the event as it was approved.",
            )
        word = event.apply(self)
        if not (self._grounds and position % _PAGE):
            # A copy, since the rows below this step never change.
            page = str(position // _PAGE)
            self._grounds = {**(self.state.get(_GROUNDS, page) or {})}
            self.state.put(_GROUNDS, page, self._grounds)
        grounds = Grounds(self.actor, self.start + 1, self.grant, causes, self.relies_on)
        self._grounds[position] = grounds
        return word

    def preview(self, event: Event) -> list[Event]:
        """The event and all its consequences, if it came next. Changes nothing."""
        trial = Step(self.state, self.actor, self.time, self.position, self.read_artifact)
        trial.then(event)
        events = []
        while trial.owed:
            events.append(trial.owed[0])
            trial.admit(events[-1])
        return events
