"""Every metric, from per-case outcomes, each with its numerator and denominator."""

from collections import Counter
from typing import Literal

from msgspec import UNSET, UnsetType

from heldout.custody.census import Detection, Metric
from heldout.custody.gates import MEASURES, Side, passes
from heldout.custody.terms import Terms
from heldout.intervals import six_places, wilson
from heldout.projections.base import Result
from heldout.scoring.cases import ANY_FAMILY, Case, Label, Labels, located_pairs
from heldout.scoring.families import Families
from heldout.scoring.matching import by_verdicts, match
from heldout.scoring.observed import Findings, Observed

Outcome = Literal["TP", "FN", "FP", "TN", "unlocated"]
OUTCOMES: tuple[Outcome, ...] = ("TP", "FN", "FP", "TN", "unlocated")


class Rate(Result, frozen=True):
    """With a denominator of zero there are no bounds: nothing was measured."""

    hits: int
    of: int
    low: float | None
    high: float | None


class Gate(Result, frozen=True):
    side: Side
    bound: str
    passed: bool


class Aggregate(Result, frozen=True):
    """Counts and rates that decide nothing."""

    counts: dict[Outcome, int]
    metrics: dict[Metric, Rate]
    unmatched_findings: int | None


class ScopeScore(Result, frozen=True):
    counts: dict[Outcome, int]
    metrics: dict[Metric, Rate]
    unmatched_findings: int | None
    decision: Literal["GO", "NO-GO"] | UnsetType = UNSET
    """Only a claimed scope has one."""
    gates: dict[Metric, Gate] | UnsetType = UNSET


class CaseOutcome(Result, frozen=True, gc=False):
    case: str
    scope: str
    label: Label
    outcome: Outcome | Literal["alarm", "quiet"]
    alarms: list[str] | UnsetType = UNSET
    """Of an ordinary change, the scopes in which it raised one."""


class Measured(Result, frozen=True):
    """One arm on one population."""

    scopes: dict[str, ScopeScore]
    aggregate: Aggregate
    cases: list[CaseOutcome]


def measure(
    terms: Terms, arm: str, kind: Detection, labels: Labels, observed: Observed, *, decide: bool
) -> Measured:
    if isinstance(observed, Findings):
        answers = match(labels.cases, observed, Families(kind), terms.match, terms.arms[arm])
    else:
        answers = by_verdicts(labels, observed)
    unlocated = labels.unlocated()
    scopes, records, all_pairs = {}, [], []
    ordinary = [
        CaseOutcome(case.name, case.scope, case.label, "alarm" if alarms else "quiet", alarms)
        for case in labels.ordinary()
        for alarms in [answers.alarms[case.id]]
    ]
    for scope, cases in labels.by_scope().items():
        own = [
            CaseOutcome(case.name, scope, case.label, _outcome(case, answers.flagged, unlocated))
            for case in cases
        ]
        pairs = [
            vulnerable in answers.flagged and fixed not in answers.flagged
            for vulnerable, fixed in located_pairs(cases, unlocated)
        ]
        unmatched = None if answers.unmatched is None else answers.unmatched[scope]
        asked = f"{ANY_FAMILY}/{cases[0].ecosystem}"
        alarms = [scope in (row.alarms or ()) for row in ordinary if row.scope == asked]
        tally = _tally(terms, own, pairs, alarms, unmatched)
        scopes[scope] = _judged(terms, tally, claimed=decide and scope in terms.scopes)
        records += own
        all_pairs += pairs
    alarms = [bool(row.alarms) for row in ordinary]
    aggregate = _tally(terms, records, all_pairs, alarms, answers.all_unmatched)
    return Measured(scopes, aggregate, sorted(records + ordinary, key=lambda row: row.case))


def _outcome(case: Case, flagged: set[str], unlocated: set[str]) -> Outcome:
    if case.id in unlocated:
        return "unlocated"
    if case.label == "vulnerable":
        return "TP" if case.id in flagged else "FN"
    return "FP" if case.id in flagged else "TN"


def _tally(
    terms: Terms,
    records: list[CaseOutcome],
    pairs: list[bool],
    alarms: list[bool],
    unmatched: int | None,
) -> Aggregate:
    n = Counter(record.outcome for record in records)
    ratios: dict[Metric, tuple[int, int]] = {
        "recall": (n["TP"], n["TP"] + n["FN"]),
        "false_alarm_rate": (n["FP"], n["FP"] + n["TN"]),
        "precision": (n["TP"], n["TP"] + n["FP"]),
        "pair_accuracy": (sum(pairs), len(pairs)),
    }
    if alarms or "ordinary_alarm_rate" in terms.gates:
        ratios["ordinary_alarm_rate"] = sum(alarms), len(alarms)
    if "precision_with_unmatched" in terms.gates and unmatched is not None:
        ratios["precision_with_unmatched"] = n["TP"], n["TP"] + n["FP"] + unmatched
    rates = {metric: _rate(hits, of, terms.confidence) for metric, (hits, of) in ratios.items()}
    return Aggregate({outcome: n[outcome] for outcome in OUTCOMES}, rates, unmatched)


def _rate(hits: int, of: int, confidence: str) -> Rate:
    if not of:
        return Rate(0, 0, None, None)
    low, high = wilson(hits, of, confidence)
    return Rate(hits, of, six_places(low), six_places(high))


def _judged(terms: Terms, tally: Aggregate, *, claimed: bool) -> ScopeScore:
    if not claimed:
        return ScopeScore(tally.counts, tally.metrics, tally.unmatched_findings)
    gates = {}
    for metric, bound in terms.gates.items():
        rate = tally.metrics[metric]
        gates[metric] = Gate(
            MEASURES[metric].side, bound, passes(terms, metric, rate.hits, rate.of)
        )
    go = all(gate.passed for gate in gates.values())
    return ScopeScore(
        tally.counts, tally.metrics, tally.unmatched_findings, "GO" if go else "NO-GO", gates
    )
