"""The digests of an arm's files."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath

from heldout import progress
from heldout.custody.plans.arms import ArmFile
from heldout.errors import BadInput
from heldout.files.file_io import file_errors

_NOT_OF_THE_BUILD = {".git", "__pycache__"}
_MOST_WITHIN = 100_000


def digest_of(path: Path, within: set[str] | None = None) -> str:
    """A file's SHA-256. A folder's covers the name and digest of everything in it.

    `within` gets each of those digests, at any depth.
    """
    with file_errors(path):
        if not path.is_dir():
            progress.report(f"Hashing {path.name}")
            if path.exists() and not path.is_file():
                raise BadInput("unusable_file", f"{path}: this is not a file.", "Leave it out.")
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        listing = hashlib.sha256(b"folder\0")
        for child in sorted(path.iterdir(), key=lambda child: os.fsencode(child.name)):
            if child.name not in _NOT_OF_THE_BUILD:
                own = digest_of(child, within)
                listing.update(os.fsencode(child.name) + b"\0" + own.encode())
                if within is not None:
                    within.add(own)
        return listing.hexdigest()


class Build:
    """The files that a plan names for one arm, each hashed once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.digests: dict[str, str] = {}
        self.within: dict[str, tuple[str, ...]] = {}

    def add(self, path: str) -> str:
        if path not in self.digests:
            self.digests[path] = digest_of(self._folder / path, inner := set[str]())
            if len(inner) > _MOST_WITHIN:
                raise BadInput(
                    "too_large",
                    f"{self._folder / path} holds over {_MOST_WITHIN:,} different files.",
                    "List the arm's own files, and leave out what is only installed there.",
                )
            if inner:
                self.within[path] = tuple(sorted(inner))
        return self.digests[path]


def stated_digest(text: str) -> str | None:
    stated = re.fullmatch("(?:sha256:)?([0-9a-f]{64})", text.lower())
    return stated[1] if stated else None


def digest_named(text: str, folder: Path) -> str:
    """A SHA-256 as it is written, or that of the file or folder at this path."""
    return stated_digest(text) or digest_of(folder / text)


def undigested(path: Path) -> Iterator[Path]:
    """What `digest_of` passes over in a folder, relative to it."""
    for child in sorted(path.iterdir()) if path.is_dir() else ():
        if child.name in _NOT_OF_THE_BUILD:
            yield Path(child.name)
        else:
            yield from (child.name / part for part in undigested(child))


def stamp_of(path: Path) -> tuple[object, ...]:
    """Changes whenever `digest_of` could, and costs no reading."""
    with file_errors(path):
        facts = path.stat()
        if not path.is_dir():
            return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
        children = (c for c in sorted(path.iterdir()) if c.name not in _NOT_OF_THE_BUILD)
        return tuple((child.name, stamp_of(child)) for child in children)


def build_at(paths: Sequence[Path], planned: Sequence[ArmFile]) -> list[ArmFile]:
    """A build's files under the plan's names for them.

    `paths` is the files themselves, or the one folder that the plan's paths are relative to.
    """
    relative = not any(PurePosixPath(file.path).is_absolute() for file in planned)
    if len(paths) == 1 and relative and any((paths[0] / file.path).exists() for file in planned):
        present = [file.path for file in planned if (paths[0] / file.path).exists()]
        return [ArmFile(name, digest_of(paths[0] / name)) for name in present]
    return [ArmFile(_planned_name(path, planned), digest_of(path)) for path in paths]


def _planned_name(path: Path, planned: Sequence[ArmFile]) -> str:
    """The planned path that shares the longest ending with `path`."""
    ending = path.absolute().parts[::-1]

    def shared(file: ArmFile) -> int:
        pairs = zip(ending, PurePosixPath(file.path).parts[::-1], strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    best = max(planned, key=shared, default=None)
    return best.path if best and (shared(best) or len(planned) == 1) else str(path)
