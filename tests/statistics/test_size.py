"""`size` gives the cases at which the real decision passes as often as was asked."""

import json
import random
from collections import Counter
from decimal import Decimal
from itertools import product
from math import comb, factorial, prod, sqrt
from pathlib import Path

import pytest

import heldout
from heldout.statistics.intervals import newcombe_interval, paired_rate_difference_interval, wilson_interval
from heldout.statistics.power import NonInferiorityPowerCalculator, PairedOutcomeProbabilities
from support.cli import cli, ok, refused


def gate_passes(side, bound, hits, of):
    low, high = wilson_interval(hits, of, "0.95")
    return low >= Decimal(bound) if side == "at_least" else high <= Decimal(bound)


def margin_passes(margin, table, confidence="0.95"):
    return paired_rate_difference_interval(*table, confidence)[0] >= -Decimal(margin)


def cells(shares):
    return PairedOutcomeProbabilities(*map(Decimal, shares.split()))


def test_newcombe_gives_the_published_intervals_of_method_10(data):
    vectors = json.loads((data / "vectors" / "newcombe_paired.json").read_text())
    assert vectors["cases"]
    for case in vectors["cases"]:
        found = [float(end) for end in newcombe_interval(*(case[cell] for cell in "efgh"), "0.95")]
        assert found == pytest.approx(case["published"], abs=10 ** -case["decimals"])
        assert found == pytest.approx(case["recomputed"], abs=1e-9)
    other = vectors["method_8_must_not_match"]
    for found, published in zip(newcombe_interval(*other["cells"], "0.95"), other["interval"], strict=True):
        assert abs(float(found) - published) > 1e-3


@pytest.mark.parametrize(("side", "bound", "rate"), [("at_least", "0.8", 0.9), ("at_most", "0.2", 0.1)])
def test_a_gate_needs_the_size_after_the_last_dip_in_power(side, bound, rate):
    sized = heldout.size(expect=rate, **{side: bound})
    powers = {
        n: sum(
            comb(n, hits) * rate**hits * (1 - rate) ** (n - hits)
            for hits in range(n + 1)
            if gate_passes(side, bound, hits, n)
        )
        for n in range(1, sized.checked_to + 1)
    }
    assert sized.cases == max(n for n, power in powers.items() if power < 0.8) + 1
    assert sized.cases > min(n for n, power in powers.items() if power >= 0.8)
    assert sized.power == pytest.approx(powers[sized.cases], abs=1e-6)


@pytest.mark.parametrize(("side", "bound", "rate"), [("at_least", "0.895", 0.9), ("at_most", "0.05", 0.02)])
def test_one_mistake_more_than_is_allowed_fails_the_gate(side, bound, rate):
    sized = heldout.size(expect=rate, **{side: bound})
    for mistakes in (sized.mistakes, sized.mistakes + 1):
        hits = sized.cases - mistakes if side == "at_least" else mistakes
        assert gate_passes(side, bound, hits, sized.cases) == (mistakes == sized.mistakes)


@pytest.mark.parametrize(
    ("shares", "margin", "confidence"),
    [
        ("0.81 0.09 0.09 0.01", "0.25", "0.95"),
        ("0.25 0.25 0.25 0.25", "0.3", "0.8"),
        ("0.5 0.4 0 0.1", "0", "0.95"),
        ("0.68 0 0.02 0.3", "0.15", "0.95"),
        ("0 0.6 0.4 0", "0.5", "0.99"),
    ],
)
def test_a_margins_power_is_the_sum_over_every_table_that_passes(shares, margin, confidence):
    n, chances = 22, [float(share) for share in shares.split()]
    tables = [(*t, n - sum(t)) for t in product(range(n + 1), repeat=3) if sum(t) <= n]
    power = sum(
        factorial(n) * prod(p**k / factorial(k) for p, k in zip(chances, table, strict=True))
        for table in tables
        if margin_passes(margin, table, confidence)
    )
    assert 0.01 < power < 0.99
    found = NonInferiorityPowerCalculator(Decimal(margin), cells(shares), confidence).compute_statistical_power(n)
    assert found == pytest.approx(power, abs=1e-8)


