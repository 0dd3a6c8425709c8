"""Atomic file writes that survive a power cut."""

import errno
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL_FILE_PREFIX = ".partial-"


@contextmanager
def write_file_atomically(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    partial = path.with_name(PARTIAL_FILE_PREFIX + secrets.token_hex(8))
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            _fsync_file_descriptor(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    fsync_folder(path.parent)


def fsync_folder(folder: Path) -> None:
    # A new name is durable only once its folder is. Windows cannot open a folder, and need not.
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _fsync_file_descriptor(descriptor)
        finally:
            os.close(descriptor)


def _fsync_file_descriptor(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # On macOS, fsync leaves the bytes in the drive's cache. Some file systems lack this call.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
