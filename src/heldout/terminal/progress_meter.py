"""Progress on standard error, for work that takes long enough to wonder about."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread

from heldout.escaping import escape_control_characters
from heldout.progress import on_progress
from heldout.terminal.text import print_lines

_PROGRESS_BAR_DELAY_SECONDS = 0.7
_PROGRESS_LOG_INTERVAL_SECONDS = 30
_progress_bar_paused_flag = Event()
_progress_bar_drawing_lock = Lock()


@contextmanager
def show_progress_bar() -> Iterator[None]:
    """Show an animated progress bar during the block, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    latest: list[tuple[str, int, int | None]] = [("Working", 0, None)]
    finished = Event()

    def listen(work: str, done: int, total: int | None) -> None:
        latest[0] = work, done, total
        _progress_bar_paused_flag.clear()

    thread = Thread(target=_run_progress_thread, args=(latest, finished), daemon=True)
    thread.start()
    try:
        with on_progress(listen):
            yield
    finally:
        finished.set()
        thread.join()


@contextmanager
def print_periodic_progress_lines() -> Iterator[None]:
    """Print a progress line now and then during the block, if standard error is no terminal."""
    if sys.stderr.isatty():
        yield
        return
    printed_at: dict[str, float] = {}

    def listen(work: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if total and (work not in printed_at or now - printed_at[work] >= _PROGRESS_LOG_INTERVAL_SECONDS):
            printed_at[work] = now
            # A log that can no longer be written is no reason to end a long run.
            with suppress(OSError):
                print_lines([f"{work}: {done:,} of {total:,}"], sys.stderr)

    with on_progress(listen):
        yield


def pause_progress_bar() -> None:
    """Hide the progress bar for a prompt, until progress is next reported."""
    _progress_bar_paused_flag.set()
    with _progress_bar_drawing_lock:
        pass


def _run_progress_thread(latest: list[tuple[str, int, int | None]], finished: Event) -> None:
    while not finished.wait(_PROGRESS_BAR_DELAY_SECONDS):
        with _progress_bar_drawing_lock:
            if not _progress_bar_paused_flag.is_set():
                _draw_progress_bar(latest, finished)


def _draw_progress_bar(latest: list[tuple[str, int, int | None]], finished: Event) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    words = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), words, BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as meter:
        task = meter.add_task("", total=None)
        while not finished.wait(0.1) and not _progress_bar_paused_flag.is_set():
            work, done, total = latest[0]
            meter.tasks[0].total = total
            meter.update(task, description=escape_control_characters(work), completed=done)
