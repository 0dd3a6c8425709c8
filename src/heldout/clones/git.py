"""Running git, without letting a repository start a program or reach the network."""

import os
import subprocess
from pathlib import Path
from typing import IO

from heldout.errors import BadInput

# Reading the index would otherwise start the program that a repository names as its file monitor.
_SAFE_GIT_ARGS = "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--no-replace-objects"
# A hook gets these for its own repository, and they would mislead git in any other.
_GIT_REPO_LOCATION_ENV_VARS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_BASE_GIT_ENV = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    # A repository's protocol.<name>.allow outranks protocol.allow, and this outranks both.
    "GIT_ALLOW_PROTOCOL": "",
}
_NO_USER_GIT_CONFIG_ENV = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    # Empty, it also keeps git from falling back on core.askPass and SSH_ASKPASS.
    "GIT_ASKPASS": "",
}
_INHERITED_GIT_ENV_VARS = ("GIT_EXEC_PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")
# Git reads the user's attributes from a default place, even with no settings.
_NO_GIT_HOOKS_OR_ATTRIBUTES_ARGS = ("-c", f"core.attributesFile={os.devnull}", "-c", f"core.hooksPath={os.devnull}")


def start_git_process(folder: Path, *arguments: str, index: str | None = None) -> subprocess.Popen[bytes]:
    environment = {k: v for k, v in os.environ.items() if k not in _GIT_REPO_LOCATION_ENV_VARS} | _BASE_GIT_ENV
    if index:
        environment["GIT_INDEX_FILE"] = index
    return _spawn_git(["-C", str(folder), *arguments], environment, subprocess.PIPE)


def start_isolated_git(
    *arguments: str, protocol: str = "", errors: int | IO[bytes] = subprocess.PIPE
) -> subprocess.Popen[bytes]:
    """Start git without the user's settings, so that it gives everyone the same answer."""
    kept = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k in _INHERITED_GIT_ENV_VARS}
    environment = kept | _BASE_GIT_ENV | _NO_USER_GIT_CONFIG_ENV | {"GIT_ALLOW_PROTOCOL": protocol}
    return _spawn_git([*_NO_GIT_HOOKS_OR_ATTRIBUTES_ARGS, *arguments], environment, errors)


def run_isolated_git(*arguments: str, protocol: str = "") -> tuple[int, bytes, str]:
    """Run git without the user's settings. Return its exit code, output and first error line."""
    with start_isolated_git(*arguments, protocol=protocol) as process:
        out, err = process.communicate()
    return process.returncode, out, find_first_git_error_line(err)


def find_first_git_error_line(printed: bytes) -> str:
    lines = printed.decode(errors="replace").strip().splitlines() or ["nothing"]
    return next((x for x in lines if x.startswith(("fatal:", "error:"))), lines[0]).rstrip(".")


def run_git(folder: Path, *arguments: str, index: str | None = None) -> tuple[bytes, str]:
    """Run git in a folder, and return its output and warnings. Exit code 1 means "none found"."""
    with start_git_process(folder, *arguments, index=index) as process:
        out, err = process.communicate()
    warnings = err.decode(errors="replace").strip()
    if process.returncode not in (0, 1):
        reason = "not_a_clone" if "not a git repository" in warnings else "git_failed"
        cause = warnings.partition("\n")[0].rstrip(".")
        raise BadInput(reason, f"{folder}: git says: {cause}.", "Fix that, and try again.")
    return out, warnings


def find_work_tree_prefix(folder: Path) -> str | None:
    """Return a folder's path in its git work tree: "" at the top, or None outside any."""
    try:
        return os.fsdecode(run_git(folder, "rev-parse", "--show-prefix")[0]).removesuffix("\n")
    except BadInput as error:
        if error.reason != "not_a_clone":
            raise
        return None


def _spawn_git(arguments: list[str], environment: dict[str, str], errors: int | IO[bytes]) -> subprocess.Popen[bytes]:
    command, pipe = ["git", *_SAFE_GIT_ARGS, *arguments], subprocess.PIPE
    try:
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, env=environment)
    except FileNotFoundError:
        raise BadInput("no_git", "This needs git, which is not on the path.", "Install it.") from None
