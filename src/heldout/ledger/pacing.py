"""When to try for the next position, so that busy writers neither starve nor trample each other.

Left alone, the last winner wins again, since the others must first read what it wrote.
"""

import random
import time

_MOST_RIVALS = 64
_LONGEST_WAIT = 1.0
_STREAK_SECONDS = 2.0


class Pace:
    def __init__(self) -> None:
        self._rivals = 0.0
        """An estimate, which a loss doubles and a win wears down."""
        self._losses = 0
        self._attempt = 0.0
        """How long one takes."""
        self._began = self._ready = self._streak = 0.0

    def wait(self) -> None:
        """Before each attempt. A writer that is alone, or that comes now and then, never waits."""
        now = time.monotonic()
        if now < self._ready:
            time.sleep(self._ready - now)
        elif now > self._ready + self._attempt:
            self._streak = now
        self._began = time.monotonic()

    def lost(self) -> None:
        self._losses += 1
        self._rivals = min(max(2 * self._rivals, 2), _MOST_RIVALS)
        # Whoever has lost most comes back soonest.
        self._streak = self._rest(self._rivals / self._losses)

    def won(self) -> None:
        self._losses = 0
        self._rivals = 0.7 * self._rivals if self._rivals > 1 else 0
        now = self._rest(self._rivals)
        # A writer that never loses cannot know that anyone is waiting.
        if now - self._streak > _STREAK_SECONDS:
            self._streak = self._ready = now + min(0.1 + 4 * self._attempt, _LONGEST_WAIT)

    def _rest(self, attempts: float) -> float:
        now = time.monotonic()
        self._attempt = (now - self._began + (self._attempt or now - self._began)) / 2
        self._ready = now + random.uniform(0, min(attempts * self._attempt, _LONGEST_WAIT))
        return now
