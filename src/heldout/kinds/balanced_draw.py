"""Splitting groups of cases into parts, so that each part gets its share of every class."""

from collections import Counter
from collections.abc import Iterable

from heldout.client.manifest import make_opaque_id

CaseCountsByStratum = Counter[tuple[str, str]]
"""The number of cases in each stratum, which is a scope or slice, and a class."""


def assign_groups_to_balanced_splits(groups: dict[str, CaseCountsByStratum], parts: int, key: bytes) -> dict[str, int]:
    """Give each group, largest first, to the part with the fewest cases of its strata so far."""
    totals, sizes, part_of = CaseCountsByStratum(), [0] * parts, {}
    for counts in groups.values():
        totals.update(counts)
    loads = {stratum: [0] * parts for stratum in totals}
    for group in sorted(groups, key=lambda g: (-groups[g].total(), make_opaque_id(key, "draw", g))):
        strata = groups[group].items()
        # Most groups are one record. With one stratum, the loads rank the parts as shares do.
        shares: Iterable[float] = loads[next(iter(groups[group]))]
        if len(strata) > 1:
            by_stratum = ([load * n / totals[s] for load in loads[s]] for s, n in strata)
            shares = map(sum, zip(*by_stratum, strict=True))
        crowding = [*zip(shares, sizes, strict=True)]
        part_of[group] = part = crowding.index(min(crowding))
        for stratum, n in strata:
            loads[stratum][part] += n
            sizes[part] += n
    return part_of
