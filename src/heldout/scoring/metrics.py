"""A detector's metrics, from per-case outcomes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from heldout.custody.census import Detection, Metric
from heldout.custody.terms import Terms
from heldout.scoring.cases import Case, Labels, located_pairs
from heldout.scoring.combining import combined, failed_cases, with_failures
from heldout.scoring.families import Families
from heldout.scoring.figures import CaseOutcome, Tallied, Tally, Trials
from heldout.scoring.matching import Answers, by_verdicts, match
from heldout.scoring.observed import Findings, Verdicts

OUTCOMES = "TP", "FN", "FP", "TN", "unlocated"


def tallied(
    terms: Terms, kind: Detection, labels: Labels, observed: Mapping[str, Findings | Verdicts]
) -> dict[str, Tallied]:
    answers = {arm: _answers(terms, arm, kind, labels, own) for arm, own in observed.items()}
    arms = {arm: _Arm(terms, labels, own, {}) for arm, own in answers.items()}
    for arm, combination in (terms.combined or {}).items():
        if answers.keys() >= set(combination.of):
            parts = {part: answers[part] for part in combination.of}
            arms[arm] = _Arm(
                terms, labels, combined([*parts.values()], combination.at_least), parts
            )
    return {name: arm.tallied() for name, arm in arms.items()}


def _answers(
    terms: Terms, arm: str, kind: Detection, labels: Labels, observed: Findings | Verdicts
) -> Answers:
    if not isinstance(observed, Findings):
        return by_verdicts(labels, observed)
    answers = match(labels.cases, observed, Families(kind), terms.match, terms.arms[arm])
    if observed.ran is None:
        return answers
    late = {key for key, ran in observed.ran.items() if ran.late or ran.reason != "reported"}
    return with_failures(answers, labels, failed_cases(labels, observed.ran, answers.flagged), late)


class _Arm:
    """`parts` are the answers of a combined arm's components."""

    def __init__(
        self, terms: Terms, labels: Labels, answers: Answers, parts: dict[str, Answers]
    ) -> None:
        self._terms, self._labels, self._answers, self._parts = terms, labels, answers, parts
        self._unlocated = labels.unlocated()
        self._records = {case.id: self._record(case) for case in labels.cases}

    def tallied(self) -> Tallied:
        ordinary, scopes = self._labels.ordinary(), {}
        for scope, cases in self._labels.by_scope().items():
            changes = [case for case in ordinary if case.ecosystem == cases[0].ecosystem]
            scopes[scope] = self._sliced([*cases, *changes], scope)
        records = sorted(self._records.values(), key=lambda row: row.case)
        return Tallied(scopes, self._sliced(self._labels.cases, None), records)

    def _sliced(self, cases: Sequence[Case], scope: str | None) -> Tally:
        each = self._answers.unmatched
        unmatched = each[scope] if scope and each is not None else self._answers.all_unmatched
        in_slice: dict[str, list[Case]] = {}
        for case in cases:
            if case.slice:
                in_slice.setdefault(case.slice, []).append(case)
        # A finding on no case is in no slice, so each slice answers for all of them.
        slices = {name: self._tally(in_slice[name], scope, unmatched) for name in sorted(in_slice)}
        whole = self._tally(cases, scope, unmatched)
        return whole._replace(slices=slices, details={"unmatched_findings": unmatched})

    def _tally(self, cases: Sequence[Case], scope: str | None, unmatched: int | None) -> Tally:
        answers, gates, flagged = self._answers, self._terms.gates, self._answers.flagged
        vulnerable = [case for case in cases if case.label == "vulnerable"]
        sound = [c for c in cases if c.label in ("fixed", "safe") and c.id not in self._unlocated]
        changes = [case for case in cases if case.label == "ordinary"]
        # A vulnerable case with no answer would otherwise cost precision nothing.
        called = [c for c in (*vulnerable, *sound) if c.id in flagged or self._records[c.id].failed]
        fixes = dict(located_pairs(cases, self._unlocated))
        paired = [case for case in vulnerable if case.id in fixes]
        precision = _trials(called, [self._records[case.id].outcome == "TP" for case in called])
        trials: dict[Metric, Trials] = {
            "recall": _trials(vulnerable, [case.id in flagged for case in vulnerable]),
            "false_alarm_rate": _trials(sound, [case.id in flagged for case in sound]),
            "precision": precision._replace(applies=bool(vulnerable)),
            "pair_accuracy": _trials(
                paired, [c.id in flagged and fixes[c.id] not in flagged for c in paired]
            ),
        }
        if changes or "ordinary_alarm_rate" in gates:
            raised = (answers.alarms[change.id] for change in changes)
            alarms = [scope in scopes if scope else bool(scopes) for scopes in raised]
            trials["ordinary_alarm_rate"] = _trials(changes, alarms)
        if answers.late is not None or "on_time_rate" in gates:
            timed = {} if answers.late is None else {case.input: case for case in cases}
            on_time = [key not in (answers.late or ()) for key in timed]
            trials["on_time_rate"] = _trials([*timed.values()], on_time)
        if "precision_with_unmatched" in gates and unmatched is not None:
            trials["precision_with_unmatched"] = trials["precision"]._replace(extra=unmatched)
        found = Counter(self._records[case.id].outcome for case in cases)
        return Tally({outcome: found[outcome] for outcome in OUTCOMES}, trials)

    def _record(self, case: Case) -> CaseOutcome:
        answers, parts = self._answers, self._parts
        row = CaseOutcome(
            *(case.name, case.scope, case.label, self._outcome(case)),
            alarms=answers.alarms.get(case.id, UNSET),
            slice=case.slice or UNSET,
        )
        if case.id in answers.failed and row.outcome in ("FN", "FP", "alarm"):
            row = replace(row, failed=True)
        if parts:
            said = (n for n, p in parts.items() if case.id in p.flagged or p.alarms.get(case.id))
            row = replace(row, flagged_by=[n for n in said if case.id not in parts[n].failed])
        return row

    def _outcome(self, case: Case) -> str:
        if case.label == "ordinary":
            return "alarm" if self._answers.alarms[case.id] else "quiet"
        if case.id in self._unlocated:
            return "unlocated"
        if case.label == "vulnerable":
            return "TP" if case.id in self._answers.flagged else "FN"
        return "FP" if case.id in self._answers.flagged else "TN"


def _trials(cases: Sequence[Case], hits: list[bool]) -> Trials:
    distinct = {
        "inputs": len({case.input for case in cases}),
        "repositories": len({case.group for case in cases}),
    }
    return Trials(hits, distinct, applies=bool(cases))
