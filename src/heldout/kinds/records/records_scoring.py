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
from heldout.custody.populations.census import ABSTAINED, WHOLE_SCOPE, Census
from heldout.custody.populations.kinds import ClassificationKind
from heldout.errors import Invalid
from heldout.kinds.records.record_labels import RecordLabels, RecordUnits, take_record_census
from heldout.scoring.calibration import (
    StatedProbabilities,
    compute_risk_coverage,
    measure_calibration,
)
from heldout.scoring.figures import CaseOutcome, PopulationTally
from heldout.scoring.kind_scoring import NO_VERDICT_ADVICE, ArmTally, KindScoring
from heldout.scoring.observed import ArmOutput, Cost, CostAmount, make_declared_cost
from heldout.scoring.tallies import MetricTrials, Tally
from heldout.scoring.units import CaseSources, LinkedRepos


class Predictions(ArmOutput, frozen=True, tag="predictions"):
    predicted: dict[str, str | None]
    """The predicted class by the case's opaque id. None is an abstention."""
    probabilities: dict[str, Annotated[int, Meta(ge=0, le=10**6)]] | None = None
    """The probability of each case's predicted class, in millionths."""
    cost: CostAmount | None = None

    def covers_exactly(self, inputs: set[str], cases: set[str]) -> bool:
        return self.predicted.keys() == cases

    def get_cost(self, leaving_out: Set[str] = frozenset()) -> Cost | None:
        return make_declared_cost(self.cost)


class RecordScoring(KindScoring[ClassificationKind, RecordLabels, Predictions]):
    labels_type = RecordLabels
    observed_type = Predictions

    def take_census(self, labels: RecordLabels) -> Census:
        return take_record_census(labels, self.kind)

    def find_sources(self, labels: RecordLabels) -> CaseSources:
        return RecordUnits(labels).sources

    def tally_arms(
        self,
        terms: Terms,
        labels: RecordLabels,
        observed: Mapping[str, Predictions],
        linked: LinkedRepos,
    ) -> tuple[dict[str, ArmTally], CaseSources]:
        units = RecordUnits(labels)
        arms = {
            arm: ArmTally(_tally_arm(self.kind, labels, predictions, units, terms.gates))
            for arm, predictions in observed.items()
        }
        return arms, units.sources

    def tally_flawless_arm(
        self, labels: RecordLabels, linked: LinkedRepos
    ) -> tuple[PopulationTally, CaseSources]:
        units = RecordUnits(labels)
        predictions = Predictions({case.id: case.label for case in labels.cases})
        return _tally_arm(self.kind, labels, predictions, units, METRICS), units.sources

    def count_totals(
        self, observed: Predictions, inputs: int, terms: Terms, arm: str
    ) -> ObservationTotals:
        answers = sum(answer is not None for answer in observed.predicted.values())
        return ObservationTotals("predictions", inputs, answers)

    def require_measurable(self, observed: Predictions, terms: Terms, arm: str) -> None:
        answered = {case for case, answer in observed.predicted.items() if answer is not None}
        stated = answered if observed.probabilities is None else observed.probabilities.keys()
        if stated != answered or {*observed.predicted.values()} - {None, *self.kind.classes}:
            message = f"The predictions of {arm} do not fit the classes of this population."
            raise Invalid("wrong_kind", message, NO_VERDICT_ADVICE)


SCORING = RecordScoring


class _SliceAnswers:
    """An arm's answers in one slice. Each case is visited once, since there may be millions."""

    def __init__(self) -> None:
        self.by_label: dict[str, array[int]] = defaultdict(partial(array, "q"))
        """The indexes of the cases with each label."""
        self.by_prediction: dict[str | None, array[int]] = defaultdict(partial(array, "q"))
        """The indexes of the cases with each prediction."""
        self.stated = StatedProbabilities([], [])


