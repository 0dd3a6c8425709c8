"""Reading dates however a tool saved them: in a locale's order and words, or as a number."""

import math
import re
from array import array
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_MONTH = rf"({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_PART = rf"(?:([0-9]{{1,4}})|{_MONTH})"
_CALENDAR_DATE = rf"{_PART}([-/. ]){_PART},?\3([0-9]{{1,4}})"
_DATE = re.compile(
    _CALENDAR_DATE + r"(?:[T ]([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.0+)?)? ?([AP]M)?)?",
    re.IGNORECASE | re.ASCII,
)
_LONGEST = 40
_CENTURY_TURNS = 69  # As in POSIX strptime.
_CLOCK = r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]{1,9})?))? ?([AP]M)?"
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE | re.ASCII)
_MOMENT = re.compile(
    rf"{_CALENDAR_DATE}(?:,?[T ]{_CLOCK} ?(?:Z|UTC|GMT|([+-])([0-9]{{2}}):?([0-9]{{2}})?)?)?",
    re.IGNORECASE | re.ASCII,
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

TimeUnit = Literal["day", "s", "ms", "us", "ns"]
# A spreadsheet counts days, and pandas' `to_json` milliseconds unless it is told otherwise.
_UNITS: dict[TimeUnit, tuple[float, float, float, float]] = {
    # The range of a column's largest number, the seconds in one unit, and the number for 1970.
    "day": (1e4, 1e5, 86400, 25569),
    "s": (1e8, 1e10, 1, 0),
    "ms": (1e10, 1e13, 1e-3, 0),
    "us": (1e13, 1e16, 1e-6, 0),
    "ns": (1e16, 1e19, 1e-9, 0),
}


class Moment(NamedTuple):
    seconds: float
    """The seconds since 1970 in UTC. An ambiguous date is read with the month first."""
    if_day_first: float | None = None
    is_day_first: bool | None = None
    """Whether this date shows that its column puts the day first, or None if it shows nothing."""


def date_mark(text: str) -> str | None:
    """Spell a date for a fingerprint, or return None if the text is not a date.

    5 March and 3 May are spelt alike, since 05/03/2024 could be either.
    """
    if len(text) > _LONGEST or not (found := _DATE.fullmatch(text)):
        return None
    first, first_name, sep, second, second_name, last, hour, minute, seconds, am_pm = found.groups()
    is_year_first = len(first or "") == 4
    year, day = (first, last) if is_year_first else (last, first)
    # 1.2.24 and 10 20 30 are more often something else.
    is_plain = first_name or second_name or sep == "/" or (len(year) == 4 and sep != " ")
    smaller, larger = sorted((_number(day, first_name), _number(second, second_name)))
    if not (is_plain and len(year) in (2, 4) and 1 <= smaller <= 12 and larger <= 31):
        return None
    century = "" if len(year) == 4 else "20" if int(year) < _CENTURY_TURNS else "19"
    hours = _to_24_hour_clock(hour, am_pm)
    return f"{century}{year}-{smaller:02}-{larger:02} {hours:02}:{minute or '00'}:{seconds or '00'}"


def read_moment(text: str) -> Moment | None:
    if len(text) > _LONGEST or not (found := _MOMENT.fullmatch(text)):
        return None
    first, first_name, sep, second, second_name, last, *clock, sign, hours, mins = found.groups()
    offset = int(f"{sign}1") * (int(hours) * 3600 + int(mins or 0) * 60) if sign else 0
    time, middle = _clock_seconds(*clock) - offset, _number(second, second_name)
    if len(first or "") == 4:
        seconds = _seconds_at(int(first), middle, int(last), time)
        return None if seconds is None else Moment(seconds)
    is_named = bool(first_name or second_name)
    has_full_year = len(last) == 4 and sep != " "
    if not (has_full_year or (len(last) > 1 and (is_named or sep == "/"))):
        return None
    year = int(last) + (0 if len(last) > 2 else 2000 if int(last) < _CENTURY_TURNS else 1900)
    start = _number(first, first_name)
    month_first = None if second_name else _seconds_at(year, start, middle, time)
    day_first = None if first_name else _seconds_at(year, middle, start, time)
    if month_first is not None:
        must_be_month_first = day_first is None and not is_named
        return Moment(month_first, day_first, False if must_be_month_first else None)
    return None if day_first is None else Moment(day_first, None, None if is_named else True)


def time_of_day(text: str) -> str | None:
    """Spell 13:05, 13:05:00.000 and 1:05:00 PM alike. Return None if this is no time."""
    found = _TIME_OF_DAY.fullmatch(text)
    return f"{_clock_seconds(*found.groups()):.6f} seconds into the day" if found else None


def guess_time_unit(numbers: Collection[float]) -> TimeUnit | None:
    """Guess from the size of a column's numbers which unit they count, if they are dates."""
    largest = max(map(abs, numbers), default=0)
    return next((unit for unit, (low, high, *_) in _UNITS.items() if low <= largest < high), None)


def in_seconds(numbers: Iterable[float], unit: TimeUnit | None) -> "array[float]":
    seconds, zero = _UNITS[unit or "s"][2:]
    return array("d", ((x - zero) * seconds for x in numbers))


def in_unit(times: Iterable[float], unit: TimeUnit | None) -> "array[float]":
    seconds, zero = _UNITS[unit or "s"][2:]
    return array("d", (x / seconds + zero for x in times))


def measure_time_step(numbers: Collection[float], unit: TimeUnit | None) -> int:
    """Return the resolution of times in microseconds: a minute, a second, a millisecond, or 0."""
    times = in_seconds(numbers, unit)
    noise = 1e-4 if unit == "day" else 1e-6
    for step in (60, 1, 0.001):
        if all(abs(math.remainder(x, step)) <= noise for x in times):
            return round(step * 1e6)
    return 0


def swap_day_and_month(times: Iterable[float]) -> "array[float]":
    def swap(seconds: float) -> float:
        try:
            time = _EPOCH + timedelta(seconds=seconds)
            return time.replace(month=time.day, day=time.month).timestamp()
        except (ValueError, OverflowError):
            return seconds

    return array("d", map(swap, times))


def _clock_seconds(hour: str | None, minute: str, seconds: str | None, am_pm: str | None) -> float:
    hours = _to_24_hour_clock(hour, am_pm)
    return hours * 3600 + int(minute or 0) * 60 + float((seconds or "0").replace(",", "."))


def _to_24_hour_clock(hour: str | None, am_pm: str | None) -> int:
    hours = int(hour or 0)
    return hours % 12 + (12 if am_pm.upper() == "PM" else 0) if am_pm else hours


def _seconds_at(year: int, month: int, day: int, time: float) -> float | None:
    try:
        return datetime(year, month, day, tzinfo=UTC).timestamp() + time
    except ValueError:
        return None


def _number(digits: str | None, month: str) -> int:
    return int(digits) if digits else _MONTHS.index(month.casefold()) + 1
