"""Finds the reasons in a score against shipping one of its arms."""

from collections.abc import Collection, Iterator
from decimal import Decimal

from heldout.custody.plans.decisions import FailedCheck
from heldout.custody.plans.gates import describe_stratum, format_stratum_id
from heldout.custody.populations.census import MIN_INDEPENDENT_UNITS
from heldout.errors import format_list
from heldout.ledger.encoding import MAX_TEXT_CHARS
from heldout.scoring.comparison import ArmComparison, ComparisonTest
from heldout.scoring.score import Score


def find_score_faults(score: Score, arm: str, scopes: Collection[str]) -> Iterator[FailedCheck]:
    yield from (
        FailedCheck("custody", bar.reason, bar.message[:MAX_TEXT_CHARS]) for bar in score.bars
    )
    if shaped := score.arms[arm].shaped:
        message = f"{score.population} shaped {format_list(shaped)}."
        yield FailedCheck("lineage", "arm_shaped", message[:MAX_TEXT_CHARS])
    yield from find_result_faults(score, arm, scopes)


def find_result_faults(score: Score, arm: str, scopes: Collection[str]) -> Iterator[FailedCheck]:
    """Yield the failed gates and comparisons. Later events never change these faults."""
    for scope, result in score.arms[arm].scopes.items():
        if result.decision == "NO-GO" and scope in scopes:
            yield FailedCheck(
                f"gates {scope}", "no_go", f"{arm} is NO-GO on {describe_stratum(scope)}."
            )
    yield from find_comparison_faults(score.comparison, arm, scopes)


def find_comparison_faults(
    comparison: ArmComparison | None, arm: str, scopes: Collection[str]
) -> Iterator[FailedCheck]:
    if not comparison or comparison.candidate != arm:
        return
    tests = [test for test in comparison.tests if test.blocks and test.scope in scopes]
    yield from (make_comparison_fault(comparison, test) for test in tests if not test.passed)
    if not tests:
        yield FailedCheck(
            "comparison", "nothing_compared", "No metric has cases that both arms share."
        )
    if comparison.lower_cost and not comparison.lower_cost.passed:
        message = "Its recorded cost is not below the baseline's, or is not in the same unit."
        yield FailedCheck("cost", "cost_not_lower", message)


def make_comparison_fault(comparison: ArmComparison, test: ComparisonTest) -> FailedCheck:
    start, baseline = f"On {test.metric}, {comparison.candidate}", comparison.baseline
    gap = f"{abs(test.low) * 100:.1f} points"
    if test.units and test.lacks_units:
        message = (
            f"{start} is compared on {test.units.describe()}. "
            f"A claim needs {MIN_INDEPENDENT_UNITS}."
        )
    elif test.rates and not (test.rates[0][1] and test.rates[1][1]):
        message = f"{start} cannot be compared with {baseline}, since one of them has no case."
    elif test.low < 0:
        message = f"{start} may be up to {gap} worse than {baseline}."
    else:
        message = f"{start} may be only {gap} better than {baseline}."
    if test.better_by:
        reason, wanted = "not_better", f"The plan asks for {_format_points(test.better_by)} better."
    else:
        reason, wanted = "not_non_inferior", f"The plan allows {_format_points(comparison.margin)}."
    stratum = format_stratum_id(test.scope, test.slice, test.of_class, test.rung or None)
    return FailedCheck(f"comparison {stratum}", reason, f"{message} {wanted}")


def _format_points(share: str) -> str:
    return f"{(Decimal(share) * 100).normalize():f}"
