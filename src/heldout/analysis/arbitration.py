"""A claim takes the engine's rung at its place and family. Only a plain "satisfied" drops it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

from heldout.analysis.contract_checks import Declared
from heldout.analysis.coverage import is_within
from heldout.analysis.evidence_records import Evidence, Finding
from heldout.analysis.ladder import Ground, Ranked, ranked
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import MODEL_RUNGS, RUNGS, Rung

FamiliesOf = Callable[[Finding], frozenset[str]]
_GROUNDS: tuple[Ground, ...] = "engine_suspects", "engine_corroborates", "engine_entails"


class Ruled(NamedTuple):
    claim: Ranked
    families: Mapping[Rung, frozenset[str]] = {}
    """At each model rung, those of the claim's families in which the engine reaches it."""
    by: tuple[Finding, ...] = ()
    """The engine's findings at the claim."""


class _Word(NamedTuple):
    """What the engine said at one place."""

    line: int
    families: frozenset[str]
    found: Ranked | None = None
    is_satisfied: bool = False


class Arbiter:
    """One engine on one input. With `findings` of None, it failed there.

    `ecosystems` are those of the input's cases.
    """

    def __init__(
        self,
        engine: Arm,
        findings: Sequence[Finding] | None,
        evidence: Evidence | None,
        unread: Sequence[str],
        ecosystems: Set[str],
        families_of: FamiliesOf,
    ) -> None:
        self._unread, self._words = set(unread), defaultdict[str | None, list[_Word]](list)
        has_read = not evidence or any(map(evidence.end.bytes.get, ecosystems))
        self._is_absent = findings is None or not has_read
        for each in ranked(engine, findings or (), evidence):
            self._note(each.finding, _Word(each.finding.line or 0, families_of(each.finding), each))
        declared = Declared.by(engine)
        for question in evidence.questions if evidence else ():
            if (outcome := declared.outcome(question)) != "violated":
                place = declared.finding(question)
                is_satisfied = outcome == "satisfied" and not question.calls
                self._note(place, _Word(place.line or 0, families_of(place), None, is_satisfied))
        for words in self._words.values():
            words.sort(key=_line)

    def _note(self, at: Finding, word: _Word) -> None:
        if at.path and at.line:
            self._words[at.path].append(word)

    def rule_on(self, claim: Finding, families: frozenset[str], lines: int) -> Ruled:
        near = [word for word in self._near(claim, lines) if word.families & families]
        if found := [(word.found, word.families) for word in near if word.found]:
            top = max(RUNGS.index(each.rung) for each, _ in found)
            shared = {
                rung: families & {name for each, own in found if each.reaches(rung) for name in own}
                for rung in MODEL_RUNGS
            }
            by = tuple(each.finding for each, _ in found)
            return Ruled(Ranked(claim, RUNGS[top], _GROUNDS[top]), shared, by)
        return Ruled(Ranked(claim, "suspicion", self._ground(claim, families, near)))

    def _ground(self, claim: Finding, families: frozenset[str], near: list[_Word]) -> Ground:
        if self._is_absent or is_within(claim.path or "", self._unread):
            return "no_engine"
        if not near:
            return "engine_silent"
        cleared = frozenset[str]().union(*(word.families for word in near))
        is_cleared = families <= cleared and all(word.is_satisfied for word in near)
        return "engine_satisfied" if is_cleared else "engine_indeterminate"

    def _near(self, claim: Finding, lines: int) -> list[_Word]:
        if not claim.line:
            return []
        words = self._words.get(claim.path, [])
        first = bisect_left(words, claim.line - lines, key=_line)
        return words[first : bisect_right(words, claim.line + lines, key=_line)]


def _line(word: _Word) -> int:
    return word.line
