"""A date in a record, as a spreadsheet may save it again: in its locale's order and words."""

import re

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_MONTH = rf"({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_PART = rf"(?:([0-9]{{1,4}})|{_MONTH})"
_DATE = re.compile(
    rf"{_PART}([-/. ]){_PART},?\3([0-9]{{1,4}})"
    r"(?:[T ]([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.0+)?)? ?([AP]M)?)?",
    re.IGNORECASE | re.ASCII,
)
_LONGEST = 40
_CENTURY_TURNS = 69
"""As in POSIX strptime."""


def date_mark(text: str) -> str | None:
    """The same for 5 March and 3 May, since 05/03/2024 is either. None if this is no date."""
    if len(text) > _LONGEST or not (found := _DATE.fullmatch(text)):
        return None
    first, first_name, mark, second, second_name, last, hour, minute, seconds, half = found.groups()
    is_year_first = len(first or "") == 4
    year, day = (first, last) if is_year_first else (last, first)
    # 1.2.24 and 10 20 30 are more often something else.
    is_plain = first_name or second_name or mark == "/" or (len(year) == 4 and mark != " ")
    one, other = sorted((_number(day, first_name), _number(second, second_name)))
    if not (is_plain and len(year) in (2, 4) and 1 <= one <= 12 and other <= 31):
        return None
    century = "" if len(year) == 4 else "20" if int(year) < _CENTURY_TURNS else "19"
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour or 0)
    return f"{century}{year}-{one:02}-{other:02} {hours:02}:{minute or '00'}:{seconds or '00'}"


def _number(digits: str | None, month: str) -> int:
    return int(digits) if digits else _MONTHS.index(month.casefold()) + 1
