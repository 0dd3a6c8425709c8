"""Ranks each claimed finding by what a deterministic engine said at its place and family.

The claim takes the engine's rung. Only "satisfied", with no language model asked, drops it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from operator import attrgetter
from typing import NamedTuple

from heldout.analysis.contract_checks import Declarations
from heldout.analysis.coverage import is_under_any_path
from heldout.analysis.evidence_records import Evidence, Finding
from heldout.analysis.ladder import FindingWithRung, RungReason, rank_findings
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import GATEABLE_RUNGS, RUNGS, Rung

_RUNG_REASONS: tuple[RungReason, ...] = "engine_suspects", "engine_corroborates", "engine_entails"
_BY_LINE = attrgetter("line")


class RankedClaim(NamedTuple):
    claim: FindingWithRung
    families: Mapping[Rung, frozenset[str]] = {}
    """For each model rung, the claim's families in which the engine reaches that rung."""
    by: tuple[Finding, ...] = ()
    """The engine's findings at the claim's place."""


class _EngineAnswer(NamedTuple):
    line: int
    families: frozenset[str]
    found: FindingWithRung | None
    is_satisfied: bool


class ClaimArbiter:
    """Ranks claimed findings by one deterministic engine's output on one input.

    `findings` is None if the engine failed there. `ecosystems` are those of the input's cases.
    """

    def __init__(
        self,
        engine: Arm,
        findings: Sequence[Finding] | None,
        evidence: Evidence | None,
        unread: Sequence[str],
        ecosystems: Set[str],
        families_of: Callable[[Finding], frozenset[str]],
    ) -> None:
        self._unread, self._answers = (
            set(unread),
            defaultdict[str | None, list[_EngineAnswer]](list),
        )
        has_read = not evidence or any(map(evidence.end.bytes.get, ecosystems))
        self._is_absent = findings is None or not has_read

        def add(place: Finding, found: FindingWithRung | None, is_satisfied: bool) -> None:
            if place.path and place.line:
                answer = _EngineAnswer(place.line, families_of(place), found, is_satisfied)
                self._answers[place.path].append(answer)

        for found in rank_findings(engine, findings or (), evidence):
            add(found.finding, found, False)
        declared = Declarations.from_arm(engine)
        for question in evidence.questions if evidence else ():
            if (outcome := declared.get_outcome(question)) != "violated":
                add(
                    declared.make_finding(question),
                    None,
                    outcome == "satisfied" and not question.calls,
                )
        for answers in self._answers.values():
            answers.sort(key=_BY_LINE)

    def rank_claim(self, claim: Finding, families: frozenset[str], lines: int) -> RankedClaim:
        near = [answer for answer in self._answers_near(claim, lines) if answer.families & families]
        support = [(answer.found, answer.families) for answer in near if answer.found]
        if not support:
            return RankedClaim(
                FindingWithRung(claim, "suspicion", self._explain_suspicion(claim, families, near))
            )
        top = max(RUNGS.index(found.rung) for found, _ in support)
        shared = {
            rung: families & {n for found, names in support if found.reaches(rung) for n in names}
            for rung in GATEABLE_RUNGS
        }
        findings = tuple(found.finding for found, _ in support)
        return RankedClaim(FindingWithRung(claim, RUNGS[top], _RUNG_REASONS[top]), shared, findings)

    def _explain_suspicion(
        self, claim: Finding, families: frozenset[str], near: list[_EngineAnswer]
    ) -> RungReason:
        if self._is_absent or is_under_any_path(claim.path or "", self._unread):
            return "no_engine"
        if not near:
            return "engine_silent"
        cleared = frozenset[str]().union(*(answer.families for answer in near))
        is_cleared = families <= cleared and all(answer.is_satisfied for answer in near)
        return "engine_satisfied" if is_cleared else "engine_indeterminate"

    def _answers_near(self, claim: Finding, lines: int) -> list[_EngineAnswer]:
        if not claim.line:
            return []
        answers = self._answers.get(claim.path, [])
        first = bisect_left(answers, claim.line - lines, key=_BY_LINE)
        return answers[first : bisect_right(answers, claim.line + lines, key=_BY_LINE)]
