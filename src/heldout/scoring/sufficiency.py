"""Checks that a flawless arm could pass a plan, counting the cases in their real units.

That takes the labels, so the custodian's and the reviewer's clients check it, and no rule can.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from heldout.custody.plans.gates import (
    BY_CASE,
    Allowance,
    allowances,
    count_units,
    find_least,
    insufficient,
    passes,
)
from heldout.custody.plans.metrics import METRICS
from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import strictest_confidences
from heldout.custody.populations.census import FEWEST_UNITS, Census
from heldout.custody.populations.kinds import Kind, is_pilot
from heldout.errors import Insufficient
from heldout.scoring.comparison import comparison_of
from heldout.scoring.figures import Judge, Stratum, gated
from heldout.scoring.kind_scoring import AnyLabels, ArmTally, load_scoring
from heldout.scoring.measurement import Standard, make_judge
from heldout.scoring.tallies import Tally
from heldout.scoring.units import Sources
from heldout.statistics.clusters import Sample, independent_sample

_MAX_PLACES_SHOWN = 8


class Sufficiency(NamedTuple):
    gates: list[Allowance]
    cautions: list[str]
    sources: Sources
    refusal: Insufficient | None


def check_sufficiency(
    terms: Terms, kind: Kind, census: Census, labels: AnyLabels, context: Standard
) -> Sufficiency:
    flawless, sources = load_scoring(kind).tally_flawless(labels, context.linked)
    confidences = strictest_confidences(terms, context.tries)
    gates, slice_gates = list[Allowance](), list[Allowance]()
    for gate in allowances(terms, census, confidences):
        tally = flawless.scopes.get(gate.scope)
        if tally and gate.of_class:
            tally = tally.classes.get(gate.of_class)
        judge = Judge(terms, "", confidences[gate.scope], sources.default_unit)
        gates.append(_in_units(judge, gate, tally) if tally and not gate.slice else gate)
    # How a slice's cases fall into classes is not shown, even to those who could read it.
    for scope in (scope for scope in terms.scopes if scope in flawless.scopes):
        judge = Judge(terms, "", confidences[scope], sources.default_unit)
        for name, tally in flawless.scopes[scope].slices.items():
            if name in terms.blocking_slices:
                slice_gates += _of_slice(judge, Stratum(scope, name), tally)
    faults = [fault for gate in (*gates, *slice_gates) if (fault := _fault(gate, census))]
    judge_of = partial(make_judge, terms, context, sources)
    arms = dict.fromkeys(terms.list_arms(), ArmTally(flawless))
    comparison = comparison_of(terms, arms, dict.fromkeys(arms), judge_of)
    tests = [test for test in (comparison.tests if comparison else ()) if test.blocks]
    faults += (
        f"The comparison of {test.metric} has only {test.units.describe()} "
        f"in {test.place()}. A claim needs {FEWEST_UNITS}."
        for test in tests
        if test.units and test.lacks_units
    )
    if terms.compare and terms.compare.better_by:
        always_wrong = {scope: _flip(tally) for scope, tally in flawless.scopes.items()}
        arms[terms.compare.baseline] = ArmTally(flawless._replace(scopes=always_wrong))
        best = comparison_of(terms, arms, dict.fromkeys(arms), judge_of)
        faults += (
            f"No arm can show a lead of {test.better_by} on {test.metric} "
            f"in {test.place()}, even over a baseline that is always wrong."
            for test in (best.tests if best else ())
            if test.better_by and not (test.passed or test.lacks_units)
        )
    places = dict.fromkeys(test.place() for test in tests if not (test.passed or test.better_by))
    cautions = [_warn_of_too_few_cases([*places])] if places else []
    if any(gate.unit not in (None, "case") for gate in gates):
        advice = BY_CASE
    elif any(test.lacks_units for test in tests):
        advice = 'Add cases from elsewhere, or say unit = "case" for the whole plan.'
    else:
        advice = "Add cases. Identical records count as one, and so do the cases of one fix."
    refusal = insufficient(terms, faults, gates, confidences, advice) if faults else None
    return Sufficiency(gates, cautions, sources, refusal)


def _warn_of_too_few_cases(places: list[str]) -> str:
    if (rest := len(places) - _MAX_PLACES_SHOWN) > 0:
        places = [*places[:_MAX_PLACES_SHOWN], f"and {rest:,} more"]
    return (
        "There are so few cases that even two perfect arms could not show the margin in "
        f"{'; '.join(places)}. To pass there, the candidate must be clearly better than its "
        "baseline. See `heldout size`."
    )


def _flip(tally: Tally) -> Tally:
    trials = {m: t._replace(hits=[not hit for hit in t.hits]) for m, t in tally.trials.items()}
    classes = {name: _flip(part) for name, part in tally.classes.items()}
    return tally._replace(trials=trials, classes=classes)


def _of_slice(judge: Judge, whole: Stratum, tally: Tally) -> Iterator[Allowance]:
    rungs = dict.fromkeys([None, *(gate.rung for gate in judge.terms.rung_gates)])
    strata = [(whole._replace(rung=rung), tally) for rung in rungs]
    strata += ((whole._replace(of_class=name), part) for name, part in tally.classes.items())
    for stratum, part in strata:
        for metric, bound in gated(judge.terms, stratum, part).items():
            side, cases = METRICS[metric].side, len(part.trials[metric].hits)
            place = stratum.of_class, stratum.slice, stratum.rung
            gate = Allowance(whole.scope or "", metric, side, bound, cases, cases, 0, *place)
            yield _in_units(judge, gate, part)


def _in_units(judge: Judge, gate: Allowance, flawless: Tally) -> Allowance:
    unit = judge.choose_unit(gate.metric, Stratum(gate.scope, None, gate.of_class, gate.rung))
    assert unit
    definition, trials = METRICS[gate.metric], flawless.trials[gate.metric]
    no_mistakes = definition.mistakes_in(trials.sample(unit))
    squares = sum(size * size * count for (size, _), count in no_mistakes.units.items())
    effective = no_mistakes.cases**2 // squares if squares else 0
    gate = replace(gate, unit=unit, units=no_mistakes.unit_count, effective=effective)

    def passes_with(mistakes: Sample) -> bool:
        sample = definition.mistakes_in(mistakes)
        return passes(judge.confidence, gate.metric, gate.bound, sample, unit)

    if not passes_with(no_mistakes):
        needed = find_least(lambda count: passes_with(independent_sample(0, count)))
        if needed is None:
            return replace(gate, mistakes=None, more_cases=None)
        more = max(needed - effective, 1)
        return replace(gate, mistakes=None, more_cases=gate.more_cases or more, more_units=more)
    if no_mistakes.is_independent or not gate.mistakes or definition.limit_of(gate.bound) >= 1:
        return gate
    max_mistakes = gate.mistakes
    spread = partial(_spread, no_mistakes, are_added=definition.mistakes_add)
    too_many = find_least(lambda count: count > max_mistakes or not passes_with(spread(count)))
    return replace(gate, mistakes=(too_many or 1) - 1)


def _spread(clean: Sample, mistakes: int, are_added: bool) -> Sample:
    """Return a flawless sample with mistakes put into its units, in proportion to their size."""
    units, cases, placed = Counter[tuple[int, int]](), 0, 0
    for (size, _), count in sorted(clean.units.items()):
        cases += size * count
        share = mistakes * cases // clean.cases - placed
        placed += share
        per_unit, with_one_more = divmod(share, count)
        for wrong, number in ((per_unit, count - with_one_more), (per_unit + 1, with_one_more)):
            units[size + wrong if are_added else size, wrong] += number
    return clean._replace(units=+units, alike=clean.alike + (mistakes if are_added else 0))


def _fault(gate: Allowance, census: Census) -> str | None:
    if gate.unit is None or gate.units is None:
        return None
    units = count_units(gate.units, gate.unit)
    has = f'The gate "{gate.describe()}" has only {units} in {gate.place()}.'
    is_claim = METRICS[gate.metric].limit_of(gate.bound) < 1
    # A pilot never authorizes, so it may count its few cases as they are.
    if is_claim and gate.units < FEWEST_UNITS and not (gate.unit == "case" and is_pilot(census)):
        return f"{has} A claim needs {max(FEWEST_UNITS, gate.units + (gate.more_units or 0))}."
    if not gate.more_units:
        return None
    if gate.effective != gate.units:
        has += f" Their sizes differ, so they are worth {gate.effective} of equal size."
    return f"{has} It needs {gate.more_units} more."
