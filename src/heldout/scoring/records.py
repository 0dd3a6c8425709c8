"""A population of plain records: its labels, their census, and an arm's predictions on them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from msgspec import UNSET, Struct

from heldout.custody.census import RECORDS, Census, Classification, ScopeCensus, census_key
from heldout.ledger.records import Record
from heldout.scoring.calibration import Stated, calibration_of, risk_coverage_of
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
    cases, given = labels.cases, observed.probabilities or {}
    answers = [
        _Answer(c.label, observed.predicted[c.id], c.group or c.key, given.get(c.id)) for c in cases
    ]
    in_slice = defaultdict(list)
    for case, answer in zip(cases, answers, strict=True):
        if case.slice:
            in_slice[case.slice].append(answer)
    slices = {name: _tally(kind, in_slice[name]) for name in sorted(in_slice)}
    whole = _tally(kind, answers)._replace(slices=slices)
    outcomes = [
        CaseOutcome(
            case.name,
            RECORDS,
            case.label,
            _outcome(case.label, answer.said),
            prediction=UNSET if answer.said is None else answer.said,
            slice=case.slice or UNSET,
        )
        for case, answer in zip(cases, answers, strict=True)
    ]
    outcomes.sort(key=attrgetter("case"))
    return Tallied({RECORDS: whole}, Tally(whole.counts, whole.trials), outcomes)


class _Answer(Struct, gc=False):
    label: str
    said: str | None
    group: str
    probability: int | None


def _outcome(label: str, said: str | None) -> str:
    return "abstained" if said is None else "correct" if said == label else "wrong"


def _tally(kind: Classification, answers: Sequence[_Answer]) -> Tally:
    """An abstention is a miss for accuracy and recall, and is in no precision."""
    truly, called = defaultdict(list), defaultdict(list)
    for answer in answers:
        truly[answer.label].append(answer)
        called[answer.said].append(answer)
    classes, confusion, counts = {}, {}, dict.fromkeys(_OUTCOMES, 0)
    for name in (name for name in kind.classes if truly[name] or called[name]):
        said, own = Counter([answer.said for answer in truly[name]]), dict.fromkeys(_OUTCOMES, 0)
        for other, count in said.items():
            own[_outcome(name, other)] += count
            counts[_outcome(name, other)] += count
        rates = _trials(called[name]), _trials(truly[name], bool(truly[name]))
        classes[name] = Tally(own, {"precision": rates[0], "recall": rates[1]})
        confusion[name] = {other or ABSTAINED: count for other, count in said.items()}
    details: dict[str, Any] = {"confusion": confusion}
    right, wrong = list[int](), list[int]()
    for answer in answers:
        if answer.probability is not None:
            (right if answer.said == answer.label else wrong).append(answer.probability)
    if right or wrong:
        stated = Stated(sorted(right), sorted(wrong))
        details["calibration"] = calibration_of(stated)
        details["risk_coverage"] = risk_coverage_of(stated, len(answers))
    return Tally(counts, {"accuracy": _trials(answers)}, details, classes)


def _trials(answers: Sequence[_Answer], applies: bool = True) -> Trials:
    groups = {"groups": len({answer.group for answer in answers})}
    return Trials([answer.said == answer.label for answer in answers], groups, applies=applies)
