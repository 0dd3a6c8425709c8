"""Whether the quotes in a table enclose its values, or are part of them.

In plain TSV a quote is text. pandas, R and spreadsheets use quotes in TSV as they do in CSV. The
wrong reading changes values, or folds rows into one cell, where an arm would see their labels.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from heldout.errors import BadInput

CsvQuotingStyle = Literal["doubled", "backslash", "plain"]
"""How a quote in a value is written: twice as in CSV, as R's `write.table` does, or as it is."""

_QUOTED_CELL_PATTERN = re.compile(r' *"(?:[^"]|"")*+"')
_MIN_EXAMPLE_VALUES, _MAX_EXAMPLE_VALUES = 20, 5000


def split_csv_lines_into_cells(lines: Iterable[str], separator: str, quoting: CsvQuotingStyle) -> Iterator[list[str]]:
    """Yield the cells of each row. Raise csv.Error where the quotes do not fit `quoting`."""
    if quoting == "plain":
        return csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)
    if quoting == "backslash":
        # R does not escape the backslash itself, so the csv module's `escapechar` would lose it.
        lines = (line.replace('\\"', '""') for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


@dataclass(frozen=True)
class CsvHeaderLayout:
    """What the header says about a table. Columns are given by their positions."""

    path: Path
    separator: str
    header: str
    """The header's line, as it was written."""
    header_line: int
    width: int
    required: Sequence[int]
    named: set[int]
    """The columns that heldout interprets, such as an id or a path."""
    content: set[int]
    """The columns whose text is kept as it is, and may well start and end with a quote."""

    def split_line_ignoring_quotes(self, line: str) -> list[str]:
        """Return the cells of a line, with every quote taken as text."""
        return line.rstrip("\r\n").split(self.separator)

    @property
    def has_quoted_header(self) -> bool:
        return any(map(_QUOTED_CELL_PATTERN.fullmatch, self.split_line_ignoring_quotes(self.header)))

    @property
    def has_space_after_separator(self) -> bool:
        return f"{self.separator} " in self.header

    def make_ambiguous_quotes_error(self, line: int, cause: str, advice: str) -> BadInput:
        return BadInput("ambiguous_quotes", f"{self.path}, line {line}: {cause}", advice)


class _QuotedCsvRow(NamedTuple):
    """A table's row, parsed on the assumption that quotes enclose values."""

    number: int
    """The number of the row's first line in the file."""
    lines: list[str]
    cells: list[str]


class _ColumnCharacterProfile:
    """The kinds of character that all of a column's values have, and that any of them has."""

    def __init__(self, examples: set[str]) -> None:
        kinds = [*map(_classify_characters, examples)]
        # A few values may all have a digit by chance.
        self._always = set.intersection(*kinds) if len(kinds) >= _MIN_EXAMPLE_VALUES else set()
        self._ever = set[str]().union(*kinds)

    def cell_fits_character_profile(self, cell: str) -> bool:
        return self._always <= _classify_characters(cell) <= self._ever


class _BadCsvQuotesError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def detect_csv_quoting_style(body: Callable[[], Iterator[str]], layout: CsvHeaderLayout) -> CsvQuotingStyle:
    """Return the quoting style that a table uses, or refuse a table that leaves it in doubt.

    Each call of `body` gives the lines below the header.
    """
    may_be_plain = layout.separator == "\t" and not layout.has_quoted_header
    try:
        evidence = _CsvQuotingEvidence(layout, _read_quoted_csv_rows(body(), layout))
    except _BadCsvQuotesError as error:
        if may_be_plain:
            _require_plain_tsv(body(), layout, error.line)
            return "plain"
        # Any other table is refused when its reader comes to the bad row.
        is_from_r = layout.has_quoted_header and any('\\"' in line for line in body())
        return "backslash" if is_from_r and _uses_backslash_escaped_quotes(body(), layout) else "doubled"
    if stray := evidence.find_row_with_stray_quote(_read_quoted_csv_rows(body(), layout)):
        if may_be_plain and not evidence.shows_quoting and evidence.fits_plain:
            return "plain"
        raise _make_stray_quote_error(stray, layout)
    if not may_be_plain or evidence.needs_quotes:
        return "doubled"
    if evidence.shows_plain and not evidence.shows_quoting:
        return "plain"
    if evidence.quoted_content_line and evidence.shows_plain == evidence.shows_quoting:
        raise layout.make_ambiguous_quotes_error(
            evidence.quoted_content_line,
            "a value is in quotes, and the file does not show whether they are part of it.",
            "If they are not, put quotes around the titles in the header too. If they are, save "
            "the table as CSV or JSON Lines.",
        )
    return "doubled"


class _CsvQuotingEvidence:
    """The evidence in a table's rows of whether the program that wrote it quotes its values."""

    def __init__(self, layout: CsvHeaderLayout, rows: Iterable[_QuotedCsvRow]) -> None:
        self._layout = layout
        self.shows_quoting = False
        """Whether a value has doubled quotes inside quotes, or one such as an id is in quotes."""
        self.shows_plain = False
        """Whether an unquoted value has a quote, which no program that quotes would write."""
        self.needs_quotes = False
        """Whether a value in quotes holds the separator or a line break."""
        self.quoted_content_line = 0
        """The first line on which a content column's value is in quotes, or 0."""
        self.fits_plain = True
        """Whether each line that needs quotes would have the header's width without them."""
        self._only_rows_are_folded = True
        """Whether, wherever a value spans lines, each line could be a row."""
        self._has_long_or_narrow_rows = False
        self._examples = {column: set[str]() for column in layout.required}
        for row in rows:
            for column, examples in self._examples.items():
                if len(examples) < _MAX_EXAMPLE_VALUES and column < len(row.cells):
                    examples.add(row.cells[column].strip())
            if '"' in row.lines[0]:
                self._note_row_quoting_evidence(row)
        self._profiles = {c: _ColumnCharacterProfile(values) for c, values in self._examples.items()}

    def _note_row_quoting_evidence(self, row: _QuotedCsvRow) -> None:
        layout, written = self._layout, self._layout.split_line_ignoring_quotes(row.lines[0])
        if len(row.lines) > 1 or len(written) != len(row.cells):
            self.needs_quotes = True
            self._has_long_or_narrow_rows |= len(row.lines) > 1 or len(row.cells) < layout.width
            if not (self.fits_plain or (self._only_rows_are_folded and len(row.lines) > 1)):
                return
            for cells in map(layout.split_line_ignoring_quotes, _drop_blank_lines(row.lines)):
                self.fits_plain &= len(cells) == layout.width
                if len(row.lines) > 1:
                    self._only_rows_are_folded &= self._could_cells_form_a_table_row(cells)
            return
        if layout.separator != "\t":
            return
        for column, (text, value) in enumerate(zip(written, row.cells, strict=True)):
            if '"' not in text:
                continue
            if not text.lstrip(" ").startswith('"'):
                self.shows_plain = True
                continue
            if '"' in value or column in layout.named:
                self.shows_quoting = True
            if column in layout.content:
                self.quoted_content_line = self.quoted_content_line or row.number

    def find_row_with_stray_quote(self, rows: Iterable[_QuotedCsvRow]) -> _QuotedCsvRow | None:
        if not self._has_long_or_narrow_rows:
            return None
        return next(filter(self._has_stray_quote, (r for r in rows if '"' in r.lines[0])), None)

    def _has_stray_quote(self, row: _QuotedCsvRow) -> bool:
        """Return whether a row's quotes seem to enclose other rows, or other columns."""
        layout, written = self._layout, self._layout.split_line_ignoring_quotes(row.lines[0])
        if any(map(_QUOTED_CELL_PATTERN.fullmatch, _pick_cells_by_column_index(written, layout.required))):
            # Whoever put quotes around the id or the label meant the other quotes too.
            return False
        if len(row.lines) == 1:
            if not len(row.cells) < len(written) == layout.width:
                return False
            # A CSV that was typed by hand may leave out the empty cells at the end of a row.
            picks = (_pick_cells_by_column_index(cells, layout.required) for cells in (written, row.cells))
            is_shifted = any(a.strip() != b.strip() for a, b in zip(*picks, strict=True))
            return is_shifted or layout.separator == "\t"
        lines = _drop_blank_lines(row.lines)
        like_rows = [*map(self._line_resembles_table_row, lines)]
        is_mostly_rows = like_rows[0] and sum(like_rows) >= max(2, len(lines) / 2)
        return is_mostly_rows or (len(lines) > 1 and self._only_rows_are_folded)

    def _could_cells_form_a_table_row(self, cells: list[str]) -> bool:
        layout, required = self._layout, _pick_cells_by_column_index(cells, self._layout.required)
        is_prose = not layout.has_space_after_separator and any(cell.startswith(" ") for cell in required)
        return len(cells) >= layout.width and bool(required[0].strip()) and not is_prose

    def _line_resembles_table_row(self, line: str) -> bool:
        """Return whether a line has an id and a label like those of the table's rows."""
        layout, cells = self._layout, self._layout.split_line_ignoring_quotes(line)
        if layout.has_space_after_separator:
            cells = [cell.strip() for cell in cells]
        if len(cells) <= max(1, *layout.required) or not cells[layout.required[0]].strip():
            return False
        if not all(profile.cell_fits_character_profile(cells[column]) for column, profile in self._profiles.items()):
            return False
        last = layout.required[-1]
        is_wide_enough = len(layout.required) > 1 and len(cells) >= layout.width
        return is_wide_enough or cells[last] in self._examples[last]


def _read_quoted_csv_rows(lines: Iterable[str], layout: CsvHeaderLayout) -> Iterator[_QuotedCsvRow]:
    taken: list[str] = []

    def take() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    number = layout.header_line + 1
    try:
        for cells in split_csv_lines_into_cells(take(), layout.separator, "doubled"):
            yield _QuotedCsvRow(number, taken, cells)
            number, taken = number + len(taken), []
    except csv.Error:
        raise _BadCsvQuotesError(number) from None


def _uses_backslash_escaped_quotes(lines: Iterable[str], layout: CsvHeaderLayout) -> bool:
    """Return whether every row is as R writes it: whole, and with any line break inside quotes."""
    try:
        rows = split_csv_lines_into_cells(lines, layout.separator, "backslash")
        return all(len(cells) >= layout.width for cells in rows if cells)
    except csv.Error:
        return False


def _require_plain_tsv(lines: Iterable[str], layout: CsvHeaderLayout, bad_line: int) -> None:
    """Refuse a quoted table that is damaged or cut short, which would pass for a plain one."""
    for number, line in enumerate(lines, layout.header_line + 1):
        cells = layout.split_line_ignoring_quotes(line)
        if line.strip() and len(cells) < min(layout.width, max(2, max(layout.required) + 1)):
            sign = f"line {number} is not a whole row"
        elif any(_QUOTED_CELL_PATTERN.fullmatch(c.rstrip()) for c in _pick_cells_by_column_index(cells, layout.named)):
            sign = f"line {number} has quotes around a value"
        else:
            continue
        raise layout.make_ambiguous_quotes_error(
            bad_line,
            f"a quote does not close at the end of its value, and {sign}, so this is not plain TSV either.",
            "Either put quotes around each value that has a quote and double those inside it, or "
            "write each row on one line with no quotes around its values.",
        )


def _make_stray_quote_error(row: _QuotedCsvRow, layout: CsvHeaderLayout) -> BadInput:
    if len(row.lines) > 1:
        last = row.number + len(row.lines) - 1
        cause = f"a quote opens here and closes on line {last}, around lines that look like rows."
    else:
        cause = "its quotes enclose a separator, which leaves the row with too few cells."
    return layout.make_ambiguous_quotes_error(
        row.number,
        cause,
        'If the quotes are text, double each and put quotes around its value: """like this". '
        "If they enclose one value, put quotes around every value of this row.",
    )


def _pick_cells_by_column_index(cells: Sequence[str], columns: Iterable[int]) -> list[str]:
    return [cells[column] if column < len(cells) else "" for column in columns]


def _drop_blank_lines(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if line.strip()]


def _classify_characters(text: str) -> set[str]:
    """Return the set of characters in a text, with any letter as "a" and any digit as "0"."""
    return {"a" if char.isalpha() else "0" if char.isdigit() else char for char in set(text)}
