"""Pauses between commits, so that busy writers do not starve each other.

Left alone, the last winner wins again, since the others must first read what it wrote. So it is
the winner who backs off. A loser that did would only fall further behind.
"""

import random
import time

_WINNERS_REST = 12
"""The longest pause after winning a race to commit, as a multiple of the time of one attempt."""
_LONGEST_WAIT = 1.0
_RIVALS_LINGER = 3.0
_STREAK_WINS, _STREAK_SECONDS = 64, 2.0


class Pace:
    def __init__(self) -> None:
        self._losses = self._wins = self._size = 0
        self._attempt_seconds = 0.0
        """The seconds that an attempt to commit takes when there is little to catch up on."""
        self._began_at = self._ready_at = self._streak_start = self._rivals_until = 0.0

    def wait(self) -> None:
        """Sleep until this writer may try to commit. An occasional writer never waits."""
        now = time.monotonic()
        if now < self._ready_at:
            time.sleep(self._ready_at - now)
        elif now > self._ready_at + self._attempt_seconds:
            self._streak_start = now
        self._began_at = time.monotonic()

    def lost(self) -> None:
        self._losses += 1
        now = self._streak_start = self._ended()
        self._rivals_until = now + _RIVALS_LINGER
        # After every other loss, retry at once, since the writer has just caught up.
        self._rest(now, 0 if self._losses % 2 else random.uniform(0, 4))

    def won(self, after: int, size: int) -> None:
        now = self._ended()
        if 0 < self._size < after:
            self._streak_start, self._rivals_until = now, now + _RIVALS_LINGER
        self._losses, self._wins, self._size = 0, self._wins + 1, size
        # A writer that never loses cannot know that anyone is waiting. It leaves short gaps often,
        # and long ones, for slower rivals, now and then.
        if now - self._streak_start > _STREAK_SECONDS:
            pause = min(0.1 + 4 * self._attempt_seconds, _LONGEST_WAIT)
            self._streak_start = self._ready_at = now + pause
        elif now < self._rivals_until:
            self._rest(now, random.uniform(0, _WINNERS_REST))
        else:
            self._rest(now, 0 if self._wins % _STREAK_WINS else 3)

    def _ended(self) -> float:
        now = time.monotonic()
        # The estimate rises slowly, so that one long catch-up does not count.
        ceiling = 1.25 * self._attempt_seconds or _LONGEST_WAIT
        self._attempt_seconds = min(now - self._began_at, ceiling)
        return now

    def _rest(self, now: float, attempts: float) -> None:
        self._ready_at = now + min(attempts * self._attempt_seconds, _LONGEST_WAIT)
