"""The labels of a population of records, their census and their units."""

from collections import Counter
from collections.abc import Iterable, Sequence
from sys import intern

from msgspec.structs import force_setattr

from heldout.custody.populations.census import WHOLE_SCOPE, Census, ScopeCensus, census_key
from heldout.custody.populations.kinds import Classification
from heldout.ledger.encoding import Record
from heldout.scoring.kind_scoring import LeftOut
from heldout.scoring.units import Grouping, Merging, Sources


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
    return Census(
        len(cases), {WHOLE_SCOPE: scope}, dict(Counter(r.reason for r in labels.left_out))
    )


class RecordUnits:
    """Each record's unit, in the order of the labels. Groups that share a record are one."""

    def __init__(self, labels: RecordLabels) -> None:
        cases = labels.cases
        keys = [case.key for case in cases]
        repeated, units = find_repeated(keys), None
        if any(case.group for case in cases):
            units = [case.group or case.key for case in cases]
            if repeated:
                merging = join_records(((case.group, case.key) for case in cases), repeated)
                units = [*map(merging.find, units)]
        self._all = Grouping(units, keys if repeated else None)
        self.sources = Sources("group", len(set(units))) if units else Sources("case", 0)

    def group(self, indexes: Sequence[int]) -> Grouping:
        return Grouping(*(own and [*map(own.__getitem__, indexes)] for own in self._all))


def join_records(records: Iterable[tuple[str | None, str]], repeated: set[str]) -> Merging:
    """Join the groups that share a record's content. Each record is its group and its key."""
    merging = Merging()
    for group, key in records:
        if group and key in repeated:
            merging.join(key, group)
    return merging


def find_repeated(keys: Sequence[str]) -> set[str]:
    if len(set(keys)) == len(keys):
        return set()
    return {key for key, count in Counter(keys).items() if count > 1}
