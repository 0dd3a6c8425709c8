"""The paths of each input's files: sealing them, and finding them to check a report against."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from heldout import progress
from heldout.client.manifest import Input
from heldout.client.transaction import Transaction
from heldout.clones.clone_folder import clone_of
from heldout.clones.commit_files import Trees
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import FILE_LISTS
from heldout.errors import BadInput, HeldoutError, format_count, format_list
from heldout.kinds.detection.cases.listing import Listed
from heldout.kinds.detection.output.path_checks import FileList, pack_files
from heldout.ledger.encoding import encode
from heldout.ledger.sealed_part import Sealed
from heldout.paths import PathName
from heldout.scoring.openings import decode_opening


def list_files_in(clones: PathName, inputs: Iterable[Input]) -> FileList:
    return list_files(list(inputs), Path(clones))


def seal_file_list(transaction: Transaction, population: str, files: FileList) -> Sealed:
    return transaction.seal(encode(files), SealedPart("files", population, population))


def sealed_file_list(transaction: Transaction, population: str) -> FileList | None:
    """Return the list that the freeze or `inputs` sealed, if this key has a copy of it."""
    sealed, part = (
        transaction.state.get(FILE_LISTS, population),
        SealedPart("files", population, population),
    )
    if not (sealed and transaction.can_open(sealed, part)):
        return None
    return decode_opening(
        transaction.unseal(sealed, part), msgspec.json.Decoder(FileList), part.subject
    )


def require_case_files(cases: Iterable[Listed], inputs: Iterable[Input], files: FileList) -> None:
    """No finding could ever answer a case whose path is no file of its input."""
    ids = {(row.repository, row.commit, row.base): row.id for row in inputs}
    by_input: dict[str, list[Listed]] = {}
    for case in cases:
        if key := ids.get((case.repository, case.commit, case.base)):
            by_input.setdefault(key, []).append(case)
    wrong = []
    for key, own in by_input.items():
        present = files.files_of(key)
        for case in own:
            if any(not p.any_folder and p.path not in present for p in case.places):
                wrong.append(case.where)
    if wrong:
        raise BadInput(
            "no_such_file",
            f"The path of {format_count(len(wrong), 'case')} is no file of its commit: "
            f"{format_list(wrong)}.",
            "Write each path from the repository's root, and check the commits.",
        )


def check_inputs(inputs: Sequence[Input], clones: Path) -> None:
    for _ in _checked(inputs, clones):
        pass


def list_files(inputs: Sequence[Input], clones: Path) -> FileList:
    """Return the paths of each input's files. Refuses an input that could not be laid out."""
    by_repository = groupby(_checked(inputs, clones), lambda row: row[0].repository)
    return FileList(
        tuple(
            pack_files((source.id, trees.paths(source.commit)) for source, trees in own)
            for _, own in by_repository
        )
    )


def _checked(inputs: Sequence[Input], clones: Path) -> Iterator[tuple[Input, Trees]]:
    if not all(source.repository and source.commit for source in inputs):
        raise BadInput(
            "no_commit",
            "Not every input has a repository and a commit to look up in the clones.",
            "Run the detector yourself, and use `heldout seal` without --clones.",
        )
    for source, trees in _with_trees(inputs, clones, "Checking inputs"):
        try:
            trees.check(source.commit, source.base)
        except HeldoutError as error:
            error.message = f"{source.repository}: {error.message}"
            raise
        yield source, trees


def _with_trees(inputs: Sequence[Input], clones: Path, work: str) -> Iterator[tuple[Input, Trees]]:
    by_repository = defaultdict(list)
    for source in inputs:
        by_repository[source.repository or ""].append(source)
    for done, (name, own) in enumerate(sorted(by_repository.items())):
        progress.report(work, done, len(by_repository))
        with clone_of(clones, name) as clone:
            trees = Trees(clone)
            yield from ((source, trees) for source in own)
