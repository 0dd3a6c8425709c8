"""An eventsourcing subscription for recorders that cannot announce a new event."""

from collections import deque
from collections.abc import Sequence
from threading import Event as Flag

from eventsourcing.persistence import ApplicationRecorder, Notification, Subscription


class PolledRecorder(ApplicationRecorder):
    def subscribe(
        self, gt: int | None = None, topics: Sequence[str] = ()
    ) -> Subscription[ApplicationRecorder]:
        return _Polling(self, gt, topics, self.interval())

    def interval(self) -> float:
        return 0.05


class _Polling(Subscription[ApplicationRecorder]):
    def __init__(
        self, recorder: ApplicationRecorder, gt: int | None, topics: Sequence[str], seconds: float
    ) -> None:
        super().__init__(recorder, gt, topics)
        self._ready: deque[Notification] = deque()
        self._stopped = Flag()
        self._seconds = seconds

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
                self._stopped.wait(self._seconds)
        raise StopIteration
