"""Scoring a detector's findings or verdicts against the labels of its cases."""

from collections.abc import Mapping

from heldout.custody.model import Totals
from heldout.custody.plans.metrics import METRICS
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census
from heldout.custody.populations.kinds import Detection
from heldout.kinds.detection.case_census import census_of
from heldout.kinds.detection.case_labels import Case, Labels, split_by_slice
from heldout.kinds.detection.case_units import CaseUnits, link_largest_repositories
from heldout.kinds.detection.findings import DetectorOutput, Verdicts, count_by_family
from heldout.kinds.detection.matching.answer_sheet import Sheet, make_flawless_answers
from heldout.kinds.detection.matching.detector_tallies import tally_arms
from heldout.kinds.detection.matching.evidence_soundness import (
    require_plan_accepts_verdicts,
    require_valid_evidence,
    require_worked,
)
from heldout.scoring.figures import Tallied
from heldout.scoring.kind_scoring import ArmTally, KindScoring
from heldout.scoring.tallies import Tally
from heldout.scoring.units import Linked, Sources


class DetectionScoring(KindScoring[Detection, Labels, DetectorOutput]):
    labels_type = Labels
    observed_type = DetectorOutput

    def take_census(self, labels: Labels) -> Census:
        return census_of(labels, self.kind)

    def find_sources(self, labels: Labels) -> Sources:
        return CaseUnits(labels).sources

    def tally(
        self, terms: Terms, labels: Labels, observed: Mapping[str, DetectorOutput], linked: Linked
    ) -> tuple[dict[str, ArmTally], Sources]:
        units = CaseUnits(labels, linked)
        return tally_arms(terms, self.kind, labels, observed, units), units.sources

    def tally_flawless(self, labels: Labels, linked: Linked) -> tuple[Tallied, Sources]:
        units = CaseUnits(labels, linked)
        answers, unlocated = make_flawless_answers(labels.cases), labels.find_unlocated_fixes()
        metrics = [name for name, metric in METRICS.items() if metric.of_cases]

        def tally(cases: list[Case], scope: str) -> Tally:
            sheet = Sheet(cases, scope, unlocated, answers, proved=answers.flagged)
            return Tally({}, {metric: sheet.build_trials(metric, units) for metric in metrics})

        scopes = {}
        for scope, cases in labels.list_scope_cases().items():
            slices = {name: tally(part, scope) for name, part in split_by_slice(cases).items()}
            scopes[scope] = tally(cases, scope)._replace(slices=slices)
        return Tallied(scopes, Tally({}, {}), []), units.sources

    def count_totals(self, observed: DetectorOutput, inputs: int, terms: Terms, arm: str) -> Totals:
        if isinstance(observed, Verdicts):
            return Totals("verdicts", inputs, sum(observed.flagged.values()))
        unread = observed.count_unread_inputs() if terms.scoring > 1 else 0
        if observed.ran is not None:
            return Totals("findings", inputs, unread_inputs=unread or None)
        families = count_by_family(observed, terms, arm, self.kind) if terms.scoring > 1 else None
        findings = sum(map(len, observed.inputs.values()))
        return Totals("findings", inputs, findings, families, unread or None)

    def require_measurable(self, observed: DetectorOutput, terms: Terms, arm: str) -> None:
        if isinstance(observed, Verdicts):
            require_plan_accepts_verdicts(arm, terms)
        else:
            require_valid_evidence(observed, arm, terms)
            require_worked(observed, arm, terms)

    def list_inputs(self, labels: Labels) -> set[str]:
        return {case.input for case in labels.cases}

    def assume_links(self, labels: Labels, linked: Linked, further: int) -> Linked:
        return link_largest_repositories(labels, linked, further)


SCORING = DetectionScoring
