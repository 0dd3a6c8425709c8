"""The cases that a finding would answer, if its doubtful path meant their file."""

from collections import defaultdict

from msgspec.structs import replace

from heldout.analysis.evidence_records import Finding
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import Match
from heldout.kinds.detection.case_labels import Case, Labels
from heldout.kinds.detection.families import Families
from heldout.kinds.detection.matching.match_findings import Matcher
from heldout.kinds.detection.matching.path_alignment import Aligned


def doubtful_cases(
    aligned: Aligned, labels: Labels, families: Families, rule: Match, arm: Arm
) -> set[str]:
    """Return their ids. An ordinary change counts for a finding of any family in its very lines."""
    cases = defaultdict[tuple[str, str], list[Case]](list)
    for case in labels.cases if aligned.meanings else ():
        for place in case.places:
            cases[case.input, place.path].append(case)
    of_family, of_any = Matcher(families, rule, arm), Matcher(families, Match(0, True), arm)
    found = set[str]()
    for key, meanings in aligned.meanings.items():
        for files, findings in _by_meaning(meanings, aligned.observed.inputs[key]):
            # One name stands for all these files, so that no finding is copied for each.
            near = [
                replace(
                    case, places=tuple(replace(p, path="?") for p in case.places if p.path == f)
                )
                for f in files
                for case in cases.get((key, f), ())
            ]
            moved = tuple(replace(finding, path="?") for finding in findings)
            found |= of_any.reached([c for c in near if c.label == "ordinary"], moved)
            found |= of_family.reached([c for c in near if c.label != "ordinary"], moved)
    return found


def _by_meaning(
    meanings: dict[str, list[str]], findings: tuple[Finding, ...]
) -> list[tuple[list[str], list[Finding]]]:
    """Paths with one base name often share the very same list of files."""
    groups: dict[int, tuple[list[str], list[Finding]]] = {}
    for finding in findings:
        if files := meanings.get(finding.path or ""):
            groups.setdefault(id(files), (files, []))[1].append(finding)
    return list(groups.values())
