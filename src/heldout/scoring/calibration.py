"""Measures how well an arm's probabilities are calibrated, in whole millionths for exact sums."""

from bisect import bisect_left
from decimal import Decimal
from typing import NamedTuple

from heldout.projections.results import Result
from heldout.statistics.intervals import six_places

MILLION, _BINS, _STEPS = 10**6, 10, 20


class Stated(NamedTuple):
    """The probabilities that an arm gave to its right answers and to its wrong ones, ascending."""

    right: list[int]
    wrong: list[int]


class Bin(Result, frozen=True):
    low: float
    high: float
    cases: int
    correct: int
    mean_probability: float


class Calibration(Result, frozen=True):
    expected_error: float
    """The expected calibration error, over ten bins of equal width that are weighted by cases."""
    brier: float
    """The Brier score of the probability that the arm gave to its predicted class."""
    bins: list[Bin]


class Coverage(Result, frozen=True):
    """The coverage and error rate of an arm that answers only at or above a probability."""

    threshold: float
    answered: int
    wrong: int
    coverage: float
    risk: float


def calibration_of(stated: Stated) -> Calibration:
    bins, gap, squares = [], 0, 0
    for index in range(_BINS):
        # The last bin takes in a probability of 1.
        low, high = index * MILLION // _BINS, (index + 1) * MILLION // _BINS + (index == _BINS - 1)
        right, wrong = (
            values[bisect_left(values, low) : bisect_left(values, high)] for values in stated
        )
        if cases := len(right) + len(wrong):
            mass = sum(right) + sum(wrong)
            squares += sum([(MILLION - p) * (MILLION - p) for p in right] + [p * p for p in wrong])
            gap += abs(mass - len(right) * MILLION)
            mean = _share(mass, cases * MILLION)
            bins.append(Bin(index / _BINS, (index + 1) / _BINS, cases, len(right), mean))
    whole = sum(map(len, stated)) * MILLION
    return Calibration(_share(gap, whole), _share(squares, whole * MILLION), bins)


def risk_coverage_of(stated: Stated, cases: int) -> list[Coverage]:
    """Return up to twenty points of the risk-coverage curve. Tied answers stay together."""
    every, points = sorted(stated.right + stated.wrong), []
    ranks = (-(-step * len(every) // _STEPS) for step in range(1, _STEPS + 1))
    for threshold in dict.fromkeys(every[-rank] for rank in ranks):
        answered = len(every) - bisect_left(every, threshold)
        wrong = len(stated.wrong) - bisect_left(stated.wrong, threshold)
        coverage, risk = _share(answered, cases), _share(wrong, answered)
        points.append(Coverage(threshold / MILLION, answered, wrong, coverage, risk))
    return points


def _share(part: int, whole: int) -> float:
    return six_places(Decimal(part) / whole)
