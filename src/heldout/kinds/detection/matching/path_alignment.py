"""Aligning the paths of reports that were never checked against their inputs' files.

The rule is fixed, and looks only at the cases' paths, never at their classes or lines.
docs/reference/matching.md states it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.evidence_records import DetectorEvidenceForInput, Finding
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.findings import DetectorFindingsByInput, UnreadFilesAndPathStatus
from heldout.kinds.detection.matching.path_prefixes import (
    MIN_PATHS_TO_TRUST_PREFIX_CHANGE,
    NO_PATH_PREFIX_CHANGE,
    PathPrefixRewrite,
    PathSuffixIndex,
)
from heldout.scoring.finding_details import FindingPathPrefixCorrection

_JVM_SOURCE_ROOT_PATTERN = re.compile("(^|/)src/(main|test)/(java|kotlin|scala|groovy)/$")
_HASHED_PATH_PATTERN = re.compile("path-[0-9a-f]{24}")
_FilesByPrefixChange = Mapping[PathPrefixRewrite, set[str]]


class PathAlignedFindings(NamedTuple):
    observed: DetectorFindingsByInput
    changes: list[FindingPathPrefixCorrection]
    possible_files: dict[str, dict[str, list[str]]]
    """For each input and each doubtful path in its report, the case files that it may mean."""


class _ReportPathsVersusCaseFiles:
    """The paths in one input's report, compared with the files of that input's cases."""

    def __init__(self, observed: DetectorFindingsByInput, key: str, files: set[str], group: str | None) -> None:
        self.files, self.group = files, group
        self.paths = {finding.path for finding in observed.inputs[key] if finding.path}
        self.paths.update(observed.get_files_arm_could_not_read(key))
        # Evidence also asks about places where it finds nothing.
        if evidence := (observed.evidence or {}).get(key):
            self.paths |= {question.packet.path for question in evidence.questions}
        self.index = PathSuffixIndex(files, self.paths)
        self.matches = self.index.find_path_prefix_changes(self.paths)
        self.best_change = _find_best_path_prefix_change(self.matches)
        self.is_in_named_folder = observed.get_unread_and_path_status(key).paths == "in_named_folder"

    def count_files_matched_by_prefix(self, change: PathPrefixRewrite) -> int:
        return len(self.matches.get(change, ()))


def align_finding_paths_to_case_files(observed: DetectorFindingsByInput, labels: Labels) -> PathAlignedFindings:
    reports, possible = {}, {}
    for key, (group, files) in _group_case_files_by_input(labels).items():
        if observed.get_unread_and_path_status(key).paths in ("checked", "mended"):
            possible[key] = _match_unknown_paths_by_base_name(observed.get_unread_and_path_status(key).strays, files)
        else:
            reports[key] = _ReportPathsVersusCaseFiles(observed, key, files, group)
    pooled = defaultdict[PathPrefixRewrite, set[str]](set)
    for report in reports.values():
        for change, files in report.matches.items():
            # A report whose paths a change leaves as they are is no evidence for that change.
            if change == NO_PATH_PREFIX_CHANGE or any(change.rewrite_path_prefix(p) != p for p in report.paths):
                # A file counts once, however many commits of its repository are inputs.
                pooled[change].update(f"{report.group} {file}" for file in files)
    common = _find_best_path_prefix_change(pooled)
    is_as_written = not common and len(pooled[NO_PATH_PREFIX_CHANGE]) >= MIN_PATHS_TO_TRUST_PREFIX_CHANGE
    changed = defaultdict[PathPrefixRewrite, set[str]](set)
    inputs, evidence = dict(observed.inputs), dict(observed.evidence or {})
    remarks = dict(observed.remarks or {})
    for key, report in reports.items():
        whole, untrusted = _choose_path_prefix_change(report, common), None
        # Where the arm's other paths are right, such a change is as likely to fit by chance.
        if is_as_written and not (whole.only_adds_or_drops_prefix and whole == report.best_change):
            whole, untrusted = NO_PATH_PREFIX_CHANGE, whole
        moves = _choose_prefix_change_per_path(report, whole)
        for change in set(moves.values()):
            changed[change].add(key)
        new = {path: change.rewrite_path_prefix(path) for path, change in moves.items()}
        list_files = partial(_list_case_files_path_may_mean, report, untrusted, not (common or is_as_written))
        # An unread file counts against the arm, so each file that its path may mean does too.
        unread = {new.get(path, path) for path in observed.get_files_arm_could_not_read(key)}
        unread.update(*map(list_files, unread - report.files))
        if new:
            moved = (replace(f, path=f.path and new.get(f.path, f.path)) for f in inputs[key])
            inputs[key] = tuple(sorted(moved, key=Finding.get_finding_sort_key))
        if key in evidence:
            evidence[key] = _rewrite_evidence_paths(evidence[key], new, tuple(sorted(unread)))
        elif unread:
            remarks[key] = UnreadFilesAndPathStatus(tuple(sorted(unread)))
        paths = {finding.path for finding in inputs[key]} - report.files
        possible[key] = {path: found for path in paths if path and (found := list_files(path))}
    aligned = replace(observed, inputs=inputs, evidence=evidence or None, remarks=remarks or None)
    changes = [FindingPathPrefixCorrection(*change, len(keys)) for change, keys in sorted(changed.items())]
    return PathAlignedFindings(aligned, changes, {k: paths for k, paths in possible.items() if paths})


def _group_case_files_by_input(labels: Labels) -> dict[str, tuple[str | None, set[str]]]:
    """Return each input's repository, and the files of its cases."""
    found: dict[str, tuple[str | None, set[str]]] = {}
    for case in labels.cases:
        if paths := [place.path for place in case.places if not place.any_folder]:
            found.setdefault(case.input, (case.group, set()))[1].update(paths)
    return found


