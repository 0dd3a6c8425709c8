"""Finding the content that a Git LFS pointer stands for, without running git-lfs or any filter.

The format is in https://github.com/git-lfs/git-lfs/blob/main/docs/spec.md.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from heldout.clones import git
from heldout.errors import BadInput

MAX_LFS_POINTER_BYTES = 1024
_LFS_POINTER_PATTERN = re.compile(
    rb"\s*version https?://(?:git-lfs\.github\.com/spec/v1|hawser\.github\.com/spec/v1"
    rb"|git-media\.io/v/2)\s+(?P<extensions>(?:ext-\S+ \S+\s+)*)"
    rb"oid sha256:(?P<sha256>[0-9a-f]{64})\s+size [0-9]+\s*"
)


class LfsPointer(NamedTuple):
    sha256: str
    is_transformed: bool
    """Whether an extension compressed or encrypted the content before it was stored."""


def parse_lfs_pointer(data: bytes) -> LfsPointer | None:
    found = _LFS_POINTER_PATTERN.fullmatch(data)
    return LfsPointer(found["sha256"].decode(), bool(found["extensions"])) if found else None


def is_lfs_filter_unset(folder: Path, path: str) -> bool:
    """Return whether .gitattributes says, by `-filter`, that a file is not a Git LFS pointer."""
    try:
        return git.run_git(folder, "check-attr", "-z", "filter", "--", path)[0].endswith(b"\0unset\0")
    except BadInput:
        return False


def find_lfs_objects_folder(folder: Path) -> Path | None:
    try:
        common, _ = git.run_git(folder, "rev-parse", "--git-common-dir")
        chosen, _ = git.run_git(folder, "config", "--get", "lfs.storage")
    except BadInput:
        return None
    common, chosen = common.removesuffix(b"\n"), chosen.removesuffix(b"\n")
    return folder / os.fsdecode(common) / os.fsdecode(chosen or b"lfs") / "objects"
