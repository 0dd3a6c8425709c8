"""Finding the cases at which an arm has a finding, but under a doubtful path or another family."""

from collections import Counter, defaultdict
from collections.abc import Set
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.evidence_records import Finding
from heldout.custody.plans.terms import FindingToCaseMatchSettings
from heldout.kinds.detection.case_labels import Case, Labels, group_cases_by_input
from heldout.kinds.detection.matching.match_findings import DetectorCaseAnswers, FindingToCaseMatcher
from heldout.kinds.detection.matching.path_alignment import PathAlignedFindings
from heldout.scoring.finding_details import PathAndCweMismatchSummary, WrongCweFamilyRuleMisses


class PossiblyFoundCases(NamedTuple):
    slips: PathAndCweMismatchSummary
    doubtful: set[str]
    """The ids of the missed cases that the arm may well have found."""


def find_wrong_path_or_family_misses(
    aligned: PathAlignedFindings,
    labels: Labels,
    answers: DetectorCaseAnswers,
    in_doubt: Set[str],
    matcher: FindingToCaseMatcher,
) -> PossiblyFoundCases:
    """Describe the misses that have a finding of another family, or one with a doubtful path.

    `in_doubt` has the cases at which there is a finding under a doubtful path.
    """
    vulnerable = {case.id: case for case in labels.cases if case.label == "vulnerable"}
    missed = group_cases_by_input([c for c in vulnerable.values() if c.id not in answers.flagged])
    doubtful = {case for case in in_doubt if case in vulnerable and case not in answers.flagged}
    by_place, others = (
        matcher.copy_with_matching_rule(FindingToCaseMatchSettings(matcher.rule.lines, any_family=True)),
        [],
    )
    for key in missed.keys() & aligned.observed.inputs.keys():
        findings = aligned.observed.inputs[key]
        near = by_place.find_candidate_findings_by_case(missed[key], findings)
        pairs = ((case, findings[index]) for case in missed[key] for index in near[case.id])
        others += [(case, f) for case, f in pairs if not matcher.does_finding_fit_case_family(f, case)]
    rules = Counter(row[1:] for row in {(c.id, c.family_ecosystem_scope, f.rule, f.cwes) for c, f in others})
    slips = PathAndCweMismatchSummary(
        mended_inputs=aligned.observed.count_path_corrected_reports(),
        path_changes=aligned.changes,
        doubtful_misses=len(doubtful),
        doubtful_alarms=len((in_doubt & answers.failed) - vulnerable.keys()),
        other_family_misses=len({case.id for case, _ in others}),
        other_family=[WrongCweFamilyRuleMisses(*row, count) for row, count in sorted(rules.items())],
    )
    # A finding with no family at all may be of the case's family.
    families_of = matcher.families.make_finding_family_lookup(matcher.arm)
    return PossiblyFoundCases(slips, doubtful | {c.id for c, f in others if not families_of(f)})


def find_cases_with_ambiguous_path(
    aligned: PathAlignedFindings, labels: Labels, matcher: FindingToCaseMatcher
) -> set[str]:
    """Return the cases that a finding would answer, if its doubtful path meant their file."""
    cases = defaultdict[tuple[str, str], list[Case]](list)
    for case in labels.cases if aligned.possible_files else ():
        for place in case.places:
            cases[case.input, place.path].append(case)
    # An ordinary change counts for a finding of any family, in the changed lines only.
    change_matcher, found = (
        matcher.copy_with_matching_rule(FindingToCaseMatchSettings(0, any_family=True)),
        set[str](),
    )
    for key, possible_files in aligned.possible_files.items():
        for files, findings in _group_findings_by_possible_files(possible_files, aligned.observed.inputs[key]):
            # One name stands for all these files, so that no finding is copied for each.
            near = [
                replace(c, places=tuple(replace(p, path="?") for p in c.places if p.path == file))
                for file in files
                for c in cases.get((key, file), ())
            ]
            moved = [replace(finding, path="?") for finding in findings]
            changes = [case for case in near if case.label == "ordinary"]
            labelled = [case for case in near if case.label != "ordinary"]
            found |= change_matcher.find_cases_with_matching_finding(changes, moved)
            found |= matcher.find_cases_with_matching_finding(labelled, moved)
    return found


def _group_findings_by_possible_files(
    possible_files: dict[str, list[str]], findings: tuple[Finding, ...]
) -> list[tuple[list[str], list[Finding]]]:
    # Paths with one base name often share the very same list.
    groups: dict[int, tuple[list[str], list[Finding]]] = {}
    for finding in findings:
        if files := possible_files.get(finding.path or ""):
            groups.setdefault(id(files), (files, []))[1].append(finding)
    return list(groups.values())
