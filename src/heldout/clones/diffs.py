"""Which files differ between two commits, and which lines between two texts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heldout.clones.clone import Clone, GitTreeEntry, decode_git_path

MAX_DIFF_FILE_BYTES = 1024 * 1024

_RAW_DIFF_ARGS = ("--raw", "-z", "--no-abbrev")
# Stated, since their defaults differ between versions of git.
_RENAME_DIFF_ARGS = ("--name-status", "--diff-filter=R", "--find-renames=50%", "-l1000")
_GIT_DIFF_PATCH_ARGS = ("--patch", "--unified=0", "--text", "--diff-algorithm=myers", "--indent-heuristic")
_HUNK_HEADER_PATTERN = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class ChangedFile(NamedTuple):
    old: GitTreeEntry | None
    new: GitTreeEntry | None

    @property
    def changed_file_path(self) -> str:
        side = self.new or self.old
        assert side
        return side.path


class DiffHunk(NamedTuple):
    """The indexes of changed lines on each side of a diff. An empty range starts after its gap."""

    old: range
    new: range


def list_changed_files(clone: Clone, before: str, after: str) -> list[ChangedFile]:
    listing = clone.scratch.diff_git_trees(
        clone.read_commit_tree_id(before), clone.read_commit_tree_id(after), *_RAW_DIFF_ARGS
    )
    fields, files = listing.split(b"\0")[:-1], []
    for head, path in zip(fields[::2], map(decode_git_path, fields[1::2]), strict=True):
        old_mode, new_mode, old_id, new_id, status = head[1:].decode().split()
        old, new = GitTreeEntry(path, old_mode, old_id), GitTreeEntry(path, new_mode, new_id)
        files.append(ChangedFile(None if status == "A" else old, None if status == "D" else new))
    renames = _find_renamed_files(clone, files)
    gone = {index for rename in renames for index in rename}
    kept = [file for index, file in enumerate(files) if index not in gone]
    return kept + [ChangedFile(files[old].old, files[new].new) for old, new in renames]


def is_small_enough_to_diff(clone: Clone, entry: GitTreeEntry) -> bool:
    return clone.has_git_object(entry.id) and clone.read_git_object_size(entry.id) <= MAX_DIFF_FILE_BYTES


def split_lines_like_git(text: bytes) -> list[bytes]:
    """Split a file into lines as git does. Line ends are dropped, so changing them is no change."""
    lines = text.replace(b"\r\n", b"\n").split(b"\n")
    return lines if lines[-1] else lines[:-1]


def compute_diff_hunks(clone: Clone, old: list[bytes], new: list[bytes]) -> list[DiffHunk]:
    if old == new:
        return []
    if not old or not new:
        return [DiffHunk(range(len(old)), range(len(new)))]
    scratch = clone.scratch
    with (
        scratch.write_one_file_git_tree(b"\n".join([*old, b""])) as old_tree,
        scratch.write_one_file_git_tree(b"\n".join([*new, b""])) as new_tree,
    ):
        patch = scratch.diff_git_trees(old_tree, new_tree, *_GIT_DIFF_PATCH_ARGS)
    headers = _HUNK_HEADER_PATTERN.findall(patch)
    return [DiffHunk(_parse_hunk_range(*h[:2]), _parse_hunk_range(*h[2:])) for h in headers]


def pair_old_and_new_line_indexes(changes: list[DiffHunk], old_length: int) -> Iterator[tuple[int | None, int | None]]:
    """Yield each line's old and new index, in patch order. A changed line has None on one side."""
    old = new = 0
    for hunk in changes:
        yield from zip(range(old, hunk.old.start), range(new, hunk.new.start), strict=True)
        yield from ((index, None) for index in hunk.old)
        yield from ((None, index) for index in hunk.new)
        old, new = hunk.old.stop, hunk.new.stop
    yield from ((index, index - old + new) for index in range(old, old_length))


def _find_renamed_files(clone: Clone, files: list[ChangedFile]) -> list[tuple[int, int]]:
    """Return the indexes of each deleted file and the added file that it was renamed to."""
    deleted = {str(i): file.old for i, file in enumerate(files) if file.old and not file.new}
    added = {str(i): file.new for i, file in enumerate(files) if file.new and not file.old}
    if not deleted or not added:
        return []
    # Left to itself, git would read every added or deleted file, however big.
    old, new = (
        {i: entry.id for i, entry in side.items() if entry.is_file and is_small_enough_to_diff(clone, entry)}
        for side in (deleted, added)
    )
    with clone.scratch.write_temp_git_tree(old) as old_tree, clone.scratch.write_temp_git_tree(new) as new_tree:
        rows = clone.scratch.diff_git_trees(old_tree, new_tree, *_RENAME_DIFF_ARGS).splitlines()
    return [(int(source), int(target)) for _, source, target in map(bytes.split, rows)]


def _parse_hunk_range(line: bytes, count: bytes) -> range:
    length = int(count or 1)
    start = int(line) - 1 if length else int(line)
    return range(start, start + length)