class _GradedPredictions(NamedTuple):
    """One arm's answers, in the order of the labels."""

    predicted: list[str | None]
    is_right: list[bool]
    groups: list[str]
    units: RecordUnits
    other_hits: dict[Metric, list[bool]]
    """Whether each record counts, for each gated metric that has its own rule for that."""

    def select_trials(self, indexes: Sequence[int]) -> MetricTrials:
        distinct = {"groups": len({*map(self.groups.__getitem__, indexes)})}
        hits = [*map(self.is_right.__getitem__, indexes)]
        return MetricTrials(hits, distinct, self.units.select_grouping(indexes), cases=indexes)


def _tally_arm(
    kind: ClassificationKind,
    labels: RecordLabels,
    observed: Predictions,
    units: RecordUnits,
    gated: Iterable[Metric],
) -> PopulationTally:
    predicted, probabilities = observed.predicted, observed.probabilities or {}
    by_slice, outcomes = defaultdict[str, _SliceAnswers](_SliceAnswers), []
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
            CaseOutcome(case.name, WHOLE_SCOPE, label, outcome, prediction=shown, slice=part_name)
        )
    for metric in gated:
        if is_hit := METRICS[metric].is_record_hit:
            truth = (case.label for case in labels.cases)
            sheet.other_hits[metric] = [*map(is_hit, truth, sheet.predicted)]
    outcomes.sort(key=attrgetter("case"))
    slices = {s: _tally_slices(kind, sheet, [by_slice[s]]) for s in sorted(by_slice) if s}
    whole = _tally_slices(kind, sheet, [*by_slice.values()])._replace(slices=slices)
    return PopulationTally({WHOLE_SCOPE: whole}, Tally(whole.counts, whole.trials), outcomes)


def _tally_slices(
    kind: ClassificationKind, sheet: _GradedPredictions, parts: Sequence[_SliceAnswers]
) -> Tally:
    """Tally some slices. An abstention is a miss for accuracy and recall, but not precision."""
    classes, confusion, all_cases = {}, {}, array("q")
    for name in kind.classes:
        cases = _concatenate_indexes(part.by_label.get(name) for part in parts)
        predicted_as = _concatenate_indexes(part.by_prediction.get(name) for part in parts)
        if cases or predicted_as:
            all_cases.extend(cases)
            recall = sheet.select_trials(cases)._replace(applies=bool(cases))
            trials: dict[Metric, MetricTrials] = {
                "precision": sheet.select_trials(predicted_as)._replace(flawless=recall.grouping),
                "recall": recall,
            }
            row = Counter(map(sheet.predicted.__getitem__, cases))
            classes[name] = Tally(_count_outcomes(recall.hits, row[None]), trials)
            confusion[name] = {other or ABSTAINED: count for other, count in row.items()}
    details: dict[str, Any] = {"confusion": confusion}
    right, wrong = zip(*(part.stated for part in parts), strict=True)
    stated = StatedProbabilities(sorted(chain(*right)), sorted(chain(*wrong)))
    if any(stated):
        details["calibration"] = measure_calibration(stated)
        details["risk_coverage"] = compute_risk_coverage(stated, len(all_cases))
    accuracy = sheet.select_trials(all_cases)
    abstained = sum(len(part.by_prediction.get(None, ())) for part in parts)
    counts = _count_outcomes(accuracy.hits, abstained)
    trials = {"accuracy": accuracy}
    for metric, hits in sheet.other_hits.items():
        trials[metric] = accuracy._replace(hits=[hits[index] for index in all_cases])
    return Tally(counts, trials, details, classes)


def _count_outcomes(hits: Sequence[bool], abstained: int) -> dict[str, int]:
    correct = sum(hits)
    return {"correct": correct, "wrong": len(hits) - correct - abstained, "abstained": abstained}


def _concatenate_indexes(parts: Iterable[Sequence[int] | None]) -> Sequence[int]:
    whole = array("q")
    for part in filter(None, parts):
        whole.extend(part)
    return whole
