"""Asking git, without letting a repository run anything or reach anywhere."""

import os
import subprocess
from pathlib import Path

from heldout.errors import BadInput

# Reading the index would otherwise start the program that a repository names as its file monitor.
_GIT = ("git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--no-replace-objects")
# A hook gets these for its own repository, and they would mislead git in any other.
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


def start(folder: Path, *arguments: str, index: str | None = None) -> subprocess.Popen[bytes]:
    environment = {k: v for k, v in os.environ.items() if k not in _OF_ONE_REPOSITORY}
    environment |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    if index:
        environment["GIT_INDEX_FILE"] = index
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            [*_GIT, "-C", folder, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=environment
        )
    except FileNotFoundError:
        raise BadInput(
            "no_git", "This needs git, which is not on the path.", "Install it."
        ) from None


def run(folder: Path, *arguments: str, index: str | None = None) -> tuple[bytes, str]:
    """What git printed, and its warnings. Exit code 1 is git's way to say that it found nothing."""
    with start(folder, *arguments, index=index) as process:
        out, err = process.communicate()
    warnings = err.decode(errors="replace").strip()
    if process.returncode not in (0, 1):
        reason = "not_a_clone" if "not a git repository" in warnings else "git_failed"
        cause = warnings.partition("\n")[0].rstrip(".")
        raise BadInput(reason, f"{folder}: git says: {cause}.", "Mend that, and try again.")
    return out, warnings


def prefix_of(folder: Path) -> str | None:
    """Where a folder lies in its work tree: "" at the top, or None outside any."""
    try:
        return os.fsdecode(run(folder, "rev-parse", "--show-prefix")[0]).removesuffix("\n")
    except BadInput as error:
        if error.reason != "not_a_clone":
            raise
        return None
