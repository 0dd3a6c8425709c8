"""How records can be looked for in earlier sets whose columns are others."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import permutations
from typing import NamedTuple

from heldout.custody.reservations.column_layouts import LAYOUTS, Layout, unlike
from heldout.errors import BadInput, Refused, format_list
from heldout.kinds.records.record_files import Records
from heldout.ledger.state import State

_MOST_RENAMINGS = 24
Reading = tuple[tuple[str, str], ...]
"""Some of the records' columns, each with the name that an earlier set has for it."""


class Compared(NamedTuple):
    readings: list[Reading]
    """Enough to find every record that `measured` has."""
    guesses: list[Reading]
    """For the other sets. These can show an overlap, and never that there is none."""
    measured: tuple[str, ...]
    unmeasured: dict[str, Layout]

    def also_measuring(self, names: Collection[str]) -> "Compared":
        """Count as measured the sets whose sketches could be searched on all their columns."""
        gained = tuple(name for name in self.unmeasured if name in names)
        rest = {name: layout for name, layout in self.unmeasured.items() if name not in names}
        return self._replace(measured=self.measured + gained, unmeasured=rest)


def compared(state: State, records: Records) -> Compared:
    if unknown := [name for name in records.distinct_from if not state.get(LAYOUTS, name)]:
        message = f"--distinct-from {unknown[0]}: the ledger has no such set of records."
        raise BadInput("bad_value", message, f"Use one of: {format_list(state.all(LAYOUTS))}.")
    fields, readings, guesses = set(records.fields), set[Reading](), set[Reading]()
    measured, unmeasured = [], {}
    # The event has the fields that are left, and must name each set that has others.
    left = tuple(field for field in records.fields if field not in records.dropped)
    for name, layouts in unlike(state, left).items():
        # A record that has gained a column is still the record that an earlier set held.
        sure = [tuple(zip(own, own, strict=True)) for own in layouts if set(own) <= fields]
        renamed = [*renamings(layouts[0], fields)]
        is_each_tried = len(layouts[0]) == 1 and len(renamed) == len(fields)
        if sure or (is_each_tried and name not in records.distinct_from):
            readings.update(sure or renamed)
            measured.append(name)
        else:
            guesses.update(renamed)
            unmeasured[name] = layouts[0]
    if records.dropped:
        readings.add(tuple(zip(left, left, strict=True)))
    return Compared(sorted(readings), sorted(guesses - readings), tuple(measured), unmeasured)


def taken_on_trust(state: State, records: Records, due: Mapping[str, Layout]) -> tuple[str, ...]:
    """Refuses unless the user vouches for each. One name stands for all with the same columns."""
    vouched = {state.existing(LAYOUTS, name)[0] for name in records.distinct_from}
    for name, layout in due.items():
        if layout not in vouched:
            lost = sorted(set(layout) - set(records.fields))
            alike = [other for other in due if due[other] == layout]
            raise Refused(
                "fewer_fields",
                f"These records have nothing in the {'columns' if len(lost) > 1 else 'column'} "
                f"{format_list(lost)} of {format_list(alike)}, so an overlap cannot be measured.",
                "Put those columns back, under those names. If you know that the sets share no "
                f"record, give --distinct-from {name}.",
            )
    return tuple(due)


def renamings(layout: Layout, fields: set[str]) -> Iterator[Reading]:
    """Each way in which the new columns could be an earlier set's. If many, the one in order."""
    lost, new = sorted(set(layout) - fields), sorted(fields - set(layout))
    if 0 < len(lost) <= len(new):
        kept = [(name, name) for name in layout if name in fields]
        is_few = math.perm(len(new), len(lost)) <= _MOST_RENAMINGS
        for names in permutations(new, len(lost)) if is_few else [new[: len(lost)]]:
            yield (*kept, *zip(names, lost, strict=True))
