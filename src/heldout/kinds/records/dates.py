"""Reading dates however a tool saved them: in a locale's order and words, or as a number."""

import math
import re
from array import array
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

_MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME_PATTERN = rf"({'|'.join(_MONTH_ABBREVIATIONS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DATE_COMPONENT_PATTERN = rf"(?:([0-9]{{1,4}})|{_MONTH_NAME_PATTERN})"
_CALENDAR_DATE_PATTERN = rf"{_DATE_COMPONENT_PATTERN}([-/. ]){_DATE_COMPONENT_PATTERN},?\3([0-9]{{1,4}})"
_FINGERPRINT_DATE_PATTERN = re.compile(
    _CALENDAR_DATE_PATTERN + r"(?:[T ]([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.0+)?)? ?([AP]M)?)?",
    re.IGNORECASE | re.ASCII,
)
_MAX_DATE_CHARS = 40
_TWO_DIGIT_YEAR_PIVOT = 69  # As in POSIX strptime.
_CLOCK_TIME_PATTERN = r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]{1,9})?))? ?([AP]M)?"
_TIME_OF_DAY_PATTERN = re.compile(_CLOCK_TIME_PATTERN, re.IGNORECASE | re.ASCII)
_ZONED_DATETIME_PATTERN = re.compile(
    rf"{_CALENDAR_DATE_PATTERN}(?:,?[T ]{_CLOCK_TIME_PATTERN} ?"
    r"(?:Z|UTC|GMT|([+-])([0-9]{2}):?([0-9]{2})?)?)?",
    re.IGNORECASE | re.ASCII,
)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

TimeUnit = Literal["day", "s", "ms", "us", "ns"]
# A spreadsheet counts days, and pandas' `to_json` milliseconds unless it is told otherwise.
_TIME_UNIT_CONVERSION_TABLE: dict[TimeUnit, tuple[float, float, float, float]] = {
    # The range of a column's largest number, the seconds in one unit, and the number for 1970.
    "day": (1e4, 1e5, 86400, 25569),
    "s": (1e8, 1e10, 1, 0),
    "ms": (1e10, 1e13, 1e-3, 0),
    "us": (1e13, 1e16, 1e-6, 0),
    "ns": (1e16, 1e19, 1e-9, 0),
}


class ParsedDate(NamedTuple):
    seconds: float
    """The seconds since 1970 in UTC. An ambiguous date is read with the month first."""
    if_day_first: float | None = None
    is_day_first: bool | None = None
    """Whether this date shows that its column puts the day first, or None if it shows nothing."""


def normalize_date(text: str) -> str | None:
    """Spell a date for a fingerprint, or return None if the text is not a date.

    5 March and 3 May are spelt alike, since 05/03/2024 could be either.
    """
    if len(text) > _MAX_DATE_CHARS or not (found := _FINGERPRINT_DATE_PATTERN.fullmatch(text)):
        return None
    first, first_name, sep, second, second_name, last, hour, minute, seconds, am_pm = found.groups()
    is_year_first = len(first or "") == 4
    year, day = (first, last) if is_year_first else (last, first)
    # 1.2.24 and 10 20 30 are more often something else.
    is_plain = first_name or second_name or sep == "/" or (len(year) == 4 and sep != " ")
    smaller, larger = sorted(
        (_parse_day_or_month_number(day, first_name), _parse_day_or_month_number(second, second_name))
    )
    if not (is_plain and len(year) in (2, 4) and 1 <= smaller <= 12 and larger <= 31):
        return None
    century = "" if len(year) == 4 else "20" if int(year) < _TWO_DIGIT_YEAR_PIVOT else "19"
    hours = _to_24_hour_clock(hour, am_pm)
    return f"{century}{year}-{smaller:02}-{larger:02} {hours:02}:{minute or '00'}:{seconds or '00'}"


