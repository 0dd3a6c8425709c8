"""Checking a report's paths against its input's files, which needs no label.

No message from here quotes a path, since that would reveal a finding.
"""

from collections import Counter
from collections.abc import Mapping, Set
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.evidence_records import DetectorEvidenceForInput, Finding
from heldout.errors import Invalid
from heldout.kinds.detection.findings import ReportPathCheckStatus
from heldout.kinds.detection.matching.path_prefixes import (
    MIN_PATHS_TO_TRUST_PREFIX_CHANGE,
    NO_PATH_PREFIX_CHANGE,
    PathSuffixIndex,
)
from heldout.kinds.detection.sarif.sarif_reader import ParsedSarifReport

_SCAN_FROM_ROOT_ADVICE = "Scan from the repository's root, or give the folder that was scanned as --root."


class PathCheckedScanResult(NamedTuple):
    findings: list[Finding]
    unread: set[str]
    paths: ReportPathCheckStatus | None
    strays: Set[str] = frozenset()
    """The reported paths that are not files of the input, but share a file's base name."""


def correct_scan_paths(scan: ParsedSarifReport, files: Set[str]) -> PathCheckedScanResult:
    """Return a scan with its paths corrected to fit the files. Refuse ambiguous paths."""
    paths = {finding.path for finding in scan.findings if finding.path}
    new = _map_wrong_paths_to_files(paths, files, str(scan.path))
    paths = {new.get(path, path) for path in paths}
    index = PathSuffixIndex(files, (paths | scan.unread) - files)
    strays = set(filter(index.find_files_sharing_longest_suffix, paths - files))
    if len(strays) > len(paths & files):
        raise _make_ambiguous_paths_error(str(scan.path))
    # An unread file counts against the arm, so each file that its path may mean does too.
    unread = {
        file
        for path in scan.unread
        if path not in files
        for file in (*index.find_files_that_are_path_suffixes(path), *index.find_files_sharing_longest_suffix(path))
        or [path]
    }
    unread |= scan.unread & files
    findings = [replace(f, path=new[f.path]) if f.path in new else f for f in scan.findings]
    return PathCheckedScanResult(findings, unread, "mended" if new else "checked", strays)


def require_root_relative_paths(evidence: DetectorEvidenceForInput, files: Set[str], where: str) -> None:
    # Evidence names its parts by digests that cover their paths, so no path can be corrected.
    paths = {question.packet.path for question in evidence.questions}
    if _map_wrong_paths_to_files(paths, files, where):
        message = f"{where}: its paths do not start at the root of the input."
        raise Invalid("wrong_paths", message, "Have the detector write them from there.")


def require_report_names_input_files(scan: ParsedSarifReport, fitted: PathCheckedScanResult, files: Set[str]) -> None:
    """Refuse a report that names none of the input's files, as it may be of another input."""
    paths = {finding.path for finding in fitted.findings if finding.path}
    if len(paths) >= MIN_PATHS_TO_TRUST_PREFIX_CHANGE and paths.isdisjoint(files):
        raise Invalid(
            "wrong_paths",
            f"{scan.path}: none of its {len(paths):,} paths is a file of the input that it names.",
            f"Check that this is a report on that input. {_SCAN_FROM_ROOT_ADVICE}",
        )


def _map_wrong_paths_to_files(paths: Set[str], files: Set[str], where: str) -> dict[str, str]:
    """Return the file that each wrong path means. Omit a path that resembles no file."""
    if paths <= files:
        return {}
    index = PathSuffixIndex(files, paths)
    new = _correct_paths_by_prefix(paths, index, where)
    if new is None:
        new = {}
        for path in paths - files:
            meant = index.find_files_ending_with(path)
            may_have_prefix = not meant and index.find_files_that_are_path_suffixes(path)
            if len(meant) > 1 or (may_have_prefix and not paths & files):
                raise _make_ambiguous_paths_error(where)
            new.update((path, file) for file in meant)
    new |= _correct_path_letter_case({path: new.get(path, path) for path in paths}, files)
    return {path: file for path, file in new.items() if file != path}


def _correct_paths_by_prefix(paths: Set[str], index: PathSuffixIndex, where: str) -> dict[str, str] | None:
    """Correct paths by one change of prefix, if it fits all that share a file's base name."""
    matches = index.find_path_prefix_changes(paths)
    wanted = sum(bool(index.find_files_with_same_base_name(path)) for path in paths)
    fitting = [change for change, files in matches.items() if len(files) == wanted]
    if NO_PATH_PREFIX_CHANGE in fitting:
        return {}
    # A change that both takes off and adds fits by chance too easily to be trusted on few paths.
    chosen = [change for change in fitting if change.only_adds_or_drops_prefix]
    if not chosen and wanted >= MIN_PATHS_TO_TRUST_PREFIX_CHANGE:
        chosen = [change for change in fitting if change.dropped == min(fitting).dropped]
    elif not chosen and fitting and min(fitting).dropped < min(p.count("/") for p in paths):
        raise _make_ambiguous_paths_error(where)
    if len(chosen) > 1:
        raise _make_ambiguous_paths_error(where)
    return {path: chosen[0].rewrite_path_prefix(path) for path in paths} if chosen else None


def _correct_path_letter_case(paths: Mapping[str, str], files: Set[str]) -> dict[str, str]:
    # Tools on Windows and macOS may write a path in another letter case.
    wanted = {new.casefold(): path for path, new in paths.items() if new not in files}
    alike = [file for file in files if file.casefold() in wanted] if wanted else []
    counts = Counter(map(str.casefold, alike))
    return {wanted[key]: file for file in alike if counts[key := file.casefold()] == 1}


def _make_ambiguous_paths_error(where: str) -> Invalid:
    message = f"{where}: its paths are not the input's files, and no one change makes them so."
    return Invalid("wrong_paths", message, _SCAN_FROM_ROOT_ADVICE)
