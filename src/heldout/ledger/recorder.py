"""The log as a read-only eventsourcing recorder that hands out verified events only."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from heapq import merge
from itertools import islice
from threading import Lock
from typing import Any
from uuid import UUID

from eventsourcing.persistence import Notification, NotSupportedError, StoredEvent

from heldout.ledger.chain import Admitted, Chain, damaged
from heldout.ledger.log import Log
from heldout.ledger.merkle import leaf_hash
from heldout.ledger.polling import PolledRecorder

_PAGE = 500


class VerifiedRecorder(PolledRecorder):
    """Keeps its own digests and indexes, so the store can neither alter nor hide an event."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = Lock()
        self._forget()

    def interval(self) -> float:
        return self._log.store.poll_seconds

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> None:
        raise NotSupportedError("Events are signed and ruled on: append with heldout's functions.")

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        with self._lock:
            self._catch_up()
            positions = self._by_stream.get(str(originator_id), [])[gt:lte]
            return self._read((positions[::-1] if desc else positions)[:limit])

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        first = max(1, (start or 0) + (not inclusive_of_start))
        with self._lock:
            everything = range(1, self._catch_up() + 1)
            indexes = [self._by_topic.get(topic, []) for topic in set(topics)]
            tails = [index[bisect_left(index, first) :][:limit] for index in indexes]
            chosen = merge(*tails) if topics else everything[first - 1 :]
            return self._read([at for at in islice(chosen, limit) if stop is None or at <= stop])

    def max_notification_id(self) -> int | None:
        with self._lock:
            return self._catch_up()

    def _forget(self) -> None:
        self._chain = self._log.new_chain()
        self._leaves: list[bytes] = []
        self._by_stream: dict[str, list[int]] = defaultdict(list)
        self._by_topic: dict[str, list[int]] = defaultdict(list)

    def _catch_up(self) -> int:
        try:
            self._log.catch_up(self._chain, visit=self._index)
        except BaseException:
            self._forget()
            raise
        return self._chain.tree.size

    def _index(self, chain: Chain, admitted: Admitted) -> None:
        self._leaves += admitted.leaves
        for entry in admitted.entries:
            self._by_stream[entry.stream].append(entry.position)
            self._by_topic[entry.event.topic()].append(entry.position)

    def _read(self, positions: list[int]) -> list[Notification]:
        bodies: dict[int, bytes] = {}
        notifications = []
        for index, position in enumerate(positions):
            if position not in bodies:
                near = [at for at in positions[index:][:_PAGE] if abs(at - position) < _PAGE]
                bodies = dict(enumerate(self._log.store.bodies(min(near), max(near)), min(near)))
            body = bodies[position]
            if leaf_hash(body) != self._leaves[position - 1]:
                raise damaged("bad_event", position, "it changed after it was verified")
            entry = self._chain.rulebook.decode(body)
            filed = entry.stream, entry.version, entry.event.topic()
            notifications.append(Notification(*filed, body, position))
        return notifications
