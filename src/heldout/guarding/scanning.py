"""Running a finder over every file of a tree, and counting what was read."""

import codecs
import hashlib
import json
import os
import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from heldout import progress
from heldout.guarding.cores import spread
from heldout.guarding.trees import Tree

Finder = Callable[[bytes], Iterable[tuple[int, str]]]
"""Gives each repository that some text names, with its offset, in order."""

_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ENCODED_SLASH = re.compile(rb"%2[fF]")
# A slash as JSON escapes it, or a Windows path from its drive on.
_BACKSLASHED = re.compile(rb"\\(?:\\*/|u002[fF]|(?<=\b[A-Za-z]:\\)[\w .\\-]+)")
_BACKSLASH = re.compile(rb"\\+(?:/|u002[fF])?")
_ENTITY_SLASH = re.compile(rb"&#(?:x2[fF]|47);")
_NAME_BYTES = (string.ascii_letters + string.digits + "_.~:@/%\\-").encode()
_BATCH = 500
_LONGEST_NAME = 4096
_REPORT_ENDINGS = re.compile(
    r"(?i)(\.(sarif|jsonl?|csv|txt|md|diff|patch|zip|tar|t?gz|xz|bundle))+$"
)


class Mention(NamedTuple):
    path: str
    line: int | None
    """None where the path itself is the mention."""
    repository: str


class Scanned(NamedTuple):
    mentions: list[Mention]
    files: int
    bytes: int


def scan(tree: Tree, find: Finder, paths: list[str] | None = None) -> Scanned:
    """What cannot be read is noted in `tree.unreadable`."""
    paths = tree.paths() if paths is None else paths
    batches = [paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH)]
    mentions, files, size = [], 0, 0
    parts = spread(partial(_batch, tree, find), batches, tree.is_shareable)
    for done, (part, unreadable) in enumerate(parts):
        progress.report("Reading files", done, len(batches))
        mentions += part.mentions
        files, size = files + part.files, size + part.bytes
        tree.unreadable.update(unreadable)
    return Scanned(sorted(mentions, key=lambda m: (m.path, m.line or 0, m.repository)), files, size)


def _batch(tree: Tree, find: Finder, paths: list[str]) -> tuple[Scanned, dict[str, str]]:
    """What was read, and what could not be."""
    mentions, present, size, unreadable = list[Mention](), [], 0, {}
    for path in paths:
        try:
            found, read = _in_content(tree.blocks(path), find)
        except (FileNotFoundError, NotADirectoryError):
            continue  # Tracked, and deleted from the tree.
        except OSError as error:
            unreadable[path] = error.strerror or str(error)
            continue
        if found:
            mentions += [Mention(path, line, name) for line, name in found]
        present.append(path)
        size += read
    mentions += _in_paths(tree.prefix, present, find)
    return Scanned(mentions, len(present), size), unreadable


def sha256_of(tree: Tree, path: str) -> str:
    digest = hashlib.sha256()
    for block in tree.blocks(path):
        digest.update(block)
    return digest.hexdigest()


def _in_paths(prefix: str, paths: list[str], find: Finder) -> list[Mention]:
    """A file's name cannot hold a slash, so people write owner__name. One path goes to a line."""
    plain = [(prefix + path).replace("\n", " ") for path in paths]
    stems = (_stems(_REPORT_ENDINGS.sub("", path)) for path in plain)
    text = "\n".join(f"{path} {stem}" for path, stem in zip(plain, stems, strict=True))
    found, _ = _in_content(iter([os.fsencode(text)]), find)
    return [Mention(paths[line - 1], None, name) for line, name in found]


def _stems(path: str) -> str:
    joined = path.replace("__", "/")
    return f"{joined} {joined.rpartition('.')[0]}" if "__" in path else path


def _in_content(blocks: Iterator[bytes], find: Finder) -> tuple[set[tuple[int, str]], int]:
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
        for offset, name in find(text):
            line, counted = line + text.count(b"\n", counted, offset), offset
            found.add((line, name))
        if block:
            line += text.count(b"\n", counted)
    return found, size
