"""A population of plain records: its labels, their census, and an arm's predictions on them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from heldout.custody.census import RECORDS, Census, Classification, ScopeCensus, census_key
from heldout.ledger.records import Record
from heldout.scoring.calibration import calibration_of, risk_coverage_of
from heldout.scoring.cases import LeftOut
from heldout.scoring.figures import CaseOutcome, Tallied, Tally, Trials
from heldout.scoring.observed import Predictions

ABSTAINED = "(abstained)"
_OUTCOMES = "correct", "wrong", "abstained"


class RecordCase(Record, frozen=True, gc=False):
    id: str
    name: str
    """The user's own id."""
    label: str
    key: str
    """Its reservation key."""
    group: str | None = None
    """Opaque."""
    slice: str | None = None


class RecordLabels(Record, frozen=True):
    cases: tuple[RecordCase, ...]
    left_out: tuple[LeftOut, ...]


def record_census(labels: RecordLabels, kind: Classification) -> Census:
    cases = labels.cases
    # A label outside the kind's classes must show, so that the reviewer's check fails on it.
    classes = Counter(dict.fromkeys(kind.classes, 0)) + Counter(case.label for case in cases)
    remarks = {
        "repeated": len(cases) - len({case.key for case in cases}),
        "undeclared": len(classes.keys() - set(kind.classes)),
    }
    slices = Counter(case.slice for case in cases if case.slice)
    scope = ScopeCensus(
        {census_key(name): count for name, count in classes.items()},
        {"accuracy": len(cases)},
        {remark: count for remark, count in remarks.items() if count},
        {census_key(name): count for name, count in slices.items()} or None,
    )
    return Census(len(cases), {RECORDS: scope}, dict(Counter(r.reason for r in labels.left_out)))


def tallied(kind: Classification, labels: RecordLabels, observed: Predictions) -> Tallied:
    in_slice = defaultdict(list)
    for case in labels.cases:
        if case.slice:
            in_slice[case.slice].append(case)
    slices = {name: _tally(kind, in_slice[name], observed) for name in sorted(in_slice)}
    whole = _tally(kind, labels.cases, observed)._replace(slices=slices)
    outcomes = [
        CaseOutcome(
            *(case.name, RECORDS, case.label, _outcome(case.label, said)),
            prediction=UNSET if said is None else said,
            slice=case.slice or UNSET,
        )
        for case in sorted(labels.cases, key=lambda case: case.name)
        for said in [observed.predicted[case.id]]
    ]
    return Tallied({RECORDS: whole}, Tally(whole.counts, whole.trials), outcomes)


def _outcome(label: str, said: str | None) -> str:
    return "abstained" if said is None else "correct" if said == label else "wrong"


def _tally(kind: Classification, cases: Sequence[RecordCase], observed: Predictions) -> Tally:
    """An abstention is a miss for accuracy and recall, and is in no precision."""
    said, truly, called = observed.predicted, defaultdict(list), defaultdict(list)
    for case in cases:
        truly[case.label].append(case)
        called[said[case.id]].append(case)

    def trials(own: Sequence[RecordCase], applies: bool = True) -> Trials:
        groups = {"groups": len({case.group or case.key for case in own})}
        return Trials([said[case.id] == case.label for case in own], groups, applies=applies)

    def counts(own: Sequence[RecordCase]) -> dict[str, int]:
        found = Counter(_outcome(case.label, said[case.id]) for case in own)
        return {outcome: found[outcome] for outcome in _OUTCOMES}

    classes, confusion = {}, {}
    for name in (name for name in kind.classes if truly[name] or called[name]):
        rates = trials(called[name]), trials(truly[name], bool(truly[name]))
        classes[name] = Tally(counts(truly[name]), {"precision": rates[0], "recall": rates[1]})
        confusion[name] = dict(Counter(said[case.id] or ABSTAINED for case in truly[name]))
    details: dict[str, Any] = {"confusion": confusion}
    given = observed.probabilities or {}
    if stated := [(given[c.id], said[c.id] == c.label) for c in cases if c.id in given]:
        details["calibration"] = calibration_of(stated)
        details["risk_coverage"] = risk_coverage_of(stated, len(cases))
    return Tally(counts(cases), {"accuracy": trials(cases)}, details, classes)
