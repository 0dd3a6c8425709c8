"""What passes a gate, and whether a population is large enough for any result to pass."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Literal, NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from heldout.custody.census import Census, Metric, ScopeCensus, census_key
from heldout.custody.terms import MODEL_RUNGS, Minimum, Rung, Terms
from heldout.errors import Insufficient, counted, some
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
    "accuracy": Measure("at_least", "record", "mistake"),
    "demonstrated_rate": Measure("at_least", "pair", "unproved pair"),
    "valid_reply_rate": Measure("at_least", "call", "invalid reply"),
}
_BEYOND_REACH = 2**50
_ABSENT = ScopeCensus({}, {}, {})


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
    of_class: str | None = None
    slice: str | None = None
    rung: Rung | None = None

    def place(self) -> str:
        at_rung = f", {self.rung} or above" * bool(self.rung)
        return place_of(self.scope, self.slice, self.of_class) + at_rung


def place_of(scope: str, slice: str | None, of_class: str | None) -> str:
    return scope + f", slice {slice}" * bool(slice) + f", class {of_class}" * bool(of_class)


def distinct_text(distinct: dict[str, int]) -> str:
    singular = {"inputs": "input", "repositories": "repository", "groups": "group"}
    return ", ".join(counted(count, singular[what]) for what, count in distinct.items())


def passes(confidence: str, metric: Metric, bound: str, hits: int, of: int) -> bool:
    """Judged on the unrounded Wilson bound. Nothing measured passes nothing."""
    if not of:
        return False
    low, high = wilson(hits, of, confidence)
    return low >= Decimal(bound) if MEASURES[metric].side == "at_least" else high <= Decimal(bound)


def allowances(terms: Terms, census: Census) -> list[Allowance]:
    return [gate for scope in terms.scopes for gate in _in_scope(terms, scope, census)]


def require_sufficient(terms: Terms, census: Census) -> None:
    gates = allowances(terms, census)
    faults = [_shortfall(gate, census) for gate in gates if gate.mistakes is None]
    faults += (fault for scope in terms.scopes for fault in _too_few(terms, scope, census))
    if faults:
        raise Insufficient(
            "insufficient",
            f"Even perfect results would fail {terms.name}. " + " ".join(faults[:12]),
            f"Claim fewer scopes, loosen the gate or add cases. {terms.population} is unspent.",
            gates=gates,
        )


def _in_scope(terms: Terms, scope: str, census: Census) -> Iterator[Allowance]:
    own = census.scopes.get(scope, _ABSENT)
    # No census can tell how many calls an arm will make.
    whole = [
        _of_proofs(terms, scope, bound, own)
        if metric == "demonstrated_rate"
        else replace(
            _allowance(terms, scope, metric, bound, own.denominators.get(metric, 0)), rung=rung
        )
        for rung in (None, *MODEL_RUNGS)
        for metric in MEASURES
        if (bound := terms.bounds(rung=rung).get(metric)) and metric != "valid_reply_rate"
    ]
    names = {*map(unquote, own.classes), *(gate.of_class for gate in terms.class_gates)}
    for name in sorted(names) if terms.is_of_records else ():
        cases = own.classes.get(census_key(name), 0)
        for metric, bound in sorted(terms.bounds(name).items()):
            whole.append(replace(_allowance(terms, scope, metric, bound, cases), of_class=name))
    yield from whole
    # Only a slice's size is public, so this is the most that it could have of any denominator.
    claims = dict.fromkeys((g.metric, g.bound) for g in whole if g.metric != "ordinary_alarm_rate")
    for name in terms.blocking_slices:
        size = (own.slices or {}).get(census_key(name), 0)
        for metric, bound in claims:
            yield replace(_allowance(terms, scope, metric, bound, size), slice=name)


def _of_proofs(terms: Terms, scope: str, bound: str, own: ScopeCensus) -> Allowance:
    """Only a pair can have a proof, and every vulnerable case counts."""
    vulnerable = own.denominators.get("recall", 0)
    fixes = max(own.classes.get("fixed", 0), own.denominators.get("pair_accuracy", 0))
    gate = _allowance(terms, scope, "demonstrated_rate", bound, vulnerable)
    if gate.mistakes is None:
        return gate
    if (spare := gate.mistakes - max(vulnerable - fixes, 0)) >= 0:
        return replace(gate, mistakes=spare)
    return replace(gate, cases=fixes, mistakes=None, more_cases=-spare)


def _too_few(terms: Terms, scope: str, census: Census) -> Iterator[str]:
    own, least = census.scopes.get(scope, _ABSENT), terms.minimum or Minimum(0, 0, 0)
    sizes = [
        (scope, sum(own.classes.values()) - own.remarks.get("repeated", 0), max(least.cases, 1)),
        *((f"{scope}, class {unquote(k)},", n, least.per_class) for k, n in own.classes.items()),
        *(
            (f"{scope}, slice {unquote(k)},", n, least.per_slice)
            for k, n in (own.slices or {}).items()
        ),
    ]
    for what, cases, wanted in sizes:
        if cases < wanted and (terms.minimum or (terms.is_of_records and not terms.bounds())):
            yield f"{what} has {counted(cases, 'case')}, and the plan wants {wanted}."
    if least.per_slice and not own.slices:
        yield f"{scope} has no slices, and the plan wants {least.per_slice} cases in each."


def _allowance(terms: Terms, scope: str, metric: Metric, bound: str, cases: int) -> Allowance:
    measure = MEASURES[metric]

    def passes_with(mistakes: int, of: int) -> bool:
        if measure.mistakes_add:
            return passes(terms.confidence, metric, bound, of, of + mistakes)
        hits = of - mistakes if measure.side == "at_least" else mistakes
        return mistakes <= of and passes(terms.confidence, metric, bound, hits, of)

    if passes_with(0, cases):
        too_many = _first(lambda mistakes: not passes_with(mistakes, cases))
        return Allowance(
            scope, metric, measure.side, bound, cases, (too_many or _BEYOND_REACH) - 1, 0
        )
    needed = _first(lambda of: passes_with(0, of))
    lacking = None if needed is None else needed - cases
    return Allowance(scope, metric, measure.side, bound, cases, None, lacking)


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
        return f"{gate.place()}: no number of cases can show {claim}."
    noun = "case" if gate.of_class or gate.slice else MEASURES[gate.metric].counts
    has = f"it has {gate.cases}"
    if gate.scope not in census.scopes:
        has = f"the population has no such scope, only {some(sorted(census.scopes))}"
    more = f"{gate.more_cases} more {noun}{'s' * (gate.more_cases != 1)}"
    return f"{gate.place()} needs {more} for {claim} ({has})."
