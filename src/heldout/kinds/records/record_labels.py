"""The labels of a population of records, their census and their units."""

from collections import Counter
from collections.abc import Sequence
from sys import intern

from msgspec.structs import force_setattr

from heldout.custody.populations.census import (
    WHOLE_POPULATION_SCOPE_NAME,
    Census,
    ScopeCaseCounts,
    encode_class_or_slice_name,
)
from heldout.custody.populations.kinds import ClassificationPopulationKind
from heldout.ledger.encoding import Record
from heldout.scoring.kind_scoring import ExcludedCaseWithReason
from heldout.scoring.units import CaseClusterAssignments, IndependenceUnitAndCount, UnionFind


class LabelledClassificationCase(Record, frozen=True, gc=False):
    id: str
    name: str
    """The id that the user gave the record."""
    label: str
    key: str
    """The record's reservation key."""
    group: str | None = None
    """The opaque id of the record's group."""
    slice: str | None = None

    def __post_init__(self) -> None:
        # Without interning, these strings take a third of the labels' memory.
        for field in ("label", "group", "slice"):
            if value := getattr(self, field):
                force_setattr(self, field, intern(value))


class LabelledRecordSet(Record, frozen=True):
    cases: tuple[LabelledClassificationCase, ...]
    left_out: tuple[ExcludedCaseWithReason, ...]


def count_records_by_class_and_slice(labels: LabelledRecordSet, kind: ClassificationPopulationKind) -> Census:
    cases = labels.cases
    # A label outside the kind's classes must show, so that the reviewer's check fails on it.
    classes = Counter(dict.fromkeys(kind.classes, 0)) + Counter(case.label for case in cases)
    remarks = {
        "repeated": len(cases) - len({case.key for case in cases}),
        "undeclared": len(classes.keys() - set(kind.classes)),
    }
    slices = Counter(case.slice for case in cases if case.slice)
    scope = ScopeCaseCounts(
        {encode_class_or_slice_name(name): count for name, count in classes.items()},
        {"accuracy": len(cases)},
        {remark: count for remark, count in remarks.items() if count},
        {encode_class_or_slice_name(name): count for name, count in slices.items()} or None,
    )
    return Census(len(cases), {WHOLE_POPULATION_SCOPE_NAME: scope}, dict(Counter(r.reason for r in labels.left_out)))


class IndependentUnitsOfRecords:
    """The independent unit that each record belongs to, in the order of the labels."""

    def __init__(self, labels: LabelledRecordSet) -> None:
        groups, keys = [case.group for case in labels.cases], [case.key for case in labels.cases]
        repeated = find_repeated_record_hashes(keys)
        units = assign_independent_unit_ids(groups, keys, repeated) if any(groups) else None
        self._all = CaseClusterAssignments(units, keys if repeated else None)
        self.sources = (
            IndependenceUnitAndCount("group", len(set(units))) if units else IndependenceUnitAndCount("case", 0)
        )

    def select_unit_grouping_for_cases(self, indexes: Sequence[int]) -> CaseClusterAssignments:
        return CaseClusterAssignments(*(ids and [*map(ids.__getitem__, indexes)] for ids in self._all))


def assign_independent_unit_ids(groups: Sequence[str | None], keys: list[str], repeated: set[str]) -> list[str]:
    """Return each record's group, or else its key. Groups that share a record become one unit."""
    units, joined = [group or key for group, key in zip(groups, keys, strict=True)], UnionFind()
    for group, key in zip(groups, keys, strict=True):
        if group and key in repeated:
            joined.merge_disjoint_sets(key, group)
    return [*map(joined.find_disjoint_set_root, units)] if repeated else units


def find_repeated_record_hashes(keys: Sequence[str]) -> set[str]:
    if len(set(keys)) == len(keys):
        return set()
    return {key for key, count in Counter(keys).items() if count > 1}
