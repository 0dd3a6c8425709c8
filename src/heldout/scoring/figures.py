"""Turns hits and misses into rates, gate results and verdicts, for any kind of population."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from heldout.analysis.coverage import DetectorCoverageCounts
from heldout.custody.plans.gates import format_independent_unit_count, format_input_and_group_counts, passes_gate
from heldout.custody.plans.metrics import METRICS, GateDirection, Metric
from heldout.custody.plans.terms import Rung, Terms
from heldout.custody.populations.census import IndependenceUnit
from heldout.projections.results import Result
from heldout.scoring.calibration import ProbabilityCalibrationStats, RiskCoveragePoint
from heldout.scoring.tallies import StratumHitMissTally
from heldout.statistics.clusters import ClusteredHitMissSample, compute_effective_sample_size
from heldout.statistics.intervals import round_to_six_places


class RateWithConfidenceInterval(Result, frozen=True):
    """A measured rate with its confidence interval. With no cases, it has no bounds."""

    hits: int
    of: int
    low: float | None
    high: float | None
    unread: int | UnsetType = UNSET
    """The number of mistakes that come only from an unread file or a failed input."""


class GateBoundAndVerdict(Result, frozen=True):
    side: GateDirection
    bound: str
    passed: bool


class IndependentUnitCount(Result, frozen=True):
    """The number of independent units, such as repositories, behind a figure."""

    unit: IndependenceUnit
    count: int
    effective: int
    """The effective sample size: how many independent cases would give the same bound."""

    def describe_independent_unit_count(self) -> str:
        return format_independent_unit_count(self.count, self.unit)


class MetricsAndGateResults(Result, frozen=True, kw_only=True):
    """The counts, rates and gate results for one set of cases, such as a slice or a class."""

    counts: dict[str, int]
    metrics: dict[Metric, RateWithConfidenceInterval]
    distinct: dict[Metric, dict[str, int]]
    """How many inputs, repositories or groups each figure's cases come from."""
    units: dict[Metric, IndependentUnitCount] | UnsetType = UNSET
    """The independent units behind each metric. Scoring version 1 does not count them."""
    unmatched_findings: int | None = None
    gates: dict[Metric, GateBoundAndVerdict] | UnsetType = UNSET
    overfitting_gap: dict[Metric, float] | UnsetType = UNSET
    """For each metric, the plan's figure on development data less the held-out figure."""
    classes: dict[str, "MetricsAndGateResults"] | UnsetType = UNSET
    slices: dict[str, "MetricsAndGateResults"] | UnsetType = UNSET
    rungs: dict[Rung, "MetricsAndGateResults"] | UnsetType = UNSET
    """The figures for each rung, counting only the findings at that rung or above."""
    funnel: DetectorCoverageCounts | UnsetType = UNSET
    confusion: dict[str, dict[str, int]] | UnsetType = UNSET
    """The confusion matrix, by true class and then by predicted class."""
    calibration: ProbabilityCalibrationStats | UnsetType = UNSET
    risk_coverage: list[RiskCoveragePoint] | UnsetType = UNSET

    def find_rungs_worth_reporting(self) -> Iterator[tuple[Rung, "MetricsAndGateResults"]]:
        """Yield the rungs that are gated, or whose rates differ from the whole and higher rungs."""
        rungs = [*(self.rungs or {}).items()]
        for index, (rung, figures) in enumerate(rungs):
            others = self, *(above for _, above in rungs[index + 1 :])
            repeats = any(figures.metrics.items() <= other.metrics.items() for other in others)
            if figures.gates or not repeats:
                yield rung, figures

    def list_predicted_classes(self) -> list[str]:
        """Return the confusion matrix's columns: each class, then abstention if there was any."""
        rows = self.confusion or {}
        return [*rows, *sorted({key for row in rows.values() for key in row} - {*rows})]

    def walk_nested_stratum_metrics(self) -> Iterator["MetricsAndGateResults"]:
        yield self
        for parts in (self.classes, self.slices, self.rungs):
            for part in (parts or {}).values():
                yield from part.walk_nested_stratum_metrics()

    def passes_all_gates(self) -> bool:
        return all(gate.passed for part in self.walk_nested_stratum_metrics() for gate in (part.gates or {}).values())


