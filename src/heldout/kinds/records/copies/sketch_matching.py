"""Searching an earlier set's sketch for copies of new records."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import product

from heldout.kinds.records.copies.cells import ParsedColumnValues
from heldout.kinds.records.copies.rounding import (
    RoundingTolerance,
    has_at_least_four_decimals,
    measure_column_digit_precision,
)
from heldout.kinds.records.copies.sketches import (
    CopyDetectionSketch,
    SketchColumnMetadata,
    compute_bin_rounding_margin,
    floor_to_bin,
    join_exact_match_cells_by_row,
    make_sketch_bucket_name,
    scale_numbers_to_bin_units,
)
from heldout.kinds.records.dates import (
    from_epoch_seconds,
    guess_time_unit,
    measure_timestamp_resolution,
    swap_day_and_month,
    to_epoch_seconds,
)

CopiedRecordHashesByRow = dict[int, set[str]]
"""The reservation keys of the earlier records that each new record copies, by its row."""
NumericValuesOfRecord = tuple[float, ...]
RoundingToleranceFn = Callable[[float], float]

_MAX_COPY_MATCHES_PER_RECORD = 16
"""The most different records that one may match before it counts as rounded too far."""
_MIN_COLUMNS_FOR_LOOSE_MATCH = 3
"""The number of columns in which different records do not nearly agree by chance."""


class TooFewDigitsToMatchError(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def find_record_copies_in_sketch(
    sketch: CopyDetectionSketch, columns: Sequence[ParsedColumnValues]
) -> CopiedRecordHashesByRow:
    """Find the new records that a sketch holds. `columns` are in the order of the sketch's."""
    copies, as_dates = CopiedRecordHashesByRow(), [*map(_reinterpret_numbers_as_dates, sketch.columns, columns)]
    for variant in (columns,) if as_dates == [*columns] else (columns, as_dates):
        pairs = list(zip(sketch.columns, variant, strict=True))
        tolerances = _build_rounding_tolerances([pair for pair in pairs if pair[0].precision])
        is_unsure = any(cells.day_first or column.may_be_day_first for column, cells in pairs)
        for is_swapped in (False, True) if is_unsure else (False,):
            aligned = [_convert_dates_to_sketch_format(column, cells, is_swapped) for column, cells in pairs]
            for row, keys in _find_rows_matching_sketch(sketch, aligned, tolerances):
                copies.setdefault(row, set()).update(keys)
    return copies


def _reinterpret_numbers_as_dates(column: SketchColumnMetadata, cells: ParsedColumnValues) -> ParsedColumnValues:
    """Read numbers as dates if the earlier column may count the same dates in another unit."""
    unit = guess_time_unit(cells.collect_distinct_column_numbers()) if column.time_unit else None
    if cells.has_dates or unit in (None, column.time_unit):
        return cells
    dates = copy(cells)
    dates.numbers, dates.has_dates = to_epoch_seconds(cells.numbers, unit), True
    return dates


def _convert_dates_to_sketch_format(
    column: SketchColumnMetadata, cells: ParsedColumnValues, is_swapped: bool
) -> ParsedColumnValues:
    """Return the cells with their dates in the form that the earlier column has them."""
    aligned = copy(cells)
    if is_swapped and cells.day_first:
        aligned.numbers = cells.read_dates_day_first()
    if column.has_dates and not cells.has_dates:
        aligned.numbers = to_epoch_seconds(cells.numbers, guess_time_unit(cells.collect_distinct_column_numbers()))
    if is_swapped and column.may_be_day_first and not cells.day_first:
        aligned.numbers = swap_day_and_month(aligned.numbers)
    if cells.has_dates and column.time_unit:
        aligned.numbers = from_epoch_seconds(aligned.numbers, column.time_unit)
    return aligned


def _build_rounding_tolerances(
    pairs: list[tuple[SketchColumnMetadata, ParsedColumnValues]],
) -> list[RoundingToleranceFn]:
    measured = [column for column, _ in pairs if not column.has_dates]
    precise = sum(has_at_least_four_decimals(column.precision) for column in measured if column.precision)
    return [_build_rounding_tolerance(*pair, precise >= _MIN_COLUMNS_FOR_LOOSE_MATCH) for pair in pairs]


