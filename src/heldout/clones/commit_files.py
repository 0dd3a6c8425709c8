"""Writing out a commit's files, and nothing else of its repository.

`git archive` and a checkout would drop files, write the commit's id into them and run filters.
Trees are read through `cat-file --batch` like blobs, so that each is checked against its id.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from heldout.clones.clone import Clone, GitTreeEntry, is_unsafe_path, parse_git_tree_entries
from heldout.errors import BadInput, Insufficient
from heldout.files.repository_paths import normalize_repository_path

MAX_FILES, MAX_TREE_BYTES, _MAX_FOLDER_DEPTH = 500_000, 4 << 30, 100
_MAX_PATH_BYTES = 3000
FIXED_FILE_MTIME = 946_684_800
"""The time that every written file gets, 2000-01-01. Some archivers refuse a time before 1980."""


class GitCheckoutWriter:
    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._folders: dict[str, list[GitTreeEntry]] = {}
        self._totals: dict[str, tuple[int, int, int]] = {}
        self._size = cache(clone.read_git_object_size)

    def require_checkout_within_limits(self, head: str | None, base: str | None) -> None:
        """Refuse commits that could not be written out, reading no file and each tree once."""
        for commit in filter(None, (head, base)):
            files, size, longest = self._measure_git_tree_size(self._find_commit_root_tree_id(commit), 0)
            if longest > _MAX_PATH_BYTES:
                raise _make_unusable_git_tree_error(f"has a path of over {_MAX_PATH_BYTES:,} bytes")
            if files > MAX_FILES or size > MAX_TREE_BYTES or (not files and commit == head):
                raise _make_unusable_git_tree_error(
                    f"is empty, or has over {MAX_FILES:,} files or {MAX_TREE_BYTES >> 30} GiB"
                )

    def list_commit_file_paths(self, commit: str | None) -> set[str]:
        """Return the paths of a commit's files. Call `require_checkout_within_limits` first."""
        return set(self._walk_git_tree_paths(self._find_commit_root_tree_id(commit), "")) if commit else set()

    def _walk_git_tree_paths(self, tree: str, prefix: str) -> Iterator[str]:
        for entry in self._read_safe_git_tree_entries(tree):
            if entry.is_folder:
                yield from self._walk_git_tree_paths(entry.id, f"{prefix}{entry.path}/")
            elif entry.is_file:
                yield normalize_git_tree_path(prefix + entry.path)

    def check_out_commit_files(self, commit: str | None, folder: Path) -> Iterator[tuple[str, bytes]]:
        """Write a commit's regular files to a new folder, and yield each path and its bytes."""
        folder.mkdir()
        if commit:
            yield from self._check_out_git_tree(self._find_commit_root_tree_id(commit), os.fspath(folder), "")
        os.utime(folder, (FIXED_FILE_MTIME, FIXED_FILE_MTIME))

    def _check_out_git_tree(self, tree: str, top: str, prefix: str) -> Iterator[tuple[str, bytes]]:
        for entry in self._read_safe_git_tree_entries(tree):
            path = f"{top}/{prefix}{entry.path}"
            try:
                if entry.is_folder:
                    os.mkdir(path)  # noqa: PTH102
                    yield from self._check_out_git_tree(entry.id, top, f"{prefix}{entry.path}/")
                elif entry.is_file:
                    data = self._read_verified_git_object("blob", entry.id)
                    _write_new_file_with_mode(path, data, 0o755 if entry.mode.endswith("755") else 0o644)
                    yield prefix + entry.path, data
                else:
                    continue
            except FileExistsError:
                raise _make_unusable_git_tree_error("has two paths that collide on this file system") from None
            os.utime(path, (FIXED_FILE_MTIME, FIXED_FILE_MTIME))

    def _measure_git_tree_size(self, tree: str, depth: int) -> tuple[int, int, int]:
        """Return a tree's number of files, their total bytes, and its longest path's length."""
        if depth > _MAX_FOLDER_DEPTH:
            raise _make_unusable_git_tree_error(f"has folders over {_MAX_FOLDER_DEPTH} deep")
        if tree not in self._totals:
            files = size = longest = 0
            for entry in self._read_safe_git_tree_entries(tree):
                if entry.is_file:
                    its_files, its_size, below = 1, self._size(entry.id), 0
                elif entry.is_folder:
                    its_files, its_size, below = self._measure_git_tree_size(entry.id, depth + 1)
                else:
                    continue
                files, size = files + max(its_files, 1), size + its_size
                longest = max(longest, len(os.fsencode(entry.path)) + 1 + below)
            self._totals[tree] = files, size, longest
        return self._totals[tree]

    def _find_commit_root_tree_id(self, commit: str) -> str:
        whole = commit if len(commit) in (40, 64) else self._clone.resolve_git_commit_id(commit)
        header = re.match(rb"tree ([0-9a-f]+)\n", self._read_verified_git_object("commit", whole))
        return header[1].decode() if header else ""

    def _read_safe_git_tree_entries(self, tree: str) -> list[GitTreeEntry]:
        if tree not in self._folders:
            entries = parse_git_tree_entries(self._read_verified_git_object("tree", tree), tree)
            names = [entry.path for entry in entries]
            if any("/" in n or is_unsafe_path(n) or len(os.fsencode(n)) > 255 for n in names):
                raise _make_unusable_git_tree_error("has a path that would escape its folder, or cannot be written")
            if len(set(names)) < len(names):
                raise _make_unusable_git_tree_error("has two entries with the same path")
            self._folders[tree] = entries
        return self._folders[tree]

    def _read_verified_git_object(self, kind: str, name: str) -> bytes:
        data = self._clone.read_git_object(name)
        hashed = hashlib.new("sha1" if len(name) == 40 else "sha256", usedforsecurity=False)
        hashed.update(f"{kind} {len(data)}\0".encode())
        hashed.update(data)
        if hashed.hexdigest() != name:
            message = f"{self._clone.folder} has a {kind} whose content does not match its id."
            raise BadInput("damaged_clone", message, "Clone it again.")
        return data


def normalize_git_tree_path(path: str) -> str:
    """Normalize a git path to match a report's. A name that is not UTF-8 matches no report."""
    if path.isascii() and "\\" not in path:
        return path
    return normalize_repository_path(path.encode(errors="replace").decode())


def _write_new_file_with_mode(path: str, data: bytes, mode: int) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)


def _make_unusable_git_tree_error(cause: str) -> Insufficient:
    return Insufficient(
        "unusable_tree", f"A commit {cause}.", "Withdraw the population, and freeze it again without that input."
    )
