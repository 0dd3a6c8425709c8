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
from heldout.ledger.chain import GET_A_SOUND_COPY, Commit
from heldout.ledger.records import digest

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


def checked_artifact(address: str, data: bytes | None) -> bytes:
    if data is None:
        reason, cause = "missing_artifact", "is missing"
    elif digest(data) != address:
        reason, cause = "bad_artifact", "does not match its digest"
    else:
        return data
    raise Untrusted(reason, f"artifacts/{address} {cause}.", GET_A_SOUND_COPY, artifact=address)
