"""Listing the files of each input from its clone, and sealing the list to check reports by."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from heldout import progress
from heldout.client.manifest import Input
from heldout.client.transaction import Transaction
from heldout.clones.clone_folder import open_clone
from heldout.clones.commit_files import CommitFileWriter
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import FILE_LISTS
from heldout.errors import BadInput, HeldoutError, format_count, format_list
from heldout.kinds.detection.cases.listing import ListedCase
from heldout.ledger.encoding import Count, Record, encode
from heldout.ledger.sealed_part import Sealed
from heldout.paths import PathName
from heldout.scoring.openings import decode_opening


class RepositoryFiles(Record, frozen=True):
    paths: tuple[str, ...]
    """Every file path that any input from this repository has."""
    lacking: dict[str, tuple[Count, ...]]
    """For each input, the indexes of the repository's paths that the input does not have."""


class FileList(Record, frozen=True):
    """The file paths of every input of a population, grouped by repository."""

    repositories: tuple[RepositoryFiles, ...]

    def get_input_files(self, input_id: str) -> set[str]:
        files = next(row for row in self.repositories if input_id in row.lacking)
        return set(files.paths).difference(files.paths[index] for index in files.lacking[input_id])


def list_input_files(clones: PathName, inputs: Sequence[Input]) -> FileList:
    """Return the paths of each input's files. Refuse an input that could not be checked out."""
    by_repository = groupby(_load_input_trees(inputs, Path(clones)), lambda row: row[0].repository)
    return FileList(
        tuple(
            _pack_file_paths((source.id, trees.list_paths(source.commit)) for source, trees in rows)
            for _, rows in by_repository
        )
    )


def _pack_file_paths(inputs: Iterable[tuple[str, Iterable[str]]]) -> RepositoryFiles:
    # Paths are held as numbers to save memory, since a repository's commits share most of them.
    numbers: dict[str, int] = {}
    by_input = {
        key: array("I", (numbers.setdefault(path, len(numbers)) for path in paths))
        for key, paths in inputs
    }
    paths = tuple(sorted(numbers))
    order = [numbers[path] for path in paths]
    lacking = {}
    for key, packed in by_input.items():
        present = set(packed)
        lacking[key] = tuple(index for index, number in enumerate(order) if number not in present)
    return RepositoryFiles(paths, lacking)


def seal_file_list(transaction: Transaction, population: str, files: FileList) -> Sealed:
    return transaction.seal(encode(files), SealedPart("files", population, population))


def open_sealed_file_list(transaction: Transaction, population: str) -> FileList | None:
    """Return a population's sealed list of input files, or None if this key cannot open one."""
    sealed = transaction.state.get(FILE_LISTS, population)
    part = SealedPart("files", population, population)
    if not (sealed and transaction.can_unseal(sealed, part)):
        return None
    opening = transaction.unseal(sealed, part)
    return decode_opening(opening, msgspec.json.Decoder(FileList), part.subject)


def require_case_files(
    cases: Iterable[ListedCase], inputs: Iterable[Input], files: FileList
) -> None:
    """Refuse a case whose path is not a file of its input, since no finding could match it."""
    ids = {(row.repository, row.commit, row.base): row.id for row in inputs}
    by_input: dict[str, list[ListedCase]] = {}
    for case in cases:
        if key := ids.get((case.repository, case.commit, case.base)):
            by_input.setdefault(key, []).append(case)
    wrong = []
    for key, input_cases in by_input.items():
        present = files.get_input_files(key)
        for case in input_cases:
            if any(not p.any_folder and p.path not in present for p in case.places):
                wrong.append(case.where)
    if wrong:
        raise BadInput(
            "no_such_file",
            f"The path of {format_count(len(wrong), 'case')} is not a file in its commit: "
            f"{format_list(wrong)}.",
            "Write each path from the repository's root, and check the commits.",
        )


def check_input_commits(inputs: Sequence[Input], clones: Path) -> None:
    for _ in _load_input_trees(inputs, clones):
        pass


def _load_input_trees(
    inputs: Sequence[Input], clones: Path
) -> Iterator[tuple[Input, CommitFileWriter]]:
    """Yield each input with its repository's git trees, after checking its commits."""
    by_repository = defaultdict(list)
    for source in inputs:
        if not (source.repository and source.commit):
            raise BadInput(
                "no_commit",
                "Not every input has a repository and a commit to look up in the clones.",
                "Run the detector yourself, and use `heldout seal` without --clones.",
            )
        by_repository[source.repository].append(source)
    for done, (name, sources) in enumerate(sorted(by_repository.items())):
        progress.report("Checking inputs", done, len(by_repository))
        with open_clone(clones, name) as clone:
            trees = CommitFileWriter(clone)
            for source in sources:
                try:
                    trees.require_writable(source.commit, source.base)
                except HeldoutError as error:
                    error.message = f"{name}: {error.message}"
                    raise
                yield source, trees
