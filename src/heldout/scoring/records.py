"""A population of plain records: its labels, their census, and an arm's predictions on them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from sys import intern
from typing import Any

from msgspec import UNSET
from msgspec.structs import force_setattr

from heldout.custody.census import RECORDS, Census, Classification, Metric, ScopeCensus, census_key
from heldout.ledger.records import Record
from heldout.scoring.calibration import Stated, calibration_of, risk_coverage_of
from heldout.scoring.cases import LeftOut
from heldout.scoring.figures import CaseOutcome, Tallied, Tally, Trials
from heldout.scoring.observed import Predictions

ABSTAINED = "(abstained)"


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

    def __post_init__(self) -> None:
        # A decoder makes each of these anew, which is a third of the labels' memory.
        for field in ("label", "group", "slice"):
            if value := getattr(self, field):
                force_setattr(self, field, intern(value))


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


class _Answers:
    """An arm's answers in one slice. Each case is visited once, since there may be millions."""

    def __init__(self) -> None:
        self.said: dict[str, list[str | None]] = defaultdict(list)
        """By label, in the order of the cases."""
        self.groups_by_label: dict[str, set[str]] = defaultdict(set)
        self.groups_by_said: dict[str | None, set[str]] = defaultdict(set)
        self.stated = Stated([], [])


def tallied(kind: Classification, labels: RecordLabels, observed: Predictions) -> Tallied:
    predicted, given = observed.predicted, observed.probabilities or {}
    parts, outcomes = defaultdict[str, _Answers](_Answers), []
    for case in labels.cases:
        part, label, said = parts[case.slice or ""], case.label, predicted[case.id]
        said = said and intern(said)
        part.said[label].append(said)
        part.groups_by_label[label].add(group := case.group or case.key)
        part.groups_by_said[said].add(group)
        if (probability := given.get(case.id)) is not None:
            (part.stated.right if said == label else part.stated.wrong).append(probability)
        outcome, within = _outcome(label, said), case.slice or UNSET
        outcomes.append(
            CaseOutcome(case.name, RECORDS, label, outcome, prediction=said or UNSET, slice=within)
        )
    outcomes.sort(key=attrgetter("case"))
    slices = {name: _tally(kind, [parts[name]]) for name in sorted(parts) if name}
    whole = _tally(kind, [*parts.values()])._replace(slices=slices)
    return Tallied({RECORDS: whole}, Tally(whole.counts, whole.trials), outcomes)


def _outcome(label: str, said: str | None) -> str:
    return "abstained" if said is None else "correct" if said == label else "wrong"


def _tally(kind: Classification, parts: Sequence[_Answers]) -> Tally:
    """An abstention is a miss for accuracy and recall, and is in no precision."""
    said = defaultdict[str, list[str | None]](list)
    for part in parts:
        for label, answers in part.said.items():
            said[label] += answers
    called = Counter(chain.from_iterable(said.values()))
    classes, confusion, hits = {}, {}, list[bool]()
    for name in (name for name in kind.classes if name in said or name in called):
        own = [each == name for each in said[name]]
        hits += own
        precise = [True] * sum(own) + [False] * (called[name] - sum(own))
        trials: dict[Metric, Trials] = {
            "precision": Trials(precise, _groups(p.groups_by_said.get(name, ()) for p in parts)),
            "recall": Trials(
                own, _groups(p.groups_by_label.get(name, ()) for p in parts), applies=bool(own)
            ),
        }
        row = Counter(said[name])
        classes[name] = Tally(_counts(own, row[None]), trials)
        confusion[name] = {other or ABSTAINED: count for other, count in row.items()}
    details: dict[str, Any] = {"confusion": confusion}
    stated = Stated(*(sorted(chain(*own)) for own in zip(*(p.stated for p in parts), strict=True)))
    if any(stated):
        details["calibration"] = calibration_of(stated)
        details["risk_coverage"] = risk_coverage_of(stated, len(hits))
    groups = _groups(own for part in parts for own in part.groups_by_label.values())
    return Tally(_counts(hits, called[None]), {"accuracy": Trials(hits, groups)}, details, classes)


def _counts(hits: list[bool], abstained: int) -> dict[str, int]:
    correct = sum(hits)
    return {"correct": correct, "wrong": len(hits) - correct - abstained, "abstained": abstained}


def _groups(each: Iterable[Iterable[str]]) -> dict[str, int]:
    return {"groups": len(set[str]().union(*each))}
