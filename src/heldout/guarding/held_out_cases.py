"""Finding what developers paste of a held-out case: its advisory's id, its commit or its file.

A match gives only the matched text and its population. It never names a case or completes a
commit's id, so it cannot reveal a label.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

HeldOutReferenceKind = Literal["repository", "advisory", "commit", "file"]

_MIN_COMMIT_HASH_DIGITS = 7
_COMMIT_HASH_PATTERN = re.compile(f"[0-9a-f]{{{_MIN_COMMIT_HASH_DIGITS},64}}")
# With each hexadecimal digit made an "h", the engine can skip to a literal.
_HEX_DIGIT_TO_LETTER_H_TABLE = bytes(ord("h" if chr(byte) in string.hexdigits else " ") for byte in range(256))
_HEX_DIGIT_SEQUENCE_PATTERN = re.compile(b"h" * _MIN_COMMIT_HASH_DIGITS + b"h*")
_LOWERCASE_AND_HYPHENATE_TABLE = bytes.maketrans(
    f"{string.ascii_uppercase}_".encode(), f"{string.ascii_lowercase}-".encode()
)
# A letter may precede a commit in `git describe`, and at the end of an escape.
_WORD_START_PATTERN = re.compile(rb"(?:^|[^A-Za-z]|-g|\\[nrt]|\[[0-9;]*m)\Z")
_DIGIT_THEN_DECIMAL_POINT_PATTERN = re.compile(rb"[0-9]\.\Z")
_DECIMAL_POINT_THEN_DIGIT_PATTERN = re.compile(rb"\.[0-9]")
_REST_OF_UUID_PATTERN = re.compile(rb"(?:-[0-9a-fA-F]{4}){3}-")


class MatchedHeldOutIdentifier(NamedTuple):
    text: str
    """The matched repository name, advisory id or commit id. It is empty for a copied file."""
    kind: HeldOutReferenceKind = "repository"
    population: str = ""


class HeldOutCaseIdentifierFinder:
    def __init__(self) -> None:
        self._advisories: dict[bytes, list[str]] = defaultdict(list)
        self._schemes: dict[bytes, re.Pattern[bytes]] = {}
        self._commits: dict[bytes, list[tuple[bytes, str]]] = defaultdict(list)
        self._blobs: dict[str, list[str]] = defaultdict(list)

    def add_population_ids_to_scan_for(
        self, population: str, advisories: Iterable[str], commits: Iterable[str], blobs: Iterable[str]
    ) -> None:
        for advisory in (name.lower().encode() for name in advisories):
            self._advisories[advisory].append(population)
            if (scheme := advisory.partition(b"-")[0]) not in self._schemes:
                rest = rb"(?:-[a-z0-9]{4}){3}" if scheme == b"ghsa" else rb"-[0-9]{4}-[0-9]+"
                self._schemes[scheme] = re.compile(re.escape(scheme) + rest)
        for commit in filter(_COMMIT_HASH_PATTERN.fullmatch, map(str.lower, commits)):
            self._commits[commit[:_MIN_COMMIT_HASH_DIGITS].encode()].append((commit.encode(), population))
        for blob in blobs:
            self._blobs[blob].append(population)

    @property
    def searchable_reference_kinds(self) -> list[HeldOutReferenceKind]:
        """The kinds of reference (advisory, commit, file) that there are values to search for."""
        known: dict[HeldOutReferenceKind, object] = {
            "advisory": self._advisories,
            "commit": self._commits,
            "file": self._blobs,
        }
        return [kind for kind, values in known.items() if values]

    def find_held_out_ids_in_text(self, text: bytes) -> list[tuple[int, MatchedHeldOutIdentifier]]:
        """Return each held-out advisory id and commit id in the text, with its offset."""
        return [*self._find_held_out_advisory_ids(text), *self._find_held_out_commit_hashes(text)]

    def match_held_out_file_by_hash(self, blob: str | None) -> list[MatchedHeldOutIdentifier]:
        return [MatchedHeldOutIdentifier("", "file", population) for population in self._blobs.get(blob or "", ())]

    def _find_held_out_advisory_ids(self, text: bytes) -> Iterator[tuple[int, MatchedHeldOutIdentifier]]:
        plain = text.translate(_LOWERCASE_AND_HYPHENATE_TABLE) if self._schemes else b""
        for pattern in self._schemes.values():
            for match in pattern.finditer(plain):
                start = match.start()
                before, first = text[max(0, start - 1) : start], text[start : start + 1]
                # testCVE_2030_0001 has an id in it, and django-2030-0001 has none of Go's.
                if _is_offset_at_word_start(text, start) or (before.islower() and first.isupper()):
                    for population in self._advisories.get(match[0], ()):
                        yield (start, MatchedHeldOutIdentifier(match[0].decode().upper(), "advisory", population))

    def _find_held_out_commit_hashes(self, text: bytes) -> Iterator[tuple[int, MatchedHeldOutIdentifier]]:
        for run in _HEX_DIGIT_SEQUENCE_PATTERN.finditer(
            text.translate(_HEX_DIGIT_TO_LETTER_H_TABLE) if self._commits else b""
        ):
            start, end = run.span()
            prefix = text[start : start + _MIN_COMMIT_HASH_DIGITS].lower()
            for commit, population in self._commits.get(prefix, ()):
                written = text[start:end].lower()
                # The table of cases may have given the commit short, too.
                is_same = commit.startswith(written) or written.startswith(commit)
                if is_same and _looks_like_git_commit_hash(text, start, end):
                    yield start, MatchedHeldOutIdentifier(written.decode(), "commit", population)


def _is_offset_at_word_start(text: bytes, start: int) -> bool:
    return bool(_WORD_START_PATTERN.search(text[max(0, start - 12) : start]))


def _looks_like_git_commit_hash(text: bytes, start: int, end: int) -> bool:
    """Return whether hex digits may be a commit id, and not part of a word, fraction or UUID."""
    if end - start > 64 or not _is_offset_at_word_start(text, start) or text[end : end + 1].isalpha():
        return False
    if text[start:end].isdigit() and (
        _DIGIT_THEN_DECIMAL_POINT_PATTERN.search(text[max(0, start - 2) : start])
        or _DECIMAL_POINT_THEN_DIGIT_PATTERN.match(text, end)
    ):
        return False
    return not (end - start == 8 and _REST_OF_UUID_PATTERN.match(text, end))