def test_a_margin_needs_the_size_after_the_last_dip_in_power():
    sized = heldout.size(margin=0.2, expect=0.5, disagree=1)
    claim = NonInferiorityPowerCalculator(Decimal("0.2"), cells("0 0.5 0.5 0"), "0.95")
    enough = [claim.compute_statistical_power(n) >= 0.8 for n in range(1, sized.checked_to + 1)]
    assert all(enough[sized.cases - 1 :])
    assert not enough[sized.cases - 2]
    assert any(enough[: sized.cases - 2])


@pytest.mark.parametrize(
    ("claim", "shares"),
    [
        ({"at_least": "0.8", "expect": 0.9}, (0.9, 0, 0, 0.1)),
        ({"at_most": "0.05", "expect": 0.02}, (0.02, 0, 0, 0.98)),
        ({"margin": "0.03", "expect": 0.9, "disagree": 0.06}, (0.87, 0.03, 0.03, 0.07)),
        ({"margin": "0.1", "expect": 0.9, "baseline": 0.92}, (0.828, 0.072, 0.092, 0.008)),
    ],
)
def test_simulated_evaluations_pass_as_often_as_promised(claim, shares):
    sized, draw, runs = heldout.size(**claim), random.Random(1), 3000
    kind, bound = next(iter(claim.items()))
    passed = 0
    for _ in range(runs):
        counts = Counter(draw.choices(range(4), shares, k=sized.cases))
        if kind == "margin":
            passed += margin_passes(bound, [counts[cell] for cell in range(4)])
        else:
            passed += gate_passes(kind, bound, counts[0], sized.cases)
    error = sqrt(sized.power * (1 - sized.power) / runs)
    assert passed / runs == pytest.approx(sized.power, abs=3 * error)


def test_a_perfect_arm_needs_only_enough_cases_for_perfect_results_to_pass():
    sized = ok("size", "--at-least=0.8", "--expect=1")
    assert (sized["cases"], sized["power"], sized["mistakes"]) == (16, 1, 0)


def test_it_needs_no_ledger_and_says_what_it_assumes():
    said = cli("size", "--at-least=.80", "--expect=0.9").out
    assert "at least 0.8 needs 112 cases" in said
    assert "allows 14 mistakes" in said
    assert "is for independent cases" in said
    assert "0.18 of the cases, as independent" in cli("size", "--margin=0.2", "--expect=0.9").out
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("reason", "options"),
    [
        ("out_of_reach", "--at-least=0.9"),
        ("out_of_reach", "--at-least=1"),
        ("out_of_reach", "--at-most=0.5"),
        ("out_of_reach", "--at-least=0.899999"),
        ("out_of_reach", "--margin=0"),
        ("out_of_reach", "--margin=0.03 --baseline=0.93"),
        ("out_of_reach", "--margin=0.000000001 --disagree=0"),
        ("bad_value", "--margin=0.03 --disagree=0.21"),
        ("bad_value", "--margin=0.03 --baseline=0.8 --disagree=0.09"),
        ("bad_value", "--margin=1"),
        ("bad_value", "--at-least=80%"),
        ("bad_value", "--at-least=nan"),
        ("bad_value", "--at-least=1e999999999"),
        ("bad_value", "--at-least=0.8 --power=1"),
        ("bad_value", "--at-least=0.8 --confidence=95"),
        ("usage", ""),
        ("usage", "--at-least=0.8 --margin=0.1"),
        ("usage", "--at-least=0.8 --baseline=0.9"),
    ],
)
def test_what_cannot_be_sized_is_refused(reason, options):
    code = 1 if reason == "out_of_reach" else 2
    refused(reason, "size", "--expect=0.9", *options.split(), code=code)
