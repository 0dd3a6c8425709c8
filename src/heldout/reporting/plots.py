"""Where things stand on a plot, and how its figures are written. Nothing is measured here."""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import NamedTuple

from heldout.scoring.calibration import Calibration, Coverage
from heldout.scoring.comparison import Comparison
from heldout.scoring.figures import Figures


class Axis(NamedTuple):
    low: float
    high: float

    def at(self, value: float | str) -> str:
        """As a share of the width, so that a plot stretches and its text does not."""
        return f"{(float(value) - self.low) / (self.high - self.low):.2%}"


def rate_axis(parts: Iterable[Figures]) -> Axis:
    """One axis for all that stands together, so that its intervals can be compared by eye."""
    values = list[float]()
    for part in (own for whole in parts for own in (whole, *(whole.classes or {}).values())):
        values += (x for r in part.metrics.values() for x in (r.low, r.high) if x is not None)
        values += (float(gate.bound) for gate in (part.gates or {}).values())
    low, high = _around(values or [0, 1], 10)
    return Axis(max(low, 0), min(high, 1))


def slice_axis(scopes: Iterable[Figures]) -> Axis:
    return rate_axis(part for scope in scopes for part in (scope.slices or {}).values())


def advantage_axis(comparison: Comparison) -> Axis:
    bounds = [bound for test in comparison.tests for bound in (test.low, test.high)]
    bounds += (float(test.better_by) for test in comparison.tests if test.better_by)
    return _around([0, -float(comparison.margin), *bounds], 50)


def _around(values: list[float], steps: int) -> Axis:
    low, high = math.ceil(min(values) * steps) - 1, math.floor(max(values) * steps) + 1
    return Axis(low / steps, high / steps)


def reliability(calibration: Calibration) -> list[tuple[float, float]]:
    return [(row.mean_probability, row.correct / row.cases) for row in calibration.bins]


def risks(points: list[Coverage]) -> list[tuple[float, float]]:
    return [(point.coverage, point.risk) for point in points]


def top_risk(points: list[Coverage]) -> float:
    return next(top for top in (0.02, 0.1, 0.2, 0.5, 1) if all(p.risk <= top for p in points))


def percent(share: float, rounding: str = ROUND_HALF_EVEN, sign: str = "") -> str:
    return f"{(Decimal(str(share)) * 100).quantize(Decimal('0.1'), rounding):{sign}f}"


def span(low: float, high: float, sign: str = "") -> str:
    """Rounded outwards, so that an interval never seems to clear a gate that it failed."""
    return f"{percent(low, ROUND_FLOOR, sign)} to {percent(high, ROUND_CEILING, sign)}"


def exact_percent(share: float | str) -> str:
    return f"{(Decimal(str(share)) * 100).normalize():f}"
