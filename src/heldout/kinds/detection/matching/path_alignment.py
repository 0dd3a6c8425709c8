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

from heldout.analysis.evidence_records import Evidence, Finding
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.findings import Findings, ReportRemarks
from heldout.kinds.detection.matching.path_prefixes import (
    MIN_MATCHING_PATHS,
    NO_PREFIX_CHANGE,
    PathSuffixIndex,
    PrefixChange,
)
from heldout.scoring.finding_details import PathPrefixChange

_JVM_SOURCE_ROOT = re.compile("(^|/)src/(main|test)/(java|kotlin|scala|groovy)/$")
_HASHED_PATH = re.compile("path-[0-9a-f]{24}")
_FilesByChange = Mapping[PrefixChange, set[str]]


class AlignedFindings(NamedTuple):
    observed: Findings
    changes: list[PathPrefixChange]
    possible_files: dict[str, dict[str, list[str]]]
    """For each input and each doubtful path in its report, the case files that it may mean."""


class _ReportPaths:
    """The paths in one input's report, compared with the files of that input's cases."""

    def __init__(self, observed: Findings, key: str, files: set[str], group: str | None) -> None:
        self.files, self.group = files, group
        self.paths = {finding.path for finding in observed.inputs[key] if finding.path}
        self.paths.update(observed.get_unread_files(key))
        # Evidence also asks about places where it finds nothing.
        if evidence := (observed.evidence or {}).get(key):
            self.paths |= {question.packet.path for question in evidence.questions}
        self.index = PathSuffixIndex(files, self.paths)
        self.matches = self.index.find_prefix_changes(self.paths)
        self.best_change = _find_best_change(self.matches)
        self.is_in_named_folder = observed.get_remarks(key).paths == "in_named_folder"

    def count_matches(self, change: PrefixChange) -> int:
        return len(self.matches.get(change, ()))


def align_paths(observed: Findings, labels: Labels) -> AlignedFindings:
    reports, possible = {}, {}
    for key, (group, files) in _group_case_files(labels).items():
        if observed.get_remarks(key).paths in ("checked", "mended"):
            possible[key] = _match_stray_paths(observed.get_remarks(key).strays, files)
        else:
            reports[key] = _ReportPaths(observed, key, files, group)
    pooled = defaultdict[PrefixChange, set[str]](set)
    for report in reports.values():
        for change, files in report.matches.items():
            # A report whose paths a change leaves as they are is no evidence for that change.
            if change == NO_PREFIX_CHANGE or any(change.apply(p) != p for p in report.paths):
                # A file counts once, however many commits of its repository are inputs.
                pooled[change].update(f"{report.group} {file}" for file in files)
    common = _find_best_change(pooled)
    is_as_written = not common and len(pooled[NO_PREFIX_CHANGE]) >= MIN_MATCHING_PATHS
    changed = defaultdict[PrefixChange, set[str]](set)
    inputs, evidence = dict(observed.inputs), dict(observed.evidence or {})
    remarks = dict(observed.remarks or {})
    for key, report in reports.items():
        whole, untrusted = _choose_prefix_change(report, common), None
        # Where the arm's other paths are right, such a change is as likely to fit by chance.
        if is_as_written and not (whole.only_adds_or_drops and whole == report.best_change):
            whole, untrusted = NO_PREFIX_CHANGE, whole
        moves = _plan_path_changes(report, whole)
        for change in set(moves.values()):
            changed[change].add(key)
        new = {path: change.apply(path) for path, change in moves.items()}
        list_files = partial(_list_possible_files, report, untrusted, not (common or is_as_written))
        # An unread file counts against the arm, so each file that its path may mean does too.
        unread = {new.get(path, path) for path in observed.get_unread_files(key)}
        unread.update(*map(list_files, unread - report.files))
        if new:
            moved = (replace(f, path=f.path and new.get(f.path, f.path)) for f in inputs[key])
            inputs[key] = tuple(sorted(moved, key=Finding.sort_key))
        if key in evidence:
            evidence[key] = _rewrite_evidence_paths(evidence[key], new, tuple(sorted(unread)))
        elif unread:
            remarks[key] = ReportRemarks(tuple(sorted(unread)))
        paths = {finding.path for finding in inputs[key]} - report.files
        possible[key] = {path: found for path in paths if path and (found := list_files(path))}
    aligned = replace(observed, inputs=inputs, evidence=evidence or None, remarks=remarks or None)
    changes = [PathPrefixChange(*change, len(keys)) for change, keys in sorted(changed.items())]
    return AlignedFindings(aligned, changes, {k: paths for k, paths in possible.items() if paths})


