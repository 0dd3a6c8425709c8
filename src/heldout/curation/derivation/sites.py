"""Comparing two versions of a source file, to find the functions and statements that changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from heldout.clones.clone import Clone
from heldout.clones.diffs import Hunk, align_lines, compute_hunks
from heldout.curation.derivation.code_units import (
    ANONYMOUS_NAME,
    MODULE_LEVEL,
    CodeUnit,
    FileOutline,
)
from heldout.curation.derivation.source_files import ChangedSource


class CodeSite(NamedTuple):
    path: str
    function: str
    line: int
    end_line: int


class SitePair(NamedTuple):
    """The place of a code unit before and after a change. An added or deleted unit has one side."""

    old: CodeSite | None
    new: CodeSite | None


class FileComparison:
    """Two versions of a source file, with their code units paired up.

    Units are paired before they are compared, since a diff can align a new function with an old.
    """

    def __init__(self, clone: Clone, file: ChangedSource) -> None:
        self.old, self.new = old, new = FileOutline(file.old), FileOutline(file.new)
        self._hunks = compute_hunks(clone, list(old.code.values()), list(new.code.values()))
        self._partners = _match_code_units(old, new, self._hunks)

    def list_changes(self) -> list[SitePair]:
        return [
            self._pair_sites(old, new)
            for old, new in self._pair_up_units()
            if _get_unit_code(self.old, old) != _get_unit_code(self.new, new)
        ]

    def list_unit_pairs(self) -> list[SitePair]:
        return [self._pair_sites(old, new) for old, new in self._pair_up_units()]

    def list_gaps(self) -> list[SitePair]:
        """Pair each added or deleted unit with the place on the other side where it is missing."""
        found = []
        for hunk in self._hunks:
            for unit in _list_covered_units(self.new, hunk.new):
                if gap := _locate_gap_site(self.old, hunk.old.start, unit):
                    found.append(SitePair(gap, _make_site(self.new, unit)))
            for unit in _list_covered_units(self.old, hunk.old):
                if gap := _locate_gap_site(self.new, hunk.new.start, unit):
                    found.append(SitePair(_make_site(self.old, unit), gap))
        return found

    def _pair_up_units(self) -> Iterator[tuple[CodeUnit | None, CodeUnit | None]]:
        paired = set(self._partners.values())
        yield from ((unit, self._partners.get(unit)) for unit in self.old.units)
        yield from ((None, unit) for unit in self.new.units if unit not in paired)

    def _pair_sites(self, old: CodeUnit | None, new: CodeUnit | None) -> SitePair:
        return SitePair(old and _make_site(self.old, old), new and _make_site(self.new, new))


def _match_code_units(
    old: FileOutline, new: FileOutline, changes: list[Hunk]
) -> dict[CodeUnit, CodeUnit]:
    """Match old code units to new ones by unique name, and then by the most lines in common."""
    new_names = _index_by_name(new)
    partners = {
        unit: new_names[key] for key, unit in _index_by_name(old).items() if key in new_names
    }
    shared = Counter(
        (old.owner[old.numbers[a]], new.owner[new.numbers[b]])
        for a, b in align_lines(changes, len(old.numbers))
        if a is not None and b is not None
    )
    taken = set(partners.values())
    for (before, after), _ in shared.most_common():
        is_alike = (before.name == MODULE_LEVEL) == (after.name == MODULE_LEVEL)
        if is_alike and before not in partners and after not in taken:
            partners[before] = after
            taken.add(after)
    return partners


def _index_by_name(outline: FileOutline) -> dict[tuple[str, ...], CodeUnit]:
    named = defaultdict(list)
    for unit in outline.units:
        if unit.name not in (MODULE_LEVEL, ANONYMOUS_NAME):
            named[unit.name, *unit.within].append(unit)
    return {key: units[0] for key, units in named.items() if len(units) == 1}


def _get_unit_code(outline: FileOutline, unit: CodeUnit | None) -> list[bytes]:
    """Return a code unit's lines, or no lines if it has only closing brackets."""
    code = outline.units[unit] if unit else []
    return code if any(re.search(rb"[^\s)\]};]", line) for line in code) else []


def _list_covered_units(outline: FileOutline, indexes: range) -> list[CodeUnit]:
    lines = Counter(outline.owner[outline.numbers[index]] for index in indexes)
    return [unit for unit, count in lines.items() if count == len(_get_unit_code(outline, unit))]


def _locate_gap_site(outline: FileOutline, index: int, unit: CodeUnit) -> CodeSite | None:
    """Return the function around the place of a missing unit, or else the neighbouring line."""
    if not outline.numbers:
        return None
    line = outline.numbers[max(index - 1, 0)]
    holders = [u for u in outline.units if u.name != MODULE_LEVEL and u.line <= line < u.end_line]
    if index and holders:
        return _make_site(outline, max(holders, key=lambda holder: holder.line))
    runs_in_place = unit.name in (MODULE_LEVEL, ANONYMOUS_NAME)
    return CodeSite(outline.path, MODULE_LEVEL, line, line) if runs_in_place else None


def _make_site(outline: FileOutline, unit: CodeUnit) -> CodeSite:
    return CodeSite(outline.path, unit.name, unit.line, unit.end_line)
