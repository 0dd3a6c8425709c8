"""The hits and misses that each metric is computed from, with the unit of each case."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from itertools import compress, repeat
from typing import Any, NamedTuple

from heldout.custody.plans.metrics import Metric
from heldout.custody.plans.terms import Rung
from heldout.custody.populations.census import Unit
from heldout.scoring.units import CaseGrouping
from heldout.statistics.clusters import ClusterSample, independent_sample


class MetricTrials(NamedTuple):
    """One metric's hit or miss on each case. For a paired metric, all arms share one order."""

    hits: Sequence[bool]
    distinct: dict[str, int]
    """How many inputs, repositories or groups the cases come from."""
    grouping: CaseGrouping = CaseGrouping()
    extra: Mapping[str, int] = {}
    """The number of misses that belong to no case, such as unmatched findings, by repository."""
    applies: bool = True
    """Whether the labels give the metric anything to measure."""
    unread: Set[int] = frozenset()
    """The indexes of the cases that count against the arm only because of an unread file."""
    sources: Mapping[str, Sequence[str | None]] = {}
    """Each case's input and repository, kept to recount `distinct` without the unread cases."""
    cases: Sequence[Hashable] = ()
    """An id for each case that is the same in every arm. It is used where cases are ungrouped."""
    flawless: CaseGrouping = CaseGrouping()
    """The grouping of a flawless arm's cases, where mistakes add cases, as for precision."""

    def leave_out_cases(self, indexes: Set[int]) -> "MetricTrials":
        if not indexes:
            return self
        kept = [index not in indexes for index in range(len(self.hits))]
        distinct = {name: len({*compress(column, kept)}) for name, column in self.sources.items()}
        grouping = CaseGrouping(*(column and [*compress(column, kept)] for column in self.grouping))
        cases = [*compress(self.cases, kept)]
        return MetricTrials(
            [*compress(self.hits, kept)], distinct, grouping, self.extra, cases=cases
        )

    def count_by_unit(self, unit: Unit | None) -> tuple[Counter[Hashable], Counter[Hashable]]:
        """Return the number of cases in each unit, and the number of hits in each."""
        units = self.grouping.get_unit_ids(unit) or self.cases or range(len(self.hits))
        sizes = Counter[Hashable](units)
        for repository, count in self.extra.items():
            if unit == "repository":
                sizes[repository] += count
            else:
                sizes.update((repository, number) for number in range(count))
        return sizes, Counter(compress(units, self.hits))

    def sum_squared_duplicate_sizes(self, unit: Unit | None) -> int:
        sets, extra = unit and self.grouping.sets, sum(self.extra.values())
        return extra + (sum(n * n for n in Counter(sets).values()) if sets else len(self.hits))

    def to_cluster_sample(self, unit: Unit | None) -> ClusterSample:
        if not self.grouping.get_unit_ids(unit) and not (self.extra and unit == "repository"):
            return independent_sample(sum(self.hits), len(self.hits) + sum(self.extra.values()))
        sizes, hits = self.count_by_unit(unit)
        units = Counter(zip(sizes.values(), map(hits.get, sizes, repeat(0)), strict=True))
        flawless = Counter(self.flawless.get_unit_ids(unit) or ())
        frame = (
            (flawless.total(), sum(size * size for size in flawless.values())) if flawless else None
        )
        return ClusterSample(units, self.sum_squared_duplicate_sizes(unit), frame)


class Tally(NamedTuple):
    counts: dict[str, int]
    trials: dict[Metric, MetricTrials]
    details: Mapping[str, Any] = {}
    """Further fields for the figures that this tally gives, such as a confusion matrix."""
    classes: Mapping[str, "Tally"] = {}
    slices: Mapping[str, "Tally"] = {}
    rungs: Mapping[Rung, "Tally"] = {}