def _match_unknown_paths_by_base_name(strays: Sequence[str], files: set[str]) -> dict[str, list[str]]:
    """Return, for each reported path that is not a file, the files with the same base name."""
    index, every = PathSuffixIndex(files, strays), sorted(files)
    # A hashed path may mean any file, since its base name cannot be seen.
    return {
        path: every if _HASHED_PATH_PATTERN.fullmatch(path) else index.find_files_with_same_base_name(path)
        for path in strays
    }


def _find_best_path_prefix_change(matches: _FilesByPrefixChange) -> PathPrefixRewrite | None:
    """Return the change of prefix that matches enough files, and more than any alternative."""
    most = max(map(len, matches.values()), default=0)
    best = [change for change, files in matches.items() if len(files) == most]
    if most < MIN_PATHS_TO_TRUST_PREFIX_CHANGE or NO_PATH_PREFIX_CHANGE in best:
        return None
    # Taking a folder off and putting it back is the same change in other words.
    simplest = min(best)
    return simplest if all(matches[change] == matches[simplest] for change in best) else None


def _choose_path_prefix_change(
    report: _ReportPathsVersusCaseFiles, common: PathPrefixRewrite | None
) -> PathPrefixRewrite:
    unwrapping = PathPrefixRewrite(1, "") if report.is_in_named_folder else None
    for change in (report.best_change, common, unwrapping):
        if change and report.count_files_matched_by_prefix(change) > report.count_files_matched_by_prefix(
            NO_PATH_PREFIX_CHANGE
        ):
            return change
    return NO_PATH_PREFIX_CHANGE


def _choose_prefix_change_per_path(
    report: _ReportPathsVersusCaseFiles, whole: PathPrefixRewrite
) -> dict[str, PathPrefixRewrite]:
    """Return the change of prefix for each path that needs one. `whole` applies to all paths."""
    moves = {} if whole == NO_PATH_PREFIX_CHANGE else dict.fromkeys(report.paths, whole)
    # Tools that read compiled code start at the package, and each module has its own source root.
    for path in report.paths:
        if moves.get(path, NO_PATH_PREFIX_CHANGE).rewrite_path_prefix(path) not in report.files:
            roots = [file.removesuffix(path) for file in report.index.find_files_ending_with(path)]
            if len(roots) == 1 and _JVM_SOURCE_ROOT_PATTERN.search(roots[0]):
                moves[path] = PathPrefixRewrite(0, roots[0])
    return moves


def _list_case_files_path_may_mean(
    report: _ReportPathsVersusCaseFiles, untrusted: PathPrefixRewrite | None, loosely: bool, path: str
) -> list[str]:
    """Return the case files that a reported path may mean."""
    # Where nothing shows how the arm writes paths, a shared base name is enough.
    if loosely:
        return report.index.find_files_with_same_base_name(path)
    moved = report.files.intersection([untrusted.rewrite_path_prefix(path)] if untrusted else ())
    return sorted(moved.union(report.index.find_files_differing_by_prefix(path)))


def _rewrite_evidence_paths(
    evidence: DetectorEvidenceForInput, new: Mapping[str, str], unread: tuple[str, ...]
) -> DetectorEvidenceForInput:
    questions = tuple(
        replace(q, packet=replace(q.packet, path=new.get(q.packet.path, q.packet.path))) for q in evidence.questions
    )
    return replace(evidence, questions=questions, end=replace(evidence.end, unread=unread))
