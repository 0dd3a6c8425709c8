"""Long work says how far it is. Nobody listens unless a caller asks to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int | None], None]
"""Takes what is being done, how much is done, and the total where that is known."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(work: str, done: int = 0, total: int | None = None) -> None:
    if listener := _listener.get():
        listener(work, done, total)


@contextmanager
def on_progress(listener: Listener) -> Iterator[None]:
    """Send the progress of everything inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
