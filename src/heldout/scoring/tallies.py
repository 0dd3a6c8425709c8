"""What one metric is measured over: each case's hit or miss, and the unit that it is in."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from itertools import compress, repeat
from typing import Any, NamedTuple

from heldout.custody.plans.metrics import Metric
from heldout.custody.plans.terms import Rung
from heldout.custody.populations.census import Unit
from heldout.scoring.units import Grouping
from heldout.statistics.clusters import Sample, independent_sample


class Trials(NamedTuple):
    """Two arms' trials of a paired metric are in one order."""

    hits: Sequence[bool]
    distinct: dict[str, int]
    """How many inputs, repositories or groups they come from."""
    grouping: Grouping = Grouping()
    extra: Mapping[str, int] = {}
    """By repository, the misses that are no case."""
    applies: bool = True
    """False where the labels leave the metric nothing to measure."""
    unread: Set[int] = frozenset()
    """The indexes of those that went against the arm only since it could not read their file."""
    sources: Mapping[str, Sequence[str | None]] = {}
    """Where some are unread, each one's input and repository, to count `distinct` without them."""
    cases: Sequence[Hashable] = ()
    """Where there is no grouping, what tells each case from the others, in any arm."""
    flawless: Grouping = Grouping()
    """Where an arm's mistakes add to its cases, the grouping of a flawless arm's."""

    def leave_out(self, indexes: Set[int]) -> "Trials":
        if not indexes:
            return self
        kept = [at not in indexes for at in range(len(self.hits))]
        distinct = {name: len({*compress(own, kept)}) for name, own in self.sources.items()}
        grouping = Grouping(*(own and [*compress(own, kept)] for own in self.grouping))
        cases = [*compress(self.cases, kept)]
        return Trials([*compress(self.hits, kept)], distinct, grouping, self.extra, cases=cases)

    def count_by_unit(self, unit: Unit | None) -> tuple[Counter[Hashable], Counter[Hashable]]:
        """Return each unit's cases, and its hits."""
        units = self.grouping.of(unit) or self.cases or range(len(self.hits))
        sizes = Counter[Hashable](units)
        for repository, count in self.extra.items():
            if unit == "repository":
                sizes[repository] += count
            else:
                sizes.update((repository, number) for number in range(count))
        return sizes, Counter(compress(units, self.hits))

    def count_alike(self, unit: Unit | None) -> int:
        """Return what a `Sample` calls `alike`."""
        sets, extra = unit and self.grouping.sets, sum(self.extra.values())
        return extra + (sum(n * n for n in Counter(sets).values()) if sets else len(self.hits))

    def sample(self, unit: Unit | None) -> Sample:
        if not self.grouping.of(unit) and not (self.extra and unit == "repository"):
            return independent_sample(sum(self.hits), len(self.hits) + sum(self.extra.values()))
        sizes, hits = self.count_by_unit(unit)
        units = Counter(zip(sizes.values(), map(hits.get, sizes, repeat(0)), strict=True))
        due = Counter(self.flawless.of(unit) or ())
        frame = (due.total(), sum(size * size for size in due.values())) if due else None
        return Sample(units, self.count_alike(unit), frame)


class Tally(NamedTuple):
    counts: dict[str, int]
    trials: dict[Metric, Trials]
    details: Mapping[str, Any] = {}
    """Further fields of its figures."""
    classes: Mapping[str, "Tally"] = {}
    slices: Mapping[str, "Tally"] = {}
    rungs: Mapping[Rung, "Tally"] = {}
