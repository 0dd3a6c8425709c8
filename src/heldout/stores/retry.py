"""How long to keep trying a server, and what to say when that runs out."""

import os
import random
import time

from heldout import progress
from heldout.errors import BadInput, StoreFailed

SETTING = "HELDOUT_STORE_TIMEOUT"
_FIRST_CONTACT_TRIES = 3


def patience_seconds() -> float:
    given = os.environ.get(SETTING) or "30"
    if not given.replace(".", "", 1).isdecimal() or not 0 < float(given) <= 86400:
        raise BadInput("bad_value", f'{SETTING} is "{given}".', "Give a number of seconds.")
    return float(given)


def silence_seconds() -> float:
    """A reply that has not begun after this long is taken for lost."""
    return patience_seconds() / 3


class Backoff:
    """The waits between the tries of one request: exponential, with full jitter."""

    def __init__(self) -> None:
        self._tries = 0
        self._deadline = 0.0

    def again(self, *, is_known: bool = True) -> bool:
        """Wait, and say whether to try again. A server never reached is most likely mistyped."""
        self._tries += 1
        self._deadline = self._deadline or time.monotonic() + patience_seconds()
        left = self._deadline - time.monotonic()
        if left <= 0 or (not is_known and self._tries >= _FIRST_CONTACT_TRIES):
            return False
        progress.report(
            "Waiting for the store", int(patience_seconds() - left), int(patience_seconds())
        )
        time.sleep(min(left, random.uniform(0, 0.02 * 2 ** min(self._tries, 6))))
        return True


def outcome_unknown(failure: StoreFailed) -> StoreFailed:
    return StoreFailed(
        "outcome_unknown",
        f"Whether the write was recorded is unknown. {failure.message}",
        "When the store answers again, look at `heldout log`. A command that was given an "
        "--idempotency-key can simply be repeated.",
    )
