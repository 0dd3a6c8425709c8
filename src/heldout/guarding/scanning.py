"""Searching a tree's files or commit messages for repositories and held-out cases."""

import codecs
import json
import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from heldout import progress
from heldout.clones.blob_ids import MAX_SOURCE_FILE_BYTES, compute_git_blob_id
from heldout.guarding.held_out_cases import HeldOutCaseIdentifierFinder, MatchedHeldOutIdentifier
from heldout.guarding.joined_names import append_owner_slash_repo_spellings
from heldout.guarding.parallel import map_in_parallel
from heldout.guarding.work_tree import GitWorkTreeReader

RepositoryNameSearchFunction = Callable[[bytes], Iterable[tuple[int, str]]]
"""A function that returns each repository that some text names, with its offset."""

_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_URL_ENCODED_SLASH_PATTERN = re.compile(rb"%2[fF]")
# A slash as JSON escapes it, or a Windows path from its drive on.
_BACKSLASHED_PATH_PATTERN = re.compile(rb"\\(?:\\*/|u002[fF]|(?<=\b[A-Za-z]:\\)[\w .\\-]+)")
_BACKSLASH_SEPARATOR_PATTERN = re.compile(rb"\\+(?:/|u002[fF])?")
_HTML_ENTITY_SLASH_PATTERN = re.compile(rb"&#(?:x2[fF]|47);")
_REPOSITORY_NAME_ALPHABET = (string.ascii_letters + string.digits + "_.~:@/%\\-").encode()
_FILES_PER_SCAN_BATCH = 500
_MAX_REPOSITORY_NAME_BYTES = 4096
_HeldOutTextSearchFunction = Callable[[bytes], list[tuple[int, MatchedHeldOutIdentifier]]]


class GuardMatchWithFileAndLine(NamedTuple):
    path: str
    line: int | None
    """The line number of the mention, or None if it is the path itself or the whole file."""
    found: MatchedHeldOutIdentifier


class LeakScanResult(NamedTuple):
    mentions: list[GuardMatchWithFileAndLine]
    files: int
    bytes: int


def scan_work_tree_for_leaks(
    tree: GitWorkTreeReader,
    find: RepositoryNameSearchFunction,
    paths: list[str] | None = None,
    cases: HeldOutCaseIdentifierFinder | None = None,
) -> LeakScanResult:
    """Search a tree's files and paths. Files that cannot be read are noted in `tree.unreadable`."""
    paths = tree.list_file_paths_to_scan() if paths is None else paths
    batches = [paths[start : start + _FILES_PER_SCAN_BATCH] for start in range(0, len(paths), _FILES_PER_SCAN_BATCH)]
    mentions, files, size = [], 0, 0
    parts = map_in_parallel(partial(_scan_file_batch_for_leaks, tree, find, cases), batches, tree.is_shareable)
    for done, (part, unreadable) in enumerate(parts):
        progress.report("Reading files", done, len(batches))
        mentions += part.mentions
        files, size = files + part.files, size + part.bytes
        tree.unreadable.update(unreadable)
    return LeakScanResult(sorted(mentions, key=lambda m: (m.path, m.line or 0, m.found)), files, size)


def scan_commit_messages_for_leaks(
    texts: dict[str, bytes], find: RepositoryNameSearchFunction, cases: HeldOutCaseIdentifierFinder | None
) -> LeakScanResult:
    # A message speaks of folders and files, so its lines are searched as paths are.
    search = partial(_find_repo_names_and_case_ids, find, cases)
    mentions = [
        GuardMatchWithFileAndLine(name, line, found)
        for name, text in texts.items()
        for line, found in sorted(_scan_path_names_for_leaks(text.decode(errors="replace").split("\n"), search))
    ]
    return LeakScanResult(mentions, len(texts), sum(map(len, texts.values())))


def _find_repo_names_and_case_ids(
    find: RepositoryNameSearchFunction, cases: HeldOutCaseIdentifierFinder | None, text: bytes
) -> list[tuple[int, MatchedHeldOutIdentifier]]:
    names = [(offset, MatchedHeldOutIdentifier(name)) for offset, name in find(text)]
    return sorted(names + cases.find_held_out_ids_in_text(text) if cases else names)


