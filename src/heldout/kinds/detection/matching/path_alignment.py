"""Aligning the paths of reports that were never checked against their inputs' files.

The rule is fixed, and looks at the cases' paths alone: at neither their classes nor their lines.
docs/scores.md states it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.evidence_records import Evidence, Finding
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.findings import Findings, Remarks
from heldout.kinds.detection.matching.path_prefixes import (
    AS_WRITTEN,
    Endings,
    PrefixChange,
    base_name,
)
from heldout.scoring.finding_details import PathChange

_FEWEST_TIES = 3
_SOURCE_ROOT = re.compile("(^|/)src/(main|test)/(java|kotlin|scala|groovy)/$")
_DIGEST = re.compile("path-[0-9a-f]{24}")
_Ties = Mapping[PrefixChange, set[str]]


class Aligned(NamedTuple):
    observed: Findings
    changes: list[PathChange]
    meanings: dict[str, dict[str, list[str]]]
    """By input and then by doubtful path, the files of cases that the path may mean."""


class _Report:
    """One input's report, beside the files of that input's cases."""

    def __init__(self, observed: Findings, key: str, files: set[str], group: str | None) -> None:
        self.files, self.group = files, group
        self.paths = {finding.path for finding in observed.inputs[key] if finding.path}
        self.paths.update(observed.unread(key))
        # Evidence also asks about places where it finds nothing.
        if evidence := (observed.evidence or {}).get(key):
            self.paths |= {question.packet.path for question in evidence.questions}
        self.endings = Endings(files, self.paths)
        self.ties = self.endings.changes(self.paths)
        self.is_in_named_folder = observed.path_check(key) == "in_named_folder"

    def count(self, change: PrefixChange) -> int:
        return len(self.ties.get(change, ()))


def align(observed: Findings, labels: Labels) -> Aligned:
    reports, meanings = {}, {}
    for key, (group, files) in _case_files(labels).items():
        if observed.path_check(key) in ("checked", "mended"):
            meanings[key] = _meanings_of_strays(observed.strays(key), files)
        else:
            reports[key] = _Report(observed, key, files, group)
    pooled = defaultdict[PrefixChange, set[str]](set)
    for report in reports.values():
        for change, files in report.ties.items():
            # A report whose paths a change leaves as they are is no evidence for that change.
            if change == AS_WRITTEN or any(change.apply(path) != path for path in report.paths):
                # A file counts once, however many commits of its repository are inputs.
                pooled[change].update(f"{report.group} {file}" for file in files)
    common = _convincing(pooled)
    is_as_written = not common and len(pooled[AS_WRITTEN]) >= _FEWEST_TIES
    aligned, changed = _Rewriting(observed), defaultdict[PrefixChange, set[str]](set)
    for key, report in reports.items():
        whole = _change_for(report, common)
        # Where the arm's other paths are right, such a change is as likely to fit by chance.
        is_chancy = is_as_written and not (whole.is_one_sided and whole == _convincing(report.ties))
        moves = _moves(report, AS_WRITTEN if is_chancy else whole)
        for change in set(moves.values()):
            changed[change].add(key)
        new = {path: change.apply(path) for path, change in moves.items()}
        meant = partial(_meant, report, whole if is_chancy else None, not (common or is_as_written))
        # A file that was not read counts against the arm, so each reading of its path does.
        unread = {new.get(path, path) for path in observed.unread(key)}
        unread.update(*map(meant, unread - report.files))
        aligned.rewrite(key, new, tuple(sorted(unread)))
        paths = {finding.path for finding in aligned.inputs[key]} - report.files
        meanings[key] = {path: found for path in paths if path and (found := meant(path))}
    changes = [PathChange(*change, len(keys)) for change, keys in sorted(changed.items())]
    return Aligned(aligned.result(), changes, {key: own for key, own in meanings.items() if own})


def _case_files(labels: Labels) -> dict[str, tuple[str | None, set[str]]]:
    """Return each input's repository, and the files of its cases."""
    found: dict[str, tuple[str | None, set[str]]] = {}
    for case in labels.cases:
        if paths := [place.path for place in case.places if not place.any_folder]:
            found.setdefault(case.input, (case.group, set()))[1].update(paths)
    return found


