"""What passes a gate, and whether a population is large enough for any result to pass."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from urllib.parse import unquote

from msgspec.structs import replace

from heldout.custody.plans.metrics import METRICS, Metric, Side
from heldout.custody.plans.terms import MODEL_RUNGS, Minimum, Rung, Terms
from heldout.custody.populations.census import (
    FEWEST_UNITS,
    WHOLE_SCOPE,
    Census,
    ScopeCensus,
    Unit,
    census_key,
)
from heldout.errors import Insufficient, format_count, format_list
from heldout.ledger.encoding import Record
from heldout.statistics.clusters import Sample, independent_sample

_BEYOND_REACH = 2**50
BY_CASE = (
    'Add cases from other repositories or groups, or say unit = "case" in the plan or in that '
    "gate. The claim then holds only for those that the population has."
)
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
    unit: Unit | None = None
    """This and the rest are known only to a client that can read the labels."""
    units: int | None = None
    effective: int | None = None
    """The independent cases that a flawless result would be worth."""
    more_units: int | None = None

    def describe(self) -> str:
        return f"{self.metric} {METRICS[self.metric].describe_gate(self.bound)}"

    def place(self) -> str:
        return describe_stratum(self.scope, self.slice, self.of_class, self.rung)


def describe_stratum(
    scope: str, slice: str | None = None, of_class: str | None = None, rung: Rung | None = None
) -> str:
    """Return a phrase for the cases that a gate is on, such as "class spam in slice long"."""
    if scope != WHOLE_SCOPE:
        return format_stratum_id(scope, slice, of_class, rung)
    parts = of_class and f"class {of_class}", slice and f"slice {slice}"
    return " in ".join(filter(None, parts)) or "the whole set"


def format_stratum_id(
    scope: str, slice: str | None, of_class: str | None, rung: Rung | None
) -> str:
    """Return the stable name of the cases that a gate is on, which recorded decisions store."""
    parts = scope, slice and f"slice {slice}", of_class and f"class {of_class}"
    return ", ".join(filter(None, (*parts, rung and f"{rung} or above")))


def distinct_text(distinct: dict[str, int]) -> str:
    singular = {"inputs": "input", "repositories": "repository", "groups": "group"}
    return ", ".join(format_count(count, singular[what]) for what, count in distinct.items())


def count_units(count: int, unit: Unit) -> str:
    return format_count(count, "distinct case" if unit == "case" else unit)


def passes(
    confidence: str, metric: Metric, bound: str, sample: Sample, unit: Unit = "case"
) -> bool:
    """A gate is judged on the unrounded bound. Nothing measured passes nothing."""
    definition = METRICS[metric]
    limit = definition.limit_of(bound)
    if not sample.units or (limit < 1 and lacks_units(sample.supporting_units, unit)):
        return False
    return definition.is_within(definition.mistakes_in(sample), limit, confidence)


def lacks_units(count: int, unit: Unit) -> bool:
    return unit != "case" and count < FEWEST_UNITS


def allowances(
    terms: Terms, census: Census, confidences: Mapping[str, str] | None = None
) -> list[Allowance]:
    """`confidences` has each scope's, where that is not the plan's own."""
    return [
        gate
        for scope in terms.scopes
        for own in [replace(terms, confidence=(confidences or {}).get(scope, terms.confidence))]
        for gate in _in_scope(own, scope, census)
    ]


def require_sufficient(terms: Terms, census: Census, confidences: Mapping[str, str]) -> None:
    gates = allowances(terms, census, confidences)
    faults = [_shortfall(gate, census) for gate in gates if gate.mistakes is None]
    faults += (fault for scope in terms.scopes for fault in _too_few(terms, scope, census))
    if faults:
        advice = "Claim fewer scopes, loosen the gate or add cases."
        raise insufficient(terms, faults, gates, confidences, advice)


def require_enough_units(terms: Terms, units: int | None) -> None:
    """This is all that is public. A client that can read the labels checks each gate's units."""
    unit = terms.kind_rules.unit
    for gate in terms.list_gates() if units is not None and units < FEWEST_UNITS else ():
        is_claim = (
            METRICS[gate.metric].limit_of(gate.bound) < 1 and gate.metric != "valid_reply_rate"
        )
        if is_claim and gate.unit != "case":
            raise Insufficient(
                "insufficient",
                f"{terms.population} has {count_units(units or 0, unit)}, and a claim needs "
                f"{FEWEST_UNITS}, since the cases of one tend to fail together.",
                f"{BY_CASE} {terms.population} is unspent.",
            )


