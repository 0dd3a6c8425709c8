"""Scoring a detector's findings or verdicts against the labels of its cases."""

from collections.abc import Mapping

from heldout.custody.model import ObservationTotals
from heldout.custody.plans.metrics import METRICS
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census
from heldout.custody.populations.kinds import DetectionKind
from heldout.kinds.detection.case_census import build_census
from heldout.kinds.detection.case_labels import Case, Labels, split_by_slice
from heldout.kinds.detection.case_units import CaseUnits, link_largest_repositories
from heldout.kinds.detection.findings import DetectorOutput, Verdicts, count_by_family
from heldout.kinds.detection.matching.answer_sheet import AnswerSheet, make_flawless_answers
from heldout.kinds.detection.matching.detector_tallies import tally_arms
from heldout.kinds.detection.matching.output_checks import (
    require_arm_worked,
    require_plan_accepts_verdicts,
    require_valid_evidence,
)
from heldout.scoring.figures import PopulationTally
from heldout.scoring.kind_scoring import ArmTally, KindScoring
from heldout.scoring.tallies import Tally
from heldout.scoring.units import CaseSources, LinkedRepos


class DetectionScoring(KindScoring[DetectionKind, Labels, DetectorOutput]):
    labels_type = Labels
    observed_type = DetectorOutput

    def take_census(self, labels: Labels) -> Census:
        return build_census(labels, self.kind)

    def find_sources(self, labels: Labels) -> CaseSources:
        return CaseUnits(labels).sources

    def tally_arms(
        self,
        terms: Terms,
        labels: Labels,
        observed: Mapping[str, DetectorOutput],
        linked: LinkedRepos,
    ) -> tuple[dict[str, ArmTally], CaseSources]:
        units = CaseUnits(labels, linked)
        return tally_arms(terms, self.kind, labels, observed, units), units.sources

    def tally_flawless_arm(
        self, labels: Labels, linked: LinkedRepos
    ) -> tuple[PopulationTally, CaseSources]:
        units = CaseUnits(labels, linked)
        answers, unlocated = make_flawless_answers(labels.cases), labels.find_unlocated_fixes()
        metrics = [name for name, metric in METRICS.items() if metric.of_cases]

        def tally(cases: list[Case], scope: str) -> Tally:
            sheet = AnswerSheet(cases, scope, unlocated, answers, proved=answers.flagged)
            return Tally({}, {metric: sheet.build_trials(metric, units) for metric in metrics})

        scopes = {}
        for scope, cases in labels.list_scope_cases().items():
            slices = {name: tally(part, scope) for name, part in split_by_slice(cases).items()}
            scopes[scope] = tally(cases, scope)._replace(slices=slices)
        return PopulationTally(scopes, Tally({}, {}), []), units.sources

    def count_totals(
        self, observed: DetectorOutput, inputs: int, terms: Terms, arm: str
    ) -> ObservationTotals:
        if isinstance(observed, Verdicts):
            return ObservationTotals("verdicts", inputs, sum(observed.flagged.values()))
        unread = observed.count_unread_inputs() if terms.scoring > 1 else 0
        if observed.ran is not None:
            return ObservationTotals("findings", inputs, unread_inputs=unread or None)
        families = count_by_family(observed, terms, arm, self.kind) if terms.scoring > 1 else None
        findings = sum(map(len, observed.inputs.values()))
        return ObservationTotals("findings", inputs, findings, families, unread or None)

    def require_measurable(self, observed: DetectorOutput, terms: Terms, arm: str) -> None:
        if isinstance(observed, Verdicts):
            require_plan_accepts_verdicts(arm, terms)
        else:
            require_valid_evidence(observed, arm, terms)
            require_arm_worked(observed, arm, terms)

    def list_inputs(self, labels: Labels) -> set[str]:
        return {case.input for case in labels.cases}

    def assume_worst_links(self, labels: Labels, linked: LinkedRepos, further: int) -> LinkedRepos:
        return link_largest_repositories(labels, linked, further)


SCORING = DetectionScoring
