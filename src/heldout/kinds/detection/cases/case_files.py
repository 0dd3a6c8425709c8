"""Hashing the files that hold a population's cases, so that the guard can find copies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from heldout import progress
from heldout.client.manifest import Input
from heldout.clones.blob_ids import MAX_SOURCE_FILE_BYTES, compute_blob_id
from heldout.clones.clone import Clone, parse_tree_entries
from heldout.clones.clone_folder import open_clone
from heldout.clones.commit_files import normalize_tree_path
from heldout.kinds.detection.case_labels import CodePlace
from heldout.kinds.detection.cases.listing import ListedCase


def hash_case_files(cases: Iterable[ListedCase], inputs: Sequence[Input], clones: Path) -> set[str]:
    """Return the blob id of each file that holds a case, at every input's commit and base.

    Taking only each case's own version would reveal labels: a fix with no place, or an ordinary
    change, would be the one whose file the guard does not find.
    """
    commits: dict[str, set[str]] = defaultdict(set)
    places: dict[str, set[CodePlace]] = defaultdict(set)
    for row in inputs:
        commits[row.repository or ""].update(filter(None, (row.commit, row.base)))
    for case in cases:
        places[case.repository or ""].update(case.places)
    ids = set[str | None]()
    for done, repository in enumerate(sorted(commits)):
        progress.report("Reading the cases' files", done, len(commits))
        with open_clone(clones, repository) as clone:
            blobs = set(_find_case_blobs(clone, commits[repository], places[repository]))
            ids.update(
                compute_blob_id(clone.read_object(b))
                for b in blobs
                if clone.read_object_size(b) <= MAX_SOURCE_FILE_BYTES
            )
    return set(filter(None, ids))


def _find_case_blobs(clone: Clone, commits: set[str], places: set[CodePlace]) -> Iterator[str]:
    # Commits share most of their folders, so each folder is read once.
    paths = {place.path for place in places if not place.any_folder}
    stems = {place.path for place in places if place.any_folder}
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    full_ids = (
        commit if len(commit) in (40, 64) else clone.resolve_commit(commit) for commit in commits
    )
    seen = {(clone.read_tree_id(commit), "") for commit in full_ids}
    waiting = list(seen)
    while waiting:
        tree, prefix = waiting.pop()
        for entry in parse_tree_entries(clone.read_object(tree), tree):
            path, subtree = (
                normalize_tree_path(prefix + entry.path),
                (entry.id, f"{prefix}{entry.path}/"),
            )
            if entry.is_file and (path in paths or entry.path.rsplit(".", 1)[0] in stems):
                yield entry.id
            elif entry.is_folder and (stems or path in folders) and subtree not in seen:
                seen.add(subtree)
                waiting.append(subtree)
