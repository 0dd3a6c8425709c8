"""A detector's answers on some cases, in the form that each metric's definition reads."""

from collections.abc import Sequence, Set
from functools import cached_property

from heldout.custody.plans.metrics import METRICS, Metric
from heldout.kinds.detection.case_labels import Case, located_pairs
from heldout.kinds.detection.case_units import CaseUnits
from heldout.kinds.detection.matching.match_findings import Answers
from heldout.kinds.detection.matching.unread_files import Unread, has_alarm
from heldout.scoring.tallies import Trials
from heldout.scoring.units import Grouping


class Sheet:
    vulnerable: list[Case]
    sound: list[Case]
    """The safe cases, and the fixed ones that have a place."""
    ordinary: list[Case]
    scope: str | None
    answers: Answers
    unread: Unread
    proved: Set[str] | None
    """None for an arm with no proofs."""
    lost: Set[str]
    """The inputs that the arm failed on."""

    def __init__(
        self,
        cases: Sequence[Case],
        scope: str | None,
        unlocated: set[str],
        answers: Answers,
        scoring: int = 1,
        proved: Set[str] | None = None,
        lost: Set[str] = frozenset(),
    ) -> None:
        self._cases, self._unlocated = cases, unlocated
        self.scope, self.answers, self.proved, self.lost = scope, answers, proved, lost
        self.unread = Unread(answers, scoring)
        self.vulnerable = [case for case in cases if case.label == "vulnerable"]
        self.sound = [c for c in cases if c.label in ("fixed", "safe") and c.id not in unlocated]
        self.ordinary = [case for case in cases if case.label == "ordinary"]

    @cached_property
    def called(self) -> list[Case]:
        """The flagged cases. A vulnerable one with no answer is among them, or it would be free."""
        return [
            case
            for case in (*self.vulnerable, *self.sound)
            if self.is_flagged(case)
            or (case.id in self.answers.failed and case.label == "vulnerable")
        ]

    @property
    def paired(self) -> list[Case]:
        fixes = dict(located_pairs(self._cases, self._unlocated))
        return [case for case in self.vulnerable if case.id in fixes]

    @property
    def timed(self) -> list[Case]:
        """One case for each input, if the arm was timed."""
        return [] if self.answers.late is None else [*{c.input: c for c in self._cases}.values()]

    def is_flagged(self, case: Case) -> bool:
        return case.id in self.answers.flagged

    def is_fix_flagged(self, case: Case) -> bool:
        return case.fix in self.answers.flagged

    def has_alarm(self, case: Case) -> bool:
        return has_alarm(self.answers, case, self.scope)

    def is_on_time(self, case: Case) -> bool:
        return case.input not in (self.answers.late or ())

    def is_proved(self, case: Case) -> bool:
        return case.id in (self.proved or ())

    def read_trials(self, metric: Metric, units: CaseUnits) -> Trials:
        definition = METRICS[metric]
        assert definition.of_cases
        cases = definition.of_cases.cases(self)
        sources: dict[str, Sequence[str | None]] = {
            "inputs": [case.input for case in cases],
            "repositories": [case.group for case in cases],
        }
        unread = {at for at, case in enumerate(cases) if definition.of_cases.is_unread(self, case)}
        extra: dict[str, int] = {}
        if definition.counts_unmatched:
            for group, count in (self.answers.unmatched or {}).get(self.scope, {}).items():
                own = units.find_repository(group)
                extra[own] = extra.get(own, 0) + count
        return Trials(
            [definition.of_cases.is_hit(self, case) for case in cases],
            {name: len(set(own)) for name, own in sources.items()},
            units.group(cases),
            {repository: count for repository, count in extra.items() if count},
            bool(cases if definition.is_paired else self.vulnerable),
            unread,
            sources if unread else {},
            flawless=units.group(self.vulnerable) if definition.mistakes_add else Grouping(),
        )


def flawless_answers(cases: Sequence[Case]) -> Answers:
    found = {case.id for case in cases if case.label == "vulnerable"}
    quiet = {case.id: list[str]() for case in cases if case.label == "ordinary"}
    return Answers(found, {}, quiet, late=frozenset())
