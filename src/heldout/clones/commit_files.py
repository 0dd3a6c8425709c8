"""A commit's files, and nothing else of a repository.

`git archive` and a checkout would drop files, write the commit's id into them and run filters.
Trees are read through `cat-file --batch` like blobs, so that every object is held to its id.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from heldout.clones.clone import Clone, Entry, entries_in, is_unsafe
from heldout.errors import BadInput, Insufficient
from heldout.files.repository_paths import file_path

MOST_FILES, MOST_BYTES, _DEEPEST = 500_000, 4 << 30, 100
_LONGEST_PATH = 3000
LONG_AGO = 946_684_800
"""2000-01-01. Some tools that pack files refuse a time before 1980."""


class Trees:
    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._folders: dict[str, list[Entry]] = {}
        self._totals: dict[str, tuple[int, int, int]] = {}
        self._sizes: dict[str, int] = {}

    def check(self, head: str | None, base: str | None) -> None:
        """Refuse now what `lay_out` would. It reads no file, and each shared folder once."""
        for commit in filter(None, (head, base)):
            files, size, longest = self._total(self._root(commit), 0)
            if longest > _LONGEST_PATH:
                raise _unusable(f"has a path of over {_LONGEST_PATH:,} bytes")
            if files > MOST_FILES or size > MOST_BYTES or (not files and commit == head):
                raise _unusable(f"has no file, over {MOST_FILES:,}, or over {MOST_BYTES >> 30} GiB")

    def paths(self, commit: str | None) -> set[str]:
        """Return the files that `lay_out` would write, once `check` has passed."""
        return set(self._paths(self._root(commit), "")) if commit else set()

    def _paths(self, tree: str, prefix: str) -> Iterator[str]:
        for entry in self._entries(tree):
            if entry.is_folder:
                yield from self._paths(entry.id, f"{prefix}{entry.path}/")
            elif entry.is_file:
                yield tree_path(prefix + entry.path)

    def lay_out(self, commit: str | None, folder: Path) -> Iterator[tuple[str, bytes]]:
        """Write a new folder, and yield each file. Links and submodules are left out."""
        folder.mkdir()
        if commit:
            yield from self._write(self._root(commit), os.fspath(folder), "")
        os.utime(folder, (LONG_AGO, LONG_AGO))

    def _write(self, tree: str, top: str, prefix: str) -> Iterator[tuple[str, bytes]]:
        for entry in self._entries(tree):
            path = f"{top}/{prefix}{entry.path}"
            try:
                if entry.is_folder:
                    os.mkdir(path)  # noqa: PTH102
                    yield from self._write(entry.id, top, f"{prefix}{entry.path}/")
                elif entry.is_file:
                    data = self._object("blob", entry.id)
                    _create(path, data, 0o755 if entry.mode.endswith("755") else 0o644)
                    yield prefix + entry.path, data
                else:
                    continue
            except FileExistsError:
                raise _unusable("has two paths that this file system takes for one") from None
            os.utime(path, (LONG_AGO, LONG_AGO))

    def _total(self, tree: str, depth: int) -> tuple[int, int, int]:
        """Its files, their bytes, and its longest path."""
        if depth > _DEEPEST:
            raise _unusable(f"has folders over {_DEEPEST} deep")
        if tree not in self._totals:
            files = size = longest = 0
            for entry in (each for each in self._entries(tree) if each.is_file or each.is_folder):
                own = (
                    (1, self._size(entry.id), 0)
                    if entry.is_file
                    else self._total(entry.id, depth + 1)
                )
                files, size = files + max(own[0], 1), size + own[1]
                longest = max(longest, len(os.fsencode(entry.path)) + 1 + own[2])
            self._totals[tree] = files, size, longest
        return self._totals[tree]

    def _size(self, blob: str) -> int:
        if blob not in self._sizes:
            self._sizes[blob] = self._clone.size(blob)
        return self._sizes[blob]

    def _root(self, commit: str) -> str:
        whole = commit if len(commit) in (40, 64) else self._clone.resolve(commit)
        header = re.match(rb"tree ([0-9a-f]+)\n", self._object("commit", whole))
        return header[1].decode() if header else ""

    def _entries(self, tree: str) -> list[Entry]:
        if tree not in self._folders:
            entries = entries_in(self._object("tree", tree), tree)
            names = [entry.path for entry in entries]
            if any("/" in n or is_unsafe(n) or len(os.fsencode(n)) > 255 for n in names):
                raise _unusable("has a path that would escape its folder, or cannot be written")
            if len(set(names)) < len(names):
                raise _unusable("has two things at one path")
            self._folders[tree] = entries
        return self._folders[tree]

    def _object(self, kind: str, name: str) -> bytes:
        data = self._clone.blob(name)
        hashed = hashlib.new("sha1" if len(name) == 40 else "sha256", usedforsecurity=False)
        hashed.update(f"{kind} {len(data)}\0".encode())
        hashed.update(data)
        if hashed.hexdigest() != name:
            message = (
                f"{self._clone.folder} has an object that is not the {kind} that its id names."
            )
            raise BadInput("damaged_clone", message, "Clone it again.")
        return data


def tree_path(path: str) -> str:
    """Spell a file's path as a report's is spelt. A name that is not UTF-8 is in no report."""
    return (
        path
        if path.isascii() and "\\" not in path
        else file_path(path.encode(errors="replace").decode())
    )


def _create(path: str, data: bytes, mode: int) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)


def _unusable(cause: str) -> Insufficient:
    return Insufficient(
        "unusable_tree",
        f"A commit {cause}.",
        "Withdraw the population, and freeze it again without that input.",
    )
