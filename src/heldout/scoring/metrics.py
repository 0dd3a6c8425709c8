"""Every metric, from per-case outcomes, each with its numerator and denominator."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from heldout.custody.census import Detection, Metric
from heldout.custody.gates import MEASURES, Side, passes
from heldout.custody.terms import Terms
from heldout.intervals import six_places, wilson
from heldout.projections.base import Result
from heldout.scoring.cases import Case, Label, Labels, located_pairs
from heldout.scoring.combining import combined, with_failures
from heldout.scoring.families import Families
from heldout.scoring.matching import Answers, by_verdicts, match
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
    failed: bool | UnsetType = UNSET
    """True if this outcome was counted against the arm for want of an answer."""
    flagged_by: list[str] | UnsetType = UNSET
    """Of a combined arm, its components that flagged the case."""


class Measured(Result, frozen=True):
    """One arm on one population."""

    scopes: dict[str, ScopeScore]
    aggregate: Aggregate
    cases: list[CaseOutcome]


def measure(
    terms: Terms, kind: Detection, labels: Labels, observed: Mapping[str, Observed], *, decide: bool
) -> dict[str, Measured]:
    """Each observed arm, and each combined arm whose components all are."""
    answers = {arm: _answers(terms, arm, kind, labels, own) for arm, own in observed.items()}
    measured = {arm: _measured(terms, labels, own, {}, decide) for arm, own in answers.items()}
    for arm, combination in (terms.combined or {}).items():
        if answers.keys() >= set(combination.of):
            parts = {part: answers[part] for part in combination.of}
            own = combined([*parts.values()], combination.at_least)
            measured[arm] = _measured(terms, labels, own, parts, decide)
    return measured


def _answers(
    terms: Terms, arm: str, kind: Detection, labels: Labels, observed: Observed
) -> Answers:
    if not isinstance(observed, Findings):
        return by_verdicts(labels, observed)
    answers = match(labels.cases, observed, Families(kind), terms.match, terms.arms[arm])
    if observed.ran is None:
        return answers
    failed = {key for key, ran in observed.ran.items() if ran.reason != "reported"}
    late = {key for key, ran in observed.ran.items() if ran.late}
    return with_failures(answers, labels, failed, late)


def _measured(
    terms: Terms, labels: Labels, answers: Answers, parts: dict[str, Answers], decide: bool
) -> Measured:
    unlocated, ordinary = labels.unlocated(), labels.ordinary()
    records = {case.id: _record(case, answers, parts, unlocated) for case in labels.cases}

    def tally(cases: list[Case], changes: list[Case], scope: str | None) -> Aggregate:
        pairs = [
            vulnerable in answers.flagged and fixed not in answers.flagged
            for vulnerable, fixed in located_pairs(cases, unlocated)
        ]
        raised = (answers.alarms[change.id] for change in changes)
        alarms = [scope in scopes if scope else bool(scopes) for scopes in raised]
        unmatched = (
            answers.unmatched[scope]
            if scope and answers.unmatched is not None
            else answers.all_unmatched
        )
        timed = set() if answers.late is None else {case.input for case in (*cases, *changes)}
        on_time = [key not in (answers.late or ()) for key in timed]
        return _tally(terms, [records[c.id] for c in cases], pairs, alarms, on_time, unmatched)

    scopes, by_scope = {}, labels.by_scope()
    for scope, cases in by_scope.items():
        own = tally(cases, [c for c in ordinary if c.ecosystem == cases[0].ecosystem], scope)
        scopes[scope] = _judged(terms, own, claimed=decide and scope in terms.scopes)
    aggregate = tally([case for cases in by_scope.values() for case in cases], ordinary, None)
    return Measured(scopes, aggregate, sorted(records.values(), key=lambda row: row.case))


def _record(
    case: Case, answers: Answers, parts: dict[str, Answers], unlocated: set[str]
) -> CaseOutcome:
    if case.label == "ordinary":
        alarms = answers.alarms[case.id]
        row = CaseOutcome(case.name, case.scope, case.label, "alarm" if alarms else "quiet", alarms)
    else:
        outcome = _outcome(case, answers.flagged, unlocated)
        row = CaseOutcome(case.name, case.scope, case.label, outcome)
    if case.input in answers.failed and row.outcome in ("FN", "FP", "alarm"):
        row = replace(row, failed=True)
    if parts:
        said = (n for n, p in parts.items() if case.id in p.flagged or p.alarms.get(case.id))
        row = replace(row, flagged_by=[n for n in said if case.input not in parts[n].failed])
    return row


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
    on_time: list[bool],
    unmatched: int | None,
) -> Aggregate:
    n = Counter(record.outcome for record in records)
    # A vulnerable case with no answer would otherwise cost precision nothing.
    wrong = n["FP"] + sum(record.outcome == "FN" for record in records if record.failed)
    ratios: dict[Metric, tuple[int, int]] = {
        "recall": (n["TP"], n["TP"] + n["FN"]),
        "false_alarm_rate": (n["FP"], n["FP"] + n["TN"]),
        "precision": (n["TP"], n["TP"] + wrong),
        "pair_accuracy": (sum(pairs), len(pairs)),
    }
    if alarms or "ordinary_alarm_rate" in terms.gates:
        ratios["ordinary_alarm_rate"] = sum(alarms), len(alarms)
    if on_time or "on_time_rate" in terms.gates:
        ratios["on_time_rate"] = sum(on_time), len(on_time)
    if "precision_with_unmatched" in terms.gates and unmatched is not None:
        ratios["precision_with_unmatched"] = n["TP"], n["TP"] + wrong + unmatched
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
