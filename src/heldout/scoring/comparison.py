"""Whether a candidate is no worse than its baseline, on the same cases. Nothing is ever pooled."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import repeat
from operator import ne
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from heldout.custody.plans.gates import describe_stratum, lacks_units
from heldout.custody.plans.metrics import METRICS, Definition, Metric
from heldout.custody.plans.terms import Compare, Rung, Terms
from heldout.custody.populations.census import Unit
from heldout.custody.populations.kinds import find_rules
from heldout.errors import format_count
from heldout.projections.results import Result
from heldout.scoring.figures import Judge, Stratum, Units, gated
from heldout.scoring.kind_scoring import ArmTally
from heldout.scoring.observed import Cost
from heldout.scoring.tallies import Tally, Trials
from heldout.statistics.differences import (
    Pairs,
    advantage_interval,
    advantage_of,
    count_effective_pairs,
)
from heldout.statistics.intervals import newcombe, six_places

_IN_ANY_SLICE: tuple[Metric, ...] = "false_alarm_rate", "ordinary_alarm_rate"


class Paired(Result, frozen=True):
    """The four counts are of the cases that each arm got right.

    They are 0 where each arm has cases of its own, as for precision. `rates` then has the figures.
    """

    scope: str
    slice: str | None
    of_class: str | None
    metric: Metric
    both: int
    candidate_only: int
    baseline_only: int
    neither: int
    distinct: dict[str, int]
    """How many inputs, repositories or groups the cases come from."""
    advantage: float
    low: float
    high: float
    passed: bool
    blocks: bool
    """False in a slice that the plan does not make blocking."""
    left_out: int | UnsetType = UNSET
    """The cases that neither arm could read. They are in none of the four counts."""
    forgiven: int | UnsetType = UNSET
    """The cases that the baseline's own figure counts against it, and this test does not."""
    rates: tuple[tuple[int, int], tuple[int, int]] | UnsetType = UNSET
    """The candidate's hits and cases, and then the baseline's."""
    better_by: str | UnsetType = UNSET
    """The advantage that it must show, where the margin does not apply."""
    units: Units | UnsetType = UNSET
    rung: Rung | UnsetType = UNSET

    def place(self) -> str:
        return describe_stratum(self.scope, self.slice, self.of_class, self.rung or None)

    @property
    def cases(self) -> int:
        paired = self.both + self.candidate_only + self.baseline_only + self.neither
        return self.rates[0][1] if self.rates else paired

    @property
    def lacks_units(self) -> bool:
        return bool(self.units and lacks_units(self.units.count, self.units.unit))


class CostCheck(Result, frozen=True):
    candidate: Cost | None
    baseline: Cost | None
    passed: bool


class Comparison(Result, frozen=True):
    candidate: str
    baseline: str
    margin: str
    non_inferior: bool
    tests: list[Paired]
    lower_cost: CostCheck | None
    """Only if the plan claims it."""
    baseline_doubts: int | UnsetType = UNSET
    """The cases on which the baseline failed, or on which its finding is in doubt."""

    def describe_claim(self) -> str:
        """Return what the candidate is or is not shown to be."""
        better = {test.metric: test.better_by for test in self.tests if test.better_by}
        within = f"within {self.margin} of {self.baseline}, or better"
        if not better:
            return within
        amounts = " and ".join(f"{amount} on {metric}" for metric, amount in better.items())
        has_others = any(test.blocks and not test.better_by for test in self.tests)
        claim = f"better than {self.baseline} by {amounts}"
        return f"{claim}, and otherwise {within}" if has_others else claim

    def describe_doubts(self) -> str:
        cases = format_count(self.baseline_doubts or 0, "case")
        sentences = [
            f"These figures may differ from the arms' own, because on {cases} {self.baseline} "
            "failed, could not read the file, or has a finding whose path or family is in doubt."
        ]
        where = "There"
        if any(test.left_out for test in self.tests):
            sentences.append("A case that neither arm could read is left out, so neither gains.")
            where = "On any other,"
        sentences.append(
            f"{where} {self.baseline} is forgiven: it is taken to be right, "
            f"so that its failure cannot help {self.candidate}."
        )
        return " ".join(sentences)


