"""Comparing two versions of a source file, to find the functions and statements that changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from heldout.clones.clone import Clone
from heldout.clones.diffs import DiffHunk, compute_diff_hunks, pair_old_and_new_line_indexes
from heldout.curation.derivation.code_units import (
    ANONYMOUS_NAME,
    MODULE_LEVEL,
    FunctionOrStatementSpan,
    SourceFileOutline,
)
from heldout.curation.derivation.source_files import SourceFileBeforeAndAfter


class FunctionLocation(NamedTuple):
    path: str
    function: str
    line: int
    end_line: int


class BeforeAfterCodeLocations(NamedTuple):
    """The place of a code unit before and after a change. An added or deleted unit has one side."""

    old: FunctionLocation | None
    new: FunctionLocation | None


class SourceFileVersionComparison:
    """Two versions of a source file, with their code units paired up.

    Units are paired before they are compared, since a diff can align a new function with an old.
    """

    def __init__(self, clone: Clone, file: SourceFileBeforeAndAfter) -> None:
        self.old, self.new = old, new = SourceFileOutline(file.old), SourceFileOutline(file.new)
        self._hunks = compute_diff_hunks(clone, list(old.code.values()), list(new.code.values()))
        self._partners = _match_old_to_new_code_units(old, new, self._hunks)

    def list_changed_code_locations(self) -> list[BeforeAfterCodeLocations]:
        return [
            self._build_before_after_locations(old, new)
            for old, new in self._iter_old_and_new_code_units()
            if _get_code_unit_source_lines(self.old, old) != _get_code_unit_source_lines(self.new, new)
        ]

    def list_old_and_new_code_locations(self) -> list[BeforeAfterCodeLocations]:
        return [self._build_before_after_locations(old, new) for old, new in self._iter_old_and_new_code_units()]

    def locate_added_and_deleted_code(self) -> list[BeforeAfterCodeLocations]:
        """Pair each added or deleted unit with the place on the other side where it is missing."""
        found = []
        for hunk in self._hunks:
            for unit in _list_code_units_inside_hunk(self.new, hunk.new):
                if gap := _locate_where_code_is_missing(self.old, hunk.old.start, unit):
                    found.append(BeforeAfterCodeLocations(gap, _make_function_location(self.new, unit)))
            for unit in _list_code_units_inside_hunk(self.old, hunk.old):
                if gap := _locate_where_code_is_missing(self.new, hunk.new.start, unit):
                    found.append(BeforeAfterCodeLocations(_make_function_location(self.old, unit), gap))
        return found

    def _iter_old_and_new_code_units(
        self,
    ) -> Iterator[tuple[FunctionOrStatementSpan | None, FunctionOrStatementSpan | None]]:
        paired = set(self._partners.values())
        yield from ((unit, self._partners.get(unit)) for unit in self.old.units)
        yield from ((None, unit) for unit in self.new.units if unit not in paired)

    def _build_before_after_locations(
        self, old: FunctionOrStatementSpan | None, new: FunctionOrStatementSpan | None
    ) -> BeforeAfterCodeLocations:
        return BeforeAfterCodeLocations(
            old and _make_function_location(self.old, old), new and _make_function_location(self.new, new)
        )


def _match_old_to_new_code_units(
    old: SourceFileOutline, new: SourceFileOutline, changes: list[DiffHunk]
) -> dict[FunctionOrStatementSpan, FunctionOrStatementSpan]:
    """Match old code units to new ones by unique name, and then by the most lines in common."""
    new_names = _index_functions_by_unique_name(new)
    partners = {unit: new_names[key] for key, unit in _index_functions_by_unique_name(old).items() if key in new_names}
    shared = Counter(
        (old.owner[old.numbers[a]], new.owner[new.numbers[b]])
        for a, b in pair_old_and_new_line_indexes(changes, len(old.numbers))
        if a is not None and b is not None
    )
    taken = set(partners.values())
    for (before, after), _ in shared.most_common():
        is_alike = (before.name == MODULE_LEVEL) == (after.name == MODULE_LEVEL)
        if is_alike and before not in partners and after not in taken:
            partners[before] = after
            taken.add(after)
    return partners


def _index_functions_by_unique_name(outline: SourceFileOutline) -> dict[tuple[str, ...], FunctionOrStatementSpan]:
    named = defaultdict(list)
    for unit in outline.units:
        if unit.name not in (MODULE_LEVEL, ANONYMOUS_NAME):
            named[unit.name, *unit.within].append(unit)
    return {key: units[0] for key, units in named.items() if len(units) == 1}


def _get_code_unit_source_lines(outline: SourceFileOutline, unit: FunctionOrStatementSpan | None) -> list[bytes]:
    """Return a code unit's lines, or no lines if it has only closing brackets."""
    code = outline.units[unit] if unit else []
    return code if any(re.search(rb"[^\s)\]};]", line) for line in code) else []


def _list_code_units_inside_hunk(outline: SourceFileOutline, indexes: range) -> list[FunctionOrStatementSpan]:
    lines = Counter(outline.owner[outline.numbers[index]] for index in indexes)
    return [unit for unit, count in lines.items() if count == len(_get_code_unit_source_lines(outline, unit))]


def _locate_where_code_is_missing(
    outline: SourceFileOutline, index: int, unit: FunctionOrStatementSpan
) -> FunctionLocation | None:
    """Return the function around the place of a missing unit, or else the neighbouring line."""
    if not outline.numbers:
        return None
    line = outline.numbers[max(index - 1, 0)]
    holders = [u for u in outline.units if u.name != MODULE_LEVEL and u.line <= line < u.end_line]
    if index and holders:
        return _make_function_location(outline, max(holders, key=lambda holder: holder.line))
    runs_in_place = unit.name in (MODULE_LEVEL, ANONYMOUS_NAME)
    return FunctionLocation(outline.path, MODULE_LEVEL, line, line) if runs_in_place else None


def _make_function_location(outline: SourceFileOutline, unit: FunctionOrStatementSpan) -> FunctionLocation:
    return FunctionLocation(outline.path, unit.name, unit.line, unit.end_line)
