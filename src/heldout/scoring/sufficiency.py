"""Whether a flawless arm would pass, with the cases in the units that they really come in.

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
from heldout.errors import Insufficient, format_list
from heldout.scoring.comparison import comparison_of
from heldout.scoring.figures import Judge, Stratum, Tallied, gated
from heldout.scoring.kind_scoring import AnyLabels, ArmTally, load_scoring
from heldout.scoring.measurement import Standard, make_judge
from heldout.scoring.tallies import Tally
from heldout.scoring.units import Sources
from heldout.statistics.clusters import Sample, independent_sample


class Sufficiency(NamedTuple):
    gates: list[Allowance]
    cautions: list[str]
    sources: Sources
    refusal: Insufficient | None


def check_sufficiency(
    terms: Terms, kind: Kind, census: Census, labels: AnyLabels, standard: Standard
) -> Sufficiency:
    flawless, sources = load_scoring(kind).tally_flawless(labels, standard.linked)
    confidences = strictest_confidences(terms, standard.tries)
    shown, hidden = list[Allowance](), list[Allowance]()
    for gate in allowances(terms, census, confidences):
        tally = flawless.scopes.get(gate.scope)
        if tally and gate.of_class:
            tally = tally.classes.get(gate.of_class)
        judge = Judge(terms, "", confidences[gate.scope], sources.default_unit)
        shown.append(_in_units(judge, gate, tally) if tally and not gate.slice else gate)
    # How a slice's cases fall into classes is not shown, even to those who could read it.
    for scope in (scope for scope in terms.scopes if scope in flawless.scopes):
        judge = Judge(terms, "", confidences[scope], sources.default_unit)
        for name, tally in flawless.scopes[scope].slices.items():
            if name in terms.blocking_slices:
                hidden += _of_slice(judge, Stratum(scope, name), tally)
    faults = [fault for gate in (*shown, *hidden) if (fault := _fault(gate, census))]
    judge_of = partial(make_judge, terms, standard, sources)
    arms = dict.fromkeys(terms.list_arms(), ArmTally(flawless))
    comparison = comparison_of(terms, arms, dict.fromkeys(arms), judge_of)
    tests = [test for test in (comparison.tests if comparison else ()) if test.blocks]
    faults += (
        f"{test.place()} has {test.units.describe()} to compare {test.metric} on, "
        f"and a claim needs {FEWEST_UNITS}."
        for test in tests
        if test.units and test.lacks_units
    )
    if terms.compare and terms.compare.better_by:
        hopeless = Tallied({s: _flip(own) for s, own in flawless.scopes.items()}, Tally({}, {}), [])
        best = comparison_of(
            terms,
            arms | {terms.compare.baseline: ArmTally(hopeless)},
            dict.fromkeys(arms),
            judge_of,
        )
        faults += (
            f"{test.place()} cannot show a lead of {test.better_by} on {test.metric}, "
            "even over a baseline that is always wrong."
            for test in (best.tests if best else ())
            if test.better_by and not (test.passed or test.lacks_units)
        )
    cautions = []
    if places := [test.place() for test in tests if not (test.passed or test.better_by)]:
        cautions.append(
            f"In {format_list(dict.fromkeys(places))}, two perfect arms could not show the margin, "
            "so "
            "the candidate must be clearly better than its baseline. See `heldout size`."
        )
    if any(gate.unit not in (None, "case") for gate in shown):
        advice = BY_CASE
    elif any(test.lacks_units for test in tests):
        advice = 'Add cases from elsewhere, or say unit = "case" for the whole plan.'
    else:
        advice = "Add cases. Identical records count as one, and so do the cases of one fix."
    refusal = insufficient(terms, faults, shown, confidences, advice) if faults else None
    return Sufficiency(shown, cautions, sources, refusal)


def _flip(tally: Tally) -> Tally:
    """Return the tally of an arm that is wrong wherever this one is right."""
    trials = {
        m: own._replace(hits=[not hit for hit in own.hits]) for m, own in tally.trials.items()
    }
    classes = {name: _flip(own) for name, own in tally.classes.items()}
    return tally._replace(trials=trials, classes=classes)


def _of_slice(judge: Judge, at: Stratum, tally: Tally) -> Iterator[Allowance]:
    rungs = dict.fromkeys([None, *(gate.rung for gate in judge.terms.rung_gates)])
    strata = [(at._replace(rung=rung), tally) for rung in rungs]
    strata += ((at._replace(of_class=name), own) for name, own in tally.classes.items())
    for stratum, own in strata:
        for metric, bound in gated(judge.terms, stratum, own).items():
            side, cases = METRICS[metric].side, len(own.trials[metric].hits)
            place = stratum.of_class, stratum.slice, stratum.rung
            gate = Allowance(at.scope or "", metric, side, bound, cases, cases, 0, *place)
            yield _in_units(judge, gate, own)


def _in_units(judge: Judge, gate: Allowance, flawless: Tally) -> Allowance:
    """Return what a gate allows once its units are counted."""
    unit = judge.choose_unit(gate.metric, Stratum(gate.scope, None, gate.of_class, gate.rung))
    assert unit
    definition, trials = METRICS[gate.metric], flawless.trials[gate.metric]
    clean = definition.mistakes_in(trials.sample(unit))
    squares = sum(size * size * count for (size, _), count in clean.units.items())
    effective = clean.cases**2 // squares if squares else 0
    gate = replace(gate, unit=unit, units=clean.unit_count, effective=effective)

    def passes_with(mistakes: Sample) -> bool:
        sample = definition.mistakes_in(mistakes)
        return passes(judge.confidence, gate.metric, gate.bound, sample, unit)

    if not passes_with(clean):
        needed = find_least(lambda count: passes_with(independent_sample(0, count)))
        if needed is None:
            return replace(gate, mistakes=None, more_cases=None)
        more = max(needed - effective, 1)
        return replace(gate, mistakes=None, more_cases=gate.more_cases or more, more_units=more)
    if clean.is_independent or not gate.mistakes or definition.limit_of(gate.bound) >= 1:
        return gate
    most = gate.mistakes
    too_many = find_least(
        lambda count: (
            count > most or not passes_with(_spread(clean, count, definition.mistakes_add))
        )
    )
    return replace(gate, mistakes=(too_many or 1) - 1)


def _spread(clean: Sample, mistakes: int, are_added: bool) -> Sample:
    """Return the sample with these mistakes, spread over its units in proportion to their size."""
    units, cases, placed = Counter[tuple[int, int]](), 0, 0
    for (size, _), count in sorted(clean.units.items()):
        cases += size * count
        own = mistakes * cases // clean.cases - placed
        placed += own
        each, with_one_more = divmod(own, count)
        for wrong, number in ((each, count - with_one_more), (each + 1, with_one_more)):
            units[size + wrong if are_added else size, wrong] += number
    return clean._replace(units=+units, alike=clean.alike + (mistakes if are_added else 0))


def _fault(gate: Allowance, census: Census) -> str | None:
    if gate.unit is None or gate.units is None:
        return None
    has = f"{gate.place()} has {count_units(gate.units, gate.unit)} for {gate.describe()}"
    is_claim = METRICS[gate.metric].limit_of(gate.bound) < 1
    # A pilot never authorizes, so it may count its few cases as they are.
    if is_claim and gate.units < FEWEST_UNITS and not (gate.unit == "case" and is_pilot(census)):
        return f"{has}, and a claim needs {max(FEWEST_UNITS, gate.units + (gate.more_units or 0))}."
    if gate.more_units:
        worth = f", which are worth {gate.effective} of equal size"
        unequal = worth if gate.effective != gate.units else ""
        return f"{has}{unequal}, and needs {gate.more_units} more of those."
    return None
