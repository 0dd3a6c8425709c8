"""When to try for the next position, so that busy writers do not starve each other.

Left alone, the last winner wins again, since the others must first read what it wrote. So it is
the winner who backs off. A loser that did would only fall further behind.
"""

import random
import time

_WINNERS_REST = 12
"""At most, in attempts' worth of time."""
_LONGEST_WAIT = 1.0
_RIVALS_LINGER = 3.0
_STREAK_WINS, _STREAK_SECONDS = 64, 2.0


class Pace:
    def __init__(self) -> None:
        self._losses = self._wins = self._size = 0
        self._attempt = 0.0
        """How long one takes when there is little to catch up on."""
        self._began = self._ready = self._streak = self._rivals_until = 0.0

    def wait(self) -> None:
        """Before each attempt. A writer that comes now and then never waits."""
        now = time.monotonic()
        if now < self._ready:
            time.sleep(self._ready - now)
        elif now > self._ready + self._attempt:
            self._streak = now
        self._began = time.monotonic()

    def lost(self) -> None:
        self._losses += 1
        now = self._streak = self._ended()
        self._rivals_until = now + _RIVALS_LINGER
        # Every other time at once, when it has just caught up.
        self._rest(now, 0 if self._losses % 2 else random.uniform(0, 4))

    def won(self, after: int, size: int) -> None:
        now = self._ended()
        if 0 < self._size < after:
            self._streak, self._rivals_until = now, now + _RIVALS_LINGER
        self._losses, self._wins, self._size = 0, self._wins + 1, size
        # A writer that never loses cannot know that anyone is waiting. It leaves short gaps often,
        # and long ones, for slower rivals, now and then.
        if now - self._streak > _STREAK_SECONDS:
            self._streak = self._ready = now + min(0.1 + 4 * self._attempt, _LONGEST_WAIT)
        elif now < self._rivals_until:
            self._rest(now, random.uniform(0, _WINNERS_REST))
        else:
            self._rest(now, 0 if self._wins % _STREAK_WINS else 3)

    def _ended(self) -> float:
        now = time.monotonic()
        # It rises slowly, so that one long catch-up does not count.
        self._attempt = min(now - self._began, 1.25 * self._attempt or _LONGEST_WAIT)
        return now

    def _rest(self, now: float, attempts: float) -> None:
        self._ready = now + min(attempts * self._attempt, _LONGEST_WAIT)
