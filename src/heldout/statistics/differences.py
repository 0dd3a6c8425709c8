"""Confidence intervals for the difference between two arms' rates, on clustered cases."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal, localcontext
from typing import NamedTuple

from heldout.statistics.clusters import (
    ClusteredErrorRateScoreTest,
    ClusteredHitMissSample,
    bisect_upper_confidence_bound,
    compute_clustered_rate_interval,
    compute_effective_sample_size,
)
from heldout.statistics.intervals import (
    DECIMAL_CONTEXT,
    PossiblyFractionalCaseCount,
    paired_rate_difference_interval,
    wilson_interval,
)

PairedCorrectnessCounts = tuple[int, int, int, int]
"""The numbers of cases that both arms, only our arm, only their arm and neither got right."""


class TwoArmMistakesByCluster(NamedTuple):
    """The mistakes of two arms, ours and theirs, grouped into clusters (units)."""

    units: Mapping[tuple[int, int, int, int], int]
    """The number of units with each (our cases, our mistakes, their cases, their mistakes)."""
    alike: tuple[int, int]
    """For each arm, the sum of the squared sizes of its sets of duplicate cases."""
    table: PairedCorrectnessCounts | None
    """The paired 2x2 table. None where the arms have different cases, as for precision."""

    def swap_compared_arms(self) -> "TwoArmMistakesByCluster":
        units = {(c, d, a, b): count for (a, b, c, d), count in self.units.items()}
        both, ours, theirs, neither = self.table or (0, 0, 0, 0)
        return TwoArmMistakesByCluster(units, self.alike[::-1], self.table and (both, theirs, ours, neither))

    def extract_first_arm_mistakes(self) -> ClusteredHitMissSample:
        units = Counter[tuple[int, int]]()
        for (size, mistakes, _, _), count in self.units.items():
            if size:
                units[size, mistakes] += count
        return ClusteredHitMissSample(units, self.alike[0])

    def split_mistakes_by_arm(self) -> tuple[ClusteredHitMissSample, ClusteredHitMissSample]:
        return (self.extract_first_arm_mistakes(), self.swap_compared_arms().extract_first_arm_mistakes())


def compute_error_rate_advantage(pairs: TwoArmMistakesByCluster) -> Decimal:
    """Return the other arm's rate of mistakes, less our arm's."""
    ours, theirs = pairs.split_mistakes_by_arm()
    with localcontext(DECIMAL_CONTEXT):
        return (
            Decimal(theirs.total_hit_count) / theirs.total_case_count
            - Decimal(ours.total_hit_count) / ours.total_case_count
        )


def compute_arm_advantage_interval(pairs: TwoArmMistakesByCluster, confidence: str) -> tuple[Decimal, Decimal]:
    """Return the two-sided interval for how much less often our arm errs than the other."""
    if pairs.table and pairs.extract_first_arm_mistakes().are_cases_independent:
        return paired_rate_difference_interval(*pairs.table, confidence)
    with localcontext(DECIMAL_CONTEXT):
        max_loss = bisect_upper_confidence_bound(_make_excess_error_rate_test(pairs, confidence), -1)
        return -max_loss, bisect_upper_confidence_bound(
            _make_excess_error_rate_test(pairs.swap_compared_arms(), confidence), -1
        )


def is_arm_advantage_significant(pairs: TwoArmMistakesByCluster, least: Decimal, confidence: str) -> bool:
    """Return whether the lower confidence bound on our arm's advantage is at least `least`."""
    if pairs.table and pairs.extract_first_arm_mistakes().are_cases_independent:
        return paired_rate_difference_interval(*pairs.table, confidence)[0] >= least
    with localcontext(DECIMAL_CONTEXT):
        return _make_excess_error_rate_test(pairs, confidence)(-least)


