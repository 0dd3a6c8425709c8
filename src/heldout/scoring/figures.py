"""From hits and misses to rates, gates and decisions, for every kind of population."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from heldout.analysis.coverage import Funnel
from heldout.custody.plans.gates import count_units, passes
from heldout.custody.plans.metrics import METRICS, Metric, Side
from heldout.custody.plans.terms import Rung, Terms
from heldout.custody.populations.census import Unit
from heldout.projections.results import Result
from heldout.scoring.calibration import Calibration, Coverage
from heldout.scoring.tallies import Tally
from heldout.statistics.clusters import Sample, count_effective_cases
from heldout.statistics.intervals import six_places


class Rate(Result, frozen=True):
    """With a denominator of zero there are no bounds: nothing was measured."""

    hits: int
    of: int
    low: float | None
    high: float | None
    unread: int | UnsetType = UNSET
    """The misses or alarms that come only from a file that the arm could not read, or from an
    input that it failed on."""


class Gate(Result, frozen=True):
    side: Side
    bound: str
    passed: bool


class Units(Result, frozen=True):
    """What a figure counts as independent."""

    unit: Unit
    count: int
    effective: int
    """How many independent cases would give the same bound, on the side that a gate looks at."""

    def describe(self) -> str:
        return count_units(self.count, self.unit)


class Figures(Result, frozen=True, kw_only=True):
    """Of all scopes together, of a slice or of a class. None of those has a decision."""

    counts: dict[str, int]
    metrics: dict[Metric, Rate]
    distinct: dict[Metric, dict[str, int]]
    """How many inputs, repositories or groups each figure's cases come from."""
    units: dict[Metric, Units] | UnsetType = UNSET
    """Scoring version 1 has none, since it takes every case for independent."""
    unmatched_findings: int | None = None
    gates: dict[Metric, Gate] | UnsetType = UNSET
    overfitting_gap: dict[Metric, float] | UnsetType = UNSET
    """The development figure that the plan binds, less this one."""
    classes: dict[str, "Figures"] | UnsetType = UNSET
    slices: dict[str, "Figures"] | UnsetType = UNSET
    rungs: dict[Rung, "Figures"] | UnsetType = UNSET
    """Of the findings at a rung and above."""
    funnel: Funnel | UnsetType = UNSET
    confusion: dict[str, dict[str, int]] | UnsetType = UNSET
    """By the true class, and then by the predicted one."""
    calibration: Calibration | UnsetType = UNSET
    risk_coverage: list[Coverage] | UnsetType = UNSET

    def telling_rungs(self) -> Iterator[tuple[Rung, "Figures"]]:
        """Those that are gated, or that differ from the rung above and from the whole."""
        rungs = [*(self.rungs or {}).items()]
        for at, (rung, own) in enumerate(rungs):
            others = self, *(above for _, above in rungs[at + 1 :])
            if own.gates or not any(own.metrics.items() <= each.metrics.items() for each in others):
                yield rung, own

    def predicted_classes(self) -> list[str]:
        """The columns of `confusion`: its classes, and then abstention if there was any."""
        rows = self.confusion or {}
        return [*rows, *sorted({key for row in rows.values() for key in row} - {*rows})]

    def walk(self) -> Iterator["Figures"]:
        """Yield these figures, and those of each class, slice and rung within them."""
        yield self
        for parts in (self.classes, self.slices, self.rungs):
            for part in (parts or {}).values():
                yield from part.walk()

    def passes(self) -> bool:
        return all(gate.passed for own in self.walk() for gate in (own.gates or {}).values())


class ScopeScore(Figures, frozen=True, kw_only=True):
    decision: Literal["GO", "NO-GO"] | UnsetType = UNSET
    """Only a claimed scope has one."""
    confidence: str | UnsetType = UNSET
    """Of its intervals, where several arms or earlier tries have raised that above the plan's."""


class CaseOutcome(Result, frozen=True, gc=False):
    case: str
    scope: str
    label: str
    outcome: str
    """TP, FN, FP, TN or unlocated; alarm or quiet; or correct, wrong or abstained."""
    alarms: list[str] | UnsetType = UNSET
    """Of an ordinary change, the scopes in which it raised one."""
    failed: bool | UnsetType = UNSET
    """True if this outcome was counted against the arm for want of an answer."""
    flagged_by: list[str] | UnsetType = UNSET
    """Of a combined arm, its components that flagged the case."""
    prediction: str | UnsetType = UNSET
    slice: str | UnsetType = UNSET
    rung: Rung | UnsetType = UNSET
    """Of a flagged case, in a plan with a ladder."""
    indeterminate: str | UnsetType = UNSET
    """The reason, where the arm asked and could not decide."""