class _Sides(NamedTuple):
    """The tallies of one scope, class or slice."""

    candidate: Tally
    baseline: Tally
    favoured: Tally
    """The baseline's, with each doubt settled in its favour."""


def comparison_of(
    terms: Terms,
    arms: Mapping[str, ArmTally],
    costs: Mapping[str, Cost | None],
    judge_of: Callable[[str, str], Judge],
) -> Comparison | None:
    """Compare the plan's candidate with its baseline. `judge_of` takes an arm and a scope."""
    compare = terms.compare
    if not (compare and compare.candidate in arms and compare.baseline in arms):
        return None
    baseline = arms[compare.baseline]
    ours, theirs = arms[compare.candidate].tallied.scopes, baseline.tallied.scopes
    best = (baseline.favoured or baseline.tallied).scopes
    tests = [
        test
        for name in ours
        if name in terms.scopes or not terms.scopes
        for test in _tests(
            judge_of(compare.candidate, name),
            compare,
            Stratum(name),
            _Sides(ours[name], theirs[name], best[name]),
        )
    ]
    blocking = [test.passed for test in tests if test.blocks]
    cost = _cost(costs[compare.candidate], costs[compare.baseline]) if compare.lower_cost else None
    verdict = bool(blocking) and all(blocking)
    return Comparison(
        compare.candidate,
        compare.baseline,
        compare.margin,
        verdict,
        tests,
        cost,
        baseline.doubts or UNSET,
    )


def _tests(judge: Judge, compare: Compare, at: Stratum, sides: _Sides) -> Iterator[Paired]:
    for metric in _metrics(judge.terms, at, sides):
        yield _test(judge, compare, at, metric, sides)
    for name in (name for name in sides.candidate.classes if name in sides.baseline.classes):
        own = _Sides(*(side.classes[name] for side in sides))
        yield from _tests(judge, compare, at._replace(of_class=name), own)
    for name in sides.candidate.slices:
        own = _Sides(*(side.slices[name] for side in sides))
        yield from _tests(judge, compare, at._replace(slice=name), own)
    for rung, tally in sides.candidate.rungs.items() if judge.terms.scoring > 1 else ():
        # A baseline that cannot reach a rung has no figure there to fall short of.
        if theirs := sides.baseline.rungs.get(rung):
            own = _Sides(tally, theirs, sides.favoured.rungs.get(rung, theirs))
            yield from _tests(judge, compare, at._replace(rung=rung), own)


def _test(judge: Judge, compare: Compare, at: Stratum, metric: Metric, sides: _Sides) -> Paired:
    definition, unit = METRICS[metric], judge.choose_unit(metric, at)
    ours, theirs, favoured = (side.trials[metric] for side in sides)
    left_out, forgiven = frozenset[int](), 0
    if definition.is_paired:
        # As a tie, a case that neither arm read would be evidence that the two are alike.
        left_out = frozenset(ours.unread & theirs.unread)
        ours, theirs, favoured = (each.leave_out(left_out) for each in (ours, theirs, favoured))
        forgiven = sum(map(ne, favoured.hits, theirs.hits)) if judge.terms.scoring > 1 else 0
    pairs = _pair(definition, ours, favoured, unit)
    mistakes, others = pairs.our_sample(), pairs.swap().our_sample()
    better_by = None if at.slice or at.rung else (compare.better_by or {}).get(metric)
    least = Decimal(better_by) if better_by else -Decimal(compare.margin)
    advantage, low, high, effective = Decimal(0), Decimal(-1), Decimal(1), 0
    if pairs.table and mistakes.units and not unit:
        advantage, (low, high) = advantage_of(pairs), newcombe(*pairs.table, judge.confidence)
    elif mistakes.units and others.units:
        advantage, (low, high) = advantage_of(pairs), advantage_interval(pairs, judge.confidence)
        effective = count_effective_pairs(pairs, low, judge.confidence)
    is_enough = (
        mistakes.units and others.units and not lacks_units(mistakes.unit_count, unit or "case")
    )
    own, other = (definition.mistakes_in(each) for each in (mistakes, others))
    return Paired(
        *(at.scope or "", at.slice, at.of_class, metric, *(pairs.table or (0, 0, 0, 0))),
        distinct=ours.distinct,
        advantage=six_places(advantage),
        low=six_places(low),
        high=six_places(high),
        passed=bool(is_enough) and low >= least,
        blocks=at.slice is None or at.slice in judge.terms.blocking_slices,
        left_out=len(left_out) or UNSET,
        forgiven=forgiven or UNSET,
        rates=UNSET if pairs.table else ((own.hits, own.cases), (other.hits, other.cases)),
        better_by=better_by or UNSET,
        units=Units(unit, mistakes.unit_count, effective) if unit else UNSET,
        rung=at.rung or UNSET,
    )