def compute_paired_effective_size(pairs: TwoArmMistakesByCluster, low: Decimal, confidence: str) -> int:
    """Return how many independent cases with the same table would give the same lower bound."""
    ours, table = pairs.extract_first_arm_mistakes(), pairs.table
    if ours.are_cases_independent:
        return ours.total_case_count
    if not table:
        return compute_effective_sample_size(ours, compute_clustered_rate_interval(ours, confidence)[1], confidence)

    def is_enough(cases: int) -> bool:
        both, first, second, neither = (Decimal(count * cases) / ours.total_case_count for count in table)
        return paired_rate_difference_interval(both, first, second, neither, confidence)[0] >= low - Decimal("1e-9")

    with localcontext(DECIMAL_CONTEXT):
        return bisect_left(range(ours.total_case_count), True, 1, key=is_enough)


def _make_excess_error_rate_test(pairs: TwoArmMistakesByCluster, confidence: str) -> Callable[[Decimal], bool]:
    """Return a test of whether our arm's error rate exceeds the other's by at most a limit."""
    ours = pairs.extract_first_arm_mistakes()
    copies = Decimal(ours.alike) / ours.total_case_count
    rows = _list_net_mistakes_per_cluster(pairs)
    totals = ClusteredErrorRateScoreTest(rows, copies, confidence)
    wins = sum(-min(lost, 0) * count for _, lost, count in rows) / totals.cases
    min_limit, sure_limit = totals.flawless_limit - wins, Decimal(1)
    if pairs.table:
        # Units never make the interval narrower than that of the distinct cases.
        both, first, second, neither = (count / copies for count in pairs.table)
        min_limit = max(min_limit, -paired_rate_difference_interval(both, first, second, neither, confidence)[0])
    else:
        sure_limit = _bound_unpaired_excess_error_rate(pairs, confidence)

    def accepts(limit: Decimal) -> bool:
        skew = min(max(1 - 2 * limit, Decimal(0)), Decimal(1)) * totals.clump
        return limit >= sure_limit or (limit >= min_limit and totals.shows_error_rate_within_limit(limit, skew))

    return accepts


def _list_net_mistakes_per_cluster(
    pairs: TwoArmMistakesByCluster,
) -> list[tuple[PossiblyFractionalCaseCount, PossiblyFractionalCaseCount, int]]:
    """Return rows of (unit size, our arm's mistakes less the other's, number of such units)."""
    if pairs.table:
        return [(size, lost - won, count) for (size, lost, _, won), count in pairs.units.items()]
    # Each rate is a ratio, so linearize: take each unit's first-order effect on the difference.
    ours, theirs = pairs.split_mistakes_by_arm()
    our_rate, their_rate = (
        Decimal(ours.total_hit_count) / ours.total_case_count,
        Decimal(theirs.total_hit_count) / theirs.total_case_count,
    )
    cases = Decimal(min(ours.total_case_count, theirs.total_case_count))
    our_scale, their_scale = cases / ours.total_case_count, cases / theirs.total_case_count
    rows: list[tuple[PossiblyFractionalCaseCount, PossiblyFractionalCaseCount, int]] = []
    for (size, mistakes, their_size, their_mistakes), count in sorted(pairs.units.items()):
        weight = (size * our_scale + their_size * their_scale) / 2
        effect = (mistakes - our_rate * size) * our_scale
        effect -= (their_mistakes - their_rate * their_size) * their_scale
        rows.append((weight, effect + weight * (our_rate - their_rate), count))
    return rows


def _bound_unpaired_excess_error_rate(pairs: TwoArmMistakesByCluster, confidence: str) -> Decimal:
    """Return an upper bound on our arm's excess error rate, from each arm's separate interval.

    This is the square-and-add method (Newcombe 1998). It serves where an arm has very few cases.
    """
    ours, theirs = pairs.split_mistakes_by_arm()
    above = compute_clustered_rate_interval(ours, confidence)[1] - Decimal(ours.total_hit_count) / ours.total_case_count
    # Wilson's lower bound is too high for a few mistakes, unless half of one is taken off.
    corrected = max(theirs.total_hit_count - Decimal("0.5"), Decimal(0))
    lows = (
        compute_clustered_rate_interval(theirs, confidence)[0],
        wilson_interval(corrected, theirs.total_case_count, confidence)[0],
    )
    below = Decimal(theirs.total_hit_count) / theirs.total_case_count - min(lows)
    return (above * above + below * below).sqrt() - compute_error_rate_advantage(pairs)