def parse_date(text: str) -> ParsedDate | None:
    if len(text) > _MAX_DATE_CHARS or not (found := _ZONED_DATETIME_PATTERN.fullmatch(text)):
        return None
    first, first_name, sep, second, second_name, last, *clock, sign, hours, mins = found.groups()
    offset = int(f"{sign}1") * (int(hours) * 3600 + int(mins or 0) * 60) if sign else 0
    time, middle = _parse_clock_time(*clock) - offset, _parse_day_or_month_number(second, second_name)
    if len(first or "") == 4:
        seconds = _make_timestamp(int(first), middle, int(last), time)
        return None if seconds is None else ParsedDate(seconds)
    is_named = bool(first_name or second_name)
    has_full_year = len(last) == 4 and sep != " "
    if not (has_full_year or (len(last) > 1 and (is_named or sep == "/"))):
        return None
    year = int(last) + (0 if len(last) > 2 else 2000 if int(last) < _TWO_DIGIT_YEAR_PIVOT else 1900)
    start = _parse_day_or_month_number(first, first_name)
    month_first = None if second_name else _make_timestamp(year, start, middle, time)
    day_first = None if first_name else _make_timestamp(year, middle, start, time)
    if month_first is not None:
        must_be_month_first = day_first is None and not is_named
        return ParsedDate(month_first, day_first, False if must_be_month_first else None)
    return None if day_first is None else ParsedDate(day_first, None, None if is_named else True)


def normalize_time_of_day(text: str) -> str | None:
    """Spell 13:05, 13:05:00.000 and 1:05:00 PM alike. Return None if this is no time."""
    found = _TIME_OF_DAY_PATTERN.fullmatch(text)
    return f"{_parse_clock_time(*found.groups()):.6f} seconds into the day" if found else None


def guess_time_unit(numbers: Collection[float]) -> TimeUnit | None:
    """Guess from the size of a column's numbers which unit they count, if they are dates."""
    largest = max(map(abs, numbers), default=0)
    return next((unit for unit, (low, high, *_) in _TIME_UNIT_CONVERSION_TABLE.items() if low <= largest < high), None)


def to_epoch_seconds(numbers: Iterable[float], unit: TimeUnit | None) -> "array[float]":
    seconds, zero = _TIME_UNIT_CONVERSION_TABLE[unit or "s"][2:]
    return array("d", ((x - zero) * seconds for x in numbers))


def from_epoch_seconds(times: Iterable[float], unit: TimeUnit | None) -> "array[float]":
    seconds, zero = _TIME_UNIT_CONVERSION_TABLE[unit or "s"][2:]
    return array("d", (x / seconds + zero for x in times))


def measure_timestamp_resolution(numbers: Collection[float], unit: TimeUnit | None) -> int:
    """Return the resolution of times in microseconds: a minute, a second, a millisecond, or 0."""
    times = to_epoch_seconds(numbers, unit)
    noise = 1e-4 if unit == "day" else 1e-6
    for step in (60, 1, 0.001):
        if all(abs(math.remainder(x, step)) <= noise for x in times):
            return round(step * 1e6)
    return 0


def swap_day_and_month(times: Iterable[float]) -> "array[float]":
    def swap(seconds: float) -> float:
        try:
            time = _UNIX_EPOCH + timedelta(seconds=seconds)
            return time.replace(month=time.day, day=time.month).timestamp()
        except (ValueError, OverflowError):
            return seconds

    return array("d", map(swap, times))


def _parse_clock_time(hour: str | None, minute: str, seconds: str | None, am_pm: str | None) -> float:
    hours = _to_24_hour_clock(hour, am_pm)
    return hours * 3600 + int(minute or 0) * 60 + float((seconds or "0").replace(",", "."))


def _to_24_hour_clock(hour: str | None, am_pm: str | None) -> int:
    hours = int(hour or 0)
    return hours % 12 + (12 if am_pm.upper() == "PM" else 0) if am_pm else hours


def _make_timestamp(year: int, month: int, day: int, time: float) -> float | None:
    try:
        return datetime(year, month, day, tzinfo=UTC).timestamp() + time
    except ValueError:
        return None


def _parse_day_or_month_number(digits: str | None, month: str) -> int:
    return int(digits) if digits else _MONTH_ABBREVIATIONS.index(month.casefold()) + 1
