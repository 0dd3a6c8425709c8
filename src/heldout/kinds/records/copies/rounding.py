"""How far a column's numbers may be from their originals, judging by the digits that they have.

| Saved by | Keeps |
|---|---|
| pandas' `to_json` | ten decimals, or ten digits of a number under 1e-15 or over 1e16 |
| float32 | 24 bits, which are written in full or in the fewest digits that give them back |
| R's `write.csv` | 15 digits |
| jsonlite | four or five decimals, or five or six digits of a number up to 1e-5 |
| A spreadsheet | ten digits or more, but six from 1e11, and three if it read an exponent |
"""

import math
from array import array
from collections.abc import Collection, Iterable

from heldout.ledger.encoding import Record

MAX_ABSOLUTE_ROUNDING_ERROR = 1.02e-4
MAX_RELATIVE_ROUNDING_ERROR = 1.03e-5
"""Up to 1e16, two spellings of x are never more than WORST_ABSOLUTE + WORST_RELATIVE * x apart.
Beyond that, they may be a thousand times as far."""

_MIN_DECIMALS, _MAX_DECIMALS = 4, 10
_MAX_SIGNIFICANT_DIGITS = 10
_FLOAT32_EPS = 2.0**-23
_FLOAT64_RELATIVE_TOLERANCE = 1e-14
"""The relative error of a double, with the last digits that pandas gets wrong as it reads one."""
_TINY_SIZE, _SMALL_SIZE = 1e-15, 1.0001e-5
_MIN_DIGITS_BY_SMALL_MAGNITUDE = ((0, _TINY_SIZE, 3), (_TINY_SIZE, _SMALL_SIZE, 3), (_SMALL_SIZE, 1e-4, 3))
_MIN_DIGITS_BY_MAGNITUDE = *_MIN_DIGITS_BY_SMALL_MAGNITUDE, (1e11, 1e16, 6), (1e16, math.inf, 3)
"""The ranges of size in which tools round to significant digits, and the fewest that they keep."""


class ColumnDigitPrecision(Record, frozen=True):
    """How many digits the numbers of one column were saved with."""

    decimals: int | None
    """The most decimals that any number has, tiny numbers aside, or None if that is over ten."""
    digits: tuple[int | None, ...]
    """The most significant digits in each range of size, or None if over ten or if it is empty."""
    is_float32: bool = False
    is_short_float32: bool = False
    is_partly_rounded: bool = False
    """Whether only some of the numbers were rounded, as when two files were joined."""
    has_small: bool = False
    small_have_ten_decimals: bool = False


def measure_column_digit_precision(numbers: Collection[float]) -> ColumnDigitPrecision:
    """Measure how far a column was rounded, given its distinct, finite values."""
    sizes = [*map(abs, numbers)]
    singles = array("f", sizes)
    is_float32 = all(
        _could_be_saved_from_float32(x, single) for x, single in zip(sizes, singles, strict=True) if x > 1e-4
    )
    small = [x for x in sizes if _TINY_SIZE <= x < 0.999 * _SMALL_SIZE]
    decimals = _count_max_decimal_places((x for x in sizes if x > _SMALL_SIZE), is_float32)
    return ColumnDigitPrecision(
        decimals=decimals,
        digits=tuple(
            _count_max_significant_digits((x for x in sizes if low < x <= high), min_digits, is_float32)
            for low, high, min_digits in _MIN_DIGITS_BY_MAGNITUDE
        ),
        is_float32=is_float32,
        is_short_float32=all(map(_is_shortest_float32_spelling, sizes, singles)),
        is_partly_rounded=decimals is None and any(map(_number_looks_rounded, sizes, singles)),
        has_small=bool(small),
        small_have_ten_decimals=all(math.isclose(x, round(x, 10), rel_tol=_FLOAT32_EPS) for x in small),
    )


