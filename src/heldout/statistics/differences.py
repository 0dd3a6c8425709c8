"""Confidence intervals for the difference between two arms' rates, on clustered cases."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal, localcontext
from typing import NamedTuple

from heldout.statistics.clusters import (
    ClusterSample,
    ClusterScoreTest,
    cluster_interval,
    count_effective_cases,
    find_least_limit,
)
from heldout.statistics.intervals import (
    DECIMAL_CONTEXT,
    CaseCount,
    paired_interval,
    wilson_interval,
)

AgreementTable = tuple[int, int, int, int]
"""The numbers of cases that both arms, only our arm, only their arm and neither got right."""


class TwoArmSample(NamedTuple):
    """The mistakes of two arms, ours and theirs, grouped into clusters (units)."""

    units: Mapping[tuple[int, int, int, int], int]
    """The number of units with each (our cases, our mistakes, their cases, their mistakes)."""
    alike: tuple[int, int]
    """For each arm, the sum of the squared sizes of its sets of duplicate cases."""
    table: AgreementTable | None
    """The paired 2x2 table. None where the arms have different cases, as for precision."""

    def swap_arms(self) -> "TwoArmSample":
        units = {(c, d, a, b): count for (a, b, c, d), count in self.units.items()}
        both, ours, theirs, neither = self.table or (0, 0, 0, 0)
        return TwoArmSample(units, self.alike[::-1], self.table and (both, theirs, ours, neither))

    def extract_our_mistakes(self) -> ClusterSample:
        units = Counter[tuple[int, int]]()
        for (size, mistakes, _, _), count in self.units.items():
            if size:
                units[size, mistakes] += count
        return ClusterSample(units, self.alike[0])

    def split_by_arm(self) -> tuple[ClusterSample, ClusterSample]:
        return self.extract_our_mistakes(), self.swap_arms().extract_our_mistakes()


def get_advantage(pairs: TwoArmSample) -> Decimal:
    """Return the other arm's rate of mistakes, less our arm's."""
    ours, theirs = pairs.split_by_arm()
    with localcontext(DECIMAL_CONTEXT):
        return Decimal(theirs.hits) / theirs.cases - Decimal(ours.hits) / ours.cases


def advantage_interval(pairs: TwoArmSample, confidence: str) -> tuple[Decimal, Decimal]:
    """Return the two-sided interval for how much less often our arm errs than the other."""
    if pairs.table and pairs.extract_our_mistakes().is_independent:
        return paired_interval(*pairs.table, confidence)
    with localcontext(DECIMAL_CONTEXT):
        max_loss = find_least_limit(_make_loss_test(pairs, confidence), -1)
        return -max_loss, find_least_limit(_make_loss_test(pairs.swap_arms(), confidence), -1)


def shows_advantage(pairs: TwoArmSample, least: Decimal, confidence: str) -> bool:
    """Return whether the lower confidence bound on our arm's advantage is at least `least`."""
    if pairs.table and pairs.extract_our_mistakes().is_independent:
        return paired_interval(*pairs.table, confidence)[0] >= least
    with localcontext(DECIMAL_CONTEXT):
        return _make_loss_test(pairs, confidence)(-least)


def count_effective_pairs(pairs: TwoArmSample, low: Decimal, confidence: str) -> int:
    """Return how many independent cases with the same table would give the same lower bound."""
    ours, table = pairs.extract_our_mistakes(), pairs.table
    if ours.is_independent:
        return ours.cases
    if not table:
        return count_effective_cases(ours, cluster_interval(ours, confidence)[1], confidence)

    def is_enough(cases: int) -> bool:
        both, first, second, neither = (Decimal(count * cases) / ours.cases for count in table)
        return paired_interval(both, first, second, neither, confidence)[0] >= low - Decimal("1e-9")

    with localcontext(DECIMAL_CONTEXT):
        return bisect_left(range(ours.cases), True, 1, key=is_enough)


def _make_loss_test(pairs: TwoArmSample, confidence: str) -> Callable[[Decimal], bool]:
    """Return a test of whether our arm's error rate exceeds the other's by at most a limit."""
    ours = pairs.extract_our_mistakes()
    copies = Decimal(ours.alike) / ours.cases
    rows = _list_net_losses(pairs)
    totals = ClusterScoreTest(rows, copies, confidence)
    wins = sum(-min(lost, 0) * count for _, lost, count in rows) / totals.cases
    min_limit, sure_limit = totals.flawless_limit - wins, Decimal(1)
    if pairs.table:
        # Units never make the interval narrower than that of the distinct cases.
        both, first, second, neither = (count / copies for count in pairs.table)
        min_limit = max(min_limit, -paired_interval(both, first, second, neither, confidence)[0])
    else:
        sure_limit = _bound_unpaired_loss(pairs, confidence)

    def accepts(limit: Decimal) -> bool:
        skew = min(max(1 - 2 * limit, Decimal(0)), Decimal(1)) * totals.clump
        return limit >= sure_limit or (limit >= min_limit and totals.accepts_limit(limit, skew))

    return accepts


def _list_net_losses(pairs: TwoArmSample) -> list[tuple[CaseCount, CaseCount, int]]:
    """Return rows of (unit size, our arm's mistakes less the other's, number of such units)."""
    if pairs.table:
        return [(size, lost - won, count) for (size, lost, _, won), count in pairs.units.items()]
    # Each rate is a ratio, so linearize: take each unit's first-order effect on the difference.
    ours, theirs = pairs.split_by_arm()
    our_rate, their_rate = Decimal(ours.hits) / ours.cases, Decimal(theirs.hits) / theirs.cases
    cases = Decimal(min(ours.cases, theirs.cases))
    our_scale, their_scale = cases / ours.cases, cases / theirs.cases
    rows: list[tuple[CaseCount, CaseCount, int]] = []
    for (size, mistakes, their_size, their_mistakes), count in sorted(pairs.units.items()):
        weight = (size * our_scale + their_size * their_scale) / 2
        effect = (mistakes - our_rate * size) * our_scale
        effect -= (their_mistakes - their_rate * their_size) * their_scale
        rows.append((weight, effect + weight * (our_rate - their_rate), count))
    return rows


def _bound_unpaired_loss(pairs: TwoArmSample, confidence: str) -> Decimal:
    """Return an upper bound on our arm's excess error rate, from each arm's separate interval.

    This is the square-and-add method (Newcombe 1998). It serves where an arm has very few cases.
    """
    ours, theirs = pairs.split_by_arm()
    above = cluster_interval(ours, confidence)[1] - Decimal(ours.hits) / ours.cases
    # Wilson's lower bound is too high for a few mistakes, unless half of one is taken off.
    corrected = max(theirs.hits - Decimal("0.5"), Decimal(0))
    lows = (
        cluster_interval(theirs, confidence)[0],
        wilson_interval(corrected, theirs.cases, confidence)[0],
    )
    below = Decimal(theirs.hits) / theirs.cases - min(lows)
    return (above * above + below * below).sqrt() - get_advantage(pairs)
