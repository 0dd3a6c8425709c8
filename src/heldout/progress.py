"""Progress reports from long operations, sent to an optional listener."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ProgressListener = Callable[[str, int, int | None], None]
"""A progress callback that takes the work's name, the amount done, and the total if known."""

_current_progress_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


def report(work: str, done: int = 0, total: int | None = None) -> None:
    if listener := _current_progress_listener.get():
        listener(work, done, total)


@contextmanager
def on_progress(listener: ProgressListener) -> Iterator[None]:
    """Send the progress of everything inside the block to `listener`."""
    token = _current_progress_listener.set(listener)
    try:
        yield
    finally:
        _current_progress_listener.reset(token)
