"""What a population's cases can be recognised by, whatever their repository is called."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from heldout.client.manifest import Manifest
from heldout.kinds.detection.case_labels import Labels, Place
from heldout.kinds.detection.cases.listing import Listed
from heldout.ledger.encoding import Record

_ADVISORY = re.compile(
    r"(?<![A-Z0-9])(?:GHSA(?:-[A-Z0-9]{4}){3}|[A-Z]{2,10}-(?:19|20)[0-9]{2}-[0-9]+)", re.IGNORECASE
)
_SHORTEST_COMMIT = 7
_Where = tuple[tuple[Place, ...], str]


class Identifiers(Record, frozen=True):
    """These would let a reader test a guess at a label, so they are sealed."""

    commits: tuple[str, ...]
    advisories: tuple[str, ...]
    """Such as CVE-2030-0001, in upper case."""
    blobs: tuple[str, ...] = ()
    """Git's id of each version of each file that holds a case, as `blob_id` gives it."""


def identifiers_in(
    manifest: Manifest, listed: Iterable[Listed] = (), blobs: Iterable[str] = ()
) -> Identifiers:
    """A table may give the advisory only as the name of a pair, which `listed` still has."""
    commits = {each for row in manifest.inputs for each in (row.commit, row.base) if each}
    names = {name for case in manifest.cases for name in case.names}
    names |= {case.pair for case in listed if case.pair and case.name in names}
    advisories = {found.upper() for name in names for found in _ADVISORY.findall(name)}
    return Identifiers(tuple(sorted(commits)), tuple(sorted(advisories)), tuple(sorted(blobs)))


def count_shared_commits(ours: Iterable[str], theirs: Iterable[str]) -> int:
    """Either side may have written a commit's id short."""
    by_start = defaultdict(list)
    for commit in theirs:
        if len(commit) >= _SHORTEST_COMMIT:
            by_start[commit[:_SHORTEST_COMMIT]].append(commit)
    return sum(
        any(commit.startswith(other) or other.startswith(commit) for other in alike)
        for commit in ours
        if (alike := by_start.get(commit[:_SHORTEST_COMMIT]))
    )


def count_same_places(ours: Labels, theirs: Labels) -> int:
    """Return how many cases are at the same places, where that is too many to be chance.

    That is so where they are half the cases of the smaller side, of two repositories or of the two
    populations, and are at least two with lines or three without.
    """
    own, other = _by_repository(ours), _by_repository(theirs)
    holders = defaultdict(list)
    for group, places in other.items():
        for where in places:
            holders[where].append(group)
    found = set[_Where]()
    for places in own.values():
        shared = defaultdict(set)
        for where in places:
            for group in holders.get(where, ()):
                shared[group].add(where)
        for group, common in shared.items():
            if _is_telling(common, len(places), len(other[group])):
                found |= common
    everywhere = set[_Where]().union(*own.values())
    if _is_telling(common := everywhere & holders.keys(), len(everywhere), len(holders)):
        found |= common
    return len(found)


def _by_repository(labels: Labels) -> dict[str | None, set[_Where]]:
    groups = defaultdict(set)
    for case in labels.cases:
        if case.places and case.label != "ordinary":
            # OWASP's benchmarks of different languages give their tests the same names.
            language = case.ecosystem if case.places[0].any_folder else ""
            groups[case.group].add((case.places, language))
    return groups


def _is_telling(common: set[_Where], *sizes: int) -> bool:
    has_lines = Counter(any(place.line for place in places) for places, _ in common)
    return 2 * len(common) >= min(sizes) and (has_lines[True] >= 2 or len(common) >= 3)
