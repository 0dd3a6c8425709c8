"""Comparing two versions of a source file, to find the functions and statements that changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from heldout.clones.clone import Clone
from heldout.clones.diffs import Hunk, aligned, hunks
from heldout.curation.derivation.code_units import ANONYMOUS, MODULE, Outline, Unit
from heldout.curation.derivation.source_files import ChangedSource


class Site(NamedTuple):
    path: str
    function: str
    line: int
    end_line: int


class Pair(NamedTuple):
    """The place of a code unit before and after a change. An added or deleted unit has one side."""

    old: Site | None
    new: Site | None


class Comparison:
    """Two versions of a source file, with their code units paired up.

    Units are paired before they are compared, since a diff can align a new function with an old.
    """

    def __init__(self, clone: Clone, file: ChangedSource) -> None:
        self.old, self.new = old, new = Outline(file.old), Outline(file.new)
        self._hunks = hunks(clone, list(old.code.values()), list(new.code.values()))
        self._partners = _partners(old, new, self._hunks)

    def changed(self) -> list[Pair]:
        return [
            self._pair(old, new)
            for old, new in self._units()
            if _words(self.old, old) != _words(self.new, new)
        ]

    def pairs(self) -> list[Pair]:
        return [self._pair(old, new) for old, new in self._units()]

    def gaps(self) -> list[Pair]:
        """Pair each added or deleted unit with the place on the other side where it is missing."""
        found = []
        for hunk in self._hunks:
            for unit in _whole_units(self.new, hunk.new):
                if gap := _gap(self.old, hunk.old.start, unit):
                    found.append(Pair(gap, _site(self.new, unit)))
            for unit in _whole_units(self.old, hunk.old):
                if gap := _gap(self.new, hunk.new.start, unit):
                    found.append(Pair(_site(self.old, unit), gap))
        return found

    def _units(self) -> Iterator[tuple[Unit | None, Unit | None]]:
        paired = set(self._partners.values())
        yield from ((unit, self._partners.get(unit)) for unit in self.old.units)
        yield from ((None, unit) for unit in self.new.units if unit not in paired)

    def _pair(self, old: Unit | None, new: Unit | None) -> Pair:
        return Pair(old and _site(self.old, old), new and _site(self.new, new))


def _partners(old: Outline, new: Outline, changes: list[Hunk]) -> dict[Unit, Unit]:
    """Match old code units to new ones by unique name, and then by the most lines in common."""
    new_names = _by_name(new)
    partners = {unit: new_names[key] for key, unit in _by_name(old).items() if key in new_names}
    shared = Counter(
        (old.owner[old.numbers[a]], new.owner[new.numbers[b]])
        for a, b in aligned(changes, len(old.numbers))
        if a is not None and b is not None
    )
    taken = set(partners.values())
    for (before, after), _ in shared.most_common():
        is_alike = (before.name == MODULE) == (after.name == MODULE)
        if is_alike and before not in partners and after not in taken:
            partners[before] = after
            taken.add(after)
    return partners


def _by_name(outline: Outline) -> dict[tuple[str, ...], Unit]:
    named = defaultdict(list)
    for unit in outline.units:
        if unit.name not in (MODULE, ANONYMOUS):
            named[unit.name, *unit.within].append(unit)
    return {key: units[0] for key, units in named.items() if len(units) == 1}


def _words(outline: Outline, unit: Unit | None) -> list[bytes]:
    """Return a code unit's lines, or no lines if it has only closing brackets."""
    code = outline.units[unit] if unit else []
    return code if any(re.search(rb"[^\s)\]};]", line) for line in code) else []


def _whole_units(outline: Outline, indexes: range) -> list[Unit]:
    lines = Counter(outline.owner[outline.numbers[index]] for index in indexes)
    return [unit for unit, count in lines.items() if count == len(_words(outline, unit))]


def _gap(outline: Outline, index: int, unit: Unit) -> Site | None:
    """Return the function around the place of a missing unit, or else the neighbouring line."""
    if not outline.numbers:
        return None
    line = outline.numbers[max(index - 1, 0)]
    holders = [u for u in outline.units if u.name != MODULE and u.line <= line < u.end_line]
    if index and holders:
        return _site(outline, max(holders, key=lambda holder: holder.line))
    runs_in_place = unit.name in (MODULE, ANONYMOUS)
    return Site(outline.path, MODULE, line, line) if runs_in_place else None


def _site(outline: Outline, unit: Unit) -> Site:
    return Site(outline.path, unit.name, unit.line, unit.end_line)
