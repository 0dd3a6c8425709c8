"""How often an arm that only just misses its gate gets GO: `python benchmarks/false_go.py [DRAWS]`.

Each test set is drawn from a beta-binomial model, and judged by heldout's own gates and
comparisons at confidence 0.95. Designs that `plan` would refuse are left out. It needs numpy.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from functools import cache
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from heldout.custody.plans.gates import passes_gate
from heldout.custody.plans.tries import adjust_confidence_for_multiplicity
from heldout.statistics.clusters import ClusteredHitMissSample
from heldout.statistics.differences import TwoArmMistakesByCluster, is_arm_advantage_significant

UNITS, SIZES, CORRELATIONS = (10, 15, 20, 30, 50, 100), (2, 5, 20, 200), (0, 0.1, 0.3)
GATES = [("recall", bound) for bound in ("0.6", "0.8", "0.9", "0.95")]
GATES += [("false_alarm_rate", bound) for bound in ("0.05", "0.1", "0.3", "0.4")]
MARGINS = "0.05", "0.1", "0.2"


class Design(NamedTuple):
    units: int
    size: int
    """The mean number of cases in a unit."""
    correlation: float
    gate: tuple[str, str]
    """A metric and its bound, or for a comparison, a metric and the margin."""
    is_unequal: bool = False
    are_copies: bool = False
    failing_whole: float = 0
    """The share of the mistakes that come from units which fail on every case."""
    arms: int = 1
    tries: int = 1
    rate: float | None = None
    """The true rate of mistakes, if it is not the gate's own."""
    wins: float | None = None
    """In a comparison, the share of cases that only the candidate gets right."""
    shared: float = 0.1
    """In a comparison, the share of cases that both arms get wrong."""

    def sizes(self) -> np.ndarray:
        """Unequal sizes are log-normal: the largest of 100 is 480 times the smallest."""
        if not self.is_unequal:
            return np.full(self.units, self.size)
        normal = [NormalDist().inv_cdf((n + 0.5) / self.units) for n in range(self.units)]
        weights = np.exp(1.2 * np.array(normal))
        return np.maximum(np.round(weights / weights.mean() * self.size), 1).astype(int)

    def alike(self) -> int:
        return int((self.sizes() ** (2 if self.are_copies else 1)).sum())

    def describe(self) -> str:
        unequal = "unequal " if self.is_unequal else ""
        claim = " ".join(self.gate)
        return f"{self.units} {unequal}units of {self.size}, {self.correlation:g}, {claim}"


def draw_cells(design: Design, shares: list[float], draws: int, random) -> np.ndarray:
    """Return, for each draw and unit, how many of its cases are of each kind."""
    sizes, shape, correlation = design.sizes(), (draws, design.units), design.correlation
    if design.are_copies:
        return random.multinomial(1, shares, shape) * sizes[:, None]
    chances = np.broadcast_to(shares, (*shape, len(shares)))
    if correlation:
        # A Dirichlet distribution, of which the beta is the case of two kinds.
        weights = random.gamma(chances * (1 - correlation) / correlation) + 1e-300
        chances = weights / weights.sum(-1, keepdims=True)
    return random.multinomial(sizes, chances)


def draw_mistakes(design: Design, rate: float, draws: int, random) -> np.ndarray:
    whole = rate * design.failing_whole
    rest = (rate - whole) / (1 - whole)
    mistakes = draw_cells(design, [rest, 1 - rest], draws, random)[..., 0]
    return np.where(random.random(mistakes.shape) < whole, design.sizes(), mistakes)


