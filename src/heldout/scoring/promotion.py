"""Finds the reasons in a score against shipping one of its arms."""

from collections.abc import Collection, Iterator
from decimal import Decimal

from heldout.custody.plans.decisions import Fault
from heldout.custody.plans.gates import describe_stratum, format_stratum_id
from heldout.custody.populations.census import FEWEST_UNITS
from heldout.errors import format_list
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.scoring.comparison import Comparison, Paired
from heldout.scoring.score import Score


def score_faults(score: Score, arm: str, scopes: Collection[str]) -> Iterator[Fault]:
    yield from (Fault("custody", bar.reason, bar.message[:LONGEST_TEXT]) for bar in score.bars)
    if shaped := score.arms[arm].shaped:
        message = f"{score.population} shaped {format_list(shaped)}."
        yield Fault("lineage", "arm_shaped", message[:LONGEST_TEXT])
    yield from result_faults(score, arm, scopes)


def result_faults(score: Score, arm: str, scopes: Collection[str]) -> Iterator[Fault]:
    """Yield the failed gates and comparisons. Later events never change these faults."""
    for scope, result in score.arms[arm].scopes.items():
        if result.decision == "NO-GO" and scope in scopes:
            yield Fault(f"gates {scope}", "no_go", f"{arm} is NO-GO on {describe_stratum(scope)}.")
    yield from comparison_faults(score.comparison, arm, scopes)


def comparison_faults(
    comparison: Comparison | None, arm: str, scopes: Collection[str]
) -> Iterator[Fault]:
    if not comparison or comparison.candidate != arm:
        return
    tests = [test for test in comparison.tests if test.blocks and test.scope in scopes]
    yield from (describe_failure(comparison, test) for test in tests if not test.passed)
    if not tests:
        yield Fault("comparison", "nothing_compared", "No metric has cases that both arms share.")
    if comparison.lower_cost and not comparison.lower_cost.passed:
        message = "Its recorded cost is not below the baseline's, or is not in the same unit."
        yield Fault("cost", "cost_not_lower", message)


def describe_failure(comparison: Comparison, test: Paired) -> Fault:
    start, baseline = f"On {test.metric}, {comparison.candidate}", comparison.baseline
    gap = f"{abs(test.low) * 100:.1f} points"
    if test.units and test.lacks_units:
        message = f"{start} is compared on {test.units.describe()}. A claim needs {FEWEST_UNITS}."
    elif test.rates and not (test.rates[0][1] and test.rates[1][1]):
        message = f"{start} cannot be compared with {baseline}, since one of them has no case."
    elif test.low < 0:
        message = f"{start} may be up to {gap} worse than {baseline}."
    else:
        message = f"{start} may be only {gap} better than {baseline}."
    if test.better_by:
        reason, wanted = "not_better", f"The plan asks for {_in_points(test.better_by)} better."
    else:
        reason, wanted = "not_non_inferior", f"The plan allows {_in_points(comparison.margin)}."
    stratum = format_stratum_id(test.scope, test.slice, test.of_class, test.rung or None)
    return Fault(f"comparison {stratum}", reason, f"{message} {wanted}")


def _in_points(share: str) -> str:
    return f"{(Decimal(share) * 100).normalize():f}"
