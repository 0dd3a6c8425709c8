"""Columns that only number the records, whatever they are called. A copy may renumber them."""

import math
import re
from collections.abc import Collection, Mapping
from itertools import pairwise

from heldout.kinds.records.copies.cells import Cells, loose_name

_INDEX_NAME = re.compile(r"(?:row|record|line)(?:s|nr|no|num|number|id|idx|index|names?)?|idx|rn")
_FEWEST_ROWS = 5
_SPARSEST = 100
"""The widest mean step between row numbers, in an index that was split or filtered."""
_SPARE_BITS = 23
"""Extra bits of content, so that 100,000 other records match a record by chance 1% of the time."""
_SAMPLED = 2000


def without_serials(columns: Mapping[str, Cells]) -> dict[str, Cells]:
    """Leave out the columns that number the records, if the others tell the records apart.

    In a time series of few possible readings they do not, and the number is part of the record.
    """
    numbering = {name: cells for name, cells in columns.items() if may_number_rows(cells)}
    named = {name for name in numbering if _INDEX_NAME.fullmatch(loose_name(name))}
    dense = {name for name, cells in numbering.items() if _is_dense(cells)}
    rest = [cells for name, cells in columns.items() if name not in named | dense]
    left_out = named | dense if dense and _tell_records_apart(rest) else named
    return {name: cells for name, cells in columns.items() if name not in left_out} or dict(columns)


def may_number_rows(cells: Cells) -> bool:
    """Return whether a column is whole numbers that never repeat, or count up in long runs."""
    numbers = cells.numbers
    if len(numbers) < _FEWEST_ROWS or cells.has_dates or not all(map(float.is_integer, numbers)):
        return False
    # Tables that were joined end to end each count from the start.
    steps = sum(after == before + 1 for before, after in pairwise(numbers))
    is_counting = steps >= 0.95 * len(numbers)
    return min(numbers) >= 0 and (is_counting or len(set(numbers)) == len(numbers))


def counts_from_the_start(cells: Cells) -> bool:
    return may_number_rows(cells) and min(cells.numbers) <= 1 and _span(cells) <= 1


def _is_dense(cells: Cells) -> bool:
    """Return whether numbers lie so close that measurements would repeat in 99.9% of columns."""
    span = _span(cells)
    return span <= 1 or (span <= _SPARSEST and len(cells.numbers) / 2 / span >= 7)


def _span(cells: Cells) -> float:
    return (max(cells.numbers) - min(cells.numbers) + 1) / len(cells.numbers)


def _tell_records_apart(columns: Collection[Cells]) -> bool:
    if not columns:
        return False
    rows = len(next(iter(columns)).words)
    samples = [_sample(cells) for cells in columns]
    bits = sum(map(_estimate_bits, columns, samples))
    is_varied = len(set(zip(*samples, strict=True))) > len(samples[0]) / 2
    return is_varied and bits >= math.log2(rows) + _SPARE_BITS


def _sample(cells: Cells) -> list[str]:
    step = len(cells.words) // _SAMPLED + 1
    pairs = zip(cells.words[::step], cells.numbers[::step], strict=True)
    return [word if math.isnan(x) else f"{x:.15g}".lstrip("-0.") for word, x in pairs]


def _estimate_bits(cells: Cells, sample: list[str]) -> float:
    """Estimate a column's entropy from its distinct values, or their length if few repeat."""
    distinct = set(sample)
    if len(distinct) < len(sample) / 2 or cells.has_dates:
        return math.log2(len(distinct))
    return 2.5 * sum(map(len, distinct)) / len(distinct)
