"""Parsing single values as people type them, into one canonical spelling for each."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from heldout.custody.populations.census import SLUG_PATTERN, WHOLE_POPULATION_SCOPE_NAME
from heldout.custody.reservations.repository_names import canonicalize_repository_name
from heldout.errors import BadInput
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS, VALID_NAME_PATTERN

BOOLEAN_BY_WORD_TABLE = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0"), False
)
_LANGUAGE_ALIASES = {
    **dict.fromkeys(("typescript", "ts", "tsx", "js", "jsx"), "javascript"),
    "py": "python",
    "golang": "go",
    "c++": "cpp",
    "c#": "csharp",
}
_LANGUAGE_BY_PACKAGE_REGISTRY = {
    **dict.fromkeys(("pip", "pypi", "conda"), "python"),
    **dict.fromkeys(("npm", "yarn", "pnpm"), "javascript"),
    **dict.fromkeys(("cargo", "crates.io"), "rust"),
    **dict.fromkeys(("composer", "packagist"), "php"),
    "maven": "java",
    "gradle": "java",
    "nuget": "csharp",
    "rubygems": "ruby",
}
_CWE_PATTERN = r"(?:cwe[\s_:-]*)?([0-9]{1,6})(?:\.0+)?"
# What R, pandas, SQL clients and people write for an empty cell.
_EMPTY_CELL_WORDS = {"", "-", "n/a", "na", "nan", "none", "null", "\\n"}
_MISSING_CWE_PLACEHOLDERS = _EMPTY_CELL_WORDS | {"nvd-cwe-other", "nvd-cwe-noinfo"}
SPREADSHEET_ERROR_TEXTS = {"#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!"}


class BadValue(BadInput):
    """An error in one value. A caller that knows the file and row adds them to the message."""

    def __init__(self, cause: str, advice: str, reason: str = "bad_value") -> None:
        super().__init__(reason, cause, advice)

    def prefix_error_with_location(self, place: str) -> BadInput:
        return BadInput(self.reason, f"{place}: {self.message}", self.advice)


@contextmanager
def prefix_errors_with_location(place: str) -> Iterator[None]:
    try:
        yield
    except BadValue as error:
        raise error.prefix_error_with_location(place) from None


def quote_value(text: str) -> str:
    return f'"{text[:80]}…"' if len(text) > 80 else f'"{text}"'


def require_valid_name(text: str, what: str) -> str:
    if not re.fullmatch(VALID_NAME_PATTERN, text):
        raise BadValue(
            f"{quote_value(text)} cannot name {what}.",
            "Use up to 64 letters, digits, dots, hyphens and underscores, starting with a letter or a digit.",
        )
    return text


def parse_case_id(text: str) -> str:
    if not text:
        raise BadValue("the id is empty.", "Give every case an id.")
    return unicodedata.normalize("NFC", text)


@lru_cache(maxsize=4096)
def blank_if_missing(text: str) -> str:
    """Return "" for a cell such as "N/A", which would otherwise pass for a path or a name."""
    if text.casefold() in SPREADSHEET_ERROR_TEXTS:
        raise BadValue(f"{quote_value(text)} is a spreadsheet's error.", "Fix the cell, or empty it.")
    return "" if text.casefold() in _EMPTY_CELL_WORDS else text


def parse_true_false_verdict(text: str) -> bool:
    answer = BOOLEAN_BY_WORD_TABLE.get(text.casefold())
    if answer is None:
        # Not quoted: it is part of an observation.
        raise BadValue("the verdict is neither true nor false.", "Write true or false.")
    return answer


@lru_cache(maxsize=4096)
def parse_language_ecosystem(text: str) -> str:
    word = text.strip().casefold()
    if word in _LANGUAGE_BY_PACKAGE_REGISTRY:
        raise BadValue(
            f"{quote_value(text)} is a package registry, not an ecosystem.",
            f'Use "{_LANGUAGE_BY_PACKAGE_REGISTRY[word]}".',
            "registry_as_ecosystem",
        )
    return _require_slug(_LANGUAGE_ALIASES.get(word, word), "an ecosystem")


def find_package_registry_language(registry: str) -> str | None:
    """Return the ecosystem of a package registry, given OSV's name for the registry."""
    word = registry.strip().casefold()
    return "go" if word == "go" else _LANGUAGE_BY_PACKAGE_REGISTRY.get(word)


@lru_cache(maxsize=4096)
def parse_vulnerability_family(text: str) -> str:
    word = text.strip().casefold()
    cwe = re.fullmatch(r"cwe[\s_-]*0*([0-9]{1,9})", word)
    return f"cwe-{cwe[1]}" if cwe else _require_slug(re.sub("[ \xa0]+", "-", word), "a family")


def parse_scope(text: str) -> str:
    if text.strip().casefold() == WHOLE_POPULATION_SCOPE_NAME:
        return WHOLE_POPULATION_SCOPE_NAME
    first, slash, second = text.partition("/")
    if not slash:
        raise BadValue(
            f"{quote_value(text)} is not a scope.", 'Write family/ecosystem: "sqli/python". For records, write "all".'
        )
    return f"{parse_vulnerability_family(first)}/{parse_language_ecosystem(second)}"


