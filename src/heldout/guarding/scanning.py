"""Searching a tree's files or commit messages for repositories and held-out cases."""

import codecs
import json
import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from heldout import progress
from heldout.clones.blob_ids import LARGEST_FILE, blob_id
from heldout.guarding.held_out_cases import Found, HeldOutCases
from heldout.guarding.joined_names import respell
from heldout.guarding.parallel import spread
from heldout.guarding.work_tree import Tree

Finder = Callable[[bytes], Iterable[tuple[int, str]]]
"""A function that returns each repository that some text names, with its offset."""

_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ENCODED_SLASH = re.compile(rb"%2[fF]")
# A slash as JSON escapes it, or a Windows path from its drive on.
_BACKSLASHED = re.compile(rb"\\(?:\\*/|u002[fF]|(?<=\b[A-Za-z]:\\)[\w .\\-]+)")
_BACKSLASH = re.compile(rb"\\+(?:/|u002[fF])?")
_ENTITY_SLASH = re.compile(rb"&#(?:x2[fF]|47);")
_NAME_BYTES = (string.ascii_letters + string.digits + "_.~:@/%\\-").encode()
_BATCH = 500
_LONGEST_NAME = 4096
_Search = Callable[[bytes], list[tuple[int, Found]]]


class Mention(NamedTuple):
    path: str
    line: int | None
    """The line number of the mention, or None if it is the path itself or the whole file."""
    found: Found


class Scanned(NamedTuple):
    mentions: list[Mention]
    files: int
    bytes: int


def scan(
    tree: Tree, find: Finder, paths: list[str] | None = None, cases: HeldOutCases | None = None
) -> Scanned:
    """Search a tree's files and paths. Files that cannot be read are noted in `tree.unreadable`."""
    paths = tree.paths() if paths is None else paths
    batches = [paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH)]
    mentions, files, size = [], 0, 0
    parts = spread(partial(_batch, tree, find, cases), batches, tree.is_shareable)
    for done, (part, unreadable) in enumerate(parts):
        progress.report("Reading files", done, len(batches))
        mentions += part.mentions
        files, size = files + part.files, size + part.bytes
        tree.unreadable.update(unreadable)
    return Scanned(sorted(mentions, key=lambda m: (m.path, m.line or 0, m.found)), files, size)


def scan_messages(texts: dict[str, bytes], find: Finder, cases: HeldOutCases | None) -> Scanned:
    # A message speaks of folders and files, so its lines are searched as paths are.
    search = partial(_find_matches, find, cases)
    mentions = [
        Mention(name, line, found)
        for name, text in texts.items()
        for line, found in sorted(_in_names(text.decode(errors="replace").split("\n"), search))
    ]
    return Scanned(mentions, len(texts), sum(map(len, texts.values())))


def _find_matches(find: Finder, cases: HeldOutCases | None, text: bytes) -> list[tuple[int, Found]]:
    names = [(offset, Found(name)) for offset, name in find(text)]
    return sorted(names + cases.find(text) if cases else names)


def _batch(
    tree: Tree, find: Finder, cases: HeldOutCases | None, paths: list[str]
) -> tuple[Scanned, dict[str, str]]:
    """Search some of a tree's files. Return the result, and the error of each unreadable file."""
    mentions, present, size, unreadable = list[Mention](), [], 0, {}
    search = partial(_find_matches, find, cases)
    files = cases if cases and "file" in cases.kinds else None
    for path in paths:
        blocks, content = tree.blocks(path), bytearray()
        try:
            found, read = _in_content(_keep(blocks, content) if files else blocks, search)
        except (FileNotFoundError, NotADirectoryError):
            continue  # Tracked, and deleted from the tree.
        except OSError as error:
            unreadable[path] = error.strerror or str(error)
            continue
        if found:
            mentions += [Mention(path, line, match) for line, match in found]
        if files:
            copies = files.find_file(blob_id(bytes(content)))
            mentions += [Mention(path, None, match) for match in copies]
        present.append(path)
        size += read
    in_paths = _in_names([(tree.prefix + path).replace("\n", " ") for path in present], search)
    mentions += [Mention(present[line - 1], None, match) for line, match in in_paths]
    return Scanned(mentions, len(present), size), unreadable


def _keep(blocks: Iterator[bytes], kept: bytearray) -> Iterator[bytes]:
    """Yield a file's blocks, copying them into `kept` until the file is too large for a blob id."""
    for block in blocks:
        if len(kept) <= LARGEST_FILE:
            kept += block
        yield block


def _in_names(lines: list[str], search: _Search) -> set[tuple[int, Found]]:
    text = "\n".join(map(respell, lines))
    return _in_content(iter([text.encode(errors="replace")]), search)[0]


def _in_content(blocks: Iterator[bytes], search: _Search) -> tuple[set[tuple[int, Found]], int]:
    found, line, carried, decoder = set(), 1, b"", None
    block = next(blocks, b"")
    size = len(block)
    if block.startswith(_WIDE):
        decoder = codecs.getincrementaldecoder(json.detect_encoding(block))("replace")
    while block:
        text = carried + (decoder.decode(block).encode() if decoder else block)
        if block := next(blocks, b""):
            size += len(block)
            # A name may lie across two blocks, so the last word waits for the next.
            end = text[-_LONGEST_NAME:]
            cut = len(text) - len(end) + len(end.rstrip(_NAME_BYTES))
            text, carried = text[:cut], text[cut:]
        if b"%" in text:
            text = _ENCODED_SLASH.sub(b"/", text)
        if b"\\" in text:
            text = _BACKSLASHED.sub(lambda found: _BACKSLASH.sub(b"/", found[0]), text)
        if b"&" in text:
            text = _ENTITY_SLASH.sub(b"/", text)
        counted = 0
        for offset, match in search(text):
            line, counted = line + text.count(b"\n", counted, offset), offset
            found.add((line, match))
        if block:
            line += text.count(b"\n", counted)
    return found, size