class Tallied(NamedTuple):
    """One arm on one population, before any gate."""

    scopes: dict[str, Tally]
    aggregate: Tally
    cases: list[CaseOutcome]


class Stratum(NamedTuple):
    """Which of a population's cases some figures are of."""

    scope: str | None
    slice: str | None = None
    of_class: str | None = None
    rung: Rung | None = None


class Judge:
    """Turns one arm's tallies into figures and verdicts, at one confidence.

    `default_unit` is the population's. It is None to take every case for independent.
    """

    def __init__(self, terms: Terms, arm: str, confidence: str, default_unit: Unit | None) -> None:
        self.terms, self.arm, self.confidence = terms, arm, confidence
        self._default_unit = default_unit

    def choose_unit(self, metric: Metric, at: Stratum) -> Unit | None:
        if not self._default_unit:
            return None
        if not (METRICS[metric].of_cases or METRICS[metric].of_records):
            return "case"
        return self.terms.unit_of(metric, at.of_class, at.rung) or self._default_unit

    def score_scope(self, scope: str, tally: Tally, *, claimed: bool) -> ScopeScore:
        own = self.make_figures(Stratum(scope), tally, judged=claimed)
        decision: Literal["GO", "NO-GO"] = "GO" if own.passes() else "NO-GO"
        return ScopeScore(
            **asdict(own),
            decision=decision if claimed else UNSET,
            confidence=UNSET if self.confidence == self.terms.confidence else self.confidence,
        )

    def make_figures(self, at: Stratum, tally: Tally, *, judged: bool) -> Figures:
        bounds = gated(self.terms, at, tally) if judged else {}
        rates, units, gates = {}, {}, {}
        for metric, trials in tally.trials.items():
            unit = self.choose_unit(metric, at)
            sample = trials.sample(unit)
            rates[metric], effective = self._measure(metric, sample, len(trials.unread))
            if unit:
                units[metric] = Units(unit, sample.supporting_units, effective)
            if bound := bounds.pop(metric, None):
                passed = passes(self.confidence, metric, bound, sample, unit or "case")
                gates[metric] = Gate(METRICS[metric].side, bound, passed)
        gates |= {metric: Gate(METRICS[metric].side, b, False) for metric, b in bounds.items()}
        classes = {
            name: self.make_figures(at._replace(of_class=name), own, judged=judged)
            for name, own in tally.classes.items()
        }
        blocking = self.terms.blocking_slices if judged else ()
        slices = {
            name: self.make_figures(at._replace(slice=name), own, judged=name in blocking)
            for name, own in tally.slices.items()
        }
        rungs = {
            rung: self.make_figures(at._replace(rung=rung), own, judged=judged)
            for rung, own in tally.rungs.items()
        }
        return Figures(
            counts=tally.counts,
            metrics=rates,
            distinct={metric: trials.distinct for metric, trials in tally.trials.items()},
            units=units or UNSET,
            gates=gates or UNSET,
            overfitting_gap=self._find_gaps(at, rates) or UNSET,
            classes=classes or UNSET,
            slices=slices or UNSET,
            rungs=rungs or UNSET,
            **tally.details,
        )

    def _measure(self, metric: Metric, sample: Sample, unread: int) -> tuple[Rate, int]:
        """Return the rate, and its effective number of cases."""
        if not sample.units:
            return Rate(0, 0, None, None), 0
        definition = METRICS[metric]
        low, high = definition.interval(sample, self.confidence)
        worst = definition.limit_of(low if definition.side == "at_least" else high)
        effective = count_effective_cases(definition.mistakes_in(sample), worst, self.confidence)
        rate = Rate(sample.hits, sample.cases, six_places(low), six_places(high), unread or UNSET)
        return rate, effective

    def _find_gaps(self, at: Stratum, rates: dict[Metric, Rate]) -> dict[Metric, float]:
        development = () if at.slice or at.rung else self.terms.build_of(self.arm).development
        return {
            row.metric: six_places(Decimal(row.value) - Decimal(rate.hits) / rate.of)
            for row in development
            if (row.scope, row.of_class) == (at.scope, at.of_class)
            and (rate := rates.get(row.metric))
            and rate.of
        }


def gated(terms: Terms, at: Stratum, tally: Tally) -> dict[Metric, str]:
    """A slice is held only to the gates for which it has cases. A scope is held to all."""
    bounds = terms.bounds(at.of_class, at.rung)
    if "valid_reply_rate" not in tally.trials:
        bounds.pop("valid_reply_rate", None)
    return {m: bound for m, bound in bounds.items() if at.slice is None or tally.trials[m].applies}