@lru_cache(maxsize=4096)
def parse_cwes(text: str) -> tuple[int, ...]:
    """Parse `79`, `CWE-079`, `CWE-79: its title`, or several CWEs with any usual separator."""
    word = text.strip().casefold()
    if word in _MISSING_CWE_PLACEHOLDERS:
        return ()
    if re.fullmatch(r"1[,\s][0-9]{3}", word):
        raise BadValue(f"{quote_value(text)} could be one CWE or two.", 'Write "1321" or "79; 80".')
    # A title with a digit in it may hide another CWE.
    word = re.sub(r"^(cwe-[0-9]+):[^0-9]*$", r"\1", word)
    parts = re.split(r"[\s,;|/]+", re.sub(r"cwe\s+|[\[\]'\"]", "", word).strip(" ,;|"))
    numbers = [re.fullmatch(_CWE_PATTERN, part) for part in parts if part]
    if not all(number and int(number[1]) for number in numbers):
        raise BadValue(f"{quote_value(text)} is not a list of CWEs.", 'Write "CWE-79" or "79; 80".')
    return tuple(sorted({int(number[1]) for number in numbers if number}))


def parse_cwe_lists(texts: Iterable[str]) -> tuple[int, ...]:
    return tuple(sorted({number for text in texts for number in parse_cwes(text)}))


def parse_line_number(text: str) -> int:
    number = re.fullmatch(r"0*([1-9][0-9]{0,8})(?:[.,]00?)?", text)
    if not number:
        raise BadValue(
            f"{quote_value(text)} is not a line number.",
            "Write a whole number from 1 up, with no separator, or leave it empty.",
        )
    return int(number[1])


@lru_cache(maxsize=4096)
def parse_repository_name(text: str) -> str:
    # What follows a name is taken for a link into it, which would hide a second name.
    is_list = re.search(r"\s|[,;|][\w.@+-]*+[:/]", text.strip())
    canonical = None if is_list else canonicalize_repository_name(text)
    if canonical is None:
        # A URL may hold a password.
        shown = quote_value(text.rpartition("@")[2])
        raise BadValue(
            f"{shown} names no repository.",
            "Write one: owner/name for GitHub, or the clone URL. "
            f"A name has at most {MAX_TEXT_FIELD_CHARS:,} characters.",
        )
    return canonical


@lru_cache(maxsize=4096)
def parse_git_revision(text: str) -> str:
    if re.fullmatch(r"[0-9](?:[.,][0-9]+)?E\+[0-9]+", text, re.IGNORECASE):
        raise BadValue(
            f"{quote_value(text)} is a commit id that a spreadsheet has turned into a number.",
            "Format the column as text, and enter it again.",
        )
    return text.lower() if re.fullmatch("[0-9a-fA-F]+", text) else text


@lru_cache(maxsize=4096)
def parse_datetime(text: str) -> datetime:
    """Parse a date, perhaps with a time and a zone. Refuse one that can be read in two ways."""
    from dateutil import parser

    try:
        readings = {
            parser.parse(text, default=datetime(*default), dayfirst=day_first)
            for day_first in ([False] if re.match("[0-9]{4}", text) else [False, True])
            # Two defaults show up a part that the text leaves out.
            for default in ((2000, 1, 1), (2004, 3, 3))
        }
    except (ValueError, OverflowError):
        readings = set()
    if len(readings) != 1 or not 1970 < min(readings).year < 9000:
        raise BadValue(f"{quote_value(text)} is not an unambiguous date.", "Write it like 2026-03-31.")
    return readings.pop()


def format_utc_time(time: datetime) -> str:
    """Format a time as ISO 8601 in UTC. A time with no zone is taken to be in UTC."""
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_optional_utc_timestamp(text: str | None) -> str | None:
    return format_utc_time(parse_datetime(text)) if text else None


def _require_slug(word: str, what: str) -> str:
    # "sqli." would be a scope of its own.
    if not re.fullmatch(SLUG_PATTERN, word) or not word[-1].isalnum():
        raise BadValue(
            f"{quote_value(word)} cannot name {what}.",
            "Use up to 64 ASCII letters and digits, with dots, hyphens or underscores between.",
        )
    return word


def parse_slice_name(text: str) -> str:
    name = text.strip()
    if len(name) > 100 or not name.isprintable():
        cause = "the slice is over 100 characters, or has a control character."
        raise BadValue(cause, "Give it a plain name.")
    return name


def parse_non_negative_decimal(text: str) -> Decimal:
    """Parse a number that is not negative. The error does not quote it, since it may be sealed."""
    word = text.strip()
    # A comma is a decimal mark, unless it could separate thousands.
    if not re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}|,.*|.*,", word):
        word = word.replace(",", ".")
    if not re.fullmatch(r"(?:[0-9]{1,15}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE](?:-[0-9]{1,3}|\+?0{0,2}[0-9]))?", word):
        raise BadValue("a number is negative, or is not plainly a number.", "Write it like 0.25.")
    return round(Decimal(word), 12) if Decimal(word) < 10**15 else Decimal(word)


def format_decimal(number: Decimal) -> str:
    """Format a decimal with no exponent, no trailing zeros and no rounding."""
    text = f"{number:f}"
    return (text.rstrip("0").removesuffix(".") if "." in text else text) if number else "0"
