"""A detector's metrics, from per-case outcomes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from heldout.custody.plans.metrics import BY_RUNG, METRICS, Metric
from heldout.custody.plans.terms import Rung, Terms
from heldout.custody.populations.kinds import Detection
from heldout.kinds.detection.case_labels import Case, Labels, split_by_slice
from heldout.kinds.detection.case_units import CaseUnits
from heldout.kinds.detection.families import Families
from heldout.kinds.detection.findings import Findings, Verdicts
from heldout.kinds.detection.matching.answer_sheet import Sheet
from heldout.kinds.detection.matching.arm_answers import Answered, Answering
from heldout.kinds.detection.matching.combined_answers import with_benefit_of_doubt
from heldout.kinds.detection.matching.doubtful_paths import doubtful_cases
from heldout.kinds.detection.matching.explanation import Explaining
from heldout.kinds.detection.matching.match_findings import Answers
from heldout.kinds.detection.matching.near_misses import near_misses
from heldout.kinds.detection.matching.path_alignment import align
from heldout.scoring.figures import CaseOutcome, Tallied
from heldout.scoring.kind_scoring import ArmTally
from heldout.scoring.observed import is_favoured_baseline
from heldout.scoring.tallies import Tally, Trials

OUTCOMES = "TP", "FN", "FP", "TN", "unlocated"


def tally_arms(
    terms: Terms,
    kind: Detection,
    labels: Labels,
    observed: Mapping[str, Findings | Verdicts],
    units: CaseUnits,
) -> dict[str, ArmTally]:
    aligned = {
        name: align(own, labels)
        for name, own in observed.items()
        if isinstance(own, Findings) and terms.scoring > 1
    }
    observed = {**observed, **{name: own.observed for name, own in aligned.items()}}
    rules = {name: (Families(kind), terms.match, terms.arms[name]) for name in aligned}
    in_doubt = {name: doubtful_cases(own, labels, *rules[name]) for name, own in aligned.items()}
    arms, results = Answering(terms, kind, labels).of_all(observed, in_doubt), {}
    near = {
        name: near_misses(own, labels, arms[name].answers, in_doubt[name], *rules[name])
        for name, own in aligned.items()
    }
    for name, answered in arms.items():
        own, combination = observed.get(name), (terms.combined or {}).get(name)
        evidence = (own.evidence or {}) if isinstance(own, Findings) else None
        has_contracts = terms.build_of(name).contracts
        explaining = Explaining(
            terms, kind, labels, name, answered, evidence if has_contracts else None
        )
        parts = {part: arms[part].answers for part in (combination.of if combination else ())}
        plain = terms.components(name)
        reports = [each for part in plain if isinstance(each := observed[part], Findings)]
        slow = _slow_inputs(reports)
        lost = set[str]().union(*(report.list_failed_inputs() for report in reports)) - slow
        arm = partial(_Arm, terms, labels, units, name)
        whole = compared = arm(answered, explaining, parts, lost).tallied()
        doubtful = set[str]()
        if is_favoured_baseline(terms, name, observed):
            doubtful.update(*(arms[part].answers.failed for part in plain))
            doubtful.update(*(near[part].doubtful for part in plain if part in near))
            if doubtful:
                best = _at_its_best(answered, labels, doubtful, slow, terms.scoring)
                compared = arm(best, explaining, parts, set()).tallied()
        slips = near[name].slips if name in near else None
        results[name] = ArmTally(whole, compared, len(doubtful), explaining, slips)
    return results


def _slow_inputs(reports: list[Findings]) -> set[str]:
    """Return the inputs that were completed, but past their budget."""
    runs = ((key, ran) for report in reports for key, ran in (report.ran or {}).items())
    return {key for key, ran in runs if ran.late and ran.reason == "reported"}


def _at_its_best(
    answered: Answered, labels: Labels, doubtful: set[str], slow: set[str], scoring: int
) -> Answered:
    """Return a baseline's answers as they would be had it been right wherever there is doubt."""
    late = None if answered.answers.late is None else slow
    at = {
        rung: with_benefit_of_doubt(answers, labels, doubtful, late, scoring)
        for rung, answers in answered.at.items()
    }
    provable = {c.id for c in labels.cases if c.fix and not doubtful.isdisjoint((c.id, c.fix))}
    proofs = answered.proofs._replace(cases=answered.proofs.cases | provable)
    return answered._replace(at=at, proofs=proofs)