class ScopeMetricsAndVerdict(MetricsAndGateResults, frozen=True, kw_only=True):
    decision: Literal["GO", "NO-GO"] | UnsetType = UNSET
    """The verdict, which only a scope that the plan claims has."""
    confidence: str | UnsetType = UNSET
    """The intervals' confidence level, if other arms or earlier tries raised the plan's."""


class ScoredCaseOutcome(Result, frozen=True, gc=False):
    case: str
    scope: str
    label: str
    outcome: str
    """The case's result: TP, FN, FP, TN, unlocated, alarm, quiet, correct, wrong or abstained."""
    alarms: list[str] | UnsetType = UNSET
    """The scopes in which an ordinary change raised an alarm."""
    failed: bool | UnsetType = UNSET
    """Whether the case counts against the arm because the arm gave no answer."""
    flagged_by: list[str] | UnsetType = UNSET
    """The components of a combined arm that flagged the case."""
    prediction: str | UnsetType = UNSET
    slice: str | UnsetType = UNSET
    rung: Rung | UnsetType = UNSET
    """The rung at which the case was flagged, if the plan ranks findings by rung."""
    indeterminate: str | UnsetType = UNSET
    """The arm's reason, if it examined the case and could not decide."""


class PopulationHitMissTally(NamedTuple):
    """One arm's hits and misses on a whole population, before any gate is applied."""

    scopes: dict[str, StratumHitMissTally]
    aggregate: StratumHitMissTally
    cases: list[ScoredCaseOutcome]


class CaseSubsetSelector(NamedTuple):
    """A subset of a population's cases, chosen by scope, slice, class and rung."""

    scope: str | None
    slice: str | None = None
    of_class: str | None = None
    rung: Rung | None = None


