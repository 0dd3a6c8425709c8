"""The hits and misses that each metric is computed from, with the unit of each case."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from itertools import compress, repeat
from typing import Any, NamedTuple

from heldout.custody.plans.metrics import Metric
from heldout.custody.plans.terms import Rung
from heldout.custody.populations.census import IndependenceUnit
from heldout.scoring.units import CaseClusterAssignments
from heldout.statistics.clusters import ClusteredHitMissSample, make_independent_case_sample


class MetricHitsPerCase(NamedTuple):
    """One metric's hit or miss on each case. For a paired metric, all arms share one order."""

    hits: Sequence[bool]
    distinct: dict[str, int]
    """How many inputs, repositories or groups the cases come from."""
    grouping: CaseClusterAssignments = CaseClusterAssignments()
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
    flawless: CaseClusterAssignments = CaseClusterAssignments()
    """The grouping of a flawless arm's cases, where mistakes add cases, as for precision."""

    def copy_trials_without_cases(self, indexes: Set[int]) -> "MetricHitsPerCase":
        if not indexes:
            return self
        kept = [index not in indexes for index in range(len(self.hits))]
        distinct = {name: len({*compress(column, kept)}) for name, column in self.sources.items()}
        grouping = CaseClusterAssignments(*(column and [*compress(column, kept)] for column in self.grouping))
        cases = [*compress(self.cases, kept)]
        return MetricHitsPerCase([*compress(self.hits, kept)], distinct, grouping, self.extra, cases=cases)

    def count_cases_and_hits_per_cluster(
        self, unit: IndependenceUnit | None
    ) -> tuple[Counter[Hashable], Counter[Hashable]]:
        """Return the number of cases in each unit, and the number of hits in each."""
        units = self.grouping.get_cluster_id_per_case(unit) or self.cases or range(len(self.hits))
        sizes = Counter[Hashable](units)
        for repository, count in self.extra.items():
            if unit == "repository":
                sizes[repository] += count
            else:
                sizes.update((repository, number) for number in range(count))
        return sizes, Counter(compress(units, self.hits))

    def sum_squared_duplicate_sizes(self, unit: IndependenceUnit | None) -> int:
        sets, extra = unit and self.grouping.sets, sum(self.extra.values())
        return extra + (sum(n * n for n in Counter(sets).values()) if sets else len(self.hits))

    def group_hits_into_cluster_sample(self, unit: IndependenceUnit | None) -> ClusteredHitMissSample:
        if not self.grouping.get_cluster_id_per_case(unit) and not (self.extra and unit == "repository"):
            return make_independent_case_sample(sum(self.hits), len(self.hits) + sum(self.extra.values()))
        sizes, hits = self.count_cases_and_hits_per_cluster(unit)
        units = Counter(zip(sizes.values(), map(hits.get, sizes, repeat(0)), strict=True))
        flawless = Counter(self.flawless.get_cluster_id_per_case(unit) or ())
        frame = (flawless.total(), sum(size * size for size in flawless.values())) if flawless else None
        return ClusteredHitMissSample(units, self.sum_squared_duplicate_sizes(unit), frame)


class StratumHitMissTally(NamedTuple):
    counts: dict[str, int]
    trials: dict[Metric, MetricHitsPerCase]
    details: Mapping[str, Any] = {}
    """Further fields for the figures that this tally gives, such as a confusion matrix."""
    classes: Mapping[str, "StratumHitMissTally"] = {}
    slices: Mapping[str, "StratumHitMissTally"] = {}
    rungs: Mapping[Rung, "StratumHitMissTally"] = {}
