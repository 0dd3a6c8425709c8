"""A detector's answers on some cases, in the form that each metric's definition reads."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from heldout.custody.plans.metrics import METRICS, Metric
from heldout.kinds.detection.case_labels import Case, list_located_pairs
from heldout.kinds.detection.case_units import CaseUnits
from heldout.kinds.detection.matching.failed_answers import UnreadCases
from heldout.kinds.detection.matching.match_findings import CaseAnswers
from heldout.scoring.tallies import MetricTrials
from heldout.scoring.units import CaseGrouping


@dataclass
class AnswerSheet:
    cases: Sequence[Case]
    scope: str | None
    unlocated: set[str]
    answers: CaseAnswers
    scoring: int = 1
    proved: Set[str] | None = None
    """The cases that the arm proved by running a test, or None if it offers no proofs."""
    lost: Set[str] = frozenset()
    """The inputs that count as late only because the arm failed on them."""

    def __post_init__(self) -> None:
        self.unread: UnreadCases = UnreadCases(self.answers, self.scoring)
        self.vulnerable: list[Case] = [case for case in self.cases if case.label == "vulnerable"]
        self.ordinary: list[Case] = [case for case in self.cases if case.label == "ordinary"]

    @cached_property
    def safe_or_fixed(self) -> list[Case]:
        cases = (case for case in self.cases if case.label in ("fixed", "safe"))
        return [case for case in cases if case.id not in self.unlocated]

    @cached_property
    def flagged_cases(self) -> list[Case]:
        """The flagged cases, plus unanswered vulnerable ones so that failing is never free."""
        return [
            case
            for case in (*self.vulnerable, *self.safe_or_fixed)
            if self.is_flagged(case)
            or (case.id in self.answers.failed and case.label == "vulnerable")
        ]

    @property
    def paired_cases(self) -> list[Case]:
        fixes = dict(list_located_pairs(self.cases, self.unlocated))
        return [case for case in self.vulnerable if case.id in fixes]

    @property
    def timed_cases(self) -> list[Case]:
        """One case for each input, or none if the arm was not timed."""
        return [] if self.answers.late is None else [*{c.input: c for c in self.cases}.values()]

    def is_flagged(self, case: Case) -> bool:
        return case.id in self.answers.flagged

    def is_fix_flagged(self, case: Case) -> bool:
        return case.fix in self.answers.flagged

    def has_alarm(self, case: Case) -> bool:
        return self.answers.has_alarm(case, self.scope)

    def is_on_time(self, case: Case) -> bool:
        return case.input not in (self.answers.late or ())

    def is_proved(self, case: Case) -> bool:
        return case.id in (self.proved or ())

    def build_trials(self, metric: Metric, units: CaseUnits) -> MetricTrials:
        definition = METRICS[metric]
        assert definition.of_cases
        cases = definition.of_cases.cases(self)
        sources: dict[str, Sequence[str | None]] = {
            "inputs": [case.input for case in cases],
            "repositories": [case.group for case in cases],
        }
        unread = {i for i, case in enumerate(cases) if definition.of_cases.is_unread(self, case)}
        extra = Counter[str]()
        if definition.counts_unmatched:
            for group, count in (self.answers.unmatched or {}).get(self.scope, {}).items():
                extra[units.find_repository(group)] += count
        return MetricTrials(
            [definition.of_cases.is_hit(self, case) for case in cases],
            {name: len(set(ids)) for name, ids in sources.items()},
            units.group_cases(cases),
            {repository: count for repository, count in extra.items() if count},
            bool(cases if definition.is_paired else self.vulnerable),
            unread,
            sources if unread else {},
            flawless=units.group_cases(self.vulnerable)
            if definition.mistakes_add
            else CaseGrouping(),
        )


def make_flawless_answers(cases: Sequence[Case]) -> CaseAnswers:
    found = {case.id for case in cases if case.label == "vulnerable"}
    quiet = {case.id: list[str]() for case in cases if case.label == "ordinary"}
    return CaseAnswers(found, {}, quiet, late=frozenset())
