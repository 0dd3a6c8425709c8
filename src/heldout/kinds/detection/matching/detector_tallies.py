"""Counting each detector arm's hits and misses, by scope, slice and rung."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from heldout.custody.plans.metrics import METRICS, RUNG_METRICS, Metric
from heldout.custody.plans.terms import Rung, Terms
from heldout.custody.populations.kinds import DetectionKind
from heldout.kinds.detection.case_labels import Case, Labels, split_by_slice
from heldout.kinds.detection.case_units import CaseUnits
from heldout.kinds.detection.families import FamilyTable
from heldout.kinds.detection.findings import DetectorOutput, Findings
from heldout.kinds.detection.matching.answer_sheet import AnswerSheet
from heldout.kinds.detection.matching.arm_answers import AnswerBuilder, ArmAnswers
from heldout.kinds.detection.matching.explanation import ArmExplainer
from heldout.kinds.detection.matching.failed_answers import give_benefit_of_doubt
from heldout.kinds.detection.matching.match_findings import CaseAnswers
from heldout.kinds.detection.matching.near_misses import find_doubtful_cases, find_near_misses
from heldout.kinds.detection.matching.path_alignment import align_paths
from heldout.scoring.figures import CaseOutcome, PopulationTally
from heldout.scoring.kind_scoring import ArmTally
from heldout.scoring.observed import is_favoured_baseline
from heldout.scoring.tallies import MetricTrials, Tally

_CASE_OUTCOMES = "TP", "FN", "FP", "TN", "unlocated"


def tally_arms(
    terms: Terms,
    kind: DetectionKind,
    labels: Labels,
    observed: Mapping[str, DetectorOutput],
    units: CaseUnits,
) -> dict[str, ArmTally]:
    builder = AnswerBuilder(terms, FamilyTable(kind), labels)
    observed, matchers, aligned, in_doubt = dict(observed), builder.matchers, {}, {}
    for name, output in observed.items():
        if isinstance(output, Findings) and terms.scoring > 1:
            aligned[name] = align_paths(output, labels)
            observed[name] = aligned[name].observed
            in_doubt[name] = find_doubtful_cases(aligned[name], labels, matchers[name])
    arms, results = builder.answer_all_arms(observed, in_doubt), {}
    near = {
        name: find_near_misses(findings, labels, arms[name].answers, in_doubt[name], matchers[name])
        for name, findings in aligned.items()
    }
    for name, arm in arms.items():
        evidence, combination = None, (terms.combined or {}).get(name)
        if (
            isinstance(report := observed.get(name), Findings)
            and terms.resolve_arm_build(name).contracts
        ):
            evidence = report.evidence or {}
        explainer = ArmExplainer(terms, labels, matchers, name, arm, evidence)
        parts = {part: arms[part].answers for part in (combination.of if combination else ())}
        plain = terms.list_component_arms(name)
        reports = [output for part in plain if isinstance(output := observed[part], Findings)]
        slow = _find_slow_inputs(reports)
        lost = set[str]().union(*(report.list_failed_inputs() for report in reports)) - slow
        counter = partial(_ArmOutcomeCounter, terms, labels, units, name, explainer, parts)
        whole = compared = counter(arm, lost if terms.scoring > 1 else set()).tally_population()
        doubtful = set[str]()
        if is_favoured_baseline(terms, name, observed):
            doubtful.update(*(arms[part].answers.failed for part in plain))
            doubtful.update(*(near[part].doubtful for part in plain if part in near))
            if doubtful:
                best = _favour_baseline(arm, labels, doubtful, slow, terms.scoring)
                compared = counter(best, set()).tally_population()
        slips = near[name].slips if name in near else None
        results[name] = ArmTally(whole, compared, len(doubtful), explainer, slips)
    return results


def _find_slow_inputs(reports: list[Findings]) -> set[str]:
    """Return the inputs that the arm completed, but over its time budget."""
    runs = ((key, ran) for report in reports for key, ran in (report.ran or {}).items())
    return {key for key, ran in runs if ran.late and ran.reason == "reported"}


def _favour_baseline(
    arm: ArmAnswers, labels: Labels, doubtful: set[str], slow: set[str], scoring: int
) -> ArmAnswers:
    """Return a baseline's answers as they would be had it been right wherever there is doubt."""
    late = None if arm.answers.late is None else slow
    by_rung = {
        rung: give_benefit_of_doubt(answers, labels, doubtful, late, scoring)
        for rung, answers in arm.by_rung.items()
    }
    provable = {c.id for c in labels.cases if c.fix and not doubtful.isdisjoint((c.id, c.fix))}
    proofs = arm.proofs._replace(cases=arm.proofs.cases | provable)
    return arm._replace(by_rung=by_rung, proofs=proofs)


