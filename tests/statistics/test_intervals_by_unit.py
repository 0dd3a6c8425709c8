"""The interval for cases that come in units, and for the difference between two arms."""

import runpy
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heldout.statistics.clusters import (
    ClusteredHitMissSample,
    compute_clustered_rate_interval,
    is_rate_upper_bound_within_limit,
    make_independent_case_sample,
)
from heldout.statistics.differences import TwoArmMistakesByCluster, compute_arm_advantage_interval
from heldout.statistics.intervals import paired_rate_difference_interval, wilson_interval
from support.sizes import pick_size

LEVELS = st.sampled_from(["0.8", "0.95", "0.9975"])
SIZES = st.sampled_from([1, 2, 3, 5, 20, 200])
UNITS = st.lists(
    SIZES.flatmap(lambda n: st.tuples(st.just(n), st.integers(0, n) | st.integers(0, 1))), min_size=1, max_size=40
)
CLOSE = Decimal("2e-12")


def sample(units):
    return ClusteredHitMissSample(Counter(units), sum(size for size, _ in units))


@given(st.integers(0, 300), st.integers(0, 300), LEVELS)
def test_cases_that_stand_alone_get_wilsons_interval(hits, misses, level):
    assert compute_clustered_rate_interval(
        make_independent_case_sample(hits, hits + misses + 1), level
    ) == wilson_interval(hits, hits + misses + 1, level)


@given(st.integers(0, 60), st.integers(1, 60), st.integers(2, 9), LEVELS)
def test_copies_change_nothing(hits, misses, copies, level):
    units = +Counter({(copies, copies): hits, (copies, 0): misses})
    ours = compute_clustered_rate_interval(ClusteredHitMissSample(units, (hits + misses) * copies**2), level)
    assert ours == pytest.approx(wilson_interval(hits, hits + misses, level), abs=CLOSE)


@settings(max_examples=pick_size(50, 300))
@given(UNITS, st.data(), LEVELS)
def test_one_more_hit_never_lowers_a_bound(units, data, level):
    at = data.draw(st.integers(0, len(units) - 1))
    size, hits = units[at]
    better = [*units[:at], (size, min(hits + 1, size)), *units[at + 1 :]]
    before, after = (
        compute_clustered_rate_interval(sample(units), level),
        compute_clustered_rate_interval(sample(better), level),
    )
    assert before[0] <= after[0] and before[1] <= after[1]


@settings(max_examples=pick_size(50, 300))
@given(UNITS, st.data(), LEVELS)
def test_precision_never_falls_for_one_more_find_or_one_false_alarm_fewer(units, data, level):
    """Each unit is its real cases and how many of them were found, and then its false alarms."""
    frame = sum(size for size, _ in units), sum(size * size for size, _ in units)
    rows = [(found, data.draw(st.sampled_from([0, 0, 1, 9]))) for _, found in units]
    at, more = data.draw(st.integers(0, len(units) - 1)), data.draw(st.booleans())
    found, alarms = rows[at]
    better = (min(found + 1, units[at][0]), alarms) if more else (found, max(alarms - 1, 0))

    def low(rows):
        called = [(found + alarms, found) for found, alarms in rows if found + alarms]
        return compute_clustered_rate_interval(sample(called)._replace(frame=frame), level)[0] if called else 0

    assert low(rows) <= low([*rows[:at], better, *rows[at + 1 :]]) + CLOSE


@given(UNITS, LEVELS)
def test_it_holds_wilsons_interval_and_agrees_with_its_test(units, level):
    own = sample(units)
    (low, high), (least, most) = (
        compute_clustered_rate_interval(own, level),
        wilson_interval(own.total_hit_count, own.total_case_count, level),
    )
    assert low <= least + CLOSE and most <= high + CLOSE
    assert is_rate_upper_bound_within_limit(own, high, level) and not is_rate_upper_bound_within_limit(
        own, high - CLOSE, level
    )


def test_with_many_units_the_variance_is_that_of_survey_sampling():
    """As R's survey package has it: the sum of each unit's squared residual, times k / (k - 1)."""
    units = [(size, size * n // 7 % size) for n in range(7) for size in (4, 9, 20)] * 1000
    own, count = sample(units), len(units)
    rate = own.total_hit_count / own.total_case_count
    variance = sum((hits - rate * size) ** 2 for size, hits in units) * count / (count - 1)
    low, high = compute_clustered_rate_interval(own, "0.95")
    assert float(high - low) / 2 == pytest.approx(1.96 * variance**0.5 / own.total_case_count, rel=0.01)


def test_mistakes_that_gather_in_few_units_cost_more():
    spread, gathered = [(10, 1)] * 30, [(10, 10)] * 3 + [(10, 0)] * 27
    assert (
        compute_clustered_rate_interval(sample(spread), "0.95")[1]
        < 0.2
        < compute_clustered_rate_interval(sample(gathered), "0.95")[1]
    )


@given(st.tuples(*[st.integers(0, 40)] * 4).filter(any), st.integers(2, 5))
def test_copies_never_narrow_a_comparison(table, copies):
    kinds = [(copies, a * copies, copies, b * copies) for a in (0, 1) for b in (0, 1)]
    units, alike = +Counter(dict(zip(kinds, table, strict=True))), sum(table) * copies**2
    pairs = TwoArmMistakesByCluster(units, (alike, alike), tuple(count * copies for count in table))
    (low, high), (least, most) = (
        compute_arm_advantage_interval(pairs, "0.95"),
        paired_rate_difference_interval(*table, "0.95"),
    )
    assert low <= least + CLOSE and most <= high + CLOSE


@pytest.fixture(scope="module")
def simulation():
    return runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "false_go.py")


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ((10, 20, 0.1, ("recall", "0.6")), {}),
        ((100, 200, 0.3, ("recall", "0.95")), {}),
        ((50, 20, 0.3, ("false_alarm_rate", "0.4")), {"is_unequal": True}),
        ((50, 5, 0, ("recall", "0.8")), {"are_copies": True}),
        ((30, 5, 0.1, ("recall", "0.6")), {"tries": 5}),
        ((50, 5, 0.3, ("recall", "0.2")), {"wins": 0.1}),
        ((200, 1, 0, ("recall", "0.02")), {"wins": 0, "shared": 0.4}),
        ((10, 20, 0.3, ("precision", "0.6")), {}),
    ],
)
def test_a_false_go_is_rare(simulation, design, options):
    assert 0 < simulation["simulate"](simulation["Design"](*design, **options), 3000, 0) <= 0.035


@pytest.mark.parametrize(("units", "size", "power"), [(100, 10, 0.95), (30, 5, 0.65)])
def test_power_is_not_thrown_away(simulation, units, size, power):
    design = simulation["Design"](units, size, 0.1, ("recall", "0.8"), rate=0.1)
    assert simulation["simulate"](design, 4000, 0) >= power
