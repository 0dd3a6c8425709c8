"""What only a whole column can show: that it is row numbers, or that its numbers are ambiguous."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from heldout.errors import BadInput
from heldout.files.spelling import quoted
from heldout.kinds.records.fingerprints import GAPS, field_name

_UNTITLED = re.compile(r"|unnamed(?::_|\.\.)[0-9.]+|\.\.\.[0-9]+|_index_level_[0-9]+_")
"""As pandas, R, readr and Arrow name a column that had no title."""
_MAY_COUNT = re.compile(r"X(?:\.[0-9]+)?|index|level_0")
"""As R's `read.csv` and pandas' `reset_index` name row numbers. People use these names too."""
_WHOLE = re.compile(r"([0-9]{1,12})(?:[.,]00?)?")
_NO_VALUE = None, "", *GAPS
_FORMS = {
    "whole": r"[0-9]+",
    "either ,": r"[1-9][0-9]{0,2},[0-9]{3}",
    "either .": r"[1-9][0-9]{0,2}\.[0-9]{3}",
    "point": r"[0-9,' ]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]{1,3}(?:,[0-9]{3}){2,}",
    "comma": r"[0-9.' ]*,[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]{1,3}(?:\.[0-9]{3}){2,}",
}
"""The first that fits. `point` and `comma` show which mark is the decimal one."""
_FORM = re.compile("[+-]?(?:" + "|".join(f"({form})" for form in _FORMS.values()) + ")")
_NAMES = (None, *_FORMS)


class Columns:
    """Is shown a file's contents, some rows at a time, and then judges its columns."""

    def __init__(self, path: Path, place: str) -> None:
        self._path, self._place = path, place
        self.titles: set[str] = set()
        self.filled: set[str] = set()
        """The titles with a value in some row."""
        self._rows = 0
        self._counters: dict[str, set[int] | None] = {}
        self._texts: set[str] = set()
        self._forms: dict[str, dict[str, int]] = defaultdict(dict)
        """By column, each form of number that it has, and the first row with it."""

    def see(self, numbers: Sequence[int], contents: Sequence[dict[str, Any]]) -> None:
        self._rows += len(contents)
        titles = set[str]().union(*contents)
        self.titles |= titles
        for title in titles - self._texts:
            cells = [content.get(title) for content in contents]
            if title not in self.filled and any(cell not in _NO_VALUE for cell in cells):
                self.filled.add(title)
            if _MAY_COUNT.fullmatch(title):
                self._count(title, cells)
            self._note_forms(title, numbers, cells)

    def row_numbers(self) -> set[str]:
        """They are no content: in a file that is sorted by label, they would tell the label."""
        found = {title for title in self.titles if _UNTITLED.fullmatch(field_name(title))}
        is_coordinate = "Y" in self.titles
        for title, seen in self._counters.items():
            if not seen or len(seen) < self._rows or (title == "X" and is_coordinate):
                continue
            if min(seen) > 1 or max(seen) - min(seen) >= self._rows:
                raise BadInput(
                    "ambiguous_column",
                    f"{self._path}: the column {quoted(title)} has another "
                    "whole number in every row, as row numbers from R or pandas do.",
                    "Remove it if it is those. If it is content, give it another name.",
                )
            found.add(title)
        return found

    def require_plain_numbers(self) -> None:
        """1,234 is 1234 or 1.234, and the wrong one would hide that a record has come back."""
        anywhere = {form for forms in self._forms.values() for form in forms}
        has_commas = "comma" in anywhere and "point" not in anywhere
        for title, forms in sorted(self._forms.items()):
            if "either ," in forms and ("point" in forms or not (has_commas or "comma" in forms)):
                raise self._ambiguous(title, forms["either ,"], ",")
            # A program that writes 12.500 for twelve and a half does not write 13 for thirteen.
            is_odd = has_commas or "comma" in forms or {"whole", "padded"} <= forms.keys()
            if "either ." in forms and "point" not in forms and is_odd:
                raise self._ambiguous(title, forms["either ."], ".")

    def _count(self, title: str, cells: list[Any]) -> None:
        seen, found = (
            self._counters.setdefault(title, set()),
            map(_WHOLE.fullmatch, map(str, cells)),
        )
        numbers = [int(number[1]) for number in found if number]
        if seen is not None and len(numbers) == len(cells):
            seen.update(numbers)
        else:
            self._counters[title] = None

    def _note_forms(self, title: str, numbers: Sequence[int], cells: list[Any]) -> None:
        forms, texts = self._forms[title], [cell for cell in cells if type(cell) is str]
        if "point" in forms and "," not in "".join(texts):
            return
        found = {text: _FORM.fullmatch(text) for text in dict.fromkeys(texts) if text not in GAPS}
        if sum(not form for text, form in found.items() if text) > max(len(found) / 2, 3):
            self._texts.add(title)
            del self._forms[title]
            return
        for text, form in found.items():
            name = _NAMES[form.lastindex or 0] if form else None
            if name and name not in forms:
                forms[name] = numbers[cells.index(text)]
            if name == "either ." and text.endswith("0"):
                forms.setdefault("padded", 0)

    def _ambiguous(self, title: str, row: int, mark: str) -> BadInput:
        return BadInput(
            "ambiguous_number",
            f"{self._place} {row}: {quoted(title)} has a number like 1{mark}234, "
            f'where "{mark}" may be a decimal mark or may separate thousands.',
            "Save the file with no thousands separator, and with a decimal point.",
        )