@dataclass
class _ArmOutcomeCounter:
    terms: Terms
    labels: Labels
    units: CaseUnits
    name: str
    explainer: ArmExplainer
    parts: dict[str, CaseAnswers]
    """The answers of each component of a combined arm."""
    arm: ArmAnswers
    lost: set[str]
    """The inputs that count as late only because the arm failed on them."""

    def __post_init__(self) -> None:
        self._unlocated, gates = self.labels.find_unlocated_fixes(), self.terms.gates
        self._has_proofs = (
            self.terms.resolve_arm_build(self.name).proofs or "demonstrated_rate" in gates
        )

    def tally_population(self) -> PopulationTally:
        by_scope = self.labels.list_scope_cases()
        scopes = {scope: self._tally_with_slices(cases, scope) for scope, cases in by_scope.items()}
        outcomes = sorted(map(self._describe_outcome, self.labels.cases), key=lambda row: row.case)
        return PopulationTally(scopes, self._tally_with_slices(self.labels.cases, None), outcomes)

    def _tally_with_slices(self, cases: Sequence[Case], scope: str | None) -> Tally:
        # A finding on no case is in no slice, so each slice answers for all of them.
        by_slice = split_by_slice(cases)
        slices = {name: self._tally_with_rungs(part, scope) for name, part in by_slice.items()}
        unmatched = self.arm.answers.count_unmatched(scope)
        details: dict[str, Any] = {"unmatched_findings": unmatched}
        if scope and (funnel := self.explainer.build_funnel(cases)):
            details["funnel"] = funnel
        return self._tally_with_rungs(cases, scope)._replace(slices=slices, details=details)

    def _tally_with_rungs(self, cases: Sequence[Case], scope: str | None) -> Tally:
        whole = self._tally_answers(cases, scope, self.arm.answers, METRICS)
        # All calls count in every scope, since a reply's validity does not depend on scope.
        if (replies := self.arm.replies) is not None:
            calls = [(self.name, number) for number in range(len(replies))]
            whole.trials["valid_reply_rate"] = MetricTrials(replies, {}, cases=calls)
        rungs: dict[Rung, Tally] = {}
        for rung, answers in self.arm.by_rung.items():
            if rung == "suspicion":
                continue
            if self.terms.can_reach_rung(self.name, rung):
                rungs[rung] = self._tally_answers(cases, scope, answers, RUNG_METRICS)
            # At a rung that it cannot reach, an arm's silence would pass any gate on false alarms.
            elif nothing := {
                metric: MetricTrials([], {}) for metric in self.terms.get_gate_bounds(rung=rung)
            }:
                rungs[rung] = Tally(dict.fromkeys(_CASE_OUTCOMES, 0), nothing)
        return whole._replace(rungs=rungs)

    def _tally_answers(
        self,
        cases: Sequence[Case],
        scope: str | None,
        answers: CaseAnswers,
        metrics: Iterable[Metric],
    ) -> Tally:
        proved = self.arm.proofs.cases if self._has_proofs else None
        scoring, trials = self.terms.scoring, {}
        sheet = AnswerSheet(cases, scope, self._unlocated, answers, scoring, proved, self.lost)
        for metric in metrics:
            rule = METRICS[metric]
            if not rule.of_cases or (rule.counts_unmatched and answers.unmatched is None):
                continue
            if rule.of_cases.is_shown(sheet) or self.terms.has_gate_on_metric(metric):
                trials[metric] = sheet.build_trials(metric, self.units)
        found = Counter(self._classify_outcome(case, answers) for case in cases)
        return Tally({outcome: found[outcome] for outcome in _CASE_OUTCOMES}, trials)

    def _describe_outcome(self, case: Case) -> CaseOutcome:
        answers, parts = self.arm.answers, self.parts
        row = CaseOutcome(
            *(case.name, case.scope, case.label, self._classify_outcome(case, answers)),
            alarms=answers.alarms.get(case.id, UNSET),
            slice=case.slice or UNSET,
            rung=self._find_highest_rung(case),
            indeterminate=self.explainer.find_undecided_reason(case) or UNSET,
        )
        if case.id in answers.failed and row.outcome in ("FN", "FP", "alarm"):
            row = replace(row, failed=True)
        if parts:
            raised = (name for name, part in parts.items() if part.has_flag_or_alarm(case.id))
            row = replace(row, flagged_by=[n for n in raised if case.id not in parts[n].failed])
        return row

    def _find_highest_rung(self, case: Case) -> Rung | UnsetType:
        if case.id in self.arm.proofs.cases:
            return "execution_confirmed"
        reached = [
            rung
            for rung, answers in (self.arm.by_rung.items() if self.terms.has_ladder else ())
            if answers.has_flag_or_alarm(case.id)
            and (case.label == "vulnerable" or case.id not in answers.failed)
        ]
        return reached[-1] if reached else UNSET

    def _classify_outcome(self, case: Case, answers: CaseAnswers) -> str:
        if case.label == "ordinary":
            return "alarm" if answers.alarms[case.id] else "quiet"
        if case.id in self._unlocated:
            return "unlocated"
        if case.label == "vulnerable":
            return "TP" if case.id in answers.flagged else "FN"
        return "FP" if case.id in answers.flagged else "TN"