def _group_case_files(labels: Labels) -> dict[str, tuple[str | None, set[str]]]:
    """Return each input's repository, and the files of its cases."""
    found: dict[str, tuple[str | None, set[str]]] = {}
    for case in labels.cases:
        if paths := [place.path for place in case.places if not place.any_folder]:
            found.setdefault(case.input, (case.group, set()))[1].update(paths)
    return found


def _match_stray_paths(strays: Sequence[str], files: set[str]) -> dict[str, list[str]]:
    """Return, for each reported path that is not a file, the files with the same base name."""
    index, every = PathSuffixIndex(files, strays), sorted(files)
    # A hashed path may mean any file, since its base name cannot be seen.
    return {
        path: every if _HASHED_PATH.fullmatch(path) else index.find_same_base_name(path)
        for path in strays
    }


def _find_best_change(matches: _FilesByChange) -> PrefixChange | None:
    """Return the change of prefix that matches enough files, and more than any alternative."""
    most = max(map(len, matches.values()), default=0)
    best = [change for change, files in matches.items() if len(files) == most]
    if most < MIN_MATCHING_PATHS or NO_PREFIX_CHANGE in best:
        return None
    # Taking a folder off and putting it back is the same change in other words.
    simplest = min(best)
    return simplest if all(matches[change] == matches[simplest] for change in best) else None


def _choose_prefix_change(report: _ReportPaths, common: PrefixChange | None) -> PrefixChange:
    unwrapping = PrefixChange(1, "") if report.is_in_named_folder else None
    for change in (report.best_change, common, unwrapping):
        if change and report.count_matches(change) > report.count_matches(NO_PREFIX_CHANGE):
            return change
    return NO_PREFIX_CHANGE


def _plan_path_changes(report: _ReportPaths, whole: PrefixChange) -> dict[str, PrefixChange]:
    """Return the change of prefix for each path that needs one. `whole` applies to all paths."""
    moves = {} if whole == NO_PREFIX_CHANGE else dict.fromkeys(report.paths, whole)
    # Tools that read compiled code start at the package, and each module has its own source root.
    for path in report.paths:
        if moves.get(path, NO_PREFIX_CHANGE).apply(path) not in report.files:
            roots = [file.removesuffix(path) for file in report.index.find_files_ending_with(path)]
            if len(roots) == 1 and _JVM_SOURCE_ROOT.search(roots[0]):
                moves[path] = PrefixChange(0, roots[0])
    return moves


def _list_possible_files(
    report: _ReportPaths, untrusted: PrefixChange | None, loosely: bool, path: str
) -> list[str]:
    """Return the case files that a reported path may mean."""
    # Where nothing shows how the arm writes paths, a shared base name is enough.
    if loosely:
        return report.index.find_same_base_name(path)
    moved = report.files.intersection([untrusted.apply(path)] if untrusted else ())
    return sorted(moved.union(report.index.find_related_files(path)))


def _rewrite_evidence_paths(
    evidence: Evidence, new: Mapping[str, str], unread: tuple[str, ...]
) -> Evidence:
    questions = tuple(
        replace(q, packet=replace(q.packet, path=new.get(q.packet.path, q.packet.path)))
        for q in evidence.questions
    )
    return replace(evidence, questions=questions, end=replace(evidence.end, unread=unread))
