"""Counting an arm's failures as wrong answers, and telling them from its real mistakes."""

from collections.abc import Set
from functools import cache

from heldout.analysis.coverage import is_under_any_path
from heldout.kinds.detection.case_labels import Case, Labels
from heldout.kinds.detection.findings import DetectorFindingsByInput
from heldout.kinds.detection.matching.match_findings import DetectorCaseAnswers


def find_cases_arm_left_unread(labels: Labels, observed: DetectorFindingsByInput, flagged: set[str]) -> set[str]:
    """Return the cases on a failed input, and the unflagged ones in a file that was not read."""
    if observed.ran is None and observed.evidence is None and observed.remarks is None:
        return set()

    @cache
    def get_unread(key: str) -> tuple[set[str], set[str]]:
        paths = observed.get_files_arm_could_not_read(key)
        return set(paths), {path.rpartition("/")[2].rpartition(".")[0] for path in paths}

    def is_unread(case: Case) -> bool:
        evidence = (observed.evidence or {}).get(case.input)
        if evidence and not evidence.end.bytes.get(case.ecosystem):
            return True
        paths, names = get_unread(case.input)
        return any(is_under_any_path(p.path, names if p.any_folder else paths) for p in case.places)

    return {
        case.id
        for case in labels.cases
        if not observed.has_report_for_input(case.input) or (case.id not in flagged and is_unread(case))
    }


def count_arm_failures_as_wrong(
    answers: DetectorCaseAnswers,
    labels: Labels,
    failed: set[str],
    late: Set[str] | None,
    doubted: Set[str] = frozenset(),
) -> DetectorCaseAnswers:
    """Return an arm's answers with each case that it failed on counted as answered wrongly."""
    if not failed:
        return answers._replace(late=late)
    cases, scopes = [case for case in labels.cases if case.id in failed], labels.group_cases_by_scope()
    alarms = {
        case.id: [scope for scope in scopes if scope.endswith(f"/{case.ecosystem}")]
        for case in cases
        if case.label == "ordinary"
    }
    flagged = answers.flagged - {case.id for case in cases}
    flagged |= {case.id for case in cases if case.label != "vulnerable"}
    return answers._replace(
        flagged=flagged,
        alarms=answers.alarms | alarms,
        failed=failed,
        late=late,
        doubted=doubted,
        before_failures=answers,
    )


def count_doubtful_cases_as_right(
    answers: DetectorCaseAnswers, labels: Labels, doubtful: Set[str], late: Set[str] | None, scoring: int
) -> DetectorCaseAnswers:
    """Give a baseline the right answer on these cases, so that its faults help no candidate.

    From scoring version 2, an alarm that it really raised on an ordinary change stands.
    """
    cases = [case for case in labels.cases if case.id in doubtful]
    found = {case.id for case in cases if case.label == "vulnerable"}
    raised = answers.answers_before_failure_penalty.alarms if scoring > 1 else {}
    alarms = {case.id: raised.get(case.id, []) for case in cases if case.label == "ordinary"}
    return answers._replace(
        flagged=answers.flagged - doubtful | found, alarms=answers.alarms | alarms, failed=frozenset(), late=late
    )


class UnreadFileMistakeChecker:
    """The wrong answers that an arm gave only because it could not read a file or an input."""

    def __init__(self, answers: DetectorCaseAnswers, scoring: int) -> None:
        self._answers = answers
        # Scoring version 1 does not tell these from other wrong answers.
        self._cases = answers.failed - answers.doubted if scoring > 1 else frozenset[str]()

    def is_mistake_due_to_unread_file(self, case: Case) -> bool:
        """Return whether a case is a miss or a false alarm only because it was not read."""
        if case.id not in self._cases:
            return False
        if case.label == "vulnerable":
            return case.id not in self._answers.flagged
        return self._is_flagged_only_by_arm_failure(case.id)

    def is_alarm_due_to_unread_file(self, change: Case, scope: str | None) -> bool:
        # A change may also touch a file that was read, and have a real alarm there.
        return (
            change.id in self._cases
            and self._answers.has_alarm_on_ordinary_change(change, scope)
            and not self._answers.answers_before_failure_penalty.has_alarm_on_ordinary_change(change, scope)
        )

    def is_wrong_pair_due_to_unread_file(self, case: Case) -> bool:
        """Return whether a pair is wrong only because one or both of its cases were not read."""
        flagged, fix = self._answers.flagged, case.fix or ""
        missed, alarmed = self.is_mistake_due_to_unread_file(case), self._is_flagged_only_by_arm_failure(fix)
        is_otherwise_right = (missed or case.id in flagged) and (alarmed or fix not in flagged)
        return (missed or alarmed) and is_otherwise_right

    def is_unproved_due_to_unread_file(self, case: Case) -> bool:
        # A proof needs both sides of the pair.
        is_found = case.id in self._answers.flagged
        return self.is_mistake_due_to_unread_file(case) or (is_found and case.fix in self._cases)

    def _is_flagged_only_by_arm_failure(self, case: str) -> bool:
        answers = self._answers
        is_flagged = case in self._cases and case in answers.flagged
        return is_flagged and case not in answers.answers_before_failure_penalty.flagged