def _scan_file_batch_for_leaks(
    tree: GitWorkTreeReader,
    find: RepositoryNameSearchFunction,
    cases: HeldOutCaseIdentifierFinder | None,
    paths: list[str],
) -> tuple[LeakScanResult, dict[str, str]]:
    """Search some of a tree's files. Return the result, and the error of each unreadable file."""
    mentions, present, size, unreadable = list[GuardMatchWithFileAndLine](), [], 0, {}
    search = partial(_find_repo_names_and_case_ids, find, cases)
    files = cases if cases and "file" in cases.searchable_reference_kinds else None
    for path in paths:
        blocks, content = tree.read_file_blocks_resolving_lfs(path), bytearray()
        try:
            found, read = _scan_file_content_for_leaks(
                _tee_file_blocks_into_buffer(blocks, content) if files else blocks, search
            )
        except (FileNotFoundError, NotADirectoryError):
            continue  # Tracked, and deleted from the tree.
        except OSError as error:
            unreadable[path] = error.strerror or str(error)
            continue
        if found:
            mentions += [GuardMatchWithFileAndLine(path, line, match) for line, match in found]
        if files:
            copies = files.match_held_out_file_by_hash(compute_git_blob_id(bytes(content)))
            mentions += [GuardMatchWithFileAndLine(path, None, match) for match in copies]
        present.append(path)
        size += read
    in_paths = _scan_path_names_for_leaks(
        [(tree.path_prefix_from_git_root + path).replace("\n", " ") for path in present], search
    )
    mentions += [GuardMatchWithFileAndLine(present[line - 1], None, match) for line, match in in_paths]
    return LeakScanResult(mentions, len(present), size), unreadable


def _tee_file_blocks_into_buffer(blocks: Iterator[bytes], kept: bytearray) -> Iterator[bytes]:
    """Yield a file's blocks, copying them into `kept` until the file is too large for a blob id."""
    for block in blocks:
        if len(kept) <= MAX_SOURCE_FILE_BYTES:
            kept += block
        yield block


def _scan_path_names_for_leaks(
    lines: list[str], search: _HeldOutTextSearchFunction
) -> set[tuple[int, MatchedHeldOutIdentifier]]:
    text = "\n".join(map(append_owner_slash_repo_spellings, lines))
    return _scan_file_content_for_leaks(iter([text.encode(errors="replace")]), search)[0]


def _scan_file_content_for_leaks(
    blocks: Iterator[bytes], search: _HeldOutTextSearchFunction
) -> tuple[set[tuple[int, MatchedHeldOutIdentifier]], int]:
    found, line, carried, decoder = set(), 1, b"", None
    block = next(blocks, b"")
    size = len(block)
    if block.startswith(_UTF16_BOMS):
        decoder = codecs.getincrementaldecoder(json.detect_encoding(block))("replace")
    while block:
        text = carried + (decoder.decode(block).encode() if decoder else block)
        if block := next(blocks, b""):
            size += len(block)
            # A name may lie across two blocks, so the last word waits for the next.
            end = text[-_MAX_REPOSITORY_NAME_BYTES:]
            cut = len(text) - len(end) + len(end.rstrip(_REPOSITORY_NAME_ALPHABET))
            text, carried = text[:cut], text[cut:]
        if b"%" in text:
            text = _URL_ENCODED_SLASH_PATTERN.sub(b"/", text)
        if b"\\" in text:
            text = _BACKSLASHED_PATH_PATTERN.sub(lambda found: _BACKSLASH_SEPARATOR_PATTERN.sub(b"/", found[0]), text)
        if b"&" in text:
            text = _HTML_ENTITY_SLASH_PATTERN.sub(b"/", text)
        counted = 0
        for offset, match in search(text):
            line, counted = line + text.count(b"\n", counted, offset), offset
            found.add((line, match))
        if block:
            line += text.count(b"\n", counted)
    return found, size
