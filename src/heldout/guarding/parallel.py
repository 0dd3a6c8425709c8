"""Running batches of work on several cores, where that is safe and worth starting processes."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

WorkerBatchT = TypeVar("WorkerBatchT")
WorkerResultT = TypeVar("WorkerResultT")

_MIN_BATCHES_TO_PARALLELIZE = 4
_MAX_WORKER_PROCESSES = 8
_forked_worker_functions: list[Callable[[Any], Any]] = []


def map_in_parallel(
    work: Callable[[WorkerBatchT], WorkerResultT], batches: list[WorkerBatchT], shareable: bool
) -> Iterator[WorkerResultT]:
    # Only a fork starts quickly enough, and it is safe only on Linux and with no other thread.
    workers = 1
    if sys.platform == "linux" and threading.active_count() == 1:
        workers = min(len(os.sched_getaffinity(0)), _MAX_WORKER_PROCESSES)
    if not shareable or workers < 2 or len(batches) < _MIN_BATCHES_TO_PARALLELIZE:
        yield from map(work, batches)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("fork"), _forked_worker_functions.append, (work,)) as pool:
        yield from pool.map(_process_batch_in_forked_worker, batches)


def _process_batch_in_forked_worker(batch: object) -> Any:
    return _forked_worker_functions[-1](batch)