def rate_of_go(design: Design, draws: int, random) -> float | None:
    (metric, bound), sizes, alike = design.gate, design.sizes(), design.alike()
    is_good = metric == "recall"
    rate = design.rate or (1 - float(bound) if is_good else float(bound))
    unit = "case" if design.size == 1 else "repository"

    def judge(mistakes: np.ndarray, confidence: str) -> bool:
        hits = sizes - mistakes if is_good else mistakes
        sample = ClusteredHitMissSample(Counter(zip(sizes.tolist(), hits.tolist(), strict=True)), alike)
        return passes_gate(confidence, metric, bound, sample, unit)

    levels = [adjust_confidence_for_multiplicity("0.95", design.arms, n + 1) for n in range(design.tries)]
    if not judge(0 * sizes, levels[0]):
        return None
    has_go = np.zeros(draws, bool)
    for confidence in levels * design.arms:
        mistakes = draw_mistakes(design, rate, draws, random)
        # No bound is better than its estimate, so the other half need not be judged.
        for at in np.flatnonzero(mistakes.sum(1) < sizes.sum() * rate if not design.rate else ~has_go):
            has_go[at] |= judge(mistakes[at], confidence)
    return has_go.mean()


def rate_of_go_on_precision(design: Design, draws: int, random) -> float | None:
    """The arm finds 0.8 of each unit's cases. Its false alarms are gamma-Poisson: a few units have
    most of them, and `correlation` is the gamma distribution's shape."""
    bound, sizes, shape = design.gate[1], design.sizes(), (draws, design.units)
    frame = int(sizes.sum()), int((sizes**2).sum())

    def judge(found: np.ndarray, alarms: np.ndarray) -> bool:
        called = (found + alarms).tolist()
        units = Counter(row for row in zip(called, found.tolist(), strict=True) if row[0])
        return passes_gate("0.95", "precision", bound, ClusteredHitMissSample(units, sum(called), frame), "repository")

    if not judge(sizes, 0 * sizes):
        return None
    noise = random.gamma(design.correlation, 1 / design.correlation, shape)
    alarms = random.poisson(noise * 0.8 * sizes * (1 / float(bound) - 1))
    found = random.binomial(sizes, 0.8, shape)
    is_lucky = found.sum(1) > float(bound) * (found + alarms).sum(1)
    return sum(map(judge, found[is_lucky], alarms[is_lucky])) / draws


def rate_of_promotion(design: Design, draws: int, random) -> float:
    """The candidate is worse than its baseline by exactly the margin."""
    (metric, margin), wins, alike = design.gate, design.wins or 0, design.alike()
    shares = [0, wins, wins + float(margin), design.shared]
    shares[0] = 1 - sum(shares)
    if metric == "precision":
        # Both arms flag the same true cases, and each has false alarms of its own.
        ours, theirs = 0.9 - float(margin), 0.9
        shares = [1, (1 - theirs) / theirs * wins, 0, (1 - theirs) / theirs * (1 - wins)]
        shares[2] = (1 - ours) / ours - shares[3]
        shares = [share / sum(shares) for share in shares]
    promoted = 0
    for cells in draw_cells(design, shares, draws, random):
        both, first, second, neither = cells.T
        table = tuple(cells.sum(0).tolist())
        if metric == "precision":
            columns = (both + second + neither, second + neither, both + first + neither, first + neither)
            pairs_alike, table = (int(columns[0].sum()), int(columns[2].sum())), None
        else:
            columns = cells.sum(1), second + neither, cells.sum(1), first + neither
            pairs_alike = alike, alike
        if columns[1].sum() / columns[0].sum() - columns[3].sum() / columns[2].sum() < float(margin):
            rows = zip(*(column.tolist() for column in columns), strict=True)
            pairs = TwoArmMistakesByCluster(Counter(row for row in rows if row[0] or row[2]), pairs_alike, table)
            promoted += is_arm_advantage_significant(pairs, -Decimal(margin), "0.95")
    return promoted / draws


def simulate(design: Design, draws: int, seed: int) -> float | None:
    rate_of = rate_of_go_on_precision if design.gate[0] == "precision" else rate_of_go
    rate_of = rate_of if design.wins is None else rate_of_promotion
    return rate_of(design, draws, np.random.default_rng(seed))


