"""Tell a file or folder from its copies, by its inode number and its birth time.

Neither is enough alone. ext4 gives a deleted file's inode to the next new file, and tools on macOS
and Windows copy birth times. The device number is left out, since it may change at any mount.
"""

import ctypes
import errno
import os
import struct
import sys
from functools import cache
from pathlib import Path
from typing import Any

# From <fcntl.h> and <linux/stat.h>. They are the same on every architecture.
_AT_FDCWD = -100
_STATX_BTIME_MASK = 0x800
_STATX_STRUCT = struct.Struct("=I76xqI164x")
"""The fields stx_mask, stx_btime.tv_sec and stx_btime.tv_nsec of `struct statx`."""


def read_inode_and_birth_time(path: Path) -> str:
    """Return a file's inode number and, where the system records it, its birth time.

    The file is never opened, because closing it would drop this process's SQLite locks on it.
    """
    status = path.stat()
    if sys.platform == "linux":
        born = _read_linux_birth_time(path)
    elif sys.platform == "win32":
        # Before Python 3.12, the creation time is only in st_ctime_ns.
        born = getattr(status, "st_birthtime_ns", status.st_ctime_ns)
    else:
        born = round(getattr(status, "st_birthtime", 0) * 1_000_000) * 1000
    # A file system that keeps no birth time may report it as 0 or -1.
    return f"{status.st_ino}@{born}" if born > 0 else str(status.st_ino)


def _read_linux_birth_time(path: Path) -> int:
    """Return a file's birth time in nanoseconds, which `os.stat` lacks, or 0 if it is unknown."""
    if not (statx := _find_libc_statx_function()):
        return 0
    result = ctypes.create_string_buffer(_STATX_STRUCT.size)
    if statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME_MASK, result):
        code = ctypes.get_errno()
        # An old kernel lacks the call, and an old container runtime forbids it.
        if code in (errno.ENOSYS, errno.EPERM):
            return 0
        raise OSError(code, os.strerror(code), str(path))
    fields, seconds, nanoseconds = _STATX_STRUCT.unpack(result.raw)
    return int(seconds * 1_000_000_000 + nanoseconds) if fields & _STATX_BTIME_MASK else 0


@cache
def _find_libc_statx_function() -> Any:
    """Return the C library's statx function, or None before glibc 2.28 and musl 1.2.5."""
    return getattr(ctypes.CDLL(None, use_errno=True), "statx", None)
