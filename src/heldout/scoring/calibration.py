"""Measures how well an arm's probabilities are calibrated, in whole millionths for exact sums."""

from bisect import bisect_left
from decimal import Decimal
from typing import NamedTuple

from heldout.projections.results import Result
from heldout.statistics.intervals import round_to_six_places

MILLION, _BIN_COUNT, _MAX_CURVE_POINTS = 10**6, 10, 20


class RightAndWrongProbabilities(NamedTuple):
    """The probabilities that an arm gave to its right answers and to its wrong ones, ascending."""

    right: list[int]
    wrong: list[int]


class ProbabilityCalibrationBin(Result, frozen=True):
    low: float
    high: float
    cases: int
    correct: int
    mean_probability: float


class ProbabilityCalibrationStats(Result, frozen=True):
    expected_error: float
    """The expected calibration error, over ten bins of equal width that are weighted by cases."""
    brier: float
    """The Brier score of the probability that the arm gave to its predicted class."""
    bins: list[ProbabilityCalibrationBin]


class RiskCoveragePoint(Result, frozen=True):
    """The coverage and error rate of an arm that answers only at or above a probability."""

    threshold: float
    answered: int
    wrong: int
    coverage: float
    risk: float


def measure_probability_calibration(stated: RightAndWrongProbabilities) -> ProbabilityCalibrationStats:
    bins, gap, squares = [], 0, 0
    for index in range(_BIN_COUNT):
        # The last bin takes in a probability of 1.
        low, high = index * MILLION // _BIN_COUNT, (index + 1) * MILLION // _BIN_COUNT + (index == _BIN_COUNT - 1)
        right, wrong = (values[bisect_left(values, low) : bisect_left(values, high)] for values in stated)
        if cases := len(right) + len(wrong):
            mass = sum(right) + sum(wrong)
            squares += sum([(MILLION - p) * (MILLION - p) for p in right] + [p * p for p in wrong])
            gap += abs(mass - len(right) * MILLION)
            mean = _divide_to_six_places(mass, cases * MILLION)
            bins.append(
                ProbabilityCalibrationBin(index / _BIN_COUNT, (index + 1) / _BIN_COUNT, cases, len(right), mean)
            )
    whole = sum(map(len, stated)) * MILLION
    return ProbabilityCalibrationStats(
        _divide_to_six_places(gap, whole), _divide_to_six_places(squares, whole * MILLION), bins
    )


def compute_risk_coverage_curve(stated: RightAndWrongProbabilities, cases: int) -> list[RiskCoveragePoint]:
    """Return up to twenty points of the risk-coverage curve. Tied answers stay together."""
    every, points = sorted(stated.right + stated.wrong), []
    ranks = (-(-step * len(every) // _MAX_CURVE_POINTS) for step in range(1, _MAX_CURVE_POINTS + 1))
    for threshold in dict.fromkeys(every[-rank] for rank in ranks):
        answered = len(every) - bisect_left(every, threshold)
        wrong = len(stated.wrong) - bisect_left(stated.wrong, threshold)
        coverage, risk = _divide_to_six_places(answered, cases), _divide_to_six_places(wrong, answered)
        points.append(RiskCoveragePoint(threshold / MILLION, answered, wrong, coverage, risk))
    return points


def _divide_to_six_places(part: int, whole: int) -> float:
    return round_to_six_places(Decimal(part) / whole)
