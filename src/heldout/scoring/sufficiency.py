"""Checks that a flawless arm could pass a plan, counting the cases in their real units.

That takes the labels, so the custodian's and the reviewer's clients check it, and no rule can.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from heldout.custody.plans.gates import (
    TOO_FEW_UNITS_ADVICE,
    GateAllowance,
    compute_gate_allowances,
    find_least_satisfying,
    format_unit_count,
    make_insufficient_error,
    passes_gate,
)
from heldout.custody.plans.metrics import METRICS
from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import find_max_confidences
from heldout.custody.populations.census import MIN_INDEPENDENT_UNITS, Census
from heldout.custody.populations.kinds import Kind, is_pilot
from heldout.errors import Insufficient
from heldout.scoring.comparison import compare_arms
from heldout.scoring.figures import GateJudge, Stratum, get_stratum_bounds
from heldout.scoring.kind_scoring import ArmTally, PopulationLabels, load_scoring
from heldout.scoring.measurement import ScoringContext, make_judge
from heldout.scoring.tallies import Tally
from heldout.scoring.units import CaseSources
from heldout.statistics.clusters import ClusterSample, independent_sample

_MAX_PLACES_SHOWN = 8


class SufficiencyCheck(NamedTuple):
    gates: list[GateAllowance]
    cautions: list[str]
    sources: CaseSources
    refusal: Insufficient | None


def check_sufficiency(
    terms: Terms, kind: Kind, census: Census, labels: PopulationLabels, context: ScoringContext
) -> SufficiencyCheck:
    flawless, sources = load_scoring(kind).tally_flawless_arm(labels, context.linked)
    confidences = find_max_confidences(terms, context.tries)
    gates, slice_gates = list[GateAllowance](), list[GateAllowance]()
    for gate in compute_gate_allowances(terms, census, confidences):
        tally = flawless.scopes.get(gate.scope)
        if tally and gate.of_class:
            tally = tally.classes.get(gate.of_class)
        judge = GateJudge(terms, "", confidences[gate.scope], sources.default_unit)
        gates.append(_adjust_for_units(judge, gate, tally) if tally and not gate.slice else gate)
    # How a slice's cases fall into classes is not shown, even to those who could read it.
    for scope in (scope for scope in terms.scopes if scope in flawless.scopes):
        judge = GateJudge(terms, "", confidences[scope], sources.default_unit)
        for name, tally in flawless.scopes[scope].slices.items():
            if name in terms.blocking_slices:
                slice_gates += _list_slice_allowances(judge, Stratum(scope, name), tally)
    faults = [
        fault for gate in (*gates, *slice_gates) if (fault := _describe_shortfall(gate, census))
    ]
    judge_of = partial(make_judge, terms, context, sources)
    arms = dict.fromkeys(terms.list_arms(), ArmTally(flawless))
    comparison = compare_arms(terms, arms, dict.fromkeys(arms), judge_of)
    tests = [test for test in (comparison.tests if comparison else ()) if test.blocks]
    faults += (
        f"The comparison of {test.metric} has only {test.units.describe()} "
        f"in {test.describe_place()}. A claim needs {MIN_INDEPENDENT_UNITS}."
        for test in tests
        if test.units and test.lacks_units
    )
    if terms.compare and terms.compare.better_by:
        always_wrong = {scope: _invert_hits(tally) for scope, tally in flawless.scopes.items()}
        arms[terms.compare.baseline] = ArmTally(flawless._replace(scopes=always_wrong))
        best = compare_arms(terms, arms, dict.fromkeys(arms), judge_of)
        faults += (
            f"No arm can show a lead of {test.better_by} on {test.metric} "
            f"in {test.describe_place()}, even over a baseline that is always wrong."
            for test in (best.tests if best else ())
            if test.better_by and not (test.passed or test.lacks_units)
        )
    places = dict.fromkeys(
        test.describe_place() for test in tests if not (test.passed or test.better_by)
    )
    cautions = [_warn_of_too_few_cases([*places])] if places else []
    if any(gate.unit not in (None, "case") for gate in gates):
        advice = TOO_FEW_UNITS_ADVICE
    elif any(test.lacks_units for test in tests):
        advice = 'Add cases from elsewhere, or say unit = "case" for the whole plan.'
    else:
        advice = "Add cases. Identical records count as one, and so do the cases of one fix."
    refusal = make_insufficient_error(terms, faults, gates, confidences, advice) if faults else None
    return SufficiencyCheck(gates, cautions, sources, refusal)


def _warn_of_too_few_cases(places: list[str]) -> str:
    if (rest := len(places) - _MAX_PLACES_SHOWN) > 0:
        places = [*places[:_MAX_PLACES_SHOWN], f"and {rest:,} more"]
    return (
        "There are so few cases that even two perfect arms could not show the margin in "
        f"{'; '.join(places)}. To pass there, the candidate must be clearly better than its "
        "baseline. See `heldout size`."
    )


def _invert_hits(tally: Tally) -> Tally:
    trials = {m: t._replace(hits=[not hit for hit in t.hits]) for m, t in tally.trials.items()}
    classes = {name: _invert_hits(part) for name, part in tally.classes.items()}
    return tally._replace(trials=trials, classes=classes)


def _list_slice_allowances(
    judge: GateJudge, whole: Stratum, tally: Tally
) -> Iterator[GateAllowance]:
    rungs = dict.fromkeys([None, *(gate.rung for gate in judge.terms.rung_gates)])
    strata = [(whole._replace(rung=rung), tally) for rung in rungs]
    strata += ((whole._replace(of_class=name), part) for name, part in tally.classes.items())
    for stratum, part in strata:
        for metric, bound in get_stratum_bounds(judge.terms, stratum, part).items():
            side, cases = METRICS[metric].side, len(part.trials[metric].hits)
            place = stratum.of_class, stratum.slice, stratum.rung
            gate = GateAllowance(whole.scope or "", metric, side, bound, cases, cases, 0, *place)
            yield _adjust_for_units(judge, gate, part)


def _adjust_for_units(judge: GateJudge, gate: GateAllowance, flawless: Tally) -> GateAllowance:
    unit = judge.choose_unit(gate.metric, Stratum(gate.scope, None, gate.of_class, gate.rung))
    assert unit
    definition, trials = METRICS[gate.metric], flawless.trials[gate.metric]
    no_mistakes = definition.count_mistakes(trials.to_cluster_sample(unit))
    squares = sum(size * size * count for (size, _), count in no_mistakes.units.items())
    effective = no_mistakes.cases**2 // squares if squares else 0
    gate = replace(gate, unit=unit, units=no_mistakes.unit_count, effective=effective)

    def passes_with(mistakes: ClusterSample) -> bool:
        sample = definition.count_mistakes(mistakes)
        return passes_gate(judge.confidence, gate.metric, gate.bound, sample, unit)

    if not passes_with(no_mistakes):
        needed = find_least_satisfying(lambda count: passes_with(independent_sample(0, count)))
        if needed is None:
            return replace(gate, mistakes=None, more_cases=None)
        more = max(needed - effective, 1)
        return replace(gate, mistakes=None, more_cases=gate.more_cases or more, more_units=more)
    if (
        no_mistakes.is_independent
        or not gate.mistakes
        or definition.compute_mistake_limit(gate.bound) >= 1
    ):
        return gate
    max_mistakes = gate.mistakes
    spread = partial(_spread_mistakes, no_mistakes, are_added=definition.mistakes_add)
    too_many = find_least_satisfying(
        lambda count: count > max_mistakes or not passes_with(spread(count))
    )
    return replace(gate, mistakes=(too_many or 1) - 1)


def _spread_mistakes(clean: ClusterSample, mistakes: int, are_added: bool) -> ClusterSample:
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


def _describe_shortfall(gate: GateAllowance, census: Census) -> str | None:
    if gate.unit is None or gate.units is None:
        return None
    units = format_unit_count(gate.units, gate.unit)
    has = f'The gate "{gate.describe()}" has only {units} in {gate.describe_place()}.'
    is_claim = METRICS[gate.metric].compute_mistake_limit(gate.bound) < 1
    # A pilot never authorizes, so it may count its few cases as they are.
    if (
        is_claim
        and gate.units < MIN_INDEPENDENT_UNITS
        and not (gate.unit == "case" and is_pilot(census))
    ):
        return (
            f"{has} A claim needs "
            f"{max(MIN_INDEPENDENT_UNITS, gate.units + (gate.more_units or 0))}."
        )
    if not gate.more_units:
        return None
    if gate.effective != gate.units:
        has += f" Their sizes differ, so they are worth {gate.effective} of equal size."
    return f"{has} It needs {gate.more_units} more."
