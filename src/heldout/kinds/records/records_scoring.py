"""Scoring a classifier's predictions against the labels of its records."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import partial
from itertools import chain
from operator import attrgetter
from sys import intern
from typing import Annotated, Any, NamedTuple

from msgspec import UNSET, Meta

from heldout.custody.model import ObservationTotals
from heldout.custody.plans.metrics import METRICS, Metric
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import ABSTENTION_LABEL, WHOLE_POPULATION_SCOPE_NAME, Census
from heldout.custody.populations.kinds import ClassificationPopulationKind
from heldout.errors import Invalid
from heldout.kinds.records.record_labels import (
    IndependentUnitsOfRecords,
    LabelledRecordSet,
    count_records_by_class_and_slice,
)
from heldout.scoring.calibration import (
    RightAndWrongProbabilities,
    compute_risk_coverage_curve,
    measure_probability_calibration,
)
from heldout.scoring.figures import PopulationHitMissTally, ScoredCaseOutcome
from heldout.scoring.kind_scoring import INVALID_SEALED_DATA_ADVICE, ArmHitMissTally, PopulationKindScoring
from heldout.scoring.observed import (
    ArmCostWithUnit,
    CostDecimalString,
    NormalizedArmOutput,
    make_user_declared_arm_cost,
)
from heldout.scoring.tallies import MetricHitsPerCase, StratumHitMissTally
from heldout.scoring.units import IndependenceUnitAndCount, LinkedRepositoryIdGroups


class ClassifierPredictions(NormalizedArmOutput, frozen=True, tag="predictions"):
    predicted: dict[str, str | None]
    """The predicted class by the case's opaque id. None is an abstention."""
    probabilities: dict[str, Annotated[int, Meta(ge=0, le=10**6)]] | None = None
    """The probability of each case's predicted class, in millionths."""
    cost: CostDecimalString | None = None

    def answers_exactly_these_inputs(self, inputs: set[str], cases: set[str]) -> bool:
        return self.predicted.keys() == cases

    def get_arm_cost(self, leaving_out: Set[str] = frozenset()) -> ArmCostWithUnit | None:
        return make_user_declared_arm_cost(self.cost)


class ClassifierScorer(PopulationKindScoring[ClassificationPopulationKind, LabelledRecordSet, ClassifierPredictions]):
    labels_type = LabelledRecordSet
    observed_type = ClassifierPredictions

    def count_cases_for_census(self, labels: LabelledRecordSet) -> Census:
        return count_records_by_class_and_slice(labels, self.kind)

    def count_case_repos_or_groups(self, labels: LabelledRecordSet) -> IndependenceUnitAndCount:
        return IndependentUnitsOfRecords(labels).sources

    def tally_arm_hits_and_misses(
        self,
        terms: Terms,
        labels: LabelledRecordSet,
        observed: Mapping[str, ClassifierPredictions],
        linked: LinkedRepositoryIdGroups,
    ) -> tuple[dict[str, ArmHitMissTally], IndependenceUnitAndCount]:
        units = IndependentUnitsOfRecords(labels)
        arms = {
            arm: ArmHitMissTally(_tally_arm_predictions(self.kind, labels, predictions, units, terms.gates))
            for arm, predictions in observed.items()
        }
        return arms, units.sources

    def tally_hypothetical_perfect_arm(
        self, labels: LabelledRecordSet, linked: LinkedRepositoryIdGroups
    ) -> tuple[PopulationHitMissTally, IndependenceUnitAndCount]:
        units = IndependentUnitsOfRecords(labels)
        predictions = ClassifierPredictions({case.id: case.label for case in labels.cases})
        return _tally_arm_predictions(self.kind, labels, predictions, units, METRICS), units.sources

    def count_observation_totals(
        self, observed: ClassifierPredictions, inputs: int, terms: Terms, arm: str
    ) -> ObservationTotals:
        answers = sum(answer is not None for answer in observed.predicted.values())
        return ObservationTotals("predictions", inputs, answers)

    def require_scorable_observation(self, observed: ClassifierPredictions, terms: Terms, arm: str) -> None:
        answered = {case for case, answer in observed.predicted.items() if answer is not None}
        stated = answered if observed.probabilities is None else observed.probabilities.keys()
        if stated != answered or {*observed.predicted.values()} - {None, *self.kind.classes}:
            message = f"The predictions of {arm} do not fit the classes of this population."
            raise Invalid("wrong_kind", message, INVALID_SEALED_DATA_ADVICE)


SCORING = ClassifierScorer


class _PredictionsInSlice:
    """An arm's answers in one slice. Each case is visited once, since there may be millions."""

    def __init__(self) -> None:
        self.by_label: dict[str, array[int]] = defaultdict(partial(array, "q"))
        """The indexes of the cases with each label."""
        self.by_prediction: dict[str | None, array[int]] = defaultdict(partial(array, "q"))
        """The indexes of the cases with each prediction."""
        self.stated = RightAndWrongProbabilities([], [])


