"""The digests of an arm's files."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath

from heldout import progress
from heldout.custody.plans.arms import ArmFileWithDigest
from heldout.errors import BadInput
from heldout.files.file_io import translate_os_errors

_FOLDER_NAMES_NOT_HASHED = {".git", "__pycache__"}
_MAX_FILES_PER_FOLDER = 100_000


def digest_file_or_folder(path: Path, within: set[str] | None = None) -> str:
    """Return the SHA-256 of a file, or of the names and digests of everything in a folder.

    The digest of each thing in the folder, at any depth, is added to `within`.
    """
    with translate_os_errors(path):
        if not path.is_dir():
            progress.report(f"Hashing {path.name}")
            if path.exists() and not path.is_file():
                raise BadInput("unusable_file", f"{path}: this is not a file.", "Leave it out.")
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        listing = hashlib.sha256(b"folder\0")
        for child in sorted(path.iterdir(), key=lambda child: os.fsencode(child.name)):
            if child.name not in _FOLDER_NAMES_NOT_HASHED:
                child_digest = digest_file_or_folder(child, within)
                listing.update(os.fsencode(child.name) + b"\0" + child_digest.encode())
                if within is not None:
                    within.add(child_digest)
        return listing.hexdigest()


class ArmFileDigestCache:
    """The files that a plan names for one arm, each hashed once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.digests: dict[str, str] = {}
        self.within: dict[str, tuple[str, ...]] = {}

    def digest_and_cache_arm_path(self, path: str) -> str:
        if path not in self.digests:
            self.digests[path] = digest_file_or_folder(self._folder / path, inner := set[str]())
            if len(inner) > _MAX_FILES_PER_FOLDER:
                raise BadInput(
                    "too_large",
                    f"{self._folder / path} holds over {_MAX_FILES_PER_FOLDER:,} different files.",
                    "List the arm's own files, and leave out what is only installed there.",
                )
            if inner:
                self.within[path] = tuple(sorted(inner))
        return self.digests[path]


def parse_sha256(text: str) -> str | None:
    stated = re.fullmatch("(?:sha256:)?([0-9a-f]{64})", text.lower())
    return stated[1] if stated else None


def parse_digest_or_hash_path(text: str, folder: Path) -> str:
    """Return the text if it is a SHA-256, or else the digest of the file or folder at that path."""
    return parse_sha256(text) or digest_file_or_folder(folder / text)


def list_paths_left_out_of_digest(path: Path) -> Iterator[Path]:
    """Yield the relative paths in a folder that its digest ignores, such as .git."""
    for child in sorted(path.iterdir()) if path.is_dir() else ():
        if child.name in _FOLDER_NAMES_NOT_HASHED:
            yield Path(child.name)
        else:
            yield from (child.name / part for part in list_paths_left_out_of_digest(child))


def read_file_change_stamp(path: Path) -> tuple[object, ...]:
    """Return file metadata that changes whenever the path's digest could, without reading it."""
    with translate_os_errors(path):
        stat = path.stat()
        if not path.is_dir():
            return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        children = (c for c in sorted(path.iterdir()) if c.name not in _FOLDER_NAMES_NOT_HASHED)
        return tuple((child.name, read_file_change_stamp(child)) for child in children)


def digest_build_files(paths: Sequence[Path], planned: Sequence[ArmFileWithDigest]) -> list[ArmFileWithDigest]:
    """Digest a build's files, under the names that the plan has for them.

    `paths` is the files themselves, or the one folder that the plan's paths are relative to.
    """
    relative = not any(PurePosixPath(file.path).is_absolute() for file in planned)
    if len(paths) == 1 and relative:
        present = [file.path for file in planned if (paths[0] / file.path).exists()]
        if present:
            return [ArmFileWithDigest(name, digest_file_or_folder(paths[0] / name)) for name in present]
    return [ArmFileWithDigest(_match_plan_path_by_suffix(path, planned), digest_file_or_folder(path)) for path in paths]


def _match_plan_path_by_suffix(path: Path, planned: Sequence[ArmFileWithDigest]) -> str:
    """Return the path in the plan that shares the longest ending with `path`."""
    ending = path.absolute().parts[::-1]

    def count_shared_parts(file: ArmFileWithDigest) -> int:
        pairs = zip(ending, PurePosixPath(file.path).parts[::-1], strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    best = max(planned, key=count_shared_parts, default=None)
    return best.path if best and (count_shared_parts(best) or len(planned) == 1) else str(path)
