"""Ranks each claimed finding by what a deterministic engine said at its place and family.

The claim takes the engine's rung. Only "satisfied", with no language model asked, drops it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from operator import attrgetter
from typing import NamedTuple

from heldout.analysis.contract_checks import DeclaredContractsAndModels
from heldout.analysis.coverage import is_under_any_path
from heldout.analysis.evidence_records import DetectorEvidenceForInput, Finding
from heldout.analysis.ladder import FindingRungReasonCode, FindingWithRung, assign_rungs_to_findings
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import EVIDENCE_RUNGS_IN_ORDER, GATEABLE_RUNGS, Rung

_ENGINE_REASON_BY_RUNG_TABLE: tuple[FindingRungReasonCode, ...] = (
    "engine_suspects",
    "engine_corroborates",
    "engine_entails",
)
_LINE_NUMBER_SORT_KEY = attrgetter("line")


class EngineRankedFinding(NamedTuple):
    claim: FindingWithRung
    families: Mapping[Rung, frozenset[str]] = {}
    """For each model rung, the claim's families in which the engine reaches that rung."""
    by: tuple[Finding, ...] = ()
    """The engine's findings at the claim's place."""


class _EngineVerdictAtLine(NamedTuple):
    line: int
    families: frozenset[str]
    found: FindingWithRung | None
    is_satisfied: bool


class ClaimedFindingRanker:
    """Ranks claimed findings by one deterministic engine's output on one input.

    `findings` is None if the engine failed there. `ecosystems` are those of the input's cases.
    """

    def __init__(
        self,
        engine: Arm,
        findings: Sequence[Finding] | None,
        evidence: DetectorEvidenceForInput | None,
        unread: Sequence[str],
        ecosystems: Set[str],
        families_of: Callable[[Finding], frozenset[str]],
    ) -> None:
        self._unread, self._answers = set(unread), defaultdict[str | None, list[_EngineVerdictAtLine]](list)
        has_read = not evidence or any(map(evidence.end.bytes.get, ecosystems))
        self._is_absent = findings is None or not has_read

        def add(place: Finding, found: FindingWithRung | None, is_satisfied: bool) -> None:
            if place.path and place.line:
                answer = _EngineVerdictAtLine(place.line, families_of(place), found, is_satisfied)
                self._answers[place.path].append(answer)

        for found in assign_rungs_to_findings(engine, findings or (), evidence):
            add(found.finding, found, False)
        declared = DeclaredContractsAndModels.from_arm_declarations(engine)
        for question in evidence.questions if evidence else ():
            if (outcome := declared.get_question_outcome(question)) != "violated":
                add(declared.make_finding_from_question(question), None, outcome == "satisfied" and not question.calls)
        for answers in self._answers.values():
            answers.sort(key=_LINE_NUMBER_SORT_KEY)

    def rank_claimed_finding(self, claim: Finding, families: frozenset[str], lines: int) -> EngineRankedFinding:
        near = [answer for answer in self._find_engine_verdicts_near_line(claim, lines) if answer.families & families]
        support = [(answer.found, answer.families) for answer in near if answer.found]
        if not support:
            return EngineRankedFinding(
                FindingWithRung(claim, "suspicion", self._choose_suspicion_rung_reason(claim, families, near))
            )
        top = max(EVIDENCE_RUNGS_IN_ORDER.index(found.rung) for found, _ in support)
        shared = {
            rung: families & {n for found, names in support if found.is_finding_at_or_above_rung(rung) for n in names}
            for rung in GATEABLE_RUNGS
        }
        findings = tuple(found.finding for found, _ in support)
        return EngineRankedFinding(
            FindingWithRung(claim, EVIDENCE_RUNGS_IN_ORDER[top], _ENGINE_REASON_BY_RUNG_TABLE[top]), shared, findings
        )

    def _choose_suspicion_rung_reason(
        self, claim: Finding, families: frozenset[str], near: list[_EngineVerdictAtLine]
    ) -> FindingRungReasonCode:
        if self._is_absent or is_under_any_path(claim.path or "", self._unread):
            return "no_engine"
        if not near:
            return "engine_silent"
        cleared = frozenset[str]().union(*(answer.families for answer in near))
        is_cleared = families <= cleared and all(answer.is_satisfied for answer in near)
        return "engine_satisfied" if is_cleared else "engine_indeterminate"

    def _find_engine_verdicts_near_line(self, claim: Finding, lines: int) -> list[_EngineVerdictAtLine]:
        if not claim.line:
            return []
        answers = self._answers.get(claim.path, [])
        first = bisect_left(answers, claim.line - lines, key=_LINE_NUMBER_SORT_KEY)
        return answers[first : bisect_right(answers, claim.line + lines, key=_LINE_NUMBER_SORT_KEY)]
