"""What passes a gate, and whether a population is large enough for any result to pass."""

from bisect import bisect_left
from collections.abc import Callable
from decimal import Decimal
from typing import Literal, NamedTuple

from heldout.custody.census import Census, Metric
from heldout.custody.terms import Terms
from heldout.errors import Insufficient, some
from heldout.intervals import wilson
from heldout.ledger.records import Record

Side = Literal["at_least", "at_most"]


class Measure(NamedTuple):
    side: Side
    counts: str
    """What the denominator counts, given perfect results."""
    mistake: str
    mistakes_add: bool = False
    """Whether a mistake joins the denominator, instead of being one of it."""


MEASURES: dict[Metric, Measure] = {
    "recall": Measure("at_least", "vulnerable case", "miss"),
    "false_alarm_rate": Measure("at_most", "safe or located fixed case", "false alarm"),
    "precision": Measure("at_least", "vulnerable case", "false alarm", True),
    "precision_with_unmatched": Measure("at_least", "vulnerable case", "false finding", True),
    "pair_accuracy": Measure("at_least", "located pair", "wrong pair"),
    "ordinary_alarm_rate": Measure("at_most", "ordinary change", "alarm"),
    "on_time_rate": Measure("at_least", "input", "late input"),
}
_BEYOND_REACH = 2**50


class Allowance(Record, frozen=True):
    """What one gate allows in one scope, known from the census alone."""

    scope: str
    metric: Metric
    side: Side
    bound: str
    cases: int
    mistakes: int | None
    """The most that still pass, with all else perfect. None if perfect results fail."""
    more_cases: int | None
    """How many more perfect results would need. None if no number is enough."""


def passes(terms: Terms, metric: Metric, hits: int, of: int) -> bool:
    """Judged on the unrounded Wilson bound. Nothing measured passes nothing."""
    if not of:
        return False
    low, high = wilson(hits, of, terms.confidence)
    bound = Decimal(terms.gates[metric])
    return low >= bound if MEASURES[metric].side == "at_least" else high <= bound


def allowances(terms: Terms, census: Census) -> list[Allowance]:
    return [
        _allowance(terms, scope, metric, census)
        for scope in terms.scopes
        for metric in MEASURES
        if metric in terms.gates
    ]


def require_sufficient(terms: Terms, census: Census) -> None:
    gates = allowances(terms, census)
    if short := [gate for gate in gates if gate.mistakes is None]:
        raise Insufficient(
            "insufficient",
            f"Even perfect results would fail {terms.name}. "
            + " ".join(_shortfall(gate, census) for gate in short),
            f"Claim fewer scopes, loosen the gate or add cases. {terms.population} is unspent.",
            gates=gates,
        )


def _allowance(terms: Terms, scope: str, metric: Metric, census: Census) -> Allowance:
    measure = MEASURES[metric]
    cases = census.scopes[scope].denominators.get(metric, 0) if scope in census.scopes else 0

    def passes_with(mistakes: int, of: int) -> bool:
        if measure.mistakes_add:
            return passes(terms, metric, of, of + mistakes)
        hits = of - mistakes if measure.side == "at_least" else mistakes
        return mistakes <= of and passes(terms, metric, hits, of)

    if passes_with(0, cases):
        too_many = _first(lambda mistakes: not passes_with(mistakes, cases))
        allowed, more = (too_many or _BEYOND_REACH) - 1, 0
        return Allowance(scope, metric, measure.side, terms.gates[metric], cases, allowed, more)
    needed = _first(lambda of: passes_with(0, of))
    lacking = None if needed is None else needed - cases
    return Allowance(scope, metric, measure.side, terms.gates[metric], cases, None, lacking)


def _first(holds: Callable[[int], bool]) -> int | None:
    """The least number for which `holds` does, given that it holds for all greater ones."""
    beyond = 1
    while not holds(beyond):
        if beyond >= _BEYOND_REACH:
            return None
        beyond *= 2
    return bisect_left(range(beyond), True, key=holds)


def _shortfall(gate: Allowance, census: Census) -> str:
    claim = f"{gate.metric} {gate.side.replace('_', ' ')} {gate.bound}"
    if gate.more_cases is None:
        return f"{gate.scope}: no number of cases can show {claim}."
    cases = MEASURES[gate.metric].counts + ("" if gate.more_cases == 1 else "s")
    has = f"it has {gate.cases}"
    if gate.scope not in census.scopes:
        has = f"the population has no such scope, only {some(sorted(census.scopes))}"
    return f"{gate.scope} needs {gate.more_cases} more {cases} for {claim} ({has})."
