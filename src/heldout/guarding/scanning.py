"""Running a finder over a tree's files or over commit messages, and counting what was read."""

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
"""Gives each repository that some text names, with its offset."""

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
    """None where the path itself, or the whole file, is the mention."""
    found: Found


class Scanned(NamedTuple):
    mentions: list[Mention]
    files: int
    bytes: int


def scan(
    tree: Tree, find: Finder, paths: list[str] | None = None, cases: HeldOutCases | None = None
) -> Scanned:
    """What cannot be read is noted in `tree.unreadable`."""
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
    """A message speaks of folders and files, so its lines are read as paths are."""
    search = _search_for(find, cases)
    mentions = [
        Mention(name, line, found)
        for name, text in texts.items()
        for line, found in sorted(_in_names(text.decode(errors="replace").split("\n"), search))
    ]
    return Scanned(mentions, len(texts), sum(map(len, texts.values())))


def _search_for(find: Finder, cases: HeldOutCases | None) -> _Search:
    def search(text: bytes) -> list[tuple[int, Found]]:
        names = [(offset, Found(name)) for offset, name in find(text)]
        return sorted(names + cases.find(text) if cases else names)

    return search


def _batch(
    tree: Tree, find: Finder, cases: HeldOutCases | None, paths: list[str]
) -> tuple[Scanned, dict[str, str]]:
    """What was read, and what could not be."""
    mentions, present, size, unreadable = list[Mention](), [], 0, {}
    search, files = _search_for(find, cases), cases if cases and "file" in cases.kinds else None
    for path in paths:
        blocks, kept = tree.blocks(path), bytearray()
        try:
            found, read = _in_content(_keep(blocks, kept) if files else blocks, search)
        except (FileNotFoundError, NotADirectoryError):
            continue  # Tracked, and deleted from the tree.
        except OSError as error:
            unreadable[path] = error.strerror or str(error)
            continue
        if found:
            mentions += [Mention(path, line, each) for line, each in found]
        if files:
            mentions += [
                Mention(path, None, each) for each in files.find_file(blob_id(bytes(kept)))
            ]
        present.append(path)
        size += read
    in_paths = _in_names([(tree.prefix + path).replace("\n", " ") for path in present], search)
    mentions += [Mention(present[line - 1], None, each) for line, each in in_paths]
    return Scanned(mentions, len(present), size), unreadable


def _keep(blocks: Iterator[bytes], kept: bytearray) -> Iterator[bytes]:
    """Pass the blocks on, and keep them until the file is too large to have an id."""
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
        for offset, each in search(text):
            line, counted = line + text.count(b"\n", counted, offset), offset
            found.add((line, each))
        if block:
            line += text.count(b"\n", counted)
    return found, size
