"""Listing the files of each input from its clone, and sealing the list to check reports by."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from heldout import progress
from heldout.client.manifest import ArmInputDescriptor
from heldout.client.transaction import Transaction
from heldout.clones.clone_folder import open_git_clone
from heldout.clones.commit_files import GitCheckoutWriter
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import SEALED_INPUT_PATHS_TABLE
from heldout.errors import BadInput, HeldoutError, format_count, format_list
from heldout.kinds.detection.cases.listing import ParsedCaseRow
from heldout.ledger.encoding import Count, Record, encode
from heldout.ledger.sealed_part import Sealed
from heldout.paths import PathName
from heldout.scoring.openings import decode_decrypted_json


class PackedRepositoryFilePaths(Record, frozen=True):
    paths: tuple[str, ...]
    """Every file path that any input from this repository has."""
    lacking: dict[str, tuple[Count, ...]]
    """For each input, the indexes of the repository's paths that the input does not have."""


class PopulationFilePaths(Record, frozen=True):
    """The file paths of every input of a population, grouped by repository."""

    repositories: tuple[PackedRepositoryFilePaths, ...]

    def get_input_file_paths(self, input_id: str) -> set[str]:
        files = next(row for row in self.repositories if input_id in row.lacking)
        return set(files.paths).difference(files.paths[index] for index in files.lacking[input_id])


def list_input_paths_from_clones(clones: PathName, inputs: Sequence[ArmInputDescriptor]) -> PopulationFilePaths:
    """Return the paths of each input's files. Refuse an input that could not be checked out."""
    by_repository = groupby(_load_input_git_trees(inputs, Path(clones)), lambda row: row[0].repository)
    return PopulationFilePaths(
        tuple(
            _pack_repository_file_paths(
                (source.id, trees.list_commit_file_paths(source.commit)) for source, trees in rows
            )
            for _, rows in by_repository
        )
    )


def _pack_repository_file_paths(inputs: Iterable[tuple[str, Iterable[str]]]) -> PackedRepositoryFilePaths:
    # Paths are held as numbers to save memory, since a repository's commits share most of them.
    numbers: dict[str, int] = {}
    by_input = {key: array("I", (numbers.setdefault(path, len(numbers)) for path in paths)) for key, paths in inputs}
    paths = tuple(sorted(numbers))
    order = [numbers[path] for path in paths]
    lacking = {}
    for key, packed in by_input.items():
        present = set(packed)
        lacking[key] = tuple(index for index, number in enumerate(order) if number not in present)
    return PackedRepositoryFilePaths(paths, lacking)


def seal_population_file_paths(transaction: Transaction, population: str, files: PopulationFilePaths) -> Sealed:
    return transaction.encrypt_and_stage_content(encode(files), SealedPart("files", population, population))


def open_sealed_file_list(transaction: Transaction, population: str) -> PopulationFilePaths | None:
    """Return a population's sealed list of input files, or None if this key cannot open one."""
    sealed = transaction.state.get(SEALED_INPUT_PATHS_TABLE, population)
    part = SealedPart("files", population, population)
    if not (sealed and transaction.can_decrypt_sealed_data(sealed, part)):
        return None
    opening = transaction.decrypt_sealed_data(sealed, part)
    return decode_decrypted_json(opening, msgspec.json.Decoder(PopulationFilePaths), part.sealed_part_id)


def require_case_files_exist(
    cases: Iterable[ParsedCaseRow], inputs: Iterable[ArmInputDescriptor], files: PopulationFilePaths
) -> None:
    """Refuse a case whose path is not a file of its input, since no finding could match it."""
    ids = {(row.repository, row.commit, row.base): row.id for row in inputs}
    by_input: dict[str, list[ParsedCaseRow]] = {}
    for case in cases:
        if key := ids.get((case.repository, case.commit, case.base)):
            by_input.setdefault(key, []).append(case)
    wrong = []
    for key, input_cases in by_input.items():
        present = files.get_input_file_paths(key)
        for case in input_cases:
            if any(not p.any_folder and p.path not in present for p in case.places):
                wrong.append(case.where)
    if wrong:
        raise BadInput(
            "no_such_file",
            f"The path of {format_count(len(wrong), 'case')} is not a file in its commit: {format_list(wrong)}.",
            "Write each path from the repository's root, and check the commits.",
        )


def require_input_commits_in_clones(inputs: Sequence[ArmInputDescriptor], clones: Path) -> None:
    for _ in _load_input_git_trees(inputs, clones):
        pass


def _load_input_git_trees(
    inputs: Sequence[ArmInputDescriptor], clones: Path
) -> Iterator[tuple[ArmInputDescriptor, GitCheckoutWriter]]:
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
        with open_git_clone(clones, name) as clone:
            trees = GitCheckoutWriter(clone)
            for source in sources:
                try:
                    trees.require_checkout_within_limits(source.commit, source.base)
                except HeldoutError as error:
                    error.message = f"{name}: {error.message}"
                    raise
                yield source, trees
