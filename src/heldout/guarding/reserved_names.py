"""Finding reserved repositories in text, knowing only their digests.

Every name has a slash. So one pass collects what stands around each slash, and only where that is
the end of a reserved name is the whole word parsed. More names cost no more time.
"""

import re
from collections.abc import Iterator
from itertools import compress
from urllib.parse import unquote

from heldout.custody.reservations.identities import hash_repository_name
from heldout.custody.reservations.name_lists import REPOSITORY_URL_SUFFIXES, hash_repository_name_endings
from heldout.custody.reservations.repository_names import canonicalize_repository_name, is_forge_host
from heldout.projections.watchlist import ReservedNameWatchlist

# Starting with a literal lets the engine skip to each slash. The lookbehind then takes in the
# character before it. A sentence's full stop is left out.
_TEXT_AROUND_SLASH_PATTERN = re.compile(rb"/(?<=(?=([\w.-]/\.?[\w-]{1,200}(?:\.[\w-]{1,99}){0,9}))..)")
_DOTTED_WORD_PATTERN = re.compile(rb"([\w-]{1,200}(?:\.[\w-]{1,99}){0,9})")
_TRAILING_URL_CHARS_PATTERN = re.compile("[a-z0-9_.~:@/-]*$")
# In a string literal or a log, a name may follow an escape directly.
_ESCAPE_SEQUENCE_PATTERN = re.compile(r"\\(?:[nrt]|u[0-9a-f]{4}|x[0-9a-f]{2})|\[[0-9;]*m")
_VENDORED_CODE_FOLDER_NAMES = {"vendor", "node_modules", "third_party"}
_REVERSED_URL_PREFIX_PATTERN = re.compile(rb"[\w.~:@/%\\[;-]{0,400}")
_MAX_CACHED_NON_MATCHING_WORDS = 500_000


class ReservedRepositoryNameFinder:
    def __init__(self, watchlist: ReservedNameWatchlist) -> None:
        self._ledger = watchlist.ledger
        self._names = frozenset(watchlist.names)
        self._hostless = self._names.union(watchlist.hostless)
        self._anchors = frozenset(watchlist.anchors)
        self._patterns = (
            [_TEXT_AROUND_SLASH_PATTERN, _DOTTED_WORD_PATTERN] if watchlist.has_words else [_TEXT_AROUND_SLASH_PATTERN]
        )
        self._harmless: set[bytes] = set()

    def find_reserved_repo_names_in_text(self, text: bytes) -> list[tuple[int, str]]:
        found: list[tuple[int, str]] = []
        for pattern in self._patterns:
            if words := set(pattern.findall(text)) - self._harmless:
                digests = hash_repository_name_endings(self._ledger, words)
                suspects = set(compress(words, map(self._anchors.__contains__, digests)))
                if len(self._harmless) < _MAX_CACHED_NON_MATCHING_WORDS:
                    self._harmless |= words - suspects
                if suspects:
                    hits = (match for match in pattern.finditer(text) if match[1] in suspects)
                    found += [(m.start(), name) for m in hits for name in self._confirm_reserved_repo_match(text, m)]
        return sorted(found)

    def _confirm_reserved_repo_match(self, text: bytes, match: re.Match[bytes]) -> Iterator[str]:
        start, end = match.span(1)
        if match.re is _DOTTED_WORD_PATTERN:
            yield from self._pick_first_reserved_repo_name(
                self._names, [_strip_repository_url_suffix(match[1].decode().lower())]
            )
            return
        before = _REVERSED_URL_PREFIX_PATTERN.match(text[max(0, start - 400) : start][::-1])
        assert before
        word = unquote((before[0][::-1] + text[start:end]).decode())
        leading = _TRAILING_URL_CHARS_PATTERN.search(_ESCAPE_SEQUENCE_PATTERN.sub(" ", word.lower()))
        assert leading
        plain = leading[0].strip("_") if leading[0].startswith("_") else leading[0]  # Emphasis.
        segments = re.split("[/:@]+", _strip_repository_url_suffix(plain))
        hosts = [i for i, segment in enumerate(segments[:-1]) if is_forge_host(segment.lstrip(".-"))]
        if hosts and _VENDORED_CODE_FOLDER_NAMES.isdisjoint(segments[hosts[-1] + 3 : -2]):
            # A forge's URL says exactly which repository it means, and no other part of it does.
            path = [s for i, s in enumerate(segments[hosts[-1] + 1 :]) if i or not _is_url_port_number(s, word)]
            name = canonicalize_repository_name("/".join([segments[hosts[-1]].lstrip(".-"), *path]))
            yield from self._pick_first_reserved_repo_name(self._names, [name] if name else [])
        else:
            endings = ["/".join(segments[i:]).lstrip(".-~") for i in range(len(segments) - 1)]
            yield from self._pick_first_reserved_repo_name(self._hostless, endings[-20:])

    def _pick_first_reserved_repo_name(self, keys: frozenset[str], names: list[str]) -> list[str]:
        # The first of the names is the longest.
        return [name for name in names if hash_repository_name(self._ledger, name) in keys][:1]


def _strip_repository_url_suffix(word: str) -> str:
    return next((word.removesuffix(end) for end in REPOSITORY_URL_SUFFIXES if word.endswith(end)), word)


def _is_url_port_number(segment: str, word: str) -> bool:
    return segment.isdigit() and f":{segment}/" in word and "://" in word
