"""Telling a project's own source files from its tests, docs, and vendored or generated code."""

import re
from collections import Counter
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from heldout.clones.clone import Clone, GitTreeEntry
from heldout.clones.diffs import MAX_DIFF_FILE_BYTES, ChangedFile, split_lines_like_git

SourceLanguageName = Literal["python", "javascript", "typescript", "tsx"]
SourceFileSkipReason = Literal[
    "test", "docs", "vendored", "generated", "other_language", "too_large", "binary", "odd_path"
]

_LANGUAGE_BY_SUFFIX: dict[str, SourceLanguageName] = {
    **dict.fromkeys((".py", ".pyw"), "python"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    ".tsx": "tsx",
}
_SHEBANG_PATTERN_BY_LANGUAGE: dict[SourceLanguageName, bytes] = {
    "python": rb"#!.*\b(python|pypy)[0-9.]*\b",
    "typescript": rb"#!.*\b(ts-node|tsx|deno|bun)\b",
    "javascript": rb"#!.*\bnode(js)?\b",
}
_PATH_PATTERN_BY_SKIP_REASON: dict[SourceFileSkipReason, str] = {
    # Stored text cannot hold the surrogates, and a case's path reads a backslash as a slash.
    "odd_path": r"[\x00-\x1f\x7f\\\ud800-\udfff]|(^|/)(\.{0,2}|\.git)(/|$)",
    "vendored": r"(^|/)(_?vendor(s|ed)?|node_modules|bower_components|jspm_packages|\.yarn"
    r"|(third|3rd)[_-]?party|site-packages|\.?venv)/",
    "test": r"(^|/)(([^/]*[_-]|unit)?tests?|specs?|__(tests?|mocks|fixtures|snapshots)__|fixtures"
    r"|test[_-]?data|e2e|cypress|bench(marks?)?)/|^testing/"
    r"|(^|/)(tests?|conftest|test_[^/]*|[^/]*[._-]tests?|[^/]*\.(spec|cy))\.[^./]+$"
    r"|(^|/)(test-[^/]*|[^/]*[_-]spec)\.[cm]?[jt]sx?$",
    "docs": r"(^|/)(docs?|documentation|examples?|demos?|samples?)/|\.(md|rst|adoc)$"
    r"|\.stories\.[^./]+$",
    "generated": r"(^|/)(dist|__generated__)/|^build/|[.-](min|bundle)\.[cm]?js$|\.d\.[cm]?ts$"
    r"|_pb2(_grpc)?\.py$",
}
_NON_SOURCE_PATH_REGEXES = {
    why: re.compile(pattern, re.IGNORECASE) for why, pattern in _PATH_PATTERN_BY_SKIP_REASON.items()
}
_GENERATED_FILE_HEADER_PATTERN = re.compile(
    rb"(?im)^\s*(#|//|/?\*+!?)\s*(@generated\b|.*\bgenerated\b.*\bdo not (edit|modify)"
    rb"|(this (file|code) (is|was) |code )?(auto-?|automatically )?generated (by|from|with)\b)"
)
_MINIFIED_MEAN_LINE_BYTES = 250


class SourceFileContents(NamedTuple):
    path: str
    language: SourceLanguageName
    lines: list[bytes]


class SourceFileBeforeAndAfter(NamedTuple):
    """A source file before and after a change. A missing side has the same path, and no lines."""

    old: SourceFileContents
    new: SourceFileContents


def get_ecosystem_of_language(language: SourceLanguageName) -> str:
    return "python" if language == "python" else "javascript"


def count_source_files_by_ecosystem(clone: Clone, commit: str) -> dict[str, int]:
    """Count a commit's source files in each ecosystem, most first, by path and shebang alone."""
    entries = [entry for entry in clone.list_commit_tree_entries(commit) if not find_reason_to_skip_path(entry.path)]
    languages = filter(None, (_detect_programming_language(clone, entry) for entry in entries))
    return dict(Counter(sorted(map(get_ecosystem_of_language, languages))).most_common())


def find_reason_to_skip_path(path: str) -> SourceFileSkipReason | None:
    return next((why for why, pattern in _NON_SOURCE_PATH_REGEXES.items() if pattern.search(path)), None)


def read_source_file(clone: Clone, entry: GitTreeEntry) -> SourceFileContents | SourceFileSkipReason:
    if why := find_reason_to_skip_path(entry.path):
        return why
    language = _detect_programming_language(clone, entry)
    if not language:
        return "other_language"
    if clone.read_git_object_size(entry.id) > MAX_DIFF_FILE_BYTES:
        return "too_large"
    text = clone.read_git_object(entry.id)
    if b"\0" in text:
        return "binary"
    lines = split_lines_like_git(text)
    return "generated" if _is_generated_or_minified_code(lines) else SourceFileContents(entry.path, language, lines)


def read_source_before_and_after(clone: Clone, file: ChangedFile) -> SourceFileBeforeAndAfter | SourceFileSkipReason:
    # Both sides must be source, or the other would look as if it were all new.
    sides = []
    for entry in filter(None, file):
        source = read_source_file(clone, entry)
        if isinstance(source, str):
            return source
        sides.append(source)
    absent = sides[0]._replace(lines=[])
    return SourceFileBeforeAndAfter(sides[0] if file.old else absent, sides[-1] if file.new else absent)


def _detect_programming_language(clone: Clone, entry: GitTreeEntry) -> SourceLanguageName | None:
    suffix = PurePosixPath(entry.path).suffix.lower()
    if not entry.is_file:
        return None
    if suffix or clone.read_git_object_size(entry.id) > MAX_DIFF_FILE_BYTES:
        return _LANGUAGE_BY_SUFFIX.get(suffix)
    start = clone.read_git_object(entry.id)[:200]
    return next((name for name, shebang in _SHEBANG_PATTERN_BY_LANGUAGE.items() if re.match(shebang, start)), None)


def _is_generated_or_minified_code(lines: list[bytes]) -> bool:
    # Up to three long lines in a longer file are more often data or a pattern than minified code.
    lengths = sorted(map(len, lines))[: -3 if len(lines) > 10 else None]
    is_minified = sum(lengths) > max(1000, _MINIFIED_MEAN_LINE_BYTES * len(lengths))
    return is_minified or any(_GENERATED_FILE_HEADER_PATTERN.match(line[:200]) for line in lines[:5])
