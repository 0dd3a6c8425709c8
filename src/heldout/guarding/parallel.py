"""Running batches of work on several cores, where that is safe and worth starting processes."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

BatchT = TypeVar("BatchT")
ResultT = TypeVar("ResultT")

_MIN_PARALLEL_BATCHES = 4
_MAX_WORKERS = 8
_worker_jobs: list[Callable[[Any], Any]] = []


def map_in_parallel(
    work: Callable[[BatchT], ResultT], batches: list[BatchT], shareable: bool
) -> Iterator[ResultT]:
    # Only a fork starts quickly enough, and it is safe only on Linux and with no other thread.
    workers = 1
    if sys.platform == "linux" and threading.active_count() == 1:
        workers = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    if not shareable or workers < 2 or len(batches) < _MIN_PARALLEL_BATCHES:
        yield from map(work, batches)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("fork"), _worker_jobs.append, (work,)) as pool:
        yield from pool.map(_run_worker_batch, batches)


def _run_worker_batch(batch: object) -> Any:
    return _worker_jobs[-1](batch)
