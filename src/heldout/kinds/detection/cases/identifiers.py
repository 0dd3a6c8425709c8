"""Recognising a population's cases by commit, advisory or place, under any repository name."""

import re
from collections import defaultdict
from collections.abc import Iterable

from heldout.client.manifest import Manifest
from heldout.kinds.detection.case_labels import FileLineRange, Labels
from heldout.kinds.detection.cases.listing import ParsedCaseRow
from heldout.ledger.encoding import Record

_ADVISORY_ID_PATTERN = re.compile(
    r"(?<![A-Z0-9])(?:GHSA(?:-[A-Z0-9]{4}){3}|[A-Z]{2,10}-(?:19|20)[0-9]{2}-[0-9]+)", re.IGNORECASE
)
_MIN_COMMIT_ID_LENGTH = 7
_PlacesAndLanguageTuple = tuple[tuple[FileLineRange, ...], str]


class CommitAdvisoryAndBlobIds(Record, frozen=True):
    """The commits, advisories and files by which a population's cases can be recognised.

    They are sealed, since they would let a reader test a guess at a label.
    """

    commits: tuple[str, ...]
    advisories: tuple[str, ...]
    """Advisory ids in upper case, such as CVE-2030-0001."""
    blobs: tuple[str, ...] = ()
    """Git's id of each version of each file that holds a case, as `compute_git_blob_id` gives it."""


def collect_case_identifiers(
    manifest: Manifest, listed: Iterable[ParsedCaseRow] = (), blobs: Iterable[str] = ()
) -> CommitAdvisoryAndBlobIds:
    commits = {commit for row in manifest.inputs for commit in (row.commit, row.base) if commit}
    names = {name for case in manifest.cases for name in case.names}
    # A table may give the advisory only as the name of a pair, which the manifest lacks.
    names |= {case.pair for case in listed if case.pair and case.name in names}
    advisories = {found.upper() for name in names for found in _ADVISORY_ID_PATTERN.findall(name)}
    return CommitAdvisoryAndBlobIds(tuple(sorted(commits)), tuple(sorted(advisories)), tuple(sorted(blobs)))


def count_shared_git_commits(ours: Iterable[str], theirs: Iterable[str]) -> int:
    """Count the commits that two lists share. Either list may abbreviate a commit's id."""
    by_prefix = defaultdict(list)
    for commit in theirs:
        if len(commit) >= _MIN_COMMIT_ID_LENGTH:
            by_prefix[commit[:_MIN_COMMIT_ID_LENGTH]].append(commit)
    return sum(
        any(commit.startswith(other) or other.startswith(commit) for other in others)
        for commit in ours
        if (others := by_prefix.get(commit[:_MIN_COMMIT_ID_LENGTH]))
    )


def count_cases_at_same_code_places(ours: Labels, theirs: Labels) -> int:
    """Count the cases that two populations have at the same places, if too many to be chance.

    Each pair of repositories is compared, and then the whole populations. Shared cases count if
    they are half of the smaller side, and number at least two with lines or three without.
    """
    our_places, their_places = _group_case_places_by_repository(ours), _group_case_places_by_repository(theirs)
    groups_at = defaultdict(list)
    for group, places in their_places.items():
        for location in places:
            groups_at[location].append(group)
    found = set[_PlacesAndLanguageTuple]()
    for places in our_places.values():
        shared = defaultdict(set)
        for location in places:
            for group in groups_at.get(location, ()):
                shared[group].add(location)
        for group, common in shared.items():
            if _is_case_overlap_significant(common, len(places), len(their_places[group])):
                found |= common
    everywhere = set[_PlacesAndLanguageTuple]().union(*our_places.values())
    common = everywhere & groups_at.keys()
    if _is_case_overlap_significant(common, len(everywhere), len(groups_at)):
        found |= common
    return len(found)


def _group_case_places_by_repository(labels: Labels) -> dict[str | None, set[_PlacesAndLanguageTuple]]:
    groups = defaultdict(set)
    for case in labels.cases:
        if case.places and case.label != "ordinary":
            # OWASP's benchmarks of different languages give their tests the same names.
            language = case.ecosystem if case.places[0].any_folder else ""
            groups[case.group].add((case.places, language))
    return groups


def _is_case_overlap_significant(common: set[_PlacesAndLanguageTuple], *sizes: int) -> bool:
    with_lines = sum(any(place.line for place in places) for places, _ in common)
    return 2 * len(common) >= min(sizes) and (with_lines >= 2 or len(common) >= 3)
