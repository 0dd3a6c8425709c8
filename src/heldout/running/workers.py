"""Pools of workers that run jobs, on this machine's cores or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import NamedTuple

from heldout.errors import BadInput, StoreFailed
from heldout.running.attempts import Setting, prepare


class Workers(NamedTuple):
    executor: Executor
    width: Callable[[], int]
    """A function that returns how many jobs can run at once."""
    prepare: Callable[[Setting], None]
    stop: Event | None
    """The event that stops running jobs. None on a cluster, whose jobs run on and are discarded."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local(jobs: int | None) -> Iterator[Workers]:
    # Threads are enough, since the work is done in the arms' processes.
    if jobs is not None and jobs < 1:
        raise BadInput("bad_value", f"There cannot be {jobs} jobs.", "Give 1 or more.")
    width, stop = jobs or cores(), Event()
    with ThreadPoolExecutor(width) as pool:
        try:
            yield Workers(pool, lambda: width, prepare, stop)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


@contextmanager
def cluster(address: str, jobs: int | None) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        advice = "Add it, here and on the workers: pip install 'heldout[dask]'"
        raise BadInput("missing_extra", "Dask is not installed.", advice) from None
    try:
        client = Client(address, set_as_default=False, timeout="10s")
    except (OSError, ValueError):
        raise _unreachable(address, "does not answer") from None

    def width() -> int:
        try:
            threads: int = sum(client.nthreads().values())
            return min(jobs or threads, threads)
        except OSError:
            return 0

    def prepare_all(setting: Setting) -> None:
        if not width():
            raise _unreachable(address, "has no worker")
        client.run(prepare, setting)

    with client:
        # A job is not a pure function, and must never be answered from another's result.
        yield Workers(client.get_executor(pure=False), width, prepare_all, None)


def _unreachable(address: str, how: str) -> StoreFailed:
    message = f"The Dask scheduler {address} {how}."
    return StoreFailed("no_cluster", message, "Start it, or its workers.")
