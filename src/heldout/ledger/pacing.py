"""Pauses between commits, so that busy writers do not starve each other.

Left alone, the last winner wins again, since the others must first read what it wrote. So it is
the winner who backs off. A loser that did would only fall further behind.
"""

import random
import time

_MAX_PAUSE_TO_WRITE_TIME_RATIO = 12
"""The longest pause after winning a race to commit, as a multiple of the time of one attempt."""
_MAX_WRITER_PAUSE_SECONDS = 1.0
_WRITE_CONTENTION_WINDOW_SECONDS = 3.0
_WINS_BETWEEN_PAUSES, _MAX_STREAK_SECONDS = 64, 2.0


class CompetingWriterPacer:
    def __init__(self) -> None:
        self._losses = self._wins = self._size = 0
        self._attempt_seconds = 0.0
        """The seconds that an attempt to commit takes when there is little to catch up on."""
        self._began_at = self._ready_at = self._streak_start = self._rivals_until = 0.0

    def sleep_until_write_allowed(self) -> None:
        """Sleep until this writer may try to commit. An occasional writer never waits."""
        now = time.monotonic()
        if now < self._ready_at:
            time.sleep(self._ready_at - now)
        elif now > self._ready_at + self._attempt_seconds:
            self._streak_start = now
        self._began_at = time.monotonic()

    def update_pacing_after_conflict(self) -> None:
        self._losses += 1
        now = self._streak_start = self._update_write_time_estimate()
        self._rivals_until = now + _WRITE_CONTENTION_WINDOW_SECONDS
        # After every other loss, retry at once, since the writer has just caught up.
        self._schedule_pause_before_next_write(now, 0 if self._losses % 2 else random.uniform(0, 4))

    def update_pacing_after_commit(self, after: int, size: int) -> None:
        now = self._update_write_time_estimate()
        if 0 < self._size < after:
            self._streak_start, self._rivals_until = now, now + _WRITE_CONTENTION_WINDOW_SECONDS
        self._losses, self._wins, self._size = 0, self._wins + 1, size
        # A writer that never loses cannot know that anyone is waiting. It leaves short gaps often,
        # and long ones, for slower rivals, now and then.
        if now - self._streak_start > _MAX_STREAK_SECONDS:
            pause = min(0.1 + 4 * self._attempt_seconds, _MAX_WRITER_PAUSE_SECONDS)
            self._streak_start = self._ready_at = now + pause
        elif now < self._rivals_until:
            self._schedule_pause_before_next_write(now, random.uniform(0, _MAX_PAUSE_TO_WRITE_TIME_RATIO))
        else:
            self._schedule_pause_before_next_write(now, 0 if self._wins % _WINS_BETWEEN_PAUSES else 3)

    def _update_write_time_estimate(self) -> float:
        now = time.monotonic()
        # The estimate rises slowly, so that one long catch-up does not count.
        ceiling = 1.25 * self._attempt_seconds or _MAX_WRITER_PAUSE_SECONDS
        self._attempt_seconds = min(now - self._began_at, ceiling)
        return now

    def _schedule_pause_before_next_write(self, now: float, attempts: float) -> None:
        self._ready_at = now + min(attempts * self._attempt_seconds, _MAX_WRITER_PAUSE_SECONDS)