@cache
def list_designs() -> dict[str, list[Design]]:
    def grid(units=UNITS, sizes=SIZES, correlations=CORRELATIONS, gates=GATES, **rest):
        return [Design(*row, **rest) for row in product(units, sizes, correlations, gates)]

    few = {"units": (30, 100), "sizes": (2, 20), "correlations": (0, 0.3), "gates": GATES[:2]}
    recall, precision = ([(metric, m) for m in MARGINS] for metric in ("recall", "precision"))
    some = {"units": (10, 20, 50, 100), "sizes": (2, 20, 200)}
    exact = [("precision", bound) for bound in ("0.6", "0.8", "0.9")]
    narrow = [("recall", margin) for margin in ("0.01", "0.02", "0.05", "0.1")]
    hard = {"units": (20, 50, 100), "sizes": (5, 50), "correlations": [0], "gates": GATES[:4]}
    return {
        "Independent cases (plain Wilson)": grid((10, 20, 30, 50, 100, 200, 1000), [1], [0]),
        "Units of equal size": grid(),
        "Units of very unequal size": grid(is_unequal=True),
        "Every record present 2, 5 or 20 times": grid(UNITS, (2, 5, 20), [0], are_copies=True),
        "Precision, with false alarms that gather in a few units": [
            design
            for is_unequal in (False, True)
            for design in grid(**some, correlations=(0.3, 1), gates=exact, is_unequal=is_unequal)
        ],
        "The best of 20 arms": grid(**few, arms=20) + grid([200], [1], [0], GATES[:3], arms=20),
        "Five tries of one build": grid(**few, tries=5) + grid([200], [1], [0], GATES[:3], tries=5),
        "False PROMOTE, on independent cases": [
            design
            for wins, shared in product((0, 0.005, 0.03, 0.1), (0.05, 0.4))
            for design in grid((40, 200, 1000), [1], [0], narrow, wins=wins, shared=shared)
        ],
        "False PROMOTE, on units": [
            design
            for wins, is_unequal in product((0, 0.1), (False, True))
            for design in grid(**some, gates=recall, wins=wins, is_unequal=is_unequal)
        ],
        "False PROMOTE, with every record copied": [
            design for wins in (0, 0.1) for design in grid(UNITS, [5], [0], recall, wins=wins, are_copies=True)
        ],
        "False PROMOTE, on precision": [
            design
            for wins in (0, 1)
            for design in grid((20, 100), (2, 20), (0, 0.3), precision, wins=wins)
            + grid((100, 500), [1], [0], precision, wins=wins)
        ],
        "Hard case: every mistake is in a unit that fails whole": grid(**hard, failing_whole=1),
        "Hard case: half the mistakes are": grid(**hard, failing_whole=0.5),
    }


def main(draws: int) -> None:
    print("| Test sets | Designs | Mean | Worst | Worst design (size, correlation, claim) |")
    print("|---|--:|--:|--:|---|")
    with ProcessPoolExecutor() as pool:
        for name, designs in list_designs().items():
            seeds = range(len(designs))
            rates = pool.map(simulate, designs, [draws] * len(designs), seeds)
            found = sorted((r, d) for r, d in zip(rates, designs, strict=True) if r is not None)
            # The worst of many is partly luck, so the worst few are drawn again, five times over.
            worst = [design for _, design in found[-4:]]
            again = pool.map(simulate, worst, [5 * draws] * 4, range(10_000, 10_004))
            rate, design = max(zip(again, worst, strict=True))
            mean = np.mean([rate for rate, _ in found])
            print(f"| {name} | {len(found)} | {mean:.1%} | {rate:.1%} | {design.describe()} |", flush=True)
    for units, size in ((100, 10), (30, 5)):
        design = Design(units, size, 0.1, ("recall", "0.8"), rate=0.1)
        power = simulate(design, 5 * draws, 0)
        print(f"Power at a true rate of 0.9: {power:.1%} for {design.describe()}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
