"""Dealing groups of cases into several parts, so that each gets its share of every class."""

from collections import Counter
from collections.abc import Iterable

from heldout.client.manifest import opaque_id

Cells = Counter[tuple[str, str]]


def drawn(groups: dict[str, Cells], count: int, key: bytes) -> dict[str, int]:
    """Largest first, each to the part that has least of its scopes and classes so far."""
    totals, sizes, part_of = Cells(), [0] * count, {}
    for own in groups.values():
        totals.update(own)
    loads = {cell: [0] * count for cell in totals}
    for group in sorted(groups, key=lambda g: (-groups[g].total(), opaque_id(key, "draw", g))):
        cells = groups[group].items()
        # One cell's share is in the order of its loads, and most records are a group of one.
        shares: Iterable[float] = loads[next(iter(groups[group]))]
        if len(cells) > 1:
            each = ([load * n / totals[cell] for load in loads[cell]] for cell, n in cells)
            shares = map(sum, zip(*each, strict=True))
        crowding = [*zip(shares, sizes, strict=True)]
        part_of[group] = part = crowding.index(min(crowding))
        for cell, n in cells:
            loads[cell][part] += n
            sizes[part] += n
    return part_of