class RoundingTolerance:
    """How far a number of a new column may be from the same number in an earlier one.

    Columns that were rounded alike get none, so 0.1234 and 0.1235 stay two numbers. Only with
    `may_round_apart` can they be one, which fell on either side of 0.12345.
    """

    def __init__(self, earlier: ColumnDigitPrecision, new: ColumnDigitPrecision, *, may_round_apart: bool) -> None:
        both = earlier, new
        is_rounded_alike = _bound_decimal_rounding_error(earlier) == _bound_decimal_rounding_error(new) > 1e-9
        is_loose = may_round_apart and any(map(has_at_least_four_decimals, both))
        is_exact = is_rounded_alike and not is_loose
        self._absolute = 0.0 if is_exact else 1.001 * sum(map(_bound_decimal_rounding_error, both))
        self._relative = 1e-15 if earlier.decimals == new.decimals == 0 else 1e-9
        singles = [(side.is_float32, side.is_short_float32) for side in both]
        self._zero_error = max(self._absolute, _bound_tiny_value_rounding_error(new) if earlier.has_small else 0)
        self._small_error = _bound_tiny_value_rounding_error(earlier) + _bound_tiny_value_rounding_error(new)
        is_joined = earlier.is_partly_rounded or new.is_partly_rounded
        # Where both are spelt alike, a float32 may add noise, but never reaches the next number.
        self._max_float32_error = 0.0
        if is_loose or is_joined or any((*singles[0], *singles[1])):
            is_alike = is_exact and singles[0] == singles[1]
            self._max_float32_error = _bound_decimal_rounding_error(new) if is_alike else math.inf
        self._ranges = [
            (low * 0.99, high * 1.01, sum(5.05 * 10.0**-count for count in digits if count))
            for (low, high, _), *digits in zip(_MIN_DIGITS_BY_MAGNITUDE, earlier.digits, new.digits, strict=True)
            if digits[0] != digits[1] or may_round_apart
        ]

    def compute_max_rounding_error(self, number: float) -> float:
        size = abs(number)
        if not size:
            return self._zero_error
        cut = max((share for low, high, share in self._ranges if low < size <= high), default=0)
        if size >= _SMALL_SIZE * 0.999:
            # R and spreadsheets keep 15 digits, even of a whole number.
            share = self._relative + cut + (_FLOAT64_RELATIVE_TOLERANCE if size > 1e14 else 0)
            return self._absolute + share * size + min(_FLOAT32_EPS * size, self._max_float32_error)
        lost = self._small_error if size >= _TINY_SIZE else 0
        return lost + (_FLOAT32_EPS + 1e-9 + cut) * size


def has_at_least_four_decimals(precision: ColumnDigitPrecision) -> bool:
    return precision.decimals is None or precision.decimals >= _MIN_DECIMALS


def _bound_decimal_rounding_error(precision: ColumnDigitPrecision) -> float:
    if precision.decimals is None:
        return 5e-11 if precision.is_partly_rounded else 0.0
    # Excel keeps nine decimals of most numbers, and ten of a few.
    return 0.5 * 10.0 ** -min(max(precision.decimals, _MIN_DECIMALS), 9)


def _bound_tiny_value_rounding_error(precision: ColumnDigitPrecision) -> float:
    if not precision.has_small:
        return max(_bound_decimal_rounding_error(precision), 5.01e-11)  # Any that it had were rounded to zero.
    return 5.01e-11 if precision.small_have_ten_decimals or precision.is_partly_rounded else 0.0


def _count_max_decimal_places(sizes: Iterable[float], is_float32: bool) -> int | None:
    """Count the most decimals of any number. 0.1234000027 has four if it is a float32."""
    decimals = 0
    for x in sizes:
        noise = _FLOAT32_EPS / 2 * x + 5.01e-11 if is_float32 else 2e-15 * x
        while abs(x - round(x, decimals)) > noise:
            decimals += 1
            if decimals > _MAX_DECIMALS:
                return None
    return decimals


def _count_max_significant_digits(sizes: Iterable[float], min_digits: int, is_float32: bool) -> int | None:
    digits, noise = None, _FLOAT32_EPS / 2 if is_float32 else _FLOAT64_RELATIVE_TOLERANCE
    for x in sizes:
        digits = digits or min_digits
        while not math.isclose(x, float(f"{x:.{digits}g}"), rel_tol=noise):
            digits += 1
            if digits > _MAX_SIGNIFICANT_DIGITS:
                return None
    return digits


def _could_be_saved_from_float32(x: float, single: float) -> bool:
    """Return whether x is the float32 `single`, in full or as some tool rounds it."""
    if x == single:
        return True
    forms = ".10f", ".6g", ".9f", ".5f", ".4f", ".10g" if x > 1e16 or x < 1e9 else ".0f", ".17g"
    return any(math.isclose(x, float(f"{single:{form}}"), rel_tol=_FLOAT64_RELATIVE_TOLERANCE) for form in forms)


def _is_shortest_float32_spelling(x: float, single: float) -> bool:
    """Return whether x is the shortest decimal that converts to the float32 `single`."""
    if x == single and x < 2**24 and x.is_integer():
        return True
    for digits in (6, 7, 8, 9):
        if array("f", [spelling := float(f"{single:.{digits}g}")])[0] == single:
            return math.isclose(x, spelling, rel_tol=_FLOAT64_RELATIVE_TOLERANCE)
    return False


def _number_looks_rounded(x: float, single: float) -> bool:
    return x in (single, round(x, 10)) and x != round(x, _MIN_DECIMALS)
