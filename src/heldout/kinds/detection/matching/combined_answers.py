"""What the answers of several arms, and an arm's failures, come to."""

from collections import Counter
from collections.abc import Sequence, Set
from functools import cache

from heldout.analysis.coverage import is_within
from heldout.kinds.detection.case_labels import Case, Labels
from heldout.kinds.detection.findings import Findings
from heldout.kinds.detection.matching.match_findings import Answers


def failed_cases(labels: Labels, observed: Findings, flagged: set[str]) -> set[str]:
    """Those on an input that failed, or unanswered where the arm read nothing."""
    if observed.ran is None and observed.evidence is None and observed.remarks is None:
        return set()

    @cache
    def unread(key: str) -> tuple[set[str], set[str]]:
        paths = observed.unread(key)
        return set(paths), {path.rpartition("/")[2].rpartition(".")[0] for path in paths}

    def is_unread(case: Case) -> bool:
        own, (paths, names) = (observed.evidence or {}).get(case.input), unread(case.input)
        if own and not own.end.bytes.get(case.ecosystem):
            return True
        return any(is_within(p.path, names if p.any_folder else paths) for p in case.places)

    return {
        case.id
        for case in labels.cases
        if not observed.has_report(case.input) or (case.id not in flagged and is_unread(case))
    }


def with_failures(
    answers: Answers,
    labels: Labels,
    failed: set[str],
    late: Set[str] | None,
    doubted: Set[str] = frozenset(),
) -> Answers:
    """On a case where it failed, an arm is taken to have given the wrong answer."""
    if not failed:
        return answers._replace(late=late)
    cases, scopes = [case for case in labels.cases if case.id in failed], labels.by_scope()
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


def with_benefit_of_doubt(
    answers: Answers, labels: Labels, doubtful: Set[str], late: Set[str] | None, scoring: int
) -> Answers:
    """Give a baseline the right answer on these cases, so that no slip of its helps a candidate.

    From scoring version 2, an alarm that it really raised on an ordinary change stands.
    """
    cases = [case for case in labels.cases if case.id in doubtful]
    found = {case.id for case in cases if case.label == "vulnerable"}
    raised = answers.reported.alarms if scoring > 1 else {}
    alarms = {case.id: raised.get(case.id, []) for case in cases if case.label == "ordinary"}
    return answers._replace(
        flagged=answers.flagged - doubtful | found,
        alarms=answers.alarms | alarms,
        failed=frozenset(),
        late=late,
    )


def combined(parts: Sequence[Answers], at_least: int) -> Answers:
    """Case by case. A failure has already been given its worst answer, so it can only do harm."""
    votes = Counter(case for part in parts for case in part.flagged)
    alarms = {}
    for case in parts[0].alarms:
        raised = Counter(scope for part in parts for scope in part.alarms[case])
        alarms[case] = sorted(scope for scope, count in raised.items() if count >= at_least)
    lates = [part.late for part in parts if part.late is not None]
    has_failures = any(part.before_failures for part in parts)
    return Answers(
        {case for case, count in votes.items() if count >= at_least},
        None,
        alarms,
        set[str]().union(*(part.failed for part in parts)),
        set[str]().union(*lates) if len(lates) == len(parts) else None,
        set[str]().union(*(part.doubted for part in parts)),
        combined([part.reported for part in parts], at_least) if has_failures else None,
    )
