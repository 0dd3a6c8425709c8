"""Hashing the files that hold a population's cases, so that the guard can find copies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from heldout import progress
from heldout.client.manifest import ArmInputDescriptor
from heldout.clones.blob_ids import MAX_SOURCE_FILE_BYTES, compute_git_blob_id
from heldout.clones.clone import Clone, parse_git_tree_entries
from heldout.clones.clone_folder import open_git_clone
from heldout.clones.commit_files import normalize_git_tree_path
from heldout.kinds.detection.case_labels import FileLineRange
from heldout.kinds.detection.cases.listing import ParsedCaseRow


def hash_case_files(cases: Iterable[ParsedCaseRow], inputs: Sequence[ArmInputDescriptor], clones: Path) -> set[str]:
    """Return the blob id of each file that holds a case, at every input's commit and base.

    Taking only each case's own version would reveal labels: a fix with no place, or an ordinary
    change, would be the one whose file the guard does not find.
    """
    commits: dict[str, set[str]] = defaultdict(set)
    places: dict[str, set[FileLineRange]] = defaultdict(set)
    for row in inputs:
        commits[row.repository or ""].update(filter(None, (row.commit, row.base)))
    for case in cases:
        places[case.repository or ""].update(case.places)
    ids = set[str | None]()
    for done, repository in enumerate(sorted(commits)):
        progress.report("Reading the cases' files", done, len(commits))
        with open_git_clone(clones, repository) as clone:
            blobs = set(_find_case_file_blob_ids(clone, commits[repository], places[repository]))
            ids.update(
                compute_git_blob_id(clone.read_git_object(b))
                for b in blobs
                if clone.read_git_object_size(b) <= MAX_SOURCE_FILE_BYTES
            )
    return set(filter(None, ids))


def _find_case_file_blob_ids(clone: Clone, commits: set[str], places: set[FileLineRange]) -> Iterator[str]:
    # Commits share most of their folders, so each folder is read once.
    paths = {place.path for place in places if not place.any_folder}
    stems = {place.path for place in places if place.any_folder}
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    full_ids = (commit if len(commit) in (40, 64) else clone.resolve_git_commit_id(commit) for commit in commits)
    seen = {(clone.read_commit_tree_id(commit), "") for commit in full_ids}
    waiting = list(seen)
    while waiting:
        tree, prefix = waiting.pop()
        for entry in parse_git_tree_entries(clone.read_git_object(tree), tree):
            path, subtree = normalize_git_tree_path(prefix + entry.path), (entry.id, f"{prefix}{entry.path}/")
            if entry.is_file and (path in paths or entry.path.rsplit(".", 1)[0] in stems):
                yield entry.id
            elif entry.is_folder and (stems or path in folders) and subtree not in seen:
                seen.add(subtree)
                waiting.append(subtree)
