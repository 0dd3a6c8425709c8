"""Compute the axes and points of the report's plots, and format their percentages."""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import NamedTuple

from heldout.scoring.calibration import ProbabilityCalibrationStats, RiskCoveragePoint
from heldout.scoring.comparison import CandidateVsBaselineResult
from heldout.scoring.figures import MetricsAndGateResults


class PlotAxisRange(NamedTuple):
    low: float
    high: float

    def format_axis_position_percent(self, value: float | str) -> str:
        """Return a value's position as a percentage of the width, so that plots can stretch."""
        return f"{(float(value) - self.low) / (self.high - self.low):.2%}"


def fit_plot_axis_to_rates(parts: Iterable[MetricsAndGateResults]) -> PlotAxisRange:
    """Return one axis that covers all the intervals and gates, so that they can be compared."""
    values = list[float]()
    for part in (part for whole in parts for part in (whole, *(whole.classes or {}).values())):
        values += (x for r in part.metrics.values() for x in (r.low, r.high) if x is not None)
        values += (float(gate.bound) for gate in (part.gates or {}).values())
    low, high = _fit_plot_axis_to_values(values or [0, 1], 10)
    return PlotAxisRange(max(low, 0), min(high, 1))


def fit_plot_axis_to_slice_rates(scopes: Iterable[MetricsAndGateResults]) -> PlotAxisRange:
    return fit_plot_axis_to_rates(part for scope in scopes for part in (scope.slices or {}).values())


def fit_plot_axis_to_arm_advantage(comparison: CandidateVsBaselineResult) -> PlotAxisRange:
    bounds = [bound for test in comparison.tests for bound in (test.low, test.high)]
    bounds += (float(test.better_by) for test in comparison.tests if test.better_by)
    return _fit_plot_axis_to_values([0, -float(comparison.margin), *bounds], 50)


def _fit_plot_axis_to_values(values: list[float], steps: int) -> PlotAxisRange:
    low, high = math.ceil(min(values) * steps) - 1, math.floor(max(values) * steps) + 1
    return PlotAxisRange(low / steps, high / steps)


def list_calibration_plot_points(calibration: ProbabilityCalibrationStats) -> list[tuple[float, float]]:
    return [(row.mean_probability, row.correct / row.cases) for row in calibration.bins]


def list_risk_coverage_plot_points(points: list[RiskCoveragePoint]) -> list[tuple[float, float]]:
    return [(point.coverage, point.risk) for point in points]


def choose_risk_axis_max(points: list[RiskCoveragePoint]) -> float:
    return next(top for top in (0.02, 0.1, 0.2, 0.5, 1) if all(p.risk <= top for p in points))


def format_percent(share: float, rounding: str = ROUND_HALF_EVEN, sign: str = "") -> str:
    return f"{(Decimal(str(share)) * 100).quantize(Decimal('0.1'), rounding):{sign}f}"


def format_percent_interval(low: float, high: float, sign: str = "") -> str:
    """Format an interval rounded outwards, so that it never seems to clear a failed gate."""
    return f"{format_percent(low, ROUND_FLOOR, sign)} to {format_percent(high, ROUND_CEILING, sign)}"


def format_exact_percent(share: float | str) -> str:
    return f"{(Decimal(str(share)) * 100).normalize():f}"
