"""Columns that only number the records, whatever they are called. A copy may renumber them."""

import math
import re
from collections.abc import Collection, Mapping
from itertools import pairwise

from heldout.kinds.records.copies.cells import ParsedColumnValues, strip_column_title_punctuation

_INDEX_COLUMN_TITLE_PATTERN = re.compile(r"(?:row|record|line)(?:s|nr|no|num|number|id|idx|index|names?)?|idx|rn")
_MIN_ROWS_TO_DETECT_NUMBERING = 5
_MAX_MEAN_ROW_NUMBER_GAP = 100
"""The widest mean step between row numbers, in an index that was split or filtered."""
_ENTROPY_MARGIN_BITS = 23
"""Extra bits of content, so that 100,000 other records match a record by chance 1% of the time."""
_ENTROPY_SAMPLE_ROW_COUNT = 2000


def drop_row_number_columns(columns: Mapping[str, ParsedColumnValues]) -> dict[str, ParsedColumnValues]:
    """Leave out the columns that number the records, if the others tell the records apart.

    In a time series of few possible readings they do not, and the number is part of the record.
    """
    numbering = {name: cells for name, cells in columns.items() if could_be_row_numbers(cells)}
    named = {name for name in numbering if _INDEX_COLUMN_TITLE_PATTERN.fullmatch(strip_column_title_punctuation(name))}
    dense = {name for name, cells in numbering.items() if _are_numbers_densely_packed(cells)}
    rest = [cells for name, cells in columns.items() if name not in named | dense]
    left_out = named | dense if dense and _can_columns_tell_records_apart(rest) else named
    return {name: cells for name, cells in columns.items() if name not in left_out} or dict(columns)


def could_be_row_numbers(cells: ParsedColumnValues) -> bool:
    """Return whether a column is whole numbers that never repeat, or count up in long runs."""
    numbers = cells.numbers
    if len(numbers) < _MIN_ROWS_TO_DETECT_NUMBERING or cells.has_dates or not all(map(float.is_integer, numbers)):
        return False
    # Tables that were joined end to end each count from the start.
    steps = sum(after == before + 1 for before, after in pairwise(numbers))
    is_counting = steps >= 0.95 * len(numbers)
    return min(numbers) >= 0 and (is_counting or len(set(numbers)) == len(numbers))


def is_row_numbering_from_start(cells: ParsedColumnValues) -> bool:
    return could_be_row_numbers(cells) and min(cells.numbers) <= 1 and _compute_mean_gap_between_values(cells) <= 1


def _are_numbers_densely_packed(cells: ParsedColumnValues) -> bool:
    """Return whether numbers lie so close that measurements would repeat in 99.9% of columns."""
    span = _compute_mean_gap_between_values(cells)
    return span <= 1 or (span <= _MAX_MEAN_ROW_NUMBER_GAP and len(cells.numbers) / 2 / span >= 7)


def _compute_mean_gap_between_values(cells: ParsedColumnValues) -> float:
    return (max(cells.numbers) - min(cells.numbers) + 1) / len(cells.numbers)


def _can_columns_tell_records_apart(columns: Collection[ParsedColumnValues]) -> bool:
    if not columns:
        return False
    rows = len(next(iter(columns)).words)
    samples = [_sample_column_cells(cells) for cells in columns]
    bits = sum(map(_estimate_entropy_bits, columns, samples))
    is_varied = len(set(zip(*samples, strict=True))) > len(samples[0]) / 2
    return is_varied and bits >= math.log2(rows) + _ENTROPY_MARGIN_BITS


def _sample_column_cells(cells: ParsedColumnValues) -> list[str]:
    step = len(cells.words) // _ENTROPY_SAMPLE_ROW_COUNT + 1
    pairs = zip(cells.words[::step], cells.numbers[::step], strict=True)
    return [word if math.isnan(x) else f"{x:.15g}".lstrip("-0.") for word, x in pairs]


def _estimate_entropy_bits(cells: ParsedColumnValues, sample: list[str]) -> float:
    """Estimate a column's entropy from its distinct values, or their length if few repeat."""
    distinct = set(sample)
    if len(distinct) < len(sample) / 2 or cells.has_dates:
        return math.log2(len(distinct))
    return 2.5 * sum(map(len, distinct)) / len(distinct)