class ArmGateEvaluator:
    """Turns one arm's tallies into figures and verdicts, at one confidence level.

    `default_unit` is the population's unit, or None to treat every case as independent.
    """

    def __init__(self, terms: Terms, arm: str, confidence: str, default_unit: IndependenceUnit | None) -> None:
        self.terms, self.arm, self.confidence = terms, arm, confidence
        self._default_unit = default_unit

    def choose_independence_unit(self, metric: Metric, stratum: CaseSubsetSelector) -> IndependenceUnit | None:
        if not self._default_unit:
            return None
        if not (METRICS[metric].of_cases or METRICS[metric].of_records):
            return "case"
        return self.terms.get_stated_independence_unit(metric, stratum.of_class, stratum.rung) or self._default_unit

    def compute_scope_metrics_and_verdict(
        self, scope: str, tally: StratumHitMissTally, *, claimed: bool
    ) -> ScopeMetricsAndVerdict:
        figures = self.compute_metrics_and_gate_results(CaseSubsetSelector(scope), tally, judged=claimed)
        decision: Literal["GO", "NO-GO"] = "GO" if figures.passes_all_gates() else "NO-GO"
        return ScopeMetricsAndVerdict(
            **asdict(figures),
            decision=decision if claimed else UNSET,
            confidence=UNSET if self.confidence == self.terms.confidence else self.confidence,
        )

    def compute_metrics_and_gate_results(
        self, stratum: CaseSubsetSelector, tally: StratumHitMissTally, *, judged: bool
    ) -> MetricsAndGateResults:
        bounds = get_stratum_gate_thresholds(self.terms, stratum, tally) if judged else {}
        rates, units, gates = {}, {}, {}
        for metric, trials in tally.trials.items():
            unit = self.choose_independence_unit(metric, stratum)
            sample = trials.group_hits_into_cluster_sample(unit)
            rates[metric], effective = self._estimate_rate_with_interval(metric, sample, len(trials.unread))
            if unit:
                units[metric] = IndependentUnitCount(unit, sample.real_case_cluster_count, effective)
            if bound := bounds.pop(metric, None):
                passed = passes_gate(self.confidence, metric, bound, sample, unit or "case")
                gates[metric] = GateBoundAndVerdict(METRICS[metric].side, bound, passed)
        gates |= {metric: GateBoundAndVerdict(METRICS[metric].side, b, False) for metric, b in bounds.items()}
        classes = {
            name: self.compute_metrics_and_gate_results(stratum._replace(of_class=name), part, judged=judged)
            for name, part in tally.classes.items()
        }
        blocking = self.terms.blocking_slices if judged else ()
        slices = {
            name: self.compute_metrics_and_gate_results(stratum._replace(slice=name), part, judged=name in blocking)
            for name, part in tally.slices.items()
        }
        rungs = {
            rung: self.compute_metrics_and_gate_results(stratum._replace(rung=rung), part, judged=judged)
            for rung, part in tally.rungs.items()
        }
        return MetricsAndGateResults(
            counts=tally.counts,
            metrics=rates,
            distinct={metric: trials.distinct for metric, trials in tally.trials.items()},
            units=units or UNSET,
            gates=gates or UNSET,
            overfitting_gap=self._compute_overfitting_gaps(stratum, rates) or UNSET,
            classes=classes or UNSET,
            slices=slices or UNSET,
            rungs=rungs or UNSET,
            **tally.details,
        )

    def _estimate_rate_with_interval(
        self, metric: Metric, sample: ClusteredHitMissSample, unread: int
    ) -> tuple[RateWithConfidenceInterval, int]:
        """Return a rate with its interval, and its effective sample size."""
        if not sample.units:
            return RateWithConfidenceInterval(0, 0, None, None), 0
        definition = METRICS[metric]
        low, high = definition.interval(sample, self.confidence)
        worst = definition.compute_max_mistake_rate(low if definition.side == "at_least" else high)
        effective = compute_effective_sample_size(
            definition.convert_hits_to_mistake_sample(sample), worst, self.confidence
        )
        rate = RateWithConfidenceInterval(
            sample.total_hit_count,
            sample.total_case_count,
            round_to_six_places(low),
            round_to_six_places(high),
            unread or UNSET,
        )
        return rate, effective

    def _compute_overfitting_gaps(
        self, stratum: CaseSubsetSelector, rates: dict[Metric, RateWithConfidenceInterval]
    ) -> dict[Metric, float]:
        development = () if stratum.slice or stratum.rung else self.terms.resolve_arm_definition(self.arm).development
        return {
            row.metric: round_to_six_places(Decimal(row.value) - Decimal(rate.hits) / rate.of)
            for row in development
            if (row.scope, row.of_class) == (stratum.scope, stratum.of_class)
            and (rate := rates.get(row.metric))
            and rate.of
        }


def get_stratum_gate_thresholds(
    terms: Terms, stratum: CaseSubsetSelector, tally: StratumHitMissTally
) -> dict[Metric, str]:
    """Return the gates' bounds for a stratum. A slice gets only the gates that it has cases for."""
    bounds = terms.get_gate_bounds(stratum.of_class, stratum.rung)
    if "valid_reply_rate" not in tally.trials:
        bounds.pop("valid_reply_rate", None)
    return {m: bound for m, bound in bounds.items() if stratum.slice is None or tally.trials[m].applies}


def format_case_source_counts(distinct: dict[str, int], units: IndependentUnitCount | None, cases: int) -> str:
    """Return how many inputs, repositories or groups a figure covers, or "" if ungrouped."""
    # Records that have no group column are each a group by themselves.
    if units:
        is_ungrouped = units.unit == "case" and distinct.get("groups") == units.count
    else:
        is_ungrouped = distinct.get("groups") == cases
    return "" if is_ungrouped else format_input_and_group_counts(distinct)
