"""Finding what developers paste of a held-out case: its advisory's id, its commit or its file.

A match gives only the matched text and its population. It never names a case or completes a
commit's id, so it cannot reveal a label.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

ReferenceKind = Literal["repository", "advisory", "commit", "file"]

_MIN_HASH_DIGITS = 7
_COMMIT_HASH = re.compile(f"[0-9a-f]{{{_MIN_HASH_DIGITS},64}}")
# With each hexadecimal digit made an "h", the engine can skip to a literal.
_HEX_TO_H = bytes(ord("h" if chr(byte) in string.hexdigits else " ") for byte in range(256))
_HEX_RUN = re.compile(b"h" * _MIN_HASH_DIGITS + b"h*")
_TO_LOWERCASE_AND_HYPHENS = bytes.maketrans(
    f"{string.ascii_uppercase}_".encode(), f"{string.ascii_lowercase}-".encode()
)
# A letter may precede a commit in `git describe`, and at the end of an escape.
_WORD_START = re.compile(rb"(?:^|[^A-Za-z]|-g|\\[nrt]|\[[0-9;]*m)\Z")
_DECIMAL_POINT = re.compile(rb"[0-9]\.\Z")
_FRACTION = re.compile(rb"\.[0-9]")
_REST_OF_UUID = re.compile(rb"(?:-[0-9a-fA-F]{4}){3}-")


class GuardMatch(NamedTuple):
    text: str
    """The matched repository name, advisory id or commit id. It is empty for a copied file."""
    kind: ReferenceKind = "repository"
    population: str = ""


class CaseMatcher:
    def __init__(self) -> None:
        self._advisories: dict[bytes, list[str]] = defaultdict(list)
        self._schemes: dict[bytes, re.Pattern[bytes]] = {}
        self._commits: dict[bytes, list[tuple[bytes, str]]] = defaultdict(list)
        self._blobs: dict[str, list[str]] = defaultdict(list)

    def add_population(
        self,
        population: str,
        advisories: Iterable[str],
        commits: Iterable[str],
        blobs: Iterable[str],
    ) -> None:
        for advisory in (name.lower().encode() for name in advisories):
            self._advisories[advisory].append(population)
            if (scheme := advisory.partition(b"-")[0]) not in self._schemes:
                rest = rb"(?:-[a-z0-9]{4}){3}" if scheme == b"ghsa" else rb"-[0-9]{4}-[0-9]+"
                self._schemes[scheme] = re.compile(re.escape(scheme) + rest)
        for commit in filter(_COMMIT_HASH.fullmatch, map(str.lower, commits)):
            self._commits[commit[:_MIN_HASH_DIGITS].encode()].append((commit.encode(), population))
        for blob in blobs:
            self._blobs[blob].append(population)

    @property
    def kinds(self) -> list[ReferenceKind]:
        """The kinds of reference (advisory, commit, file) that there are values to search for."""
        known: dict[ReferenceKind, object] = {
            "advisory": self._advisories,
            "commit": self._commits,
            "file": self._blobs,
        }
        return [kind for kind, values in known.items() if values]

    def find_case_ids(self, text: bytes) -> list[tuple[int, GuardMatch]]:
        """Return each held-out advisory id and commit id in the text, with its offset."""
        return [*self._find_advisories(text), *self._find_commits(text)]

    def find_copied_file(self, blob: str | None) -> list[GuardMatch]:
        return [
            GuardMatch("", "file", population) for population in self._blobs.get(blob or "", ())
        ]

    def _find_advisories(self, text: bytes) -> Iterator[tuple[int, GuardMatch]]:
        plain = text.translate(_TO_LOWERCASE_AND_HYPHENS) if self._schemes else b""
        for pattern in self._schemes.values():
            for match in pattern.finditer(plain):
                start = match.start()
                before, first = text[max(0, start - 1) : start], text[start : start + 1]
                # testCVE_2030_0001 has an id in it, and django-2030-0001 has none of Go's.
                if _starts_word(text, start) or (before.islower() and first.isupper()):
                    for population in self._advisories.get(match[0], ()):
                        yield start, GuardMatch(match[0].decode().upper(), "advisory", population)

    def _find_commits(self, text: bytes) -> Iterator[tuple[int, GuardMatch]]:
        for run in _HEX_RUN.finditer(text.translate(_HEX_TO_H) if self._commits else b""):
            start, end = run.span()
            prefix = text[start : start + _MIN_HASH_DIGITS].lower()
            for commit, population in self._commits.get(prefix, ()):
                written = text[start:end].lower()
                # The table of cases may have given the commit short, too.
                is_same = commit.startswith(written) or written.startswith(commit)
                if is_same and _may_be_commit(text, start, end):
                    yield start, GuardMatch(written.decode(), "commit", population)


def _starts_word(text: bytes, start: int) -> bool:
    return bool(_WORD_START.search(text[max(0, start - 12) : start]))


def _may_be_commit(text: bytes, start: int, end: int) -> bool:
    """Return whether hex digits may be a commit id, and not part of a word, fraction or UUID."""
    if end - start > 64 or not _starts_word(text, start) or text[end : end + 1].isalpha():
        return False
    if text[start:end].isdigit() and (
        _DECIMAL_POINT.search(text[max(0, start - 2) : start]) or _FRACTION.match(text, end)
    ):
        return False
    return not (end - start == 8 and _REST_OF_UUID.match(text, end))
