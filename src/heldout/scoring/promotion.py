"""All that a score holds against shipping its candidate."""

from collections.abc import Iterator

from heldout.custody.decisions import Fault
from heldout.custody.gates import place_of
from heldout.errors import some
from heldout.ledger.records import LONGEST_TEXT
from heldout.scoring.score import Score


def score_faults(score: Score) -> Iterator[Fault]:
    yield from (Fault("custody", bar.reason, bar.message[:LONGEST_TEXT]) for bar in score.bars)
    assert score.comparison
    if shaped := score.arms[score.comparison.candidate].shaped:
        yield Fault(
            "lineage", "arm_shaped", f"{score.population} shaped {some(shaped)}."[:LONGEST_TEXT]
        )
    yield from result_faults(score)


def result_faults(score: Score) -> Iterator[Fault]:
    """Those that follow from the release alone, and so never change."""
    comparison = score.comparison
    assert comparison
    for scope, own in score.arms[comparison.candidate].scopes.items():
        if own.decision == "NO-GO":
            yield Fault(f"gates {scope}", "no_go", f"{comparison.candidate} is NO-GO on {scope}.")
    failed = [test for test in comparison.tests if test.blocks and not test.passed]
    for test in failed:
        yield Fault(
            f"comparison {place_of(test.scope, test.slice, test.of_class)}",
            "not_non_inferior",
            f"On {test.metric}, the advantage over {comparison.baseline} could be {test.low:+.6f}, "
            f"which is beyond the margin {comparison.margin}.",
        )
    if not (comparison.non_inferior or failed):
        yield Fault("comparison", "nothing_compared", "No metric has cases that both arms share.")
    if comparison.lower_cost and not comparison.lower_cost.passed:
        yield Fault(
            "cost", "cost_not_lower", "Its recorded cost is not below the baseline's, in one unit."
        )
