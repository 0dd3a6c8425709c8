"""Counting a detector population's cases by scope, for its public census."""

from collections import Counter

from heldout.custody.plans.metrics import METRICS
from heldout.custody.populations.census import Census, ScopeCaseCounts, encode_class_or_slice_name
from heldout.custody.populations.kinds import DetectionPopulationKind
from heldout.kinds.detection.case_labels import Case, Labels
from heldout.kinds.detection.families import CweFamilyTable
from heldout.kinds.detection.matching.answer_sheet import DetectorAnswersForMetrics, make_perfect_detector_answers


def build_detection_census(labels: Labels, kind: DetectionPopulationKind) -> Census:
    unlocated, ordinary = labels.find_unlocated_fixed_cases(), labels.list_ordinary_change_cases()
    families = CweFamilyTable(kind)
    vulnerable_inputs = {case.input for case in labels.cases if case.label == "vulnerable"}
    return Census(
        inputs=len({case.input for case in labels.cases}),
        scopes={
            scope: _build_scope_census(cases, unlocated, families, ordinary)
            for scope, cases in labels.group_cases_by_scope().items()
        },
        left_out=dict(Counter(row.reason for row in labels.left_out)),
        ordinary=dict(Counter(case.ecosystem for case in ordinary)) or None,
        vulnerable_changes=len(vulnerable_inputs) if labels.of_changes else None,
    )


def _build_scope_census(
    cases: list[Case], unlocated: set[str], families: CweFamilyTable, ordinary: list[Case]
) -> ScopeCaseCounts:
    ordinary = [case for case in ordinary if case.ecosystem == cases[0].ecosystem]
    classes: Counter[str] = Counter(case.label for case in cases)
    located = [case for case in cases if case.id not in unlocated]
    asked = [*cases, *ordinary]
    sheet = DetectorAnswersForMetrics(asked, None, unlocated, make_perfect_detector_answers(asked))
    denominators = {
        metric: len(definition.of_cases.cases(sheet))
        for metric, definition in METRICS.items()
        if definition.of_cases and not definition.same_cases_as
    }
    has_cwes = bool(families.get_family_cwes(cases[0].family))
    remarks = {
        "unlocated": len(cases) - len(located),
        "placeless": sum(not case.places for case in (*located, *ordinary)),
        "without_cwe": 0 if has_cwes else sum(not case.accepts for case in located),
        "family_by_order": sum(case.family_by_order for case in cases),
    }
    return ScopeCaseCounts(
        dict(classes),
        {metric: count for metric, count in denominators.items() if count},
        {remark: count for remark, count in remarks.items() if count},
        dict(Counter(encode_class_or_slice_name(case.slice) for case in cases if case.slice)) or None,
    )
