"""Checking a report's paths against its input's files, which needs no label.

No message from here quotes a path, since each would be a finding.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.evidence_records import Evidence, Finding
from heldout.errors import Invalid
from heldout.kinds.detection.findings import PathCheck
from heldout.kinds.detection.matching.path_prefixes import AS_WRITTEN, Endings, base_name
from heldout.kinds.detection.sarif.sarif_reader import Scan
from heldout.ledger.encoding import Count, Record

_FEWEST_TIES = 3
_ADVICE = "Scan from the repository's root, or give the folder that was scanned as --root."


class RepositoryFiles(Record, frozen=True):
    paths: tuple[str, ...]
    """Every path that any of its inputs has."""
    lacking: dict[str, tuple[Count, ...]]
    """For each of its inputs, the indexes of the paths that it does not have."""


class FileList(Record, frozen=True):
    """The files of each input of a population. A repository's commits share most of theirs."""

    repositories: tuple[RepositoryFiles, ...]

    def files_of(self, input_id: str) -> set[str]:
        own = next(row for row in self.repositories if input_id in row.lacking)
        return set(own.paths).difference(own.paths[at] for at in own.lacking[input_id])


def pack_files(inputs: Iterable[tuple[str, Iterable[str]]]) -> RepositoryFiles:
    """Each input's paths are kept as numbers, since a repository's commits share most of theirs."""
    numbers: dict[str, int] = {}
    held = {
        key: array("I", (numbers.setdefault(path, len(numbers)) for path in own))
        for key, own in inputs
    }
    paths = tuple(sorted(numbers))
    order = [numbers[path] for path in paths]
    lacking = {
        key: tuple(at for at, number in enumerate(order) if number not in present)
        for key, own in held.items()
        for present in [set(own)]
    }
    return RepositoryFiles(paths, lacking)


class Fitted(NamedTuple):
    findings: list[Finding]
    unread: set[str]
    paths: PathCheck | None
    strays: Set[str] = frozenset()
    """The findings' paths that are no file, although a file has their base name."""


def fit_scan(scan: Scan, files: Set[str]) -> Fitted:
    """Return the scan with its paths mended to fit the files. Refuses where that is ambiguous."""
    paths = {finding.path for finding in scan.findings if finding.path}
    new = _mended(paths, files, str(scan.path))
    paths = {new.get(path, path) for path in paths}
    endings = Endings(files, (paths | scan.unread) - files)
    strays = set(filter(endings.nearest_to, paths - files))
    if len(strays) > len(paths & files):
        raise _ambiguous(str(scan.path))
    # A file that was not read counts against the arm, so each reading of its path does.
    unread = {
        file
        for path in scan.unread
        if path not in files
        for file in (*endings.ending_of(path), *endings.nearest_to(path)) or [path]
    }
    findings = [replace(f, path=new[f.path]) if f.path in new else f for f in scan.findings]
    return Fitted(findings, unread | (scan.unread & files), "mended" if new else "checked", strays)


def require_fitting(evidence: Evidence, files: Set[str], where: str) -> None:
    """Evidence names its parts by digests that cover their paths, so none can be mended."""
    paths = {question.packet.path for question in evidence.questions}
    if _mended(paths, files, where):
        message = f"{where}: its paths do not start at the root of the input."
        raise Invalid("wrong_paths", message, "Have the detector write them from there.")


def require_own_input(scan: Scan, fitted: Fitted, files: Set[str]) -> None:
    """A report can be saved under the name of another input."""
    paths = {finding.path for finding in fitted.findings if finding.path}
    if len(paths) >= _FEWEST_TIES and paths.isdisjoint(files):
        raise Invalid(
            "wrong_paths",
            f"{scan.path}: none of its {len(paths):,} paths is a file of the input that it names.",
            f"Check that this is a report on that input. {_ADVICE}",
        )


def _mended(paths: Set[str], files: Set[str], where: str) -> dict[str, str]:
    """Return the file that each wrong path means. One that is like no file stays as it is."""
    if paths <= files:
        return {}
    endings = Endings(files, paths)
    new = _by_one_change(paths, endings, where)
    if new is None:
        new = {}
        for path in paths - files:
            meant = endings.ending_with(path)
            if len(meant) > 1 or (not meant and endings.ending_of(path) and not paths & files):
                raise _ambiguous(where)
            new.update((path, file) for file in meant)
    new |= _by_letter_case((path for path in paths if new.get(path, path) not in files), new, files)
    return {path: file for path, file in new.items() if file != path}


def _by_one_change(paths: Set[str], endings: Endings, where: str) -> dict[str, str] | None:
    """Try one change of prefix that finds a file for every path that has a namesake."""
    ties = endings.changes(paths)
    wanted = sum(bool(endings.ending_with(base_name(path))) for path in paths)
    fitting = [change for change, files in ties.items() if len(files) == wanted]
    if AS_WRITTEN in fitting:
        return {}
    # A change that both takes off and adds fits by chance too easily to be trusted on few paths.
    chosen = [change for change in fitting if change.is_one_sided]
    if not chosen and wanted >= _FEWEST_TIES:
        chosen = [change for change in fitting if change.dropped == min(fitting).dropped]
    elif not chosen and any(
        change.dropped < min(path.count("/") for path in paths) for change in fitting
    ):
        raise _ambiguous(where)
    if len(chosen) > 1:
        raise _ambiguous(where)
    return {path: chosen[0].apply(path) for path in paths} if chosen else None


def _by_letter_case(
    paths: Iterable[str], new: Mapping[str, str], files: Set[str]
) -> dict[str, str]:
    """Tools on Windows and macOS may write a path in another letter case."""
    wanted = {new.get(path, path).casefold(): path for path in paths}
    alike = [file for file in files if file.casefold() in wanted] if wanted else []
    counts = Counter(map(str.casefold, alike))
    return {wanted[key]: file for file in alike if counts[key := file.casefold()] == 1}


def _ambiguous(where: str) -> Invalid:
    message = f"{where}: its paths are not the input's files, and no one change makes them so."
    return Invalid("wrong_paths", message, _ADVICE)