def _build_rounding_tolerance(
    column: SketchColumnMetadata, cells: ParsedColumnValues, may_round_apart: bool
) -> RoundingToleranceFn:
    numbers = cells.collect_distinct_column_numbers()
    if column.has_dates or cells.has_dates:
        step = measure_timestamp_resolution(numbers, None if cells.has_dates else guess_time_unit(numbers))
        seconds = 1e-5 + (0 if step == column.time_step else max(step, column.time_step) / 1e6)
        zero, one_step = from_epoch_seconds([0, seconds], column.time_unit)
        return lambda number: one_step - zero + 1e-14 * abs(number)
    assert column.precision
    precision = measure_column_digit_precision(numbers)
    tolerance = RoundingTolerance(column.precision, precision, may_round_apart=may_round_apart)
    return tolerance.compute_max_rounding_error


def _find_rows_matching_sketch(
    sketch: CopyDetectionSketch, columns: list[ParsedColumnValues], tolerances: list[RoundingToleranceFn]
) -> Iterator[tuple[int, list[str]]]:
    count, margin = len(sketch.binned), compute_bin_rounding_margin(len(sketch.binned))
    numbers = [new.numbers for c, new in zip(sketch.columns, columns, strict=True) if c.precision]
    scaled = [scale_numbers_to_bin_units(c, new, count) for c, new in zip(sketch.binned, numbers, strict=True)]
    rows = zip(join_exact_match_cells_by_row(sketch.columns, columns), *scaled, *numbers, strict=True)
    crowded, matched = dict[str, _SketchBucketRecords](), defaultdict[str, set[str]](set)
    for row, (words, *rest) in enumerate(rows):
        choices = [{floor_to_bin(x - margin), floor_to_bin(x + margin)} for x in rest[:count]]
        for bins in product(*choices):
            if not (bucket := crowded.get(bucket_name := make_sketch_bucket_name(words, bins))):
                if not (entries := sketch.read_sketch_bucket_records(bucket_name)):
                    continue
                bucket = _SketchBucketRecords(entries)
                if len(entries) > 1:
                    crowded[bucket_name] = bucket
            values = _nan_to_zero(rest[count:])
            allowed = [tolerance(x) for tolerance, x in zip(tolerances, values, strict=True)]
            found = bucket.find_records_within_tolerance(values, allowed)
            for keys in found:
                matched[keys[0]].add(repr(values))
                if max(len(found), len(matched[keys[0]])) > _MAX_COPY_MATCHES_PER_RECORD:
                    raise TooFewDigitsToMatchError(row)
                yield row, keys


class _SketchBucketRecords:
    """The records in one bucket of a sketch, sorted by the column in which they differ most."""

    def __init__(self, entries: list[tuple[NumericValuesOfRecord, str]]) -> None:
        self._keys = defaultdict[NumericValuesOfRecord, list[str]](list)
        for numbers, key in entries:
            self._keys[_nan_to_zero(numbers)].append(key)
        spread = [len(set(column)) for column in zip(*self._keys, strict=True)]
        self._column = spread.index(max(spread)) if spread else 0
        self._sorted = sorted(self._keys, key=self._get_sort_column_value)

    def find_records_within_tolerance(self, numbers: NumericValuesOfRecord, allowed: list[float]) -> list[list[str]]:
        """Return the keys of each different record whose numbers are all close enough."""
        middle, slack = self._get_sort_column_value(numbers), 2 * self._get_sort_column_value(allowed)
        start = bisect_left(self._sorted, middle - slack, key=self._get_sort_column_value)
        end = bisect_right(self._sorted, middle + slack, key=self._get_sort_column_value)
        return [
            self._keys[other]
            for other in self._sorted[start:end]
            if all(abs(a - b) <= limit for a, b, limit in zip(numbers, other, allowed, strict=True))
        ]

    def _get_sort_column_value(self, numbers: Sequence[float]) -> float:
        return numbers[self._column] if numbers else 0.0


def _nan_to_zero(numbers: Sequence[float]) -> NumericValuesOfRecord:
    """Replace NaN with 0. The records in one bucket lack the same columns, so any number does."""
    return tuple(0.0 if math.isnan(x) else x for x in numbers)
