"""Pools of workers that run jobs, on this machine's cores or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import NamedTuple

from heldout.errors import BadInput, StoreFailed
from heldout.running.attempts import ArmRunConfig, require_arm_can_start


class WorkerPool(NamedTuple):
    executor: Executor
    width: Callable[[], int]
    """A function that returns how many jobs can run at once."""
    prepare: Callable[[ArmRunConfig], None]
    stop: Event | None
    """The event that stops running jobs. None on a cluster, whose jobs run on and are discarded."""


def count_cpu_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def start_thread_pool(jobs: int | None) -> Iterator[WorkerPool]:
    # Threads are enough, since the work is done in the arms' processes.
    if jobs is not None and jobs < 1:
        raise BadInput("bad_value", f"There cannot be {jobs} jobs.", "Give 1 or more.")
    width, stop = jobs or count_cpu_cores(), Event()
    with ThreadPoolExecutor(width) as pool:
        try:
            yield WorkerPool(pool, lambda: width, require_arm_can_start, stop)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


@contextmanager
def connect_dask_cluster(address: str, jobs: int | None) -> Iterator[WorkerPool]:
    try:
        from distributed import Client
    except ImportError:
        advice = "Add it, here and on the workers: pip install 'heldout[dask]'"
        raise BadInput("missing_extra", "Dask is not installed.", advice) from None
    try:
        client = Client(address, set_as_default=False, timeout="10s")
    except (OSError, ValueError):
        raise _make_dask_unavailable_error(address, "does not answer") from None

    def width() -> int:
        try:
            threads: int = sum(client.nthreads().values())
            return min(jobs or threads, threads)
        except OSError:
            return 0

    def prepare_all(setting: ArmRunConfig) -> None:
        if not width():
            raise _make_dask_unavailable_error(address, "has no worker")
        client.run(require_arm_can_start, setting)

    with client:
        # A job is not a pure function, and must never be answered from another's result.
        yield WorkerPool(client.get_executor(pure=False), width, prepare_all, None)


def _make_dask_unavailable_error(address: str, how: str) -> StoreFailed:
    message = f"The Dask scheduler {address} {how}."
    return StoreFailed("no_cluster", message, "Start it, or its workers.")
