"""Checks that need a whole column: whether it is row numbers, or has ambiguous numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from heldout.errors import BadInput
from heldout.files.spelling import quote_value
from heldout.kinds.records.fingerprints import MISSING_VALUE_TEXTS, normalize_field_name

_UNTITLED_COLUMN_PATTERN = re.compile(r"|unnamed(?::_|\.\.)[0-9.]+|\.\.\.[0-9]+|_index_level_[0-9]+_")
"""The names that pandas, R, readr and Arrow give to a column that had no title."""
_ROW_INDEX_TITLE_PATTERN = re.compile(r"X(?:\.[0-9]+)?|index|level_0")
"""The titles that R's `read.csv` and pandas' `reset_index` give row numbers. People may too."""
_WHOLE_NUMBER_PATTERN = re.compile(r"([0-9]{1,12})(?:[.,]00?)?")
_EMPTY_CELL_VALUES = None, "", *MISSING_VALUE_TEXTS
_NUMBER_PATTERNS_BY_FORMAT = {
    "whole": r"[0-9]+",
    "either ,": r"[1-9][0-9]{0,2},[0-9]{3}",
    "either .": r"[1-9][0-9]{0,2}\.[0-9]{3}",
    "point": r"[0-9,' ]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]{1,3}(?:,[0-9]{3}){2,}",
    "comma": r"[0-9.' ]*,[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]{1,3}(?:\.[0-9]{3}){2,}",
}
"""The ways to write a number, tried in order. Only `point` and `comma` show the decimal mark."""
_ANY_NUMBER_FORMAT_PATTERN = re.compile(
    "[+-]?(?:" + "|".join(f"({form})" for form in _NUMBER_PATTERNS_BY_FORMAT.values()) + ")"
)
_NUMBER_FORMAT_NAMES = (None, *_NUMBER_PATTERNS_BY_FORMAT)


class NumericColumnChecker:
    """A checker that is given a file's rows in batches, and then judges each column."""

    def __init__(self, path: Path, place: str) -> None:
        self._path, self._place = path, place
        self.titles: set[str] = set()
        self.filled: set[str] = set()
        """The titles of the columns that have a value in some row."""
        self._row_count = 0
        self._indexes: dict[str, set[int] | None] = {}
        self._text_columns: set[str] = set()
        self._forms: dict[str, dict[str, int]] = defaultdict(dict)
        """For each column, the first row at which each number format occurs."""

    def add_rows_to_column_checks(self, rows: Sequence[int], contents: Sequence[dict[str, Any]]) -> None:
        self._row_count += len(contents)
        titles = set[str]().union(*contents)
        self.titles |= titles
        for title in titles - self._text_columns:
            cells = [content.get(title) for content in contents]
            if title not in self.filled and any(cell not in _EMPTY_CELL_VALUES for cell in cells):
                self.filled.add(title)
            if _ROW_INDEX_TITLE_PATTERN.fullmatch(title):
                self._track_possible_index_column(title, cells)
            self._note_column_number_formats(title, rows, cells)

    def find_row_number_columns(self) -> set[str]:
        """Return the columns of row numbers, which would reveal the labels of a sorted file."""
        found = {t for t in self.titles if _UNTITLED_COLUMN_PATTERN.fullmatch(normalize_field_name(t))}
        is_coordinate = "Y" in self.titles
        for title, seen in self._indexes.items():
            if not seen or len(seen) < self._row_count or (title == "X" and is_coordinate):
                continue
            if min(seen) > 1 or max(seen) - min(seen) >= self._row_count:
                raise BadInput(
                    "ambiguous_column",
                    f"{self._path}: the column {quote_value(title)} has a different "
                    "whole number in every row, like row numbers from R or pandas.",
                    "If it numbers the rows, remove it. If it is content, give it another name.",
                )
            found.add(title)
        return found

    def refuse_ambiguous_decimal_marks(self) -> None:
        """Refuse a number like 1,234. Misread as 1234 or 1.234, it would hide a reused record."""
        anywhere = {form for forms in self._forms.values() for form in forms}
        has_commas = "comma" in anywhere and "point" not in anywhere
        for title, forms in sorted(self._forms.items()):
            if "either ," in forms and ("point" in forms or not (has_commas or "comma" in forms)):
                raise self._make_decimal_mark_error(title, forms["either ,"], ",")
            # A program that writes 12.500 for twelve and a half does not write 13 for thirteen.
            is_odd = has_commas or "comma" in forms or {"whole", "padded"} <= forms.keys()
            if "either ." in forms and "point" not in forms and is_odd:
                raise self._make_decimal_mark_error(title, forms["either ."], ".")

    def _track_possible_index_column(self, title: str, cells: list[Any]) -> None:
        seen = self._indexes.setdefault(title, set())
        numbers = [int(match[1]) for cell in cells if (match := _WHOLE_NUMBER_PATTERN.fullmatch(str(cell)))]
        if seen is not None and len(numbers) == len(cells):
            seen.update(numbers)
        else:
            self._indexes[title] = None

    def _note_column_number_formats(self, title: str, rows: Sequence[int], cells: list[Any]) -> None:
        forms, texts = self._forms[title], [cell for cell in cells if type(cell) is str]
        if "point" in forms and "," not in "".join(texts):
            return
        filled = (text for text in dict.fromkeys(texts) if text not in MISSING_VALUE_TEXTS)
        found = {text: _ANY_NUMBER_FORMAT_PATTERN.fullmatch(text) for text in filled}
        if sum(not form for text, form in found.items() if text) > max(len(found) / 2, 3):
            self._text_columns.add(title)
            del self._forms[title]
            return
        for text, form in found.items():
            name = _NUMBER_FORMAT_NAMES[form.lastindex or 0] if form else None
            if name and name not in forms:
                forms[name] = rows[cells.index(text)]
            if name == "either ." and text.endswith("0"):
                forms.setdefault("padded", 0)

    def _make_decimal_mark_error(self, title: str, row: int, mark: str) -> BadInput:
        return BadInput(
            "ambiguous_number",
            f"{self._place} {row}: {quote_value(title)} has a number like 1{mark}234, "
            f'where "{mark}" may be a decimal mark or may separate thousands.',
            "Save the file with no thousands separator, and with a decimal point.",
        )
