"""What a store must do. It is not trusted to do it: everything that it returns is verified."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from threading import Event as Flag

from eventsourcing.persistence import (
    ApplicationRecorder,
    Notification,
    StoredEvent,
    Subscription,
)

from heldout.errors import Untrusted
from heldout.ledger.chain import GET_A_SOUND_COPY, Admitted, Commit, damaged
from heldout.ledger.records import digest

Rows = tuple[Sequence[StoredEvent], bytes]
"""A commit's events, and its note."""

_POLL_SECONDS = 0.05


class PolledRecorder(ApplicationRecorder):
    def subscribe(
        self, gt: int | None = None, topics: Sequence[str] = ()
    ) -> Subscription[ApplicationRecorder]:
        return _Polling(self, gt, topics)


class _Polling(Subscription[ApplicationRecorder]):
    def __init__(self, recorder: ApplicationRecorder, gt: int | None, topics: Sequence[str]):
        super().__init__(recorder, gt, topics)
        self._ready: deque[Notification] = deque()
        self._stopped = Flag()

    def stop(self) -> None:
        super().stop()
        self._stopped.set()

    def __next__(self) -> Notification:
        while not self._stopped.is_set():
            if self._ready:
                self._last_notification_id = self._ready[0].id
                return self._ready.popleft()
            self._ready += self._recorder.select_notifications(
                self._last_notification_id, 500, topics=self._topics, inclusive_of_start=False
            )
            if not self._ready:
                self._stopped.wait(_POLL_SECONDS)
        raise StopIteration


class Store(PolledRecorder):
    """An eventsourcing recorder that also keeps each commit's note, and artifacts."""

    location: str

    @abstractmethod
    def append(self, after: int, events: Sequence[StoredEvent], note: bytes) -> bool:
        """Durably add all of a commit or none. False if the log no longer ends at `after`."""

    @abstractmethod
    def commits(self, after: int) -> Iterator[Commit]:
        """The commits that follow position `after`, up to the end as it is now."""

    @abstractmethod
    def note_at(self, size: int) -> bytes | None:
        """The note of the commit that ends at this position."""

    @abstractmethod
    def last_note(self) -> tuple[int, bytes]:
        """The greatest size that has a note, and that note."""

    @abstractmethod
    def bodies(self, first: int, last: int) -> list[bytes]:
        """Of the events from one position to another, both included."""

    @abstractmethod
    def rewrite(self, kept: int, end: int, commits: Sequence[Rows]) -> bool:
        """For recovery: set aside all after `kept` and add these, as one write.

        False if the log no longer ends at `end`.
        """

    @abstractmethod
    def set_aside(self, address: str) -> None:
        """For recovery: move a damaged artifact out of the way, and keep it."""

    @abstractmethod
    def put_artifact(self, data: bytes) -> None:
        """Durably keep `data` under its digest. Never replaces anything."""

    @abstractmethod
    def get_artifact(self, address: str) -> bytes | None: ...

    @abstractmethod
    def artifact_addresses(self) -> Iterator[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    def read_artifact(self, address: str) -> bytes:
        return checked_artifact(address, self.get_artifact(address))


class IndexCheck:
    """Holds the columns that the store files each event under to the event itself."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[int, Notification] = {}

    def check(self, admitted: Admitted) -> None:
        for entry in admitted.entries:
            if entry.position not in self._rows:
                page = self._store.select_notifications(entry.position, 1000)
                self._rows = {row.id: row for row in page}
            row = self._rows.get(entry.position)
            filed = row and (row.originator_id, row.originator_version, row.topic)
            if filed != (entry.stream, entry.version, entry.event.topic()):
                cause = "the store files it under another stream, version or type"
                raise damaged("bad_event", entry.position, cause)


def checked_artifact(address: str, data: bytes | None) -> bytes:
    if data is None:
        reason, cause = "missing_artifact", "is missing"
    elif digest(data) != address:
        reason, cause = "bad_artifact", "does not match its digest"
    else:
        return data
    raise Untrusted(reason, f"artifacts/{address} {cause}.", GET_A_SOUND_COPY, artifact=address)