class _Arm:
    """`parts` are the answers of a combined arm's components.

    `lost` has the inputs that count as late only because the arm failed on them.
    """

    def __init__(
        self,
        terms: Terms,
        labels: Labels,
        units: CaseUnits,
        name: str,
        answered: Answered,
        explaining: Explaining,
        parts: dict[str, Answers],
        lost: set[str],
    ) -> None:
        self._lost, self._units = lost if terms.scoring > 1 else set(), units
        self._terms, self._labels, self._answered, self._parts = terms, labels, answered, parts
        self._name, self._explaining, self._unlocated = name, explaining, labels.unlocated()
        self._has_proofs = terms.build_of(name).proofs or "demonstrated_rate" in terms.gates

    def tallied(self) -> Tallied:
        by_scope = self._labels.asked_by_scope()
        scopes = {scope: self._sliced(cases, scope) for scope, cases in by_scope.items()}
        outcomes = sorted(map(self._case_outcome, self._labels.cases), key=lambda row: row.case)
        return Tallied(scopes, self._sliced(self._labels.cases, None), outcomes)

    def _sliced(self, cases: Sequence[Case], scope: str | None) -> Tally:
        # A finding on no case is in no slice, so each slice answers for all of them.
        slices = {name: self._by_rung(own, scope) for name, own in split_by_slice(cases).items()}
        unmatched = self._answered.answers.count_unmatched(scope)
        details: dict[str, Any] = {"unmatched_findings": unmatched}
        if scope and (funnel := self._explaining.funnel(cases)):
            details["funnel"] = funnel
        return self._by_rung(cases, scope)._replace(slices=slices, details=details)

    def _by_rung(self, cases: Sequence[Case], scope: str | None) -> Tally:
        whole = self._tally(cases, scope, self._answered.answers, METRICS)
        # Of all its calls: whether replies can be read is no matter of scope.
        if (replies := self._answered.replies) is not None:
            calls = [(self._name, number) for number in range(len(replies))]
            whole.trials["valid_reply_rate"] = Trials(replies, {}, cases=calls)
        rungs: dict[Rung, Tally] = {}
        for rung, answers in self._answered.at.items():
            if rung == "suspicion":
                continue
            if self._terms.can_reach(self._name, rung):
                rungs[rung] = self._tally(cases, scope, answers, BY_RUNG)
            # At a rung that it cannot reach, an arm's silence would pass any gate on false alarms.
            elif nothing := {metric: Trials([], {}) for metric in self._terms.bounds(rung=rung)}:
                rungs[rung] = Tally(dict.fromkeys(OUTCOMES, 0), nothing)
        return whole._replace(rungs=rungs)

    def _tally(
        self, cases: Sequence[Case], scope: str | None, answers: Answers, metrics: Iterable[Metric]
    ) -> Tally:
        proved = self._answered.proofs.cases if self._has_proofs else None
        facts = self._unlocated, answers, self._terms.scoring, proved, self._lost
        sheet, trials = Sheet(cases, scope, *facts), {}
        for metric in metrics:
            own = METRICS[metric]
            if not own.of_cases or (own.counts_unmatched and answers.unmatched is None):
                continue
            if own.of_cases.is_shown(sheet) or self._terms.gates_anywhere(metric):
                trials[metric] = sheet.read_trials(metric, self._units)
        found = Counter(self._outcome(case, answers) for case in cases)
        return Tally({outcome: found[outcome] for outcome in OUTCOMES}, trials)

    def _case_outcome(self, case: Case) -> CaseOutcome:
        answers, parts = self._answered.answers, self._parts
        row = CaseOutcome(
            *(case.name, case.scope, case.label, self._outcome(case, answers)),
            alarms=answers.alarms.get(case.id, UNSET),
            slice=case.slice or UNSET,
            rung=self._rung(case),
            indeterminate=self._explaining.indeterminate(case) or UNSET,
        )
        if case.id in answers.failed and row.outcome in ("FN", "FP", "alarm"):
            row = replace(row, failed=True)
        if parts:
            said = (n for n, p in parts.items() if case.id in p.flagged or p.alarms.get(case.id))
            row = replace(row, flagged_by=[n for n in said if case.id not in parts[n].failed])
        return row

    def _rung(self, case: Case) -> Rung | UnsetType:
        if case.id in self._answered.proofs.cases:
            return "execution_confirmed"
        reached = [
            rung
            for rung, own in (self._answered.at.items() if self._terms.has_ladder else ())
            if (case.id in own.flagged or own.alarms.get(case.id))
            and (case.label == "vulnerable" or case.id not in own.failed)
        ]
        return reached[-1] if reached else UNSET

    def _outcome(self, case: Case, answers: Answers) -> str:
        if case.label == "ordinary":
            return "alarm" if answers.alarms[case.id] else "quiet"
        if case.id in self._unlocated:
            return "unlocated"
        if case.label == "vulnerable":
            return "TP" if case.id in answers.flagged else "FN"
        return "FP" if case.id in answers.flagged else "TN"
