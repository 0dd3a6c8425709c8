"""Run a process under time, memory and disk limits, and kill it with all its children."""

import math
import os
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Event, Lock, Thread
from typing import NamedTuple

import psutil

from heldout.custody.runs.outcomes import ArmRunEndReason
from heldout.running.sandbox import SANDBOX_WRITABLE_DIR_NAMES, SubprocessLaunchSpec

MAX_PROCESSES, MAX_DISK_BYTES = 512, 4 << 30
_POLL_SECONDS, _POLLS_PER_DISK_CHECK = 0.05, 10
_MAX_SUSPEND_SECONDS, _MAX_FOLDER_DEPTH = 2.5, 200


class SubprocessResult(NamedTuple):
    code: int
    overrun: ArmRunEndReason | None
    seconds: float
    memory: int
    """The peak memory use, in bytes."""


class _ProcessTreeCache:
    """A cache of each process's children, shared by all the running arms."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._children: dict[int, list[psutil.Process]] = {}
        self._good_until = 0.0

    def find_descendant_processes(self, pids: list[int]) -> set[psutil.Process]:
        with self._lock:
            if (now := time.monotonic()) > self._good_until:
                self._children = defaultdict(list)
                for process in psutil.process_iter():
                    with suppress(psutil.Error):
                        self._children[process.ppid()].append(process)
                self._good_until = now + max(_POLL_SECONDS, 10 * (time.monotonic() - now))
            found, queue = set[psutil.Process](), list(pids)
            for pid in queue:
                fresh = set(self._children.get(pid, ())) - found
                found |= fresh
                queue += (child.pid for child in fresh)
            return found


_SHARED_PROCESS_TREE_CACHE = _ProcessTreeCache()


def run_process_with_limits(
    launch: SubprocessLaunchSpec, scratch: Path, seconds: int, memory: int, stop: Event
) -> SubprocessResult:
    """Run a command under limits, with files in `scratch` as its stdin, stdout and stderr."""
    given = scratch / "stdin" if (scratch / "stdin").exists() else Path(os.devnull)
    with given.open("rb") as source, (scratch / "stdout").open("wb") as out, (scratch / "stderr").open("wb") as err:
        began = time.monotonic()
        process = subprocess.Popen(
            launch.arguments,
            stdin=source,
            stdout=out,
            stderr=err,
            cwd=launch.folder,
            env=launch.environment,
            start_new_session=True,
        )
    guard = _ResourceWatchdog(process.pid, scratch, began + seconds, memory, stop)
    guard.start()
    try:
        _wait_for_process_exit(process.pid)
    finally:
        elapsed = time.monotonic() - began
        guard.over.set()
        guard.join()
        guard.kill_watched_process_tree()
        process.wait()
    return SubprocessResult(process.returncode, guard.overrun, elapsed, guard.peak)


def _wait_for_process_exit(pid: int) -> None:
    """Wait for a process to exit without reaping it, so that its id cannot be reused yet."""
    if hasattr(os, "waitid"):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        return
    # macOS has no waitid before Python 3.13.
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS / 10)


class _ResourceWatchdog(Thread):
    def __init__(self, pid: int, scratch: Path, deadline: float, memory: int, stop: Event) -> None:
        super().__init__(daemon=True)
        self._pid, self._scratch, self._deadline, self._memory = pid, scratch, deadline, memory
        self._stopping, self.over = stop, Event()
        self._family: set[psutil.Process] = set()
        self._polls = self.peak = 0
        self.overrun: ArmRunEndReason | None = None

    def run(self) -> None:
        clock = _read_clock_minus_thread_cpu()
        while not self.overrun:
            is_over = self.over.wait(_POLL_SECONDS)
            try:
                overrun = None if is_over else self._find_exceeded_resource_limit()
            except Exception:
                overrun = "runner_fault"
            before, clock = clock, _read_clock_minus_thread_cpu()
            # While this process was suspended, the arm was neither timed nor watched.
            self.overrun = "inputs_left" if clock - before > _MAX_SUSPEND_SECONDS else overrun
            if is_over and not self.overrun:
                return
        self.kill_watched_process_tree()

    def kill_watched_process_tree(self) -> None:
        # In the sandbox, killing the first process kills all. Outside it, some may escape.
        with suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)
        for process in self._family:
            with suppress(psutil.Error):
                process.kill()

    def _find_exceeded_resource_limit(self) -> ArmRunEndReason | None:
        self._polls += 1
        # Those seen before are kept, since one whose parent has gone is nobody's child.
        known = {process for process in self._family if process.is_running()}
        with suppress(psutil.Error):
            known.add(psutil.Process(self._pid))
        self._family = known | _SHARED_PROCESS_TREE_CACHE.find_descendant_processes([process.pid for process in known])
        if self._stopping.is_set():
            return "inputs_left"
        if time.monotonic() > self._deadline:
            return "time_limit"
        if len(self._family) > MAX_PROCESSES:
            return "process_limit"
        used = self._measure_process_tree_memory(exactly=False)
        # The quick sum counts shared pages once for each process.
        used = self._measure_process_tree_memory(exactly=True) if used > self._memory else used
        self.peak = max(self.peak, used)
        if used > self._memory:
            return "memory_limit"
        is_full = (
            not self._polls % _POLLS_PER_DISK_CHECK and _measure_scratch_disk_bytes(self._scratch) > MAX_DISK_BYTES
        )
        return "disk_limit" if is_full else None

    def _measure_process_tree_memory(self, *, exactly: bool) -> int:
        total = 0
        for process in self._family:
            with suppress(psutil.Error):
                usage = process.memory_full_info() if exactly else process.memory_info()
                total += getattr(usage, "pss", usage.rss)
        return total


def _read_clock_minus_thread_cpu() -> float:
    """Read a clock that excludes this thread's CPU time, so slow work is not taken for a pause."""
    return time.monotonic() - time.thread_time()


def _measure_scratch_disk_bytes(scratch: Path) -> float:
    """Return the bytes that the arm has written to disk, or infinity if folders nest too deep."""
    total, queue = 0, [(os.fspath(scratch / name), 0) for name in SANDBOX_WRITABLE_DIR_NAMES]
    for folder, depth in queue:
        if depth > _MAX_FOLDER_DEPTH or len(folder) > 3500:
            return math.inf
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                total += entry.stat(follow_symlinks=False).st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    queue.append((entry.path, depth + 1))
    return total + sum((scratch / name).stat().st_size for name in ("stdout", "stderr"))
