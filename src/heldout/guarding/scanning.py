"""Searching a tree's files or commit messages for repositories and held-out cases."""

import codecs
import json
import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from heldout import progress
from heldout.clones.blob_ids import MAX_SOURCE_FILE_BYTES, compute_blob_id
from heldout.guarding.held_out_cases import CaseMatcher, GuardMatch
from heldout.guarding.joined_names import expand_joined_names
from heldout.guarding.parallel import map_in_parallel
from heldout.guarding.work_tree import WorkTree

NameFinder = Callable[[bytes], Iterable[tuple[int, str]]]
"""A function that returns each repository that some text names, with its offset."""

_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_URL_ENCODED_SLASH = re.compile(rb"%2[fF]")
# A slash as JSON escapes it, or a Windows path from its drive on.
_BACKSLASHED_PATH = re.compile(rb"\\(?:\\*/|u002[fF]|(?<=\b[A-Za-z]:\\)[\w .\\-]+)")
_BACKSLASHES = re.compile(rb"\\+(?:/|u002[fF])?")
_HTML_ENTITY_SLASH = re.compile(rb"&#(?:x2[fF]|47);")
_REPOSITORY_NAME_BYTES = (string.ascii_letters + string.digits + "_.~:@/%\\-").encode()
_BATCH_FILES = 500
_MAX_NAME_BYTES = 4096
_TextSearch = Callable[[bytes], list[tuple[int, GuardMatch]]]


class Mention(NamedTuple):
    path: str
    line: int | None
    """The line number of the mention, or None if it is the path itself or the whole file."""
    found: GuardMatch


class ScanResult(NamedTuple):
    mentions: list[Mention]
    files: int
    bytes: int


def scan_tree(
    tree: WorkTree,
    find: NameFinder,
    paths: list[str] | None = None,
    cases: CaseMatcher | None = None,
) -> ScanResult:
    """Search a tree's files and paths. Files that cannot be read are noted in `tree.unreadable`."""
    paths = tree.list_paths() if paths is None else paths
    batches = [paths[start : start + _BATCH_FILES] for start in range(0, len(paths), _BATCH_FILES)]
    mentions, files, size = [], 0, 0
    parts = map_in_parallel(partial(_scan_files, tree, find, cases), batches, tree.is_shareable)
    for done, (part, unreadable) in enumerate(parts):
        progress.report("Reading files", done, len(batches))
        mentions += part.mentions
        files, size = files + part.files, size + part.bytes
        tree.unreadable.update(unreadable)
    return ScanResult(sorted(mentions, key=lambda m: (m.path, m.line or 0, m.found)), files, size)


def scan_messages(
    texts: dict[str, bytes], find: NameFinder, cases: CaseMatcher | None
) -> ScanResult:
    # A message speaks of folders and files, so its lines are searched as paths are.
    search = partial(_find_matches, find, cases)
    mentions = [
        Mention(name, line, found)
        for name, text in texts.items()
        for line, found in sorted(_search_paths(text.decode(errors="replace").split("\n"), search))
    ]
    return ScanResult(mentions, len(texts), sum(map(len, texts.values())))


def _find_matches(
    find: NameFinder, cases: CaseMatcher | None, text: bytes
) -> list[tuple[int, GuardMatch]]:
    names = [(offset, GuardMatch(name)) for offset, name in find(text)]
    return sorted(names + cases.find_case_ids(text) if cases else names)


def _scan_files(
    tree: WorkTree, find: NameFinder, cases: CaseMatcher | None, paths: list[str]
) -> tuple[ScanResult, dict[str, str]]:
    """Search some of a tree's files. Return the result, and the error of each unreadable file."""
    mentions, present, size, unreadable = list[Mention](), [], 0, {}
    search = partial(_find_matches, find, cases)
    files = cases if cases and "file" in cases.kinds else None
    for path in paths:
        blocks, content = tree.read_blocks(path), bytearray()
        try:
            found, read = _search_content(
                _buffer_blocks(blocks, content) if files else blocks, search
            )
        except (FileNotFoundError, NotADirectoryError):
            continue  # Tracked, and deleted from the tree.
        except OSError as error:
            unreadable[path] = error.strerror or str(error)
            continue
        if found:
            mentions += [Mention(path, line, match) for line, match in found]
        if files:
            copies = files.find_copied_file(compute_blob_id(bytes(content)))
            mentions += [Mention(path, None, match) for match in copies]
        present.append(path)
        size += read
    in_paths = _search_paths([(tree.prefix + path).replace("\n", " ") for path in present], search)
    mentions += [Mention(present[line - 1], None, match) for line, match in in_paths]
    return ScanResult(mentions, len(present), size), unreadable


def _buffer_blocks(blocks: Iterator[bytes], kept: bytearray) -> Iterator[bytes]:
    """Yield a file's blocks, copying them into `kept` until the file is too large for a blob id."""
    for block in blocks:
        if len(kept) <= MAX_SOURCE_FILE_BYTES:
            kept += block
        yield block


def _search_paths(lines: list[str], search: _TextSearch) -> set[tuple[int, GuardMatch]]:
    text = "\n".join(map(expand_joined_names, lines))
    return _search_content(iter([text.encode(errors="replace")]), search)[0]


def _search_content(
    blocks: Iterator[bytes], search: _TextSearch
) -> tuple[set[tuple[int, GuardMatch]], int]:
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
            end = text[-_MAX_NAME_BYTES:]
            cut = len(text) - len(end) + len(end.rstrip(_REPOSITORY_NAME_BYTES))
            text, carried = text[:cut], text[cut:]
        if b"%" in text:
            text = _URL_ENCODED_SLASH.sub(b"/", text)
        if b"\\" in text:
            text = _BACKSLASHED_PATH.sub(lambda found: _BACKSLASHES.sub(b"/", found[0]), text)
        if b"&" in text:
            text = _HTML_ENTITY_SLASH.sub(b"/", text)
        counted = 0
        for offset, match in search(text):
            line, counted = line + text.count(b"\n", counted, offset), offset
            found.add((line, match))
        if block:
            line += text.count(b"\n", counted)
    return found, size
