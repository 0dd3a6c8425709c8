"""Temporary folders that a process locks while it lives, so that the next can clean up."""

import os
import secrets
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from heldout.errors import BadInput

SCRATCH_FOLDER_NAME_PREFIX = "input-"


def ensure_scratch_root() -> Path:
    if os.name != "posix":
        raise BadInput(
            "no_sandbox", "Arms and judges cannot be run on Windows.", "Use WSL, or for an arm, `heldout inputs`."
        )
    folder = Path(tempfile.gettempdir()).resolve() / f"heldout-runs-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if (status.st_uid, status.st_mode) != (os.getuid(), stat.S_IFDIR | 0o700):
        raise BadInput("unusable_file", f"{folder} is not private to you.", "Remove it, or set TMPDIR.")
    return folder


@contextmanager
def hold_scratch_folder(name: str | None = None) -> Iterator[Path]:
    folder = ensure_scratch_root() / (name or SCRATCH_FOLDER_NAME_PREFIX + secrets.token_hex(8))
    with ExitStack() as stack:
        # A sweep must not come between making it and locking it.
        with _lock_folder(ensure_scratch_root(), shared=True):
            folder.mkdir()
            stack.enter_context(_lock_folder(folder))
        stack.callback(_force_remove_folder, folder)
        yield folder


def is_scratch_folder_abandoned(name: str) -> bool:
    """Return whether the scratch folder exists and the process that locked it has died."""
    with suppress(OSError), _lock_folder(ensure_scratch_root() / name, shared=True, wait=False):
        return True
    return False


def remove_abandoned_scratch_folders(prefix: str) -> None:
    with _lock_folder(ensure_scratch_root()):
        dead = [
            folder for folder in ensure_scratch_root().glob(f"{prefix}*") if is_scratch_folder_abandoned(folder.name)
        ]
    for folder in dead:
        _force_remove_folder(folder)


def _force_remove_folder(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    # An arm may have made folders too deep for that, or taken away the right to empty them.
    for command in (("chmod", "-R", "u+rwx"), ("rm", "-rf")) if folder.exists() else ():
        subprocess.run([*command, "--", folder], capture_output=True, check=False)


@contextmanager
def _lock_folder(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    import fcntl

    flags = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, flags)
        yield
    finally:
        os.close(descriptor)
