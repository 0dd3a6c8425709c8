"""Formatting a fix as a unified diff for a reviewer, with each changed function shown whole."""

from collections.abc import Iterator
from itertools import groupby

from heldout.clones.clone import Clone, GitTreeEntry
from heldout.clones.diffs import (
    ChangedFile,
    compute_diff_hunks,
    is_small_enough_to_diff,
    list_changed_files,
    pair_old_and_new_line_indexes,
    split_lines_like_git,
)
from heldout.curation.derivation.fixes import SecurityFixChanges
from heldout.curation.derivation.sites import FunctionLocation
from heldout.curation.derivation.source_files import read_source_file
from heldout.errors import format_count
from heldout.escaping import escape_control_characters

MAX_PATCH_CHARS = 60_000
_CONTEXT_LINES, _MAX_LINE_CHARS = 3, 2000


def format_fix_as_unified_diff(clone: Clone, fix: SecurityFixChanges, max_chars: int = MAX_PATCH_CHARS) -> str:
    """Return a fix's unified diff, cut off with a notice after `max_chars` characters."""
    files = sorted(
        list_changed_files(clone, fix.before, fix.after), key=lambda f: _rank_file_for_diff_order(clone, fix, f)
    )
    patch = ""
    for done, file in enumerate(files):
        for line in map(escape_and_truncate_line, _format_file_diff(clone, fix, file)):
            if len(patch) + len(line) + 1 > max_chars:
                rest, commits = format_count(len(files) - done, "file"), f"{fix.before} {fix.after}"
                return f"{patch}[Cut, with {rest} to go. See: git diff {commits}]\n"
            patch += f"{line}\n"
    return patch


def _rank_file_for_diff_order(clone: Clone, fix: SecurityFixChanges, file: ChangedFile) -> tuple[int, str]:
    if _get_function_line_indexes(file.old, fix.vulnerable) or _get_function_line_indexes(file.new, fix.fixed):
        return 0, file.changed_file_path
    entry = file.new or file.old
    assert entry
    source = read_source_file(clone, entry)
    # A test often shows the attack, so it comes before the rest.
    return 1 if not isinstance(source, str) else 2 if source == "test" else 3, file.changed_file_path


def _format_file_diff(clone: Clone, fix: SecurityFixChanges, file: ChangedFile) -> Iterator[str]:
    yield f"--- a/{file.old.path}" if file.old else "--- /dev/null"
    yield f"+++ b/{file.new.path}" if file.new else "+++ /dev/null"
    old, new = _read_git_blob_text_lines(clone, file.old), _read_git_blob_text_lines(clone, file.new)
    if old is None or new is None:
        yield "[Not shown: binary, too large, a submodule, or not in the clone.]"
        return
    rows = list(pair_old_and_new_line_indexes(compute_diff_hunks(clone, old, new), len(old)))
    in_old, in_new = (
        _get_function_line_indexes(file.old, fix.vulnerable),
        _get_function_line_indexes(file.new, fix.fixed),
    )
    wanted = {index for index, (a, b) in enumerate(rows) if a in in_old or b in in_new}
    for index in [index for index, row in enumerate(rows) if None in row]:
        wanted.update(range(index - _CONTEXT_LINES, index + _CONTEXT_LINES + 1))
    old_line = new_line = 0
    for is_wanted, group in groupby(enumerate(rows), lambda row: row[0] in wanted):
        run = [row for _, row in group]
        olds, news = sum(a is not None for a, _ in run), sum(b is not None for _, b in run)
        if is_wanted and any(None in row for row in run):
            yield f"@@ -{old_line + bool(olds)},{olds} +{new_line + bool(news)},{news} @@"
            yield from (_format_diff_line(old, new, *row).decode(errors="backslashreplace") for row in run)
        old_line, new_line = old_line + olds, new_line + news


def _format_diff_line(old: list[bytes], new: list[bytes], old_index: int | None, new_index: int | None) -> bytes:
    if old_index is not None:
        return (b"-" if new_index is None else b" ") + old[old_index]
    assert new_index is not None
    return b"+" + new[new_index]


def _read_git_blob_text_lines(clone: Clone, entry: GitTreeEntry | None) -> list[bytes] | None:
    if not entry:
        return []
    if entry.mode == "160000" or not is_small_enough_to_diff(clone, entry):
        return None
    text = clone.read_git_object(entry.id)
    return None if b"\0" in text else split_lines_like_git(text)


def _get_function_line_indexes(entry: GitTreeEntry | None, sites: tuple[FunctionLocation, ...]) -> set[int]:
    in_file = (site for site in sites if entry and site.path == entry.path)
    return {index for site in in_file for index in range(site.line - 1, site.end_line)}


def escape_and_truncate_line(line: str) -> str:
    rest = len(line) - _MAX_LINE_CHARS
    cut = f" [Cut, with {format_count(rest, 'character')} to go.]" if rest > 0 else ""
    return "\t".join(map(escape_control_characters, line[:_MAX_LINE_CHARS].split("\t"))) + cut