def _pair(definition: Definition, ours: Trials, theirs: Trials, unit: Unit | None) -> Pairs:
    is_good, table = definition.side == "at_least", None
    alike = ours.count_alike(unit), theirs.count_alike(unit)
    if definition.is_paired:
        cells = Counter(zip(ours.hits, theirs.hits, strict=True))
        both, first, second, neither = (
            cells[a, b] for a in (is_good, not is_good) for b in (is_good, not is_good)
        )
        table = both, first, second, neither
        if not ours.grouping.of(unit):
            kinds = (1, 0, 1, 0), (1, 0, 1, 1), (1, 1, 1, 0), (1, 1, 1, 1)
            return Pairs(+Counter(dict(zip(kinds, table, strict=True))), alike, table)
    (sizes, hits), (their_sizes, their_hits) = (own.count_by_unit(unit) for own in (ours, theirs))
    names = [*(sizes.keys() | their_sizes.keys())]
    columns = (map(own.get, names, repeat(0)) for own in (sizes, hits, their_sizes, their_hits))
    units = {
        (size, size - hit, other, other - its) if is_good else (size, hit, other, its): count
        for (size, hit, other, its), count in Counter(zip(*columns, strict=True)).items()
    }
    return Pairs(units, alike, table)


def _metrics(terms: Terms, at: Stratum, sides: _Sides) -> list[Metric]:
    """A baseline that has no case of a metric has no figure to fall short of."""

    def with_cases(metrics: Iterable[Metric]) -> list[Metric]:
        trials = sides.favoured.trials
        return [
            m for m in metrics if m in trials and m in sides.candidate.trials and trials[m].hits
        ]

    # Scoring version 1 compares only the metrics that have the same cases for both arms.
    every = gated(terms, at, sides.candidate)
    metrics = [metric for metric in every if METRICS[metric].is_paired or terms.scoring > 1]
    if at.rung:
        return with_cases(metrics)
    # A claim to be better is tested even then, and fails.
    better = (terms.compare.better_by or {}) if terms.compare and not at.slice else {}
    lacking = [m for m in metrics if m in better and m in sides.baseline.trials]
    # Unless a gate rewards an answer in every class, an arm that never gives it is no worse.
    if at.of_class is None and not terms.gates.keys() & {"recall", "pair_accuracy", "accuracy"}:
        metrics.append(find_rules([at.scope or ""]).main_metric)
    # A slice on which no gate bears must not pass for want of a test.
    found = with_cases(metrics) or with_cases(_IN_ANY_SLICE if at.slice else ())
    return list(dict.fromkeys([*found, *lacking]))


def _cost(ours: Cost | None, theirs: Cost | None) -> CostCheck:
    is_lower = ours and theirs and ours.unit == theirs.unit and ours.exactly() < theirs.exactly()
    return CostCheck(ours, theirs, bool(is_lower))