class _GradedPredictions(NamedTuple):
    """One arm's answers, in the order of the labels."""

    predicted: list[str | None]
    is_right: list[bool]
    groups: list[str]
    units: IndependentUnitsOfRecords
    other_hits: dict[Metric, list[bool]]
    """Whether each record counts, for each gated metric that has its own rule for that."""

    def select_metric_trials_for_cases(self, indexes: Sequence[int]) -> MetricHitsPerCase:
        distinct = {"groups": len({*map(self.groups.__getitem__, indexes)})}
        hits = [*map(self.is_right.__getitem__, indexes)]
        return MetricHitsPerCase(hits, distinct, self.units.select_unit_grouping_for_cases(indexes), cases=indexes)


def _tally_arm_predictions(
    kind: ClassificationPopulationKind,
    labels: LabelledRecordSet,
    observed: ClassifierPredictions,
    units: IndependentUnitsOfRecords,
    gated: Iterable[Metric],
) -> PopulationHitMissTally:
    predicted, probabilities = observed.predicted, observed.probabilities or {}
    by_slice, outcomes = defaultdict[str, _PredictionsInSlice](_PredictionsInSlice), []
    sheet = _GradedPredictions([], [], [case.group or case.key for case in labels.cases], units, {})
    for index, case in enumerate(labels.cases):
        part, label, answer = by_slice[case.slice or ""], case.label, predicted[case.id]
        sheet.predicted.append(answer := answer and intern(answer))
        sheet.is_right.append(answer == label)
        part.by_label[label].append(index)
        part.by_prediction[answer].append(index)
        if (probability := probabilities.get(case.id)) is not None:
            (part.stated.right if answer == label else part.stated.wrong).append(probability)
        outcome = "abstained" if answer is None else "correct" if answer == label else "wrong"
        shown, part_name = answer or UNSET, case.slice or UNSET
        outcomes.append(
            ScoredCaseOutcome(case.name, WHOLE_POPULATION_SCOPE_NAME, label, outcome, prediction=shown, slice=part_name)
        )
    for metric in gated:
        if is_hit := METRICS[metric].is_record_hit:
            truth = (case.label for case in labels.cases)
            sheet.other_hits[metric] = [*map(is_hit, truth, sheet.predicted)]
    outcomes.sort(key=attrgetter("case"))
    slices = {s: _tally_predictions_in_slices(kind, sheet, [by_slice[s]]) for s in sorted(by_slice) if s}
    whole = _tally_predictions_in_slices(kind, sheet, [*by_slice.values()])._replace(slices=slices)
    return PopulationHitMissTally(
        {WHOLE_POPULATION_SCOPE_NAME: whole}, StratumHitMissTally(whole.counts, whole.trials), outcomes
    )


def _tally_predictions_in_slices(
    kind: ClassificationPopulationKind, sheet: _GradedPredictions, parts: Sequence[_PredictionsInSlice]
) -> StratumHitMissTally:
    """Tally some slices. An abstention is a miss for accuracy and recall, but not precision."""
    classes, confusion, all_cases = {}, {}, array("q")
    for name in kind.classes:
        cases = _concatenate_indexes(part.by_label.get(name) for part in parts)
        predicted_as = _concatenate_indexes(part.by_prediction.get(name) for part in parts)
        if cases or predicted_as:
            all_cases.extend(cases)
            recall = sheet.select_metric_trials_for_cases(cases)._replace(applies=bool(cases))
            trials: dict[Metric, MetricHitsPerCase] = {
                "precision": sheet.select_metric_trials_for_cases(predicted_as)._replace(flawless=recall.grouping),
                "recall": recall,
            }
            row = Counter(map(sheet.predicted.__getitem__, cases))
            classes[name] = StratumHitMissTally(_count_correct_wrong_abstained(recall.hits, row[None]), trials)
            confusion[name] = {other or ABSTENTION_LABEL: count for other, count in row.items()}
    details: dict[str, Any] = {"confusion": confusion}
    right, wrong = zip(*(part.stated for part in parts), strict=True)
    stated = RightAndWrongProbabilities(sorted(chain(*right)), sorted(chain(*wrong)))
    if any(stated):
        details["calibration"] = measure_probability_calibration(stated)
        details["risk_coverage"] = compute_risk_coverage_curve(stated, len(all_cases))
    accuracy = sheet.select_metric_trials_for_cases(all_cases)
    abstained = sum(len(part.by_prediction.get(None, ())) for part in parts)
    counts = _count_correct_wrong_abstained(accuracy.hits, abstained)
    trials = {"accuracy": accuracy}
    for metric, hits in sheet.other_hits.items():
        trials[metric] = accuracy._replace(hits=[hits[index] for index in all_cases])
    return StratumHitMissTally(counts, trials, details, classes)


def _count_correct_wrong_abstained(hits: Sequence[bool], abstained: int) -> dict[str, int]:
    correct = sum(hits)
    return {"correct": correct, "wrong": len(hits) - correct - abstained, "abstained": abstained}


def _concatenate_indexes(parts: Iterable[Sequence[int] | None]) -> Sequence[int]:
    whole = array("q")
    for part in filter(None, parts):
        whole.extend(part)
    return whole