def _meanings_of_strays(strays: Sequence[str], files: set[str]) -> dict[str, list[str]]:
    """A path that is held as a digest may mean any file, since its base name cannot be seen."""
    endings, every = Endings(files, strays), sorted(files)
    return {
        path: every if _DIGEST.fullmatch(path) else endings.ending_with(base_name(path))
        for path in strays
    }


def _convincing(ties: _Ties) -> PrefixChange | None:
    """Return the one change that ties enough files, and more than any other and than none."""
    most = max(map(len, ties.values()), default=0)
    best = [change for change, files in ties.items() if len(files) == most]
    if most < _FEWEST_TIES or AS_WRITTEN in best:
        return None
    # Taking a folder off and putting it back is the same change in other words.
    simplest = min(best)
    return simplest if all(ties[change] == ties[simplest] for change in best) else None


def _change_for(report: _Report, common: PrefixChange | None) -> PrefixChange:
    unwrapping = PrefixChange(1, "") if report.is_in_named_folder else None
    for change in (_convincing(report.ties), common, unwrapping):
        if change and report.count(change) > report.count(AS_WRITTEN):
            return change
    return AS_WRITTEN


def _moves(report: _Report, whole: PrefixChange) -> dict[str, PrefixChange]:
    """Return the change to make to each path that needs one, given that to the whole report."""
    moves = {} if whole == AS_WRITTEN else dict.fromkeys(report.paths, whole)
    # Tools that read compiled code start at the package, and each module has its own source root.
    for path in report.paths:
        if moves.get(path, AS_WRITTEN).apply(path) not in report.files:
            roots = [file.removesuffix(path) for file in report.endings.ending_with(path)]
            if len(roots) == 1 and _SOURCE_ROOT.search(roots[0]):
                moves[path] = PrefixChange(0, roots[0])
    return moves


def _meant(report: _Report, untrusted: PrefixChange | None, loosely: bool, path: str) -> list[str]:
    """With `loosely`, nothing shows how the arm writes paths, and a shared base name is enough."""
    if loosely:
        return report.endings.ending_with(base_name(path))
    moved = report.files.intersection([untrusted.apply(path)] if untrusted else ())
    return sorted(moved.union(report.endings.related_to(path)))


class _Rewriting:
    """A copy of an observation, in which one input's paths at a time are replaced."""

    def __init__(self, observed: Findings) -> None:
        self._observed = observed
        self.inputs = dict(observed.inputs)
        self._evidence, self._remarks = dict(observed.evidence or {}), dict(observed.remarks or {})

    def rewrite(self, key: str, new: Mapping[str, str], unread: tuple[str, ...]) -> None:
        def move(path: str) -> str:
            return new.get(path, path)

        if new:
            moved = (replace(f, path=f.path and move(f.path)) for f in self.inputs[key])
            self.inputs[key] = tuple(sorted(moved, key=Finding.order))
        if key in self._evidence:
            self._evidence[key] = _moved_evidence(self._evidence[key], move, unread)
        elif unread:
            self._remarks[key] = Remarks(unread)

    def result(self) -> Findings:
        evidence, remarks = self._evidence or None, self._remarks or None
        return replace(self._observed, inputs=self.inputs, evidence=evidence, remarks=remarks)


def _moved_evidence(
    evidence: Evidence, move: Callable[[str], str], unread: tuple[str, ...]
) -> Evidence:
    questions = tuple(
        replace(each, packet=replace(each.packet, path=move(each.packet.path)))
        for each in evidence.questions
    )
    return replace(evidence, questions=questions, end=replace(evidence.end, unread=unread))