def insufficient(
    terms: Terms,
    faults: list[str],
    gates: list[Allowance],
    confidences: Mapping[str, str],
    advice: str,
) -> Insufficient:
    message = f"Even perfect results would fail {terms.name}. " + " ".join(faults[:12])
    if (strictest := max(confidences.values(), key=Decimal)) != terms.confidence:
        message += f" Its several arms, or earlier tries, raise the confidence to {strictest[:8]}."
    if len(terms.list_candidates()) > 1 and terms.scoring > 1:
        advice += ' With candidate = "ARM", the arms do not share the error rate.'
    return Insufficient(
        "insufficient", message, f"{advice} {terms.population} is unspent.", gates=gates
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
        for metric in METRICS
        if (bound := terms.bounds(rung=rung).get(metric)) and metric != "valid_reply_rate"
    ]
    names = {*map(unquote, own.classes), *(gate.of_class for gate in terms.class_gates)}
    for name in sorted(names) if terms.kind_rules.class_metrics else ():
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
    only_gates_classes = terms.kind_rules.class_metrics and not terms.bounds()
    for what, cases, wanted in sizes:
        if cases < wanted and (terms.minimum or only_gates_classes):
            yield f"{what} has {format_count(cases, 'case')}, and the plan wants {wanted}."
    if least.per_slice and not own.slices:
        yield f"{scope} has no slices, and the plan wants {least.per_slice} cases in each."


def _allowance(terms: Terms, scope: str, metric: Metric, bound: str, cases: int) -> Allowance:
    measure = METRICS[metric]

    def passes_with(mistakes: int, of: int) -> bool:
        if measure.mistakes_add:
            return passes(terms.confidence, metric, bound, independent_sample(of, of + mistakes))
        hits = of - mistakes if measure.side == "at_least" else mistakes
        return mistakes <= of and passes(
            terms.confidence, metric, bound, independent_sample(hits, of)
        )

    if passes_with(0, cases):
        too_many = find_least(lambda mistakes: not passes_with(mistakes, cases))
        return Allowance(
            scope, metric, measure.side, bound, cases, (too_many or _BEYOND_REACH) - 1, 0
        )
    needed = find_least(lambda of: passes_with(0, of))
    lacking = None if needed is None else needed - cases
    return Allowance(scope, metric, measure.side, bound, cases, None, lacking)


def find_least(holds: Callable[[int], bool]) -> int | None:
    """The least number for which `holds` does, given that it holds for all greater ones."""
    beyond = 1
    while not holds(beyond):
        if beyond >= _BEYOND_REACH:
            return None
        beyond *= 2
    return bisect_left(range(beyond), True, key=holds)


def _shortfall(gate: Allowance, census: Census) -> str:
    claim = gate.describe()
    if gate.more_cases is None:
        return f"{gate.place()}: no number of cases can show {claim}."
    noun = "case" if gate.of_class or gate.slice else METRICS[gate.metric].counts
    has = f"it has {gate.cases}"
    if gate.scope not in census.scopes:
        has = f"the population has no such scope, only {format_list(sorted(census.scopes))}"
    more = f"{gate.more_cases} more {noun}{'s' * (gate.more_cases != 1)}"
    return f"{gate.place()} needs {more} for {claim} ({has})."
