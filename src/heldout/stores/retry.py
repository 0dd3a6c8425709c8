"""Timeouts and backoff for requests to a remote store."""

import os
import random
import time

from heldout import progress
from heldout.errors import BadInput, StoreFailed

STORE_TIMEOUT_ENV_VAR = "HELDOUT_STORE_TIMEOUT"
_MAX_FIRST_CONNECTION_TRIES = 3


def get_retry_time_limit_seconds() -> float:
    given = os.environ.get(STORE_TIMEOUT_ENV_VAR) or "30"
    if not given.replace(".", "", 1).isdecimal() or not 0 < float(given) <= 86400:
        raise BadInput("bad_value", f'{STORE_TIMEOUT_ENV_VAR} is "{given}".', "Give a number of seconds.")
    return float(given)


def get_store_reply_timeout_seconds() -> float:
    """Return the seconds after which a reply that has not begun counts as lost."""
    return get_retry_time_limit_seconds() / 3


class ExponentialRetryBackoff:
    """Exponential backoff with full jitter between the tries of one request."""

    def __init__(self) -> None:
        self._tries = 0
        self._deadline = 0.0

    def wait_to_retry(self, *, is_known: bool = True) -> bool:
        """Sleep before the next try and return True, or return False if it is time to give up."""
        self._tries += 1
        limit = get_retry_time_limit_seconds()
        self._deadline = self._deadline or time.monotonic() + limit
        left = self._deadline - time.monotonic()
        # A server that has never answered is most likely mistyped.
        if left <= 0 or (not is_known and self._tries >= _MAX_FIRST_CONNECTION_TRIES):
            return False
        progress.report("Waiting for the store", int(limit - left), int(limit))
        time.sleep(min(left, random.uniform(0, 0.02 * 2 ** min(self._tries, 6))))
        return True


def make_write_outcome_unknown_error(failure: StoreFailed) -> StoreFailed:
    return StoreFailed(
        "outcome_unknown",
        f"Whether the write was recorded is unknown. {failure.message}",
        "When the store answers again, look at `heldout log`. A command that was given an "
        "--idempotency-key can simply be repeated.",
    )


def get_error_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")
