"""Misses that a slip may have caused: a finding was there, but under another path or family."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from heldout.analysis.evidence_records import Finding
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import Match
from heldout.kinds.detection.case_labels import Case, Labels, asked_by_input
from heldout.kinds.detection.families import Families
from heldout.kinds.detection.matching.match_findings import Answers, Matcher
from heldout.kinds.detection.matching.path_alignment import Aligned
from heldout.scoring.finding_details import OtherFamily, Slips


class NearMisses(NamedTuple):
    slips: Slips
    doubtful: set[str]
    """The ids of the missed cases that the arm may well have found."""


def near_misses(
    aligned: Aligned,
    labels: Labels,
    answers: Answers,
    in_doubt: Set[str],
    families: Families,
    rule: Match,
    arm: Arm,
) -> NearMisses:
    """`in_doubt` has the cases at which there is a finding under a doubtful path."""
    vulnerable = {case.id: case for case in labels.cases if case.label == "vulnerable"}
    missed = asked_by_input([c for c in vulnerable.values() if c.id not in answers.flagged])
    by_family, by_place = (
        Matcher(families, rule, arm),
        Matcher(families, Match(rule.lines, True), arm),
    )
    doubtful = {case for case in in_doubt if case in vulnerable and case not in answers.flagged}
    others = [
        (case, finding)
        for case, finding in _pairs(by_place, missed, aligned.observed.inputs)
        if not by_family.is_of(finding, case)
    ]
    rules = Counter(row[1:] for row in {(c.id, c.scope, f.rule, f.cwes) for c, f in others})
    observed = aligned.observed
    slips = Slips(
        mended_inputs=sum(observed.path_check(key) == "mended" for key in observed.inputs),
        path_changes=aligned.changes,
        doubtful_misses=len(doubtful),
        doubtful_alarms=len((in_doubt & answers.failed) - vulnerable.keys()),
        other_family_misses=len({case.id for case, _ in others}),
        other_family=[OtherFamily(*row, count) for row, count in sorted(rules.items())],
    )
    # A finding that nothing gives a family may be of the case's.
    families_of = families.of_findings(arm)
    return NearMisses(slips, doubtful | {c.id for c, f in others if not families_of(f)})


def _pairs(
    matcher: Matcher, cases: Mapping[str, list[Case]], found: Mapping[str, tuple[Finding, ...]]
) -> Iterator[tuple[Case, Finding]]:
    """Yield each case with each finding that could answer it."""
    for key in cases.keys() & found.keys():
        near = matcher.candidates(cases[key], found[key])
        yield from ((case, found[key][at]) for case in cases[key] for at in near[case.id])
