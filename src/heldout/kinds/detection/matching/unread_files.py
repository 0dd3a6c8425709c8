"""Which of an arm's wrong answers it never gave, since it could not read the file or the input."""

from heldout.kinds.detection.case_labels import Case
from heldout.kinds.detection.matching.match_findings import Answers


class Unread:
    """Scoring version 1 does not tell these apart, so under it there are none."""

    def __init__(self, answers: Answers, scoring: int) -> None:
        self._answers = answers
        self._cases = answers.failed - answers.doubted if scoring > 1 else frozenset[str]()

    def explains(self, case: Case) -> bool:
        """Return whether the case is a miss or a false alarm for no other reason."""
        if case.id not in self._cases:
            return False
        if case.label == "vulnerable":
            return case.id not in self._answers.flagged
        return self._explains_flag(case.id)

    def explains_alarm(self, change: Case, scope: str | None) -> bool:
        """A change may also touch a file that was read, and have a real alarm there."""
        answers = self._answers
        return (
            change.id in self._cases
            and has_alarm(answers, change, scope)
            and not has_alarm(answers.reported, change, scope)
        )

    def explains_pair(self, case: Case) -> bool:
        """Return whether the pair is wrong, and neither side is wrong for another reason."""
        flagged, fix = self._answers.flagged, case.fix or ""
        missed, alarmed = self.explains(case), self._explains_flag(fix)
        is_otherwise_right = (missed or case.id in flagged) and (alarmed or fix not in flagged)
        return (missed or alarmed) and is_otherwise_right

    def explains_no_proof(self, case: Case) -> bool:
        """A proof needs both sides of the pair."""
        is_found = case.id in self._answers.flagged
        return self.explains(case) or (is_found and case.fix in self._cases)

    def _explains_flag(self, case: str) -> bool:
        answers = self._answers
        is_flagged = case in self._cases and case in answers.flagged
        return is_flagged and case not in answers.reported.flagged


def has_alarm(answers: Answers, change: Case, scope: str | None) -> bool:
    """With no scope, an alarm in any counts."""
    scopes = answers.alarms[change.id]
    return scope in scopes if scope else bool(scopes)
