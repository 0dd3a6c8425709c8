"""What an arm's stated probabilities are worth. They are whole millionths, so no sum is rounded."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from heldout.intervals import six_places
from heldout.projections.base import Result

MILLION, _BINS, _STEPS = 10**6, 10, 20
Stated = Sequence[tuple[int, bool]]
"""For each answer, the probability that the arm gave it, and whether it was right."""


class Bin(Result, frozen=True):
    low: float
    high: float
    cases: int
    correct: int
    mean_probability: float


class Calibration(Result, frozen=True):
    expected_error: float
    """The gap between probability and accuracy, over ten bins of equal width, weighted by cases."""
    brier: float
    """Of the probability of the predicted class."""
    bins: list[Bin]


class Coverage(Result, frozen=True):
    """If the arm answered only at this probability or above."""

    threshold: float
    answered: int
    wrong: int
    coverage: float
    risk: float


def calibration_of(stated: Stated) -> Calibration:
    cases, correct, mass = Counter[int](), Counter[int](), Counter[int]()
    squares = 0
    for (probability, is_right), count in Counter(stated).items():
        index = min(probability * _BINS // MILLION, _BINS - 1)
        cases[index] += count
        correct[index] += count * is_right
        mass[index] += count * probability
        squares += count * (probability - MILLION * is_right) ** 2
    bins = [
        Bin(i / _BINS, (i + 1) / _BINS, cases[i], correct[i], _share(mass[i], cases[i] * MILLION))
        for i in sorted(cases)
    ]
    gap, whole = sum(abs(mass[i] - correct[i] * MILLION) for i in cases), len(stated) * MILLION
    return Calibration(_share(gap, whole), _share(squares, whole * MILLION), bins)


def risk_coverage_of(stated: Stated, cases: int) -> list[Coverage]:
    """Up to twenty points. Answers with one probability go together, so order never matters."""
    counts, points = Counter(stated), list[Coverage]()
    answered = wrong = reached = 0
    for probability in sorted({probability for probability, _ in counts}, reverse=True):
        answered += counts[probability, True] + counts[probability, False]
        wrong += counts[probability, False]
        if (step := answered * _STEPS // len(stated)) > reached:
            shares = _share(answered, cases), _share(wrong, answered)
            points.append(Coverage(probability / MILLION, answered, wrong, *shares))
            reached = step
    return points


def _share(part: int, whole: int) -> float:
    return six_places(Decimal(part) / whole)
