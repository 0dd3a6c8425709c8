"""Running batches of work on several cores, where that is safe and worth starting processes."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

BatchT = TypeVar("BatchT")
ResultT = TypeVar("ResultT")

_FEWEST_BATCHES = 4
_MOST_WORKERS = 8
_work: list[Callable[[Any], Any]] = []


def spread(
    work: Callable[[BatchT], ResultT], batches: list[BatchT], shareable: bool
) -> Iterator[ResultT]:
    # Only a fork starts quickly enough, and it is safe only on Linux and with no other thread.
    workers = 1
    if sys.platform == "linux" and threading.active_count() == 1:
        workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    if not shareable or workers < 2 or len(batches) < _FEWEST_BATCHES:
        yield from map(work, batches)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("fork"), _work.append, (work,)) as pool:
        yield from pool.map(_do, batches)


def _do(batch: object) -> Any:
    return _work[-1](batch)
