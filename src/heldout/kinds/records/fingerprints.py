"""The fingerprint by which a record is known under any id and in any file.

Ledgers store keys that were made from these, so what a record's fingerprint is must never change.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from decimal import Context, Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from heldout.files import spelling
from heldout.files.class_names import NUMBER
from heldout.files.file_io import too_deep
from heldout.files.tables import column_name
from heldout.kinds.records.dates import date_mark
from heldout.ledger.encoding import digest, encode

GAPS = frozenset(("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"))
_EMPTY = GAPS | {"None", "n/a"}
"""pandas saves these as gaps too, though either may be a class."""
_PLAIN = re.compile(r"-?(?:[1-9][0-9]{0,399}|(?:0|[1-9][0-9]{0,9})(\.[0-9]{1,400}))")
"""Most numbers. With ten digits at most before the point, rounding touches only the fraction."""
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")
# One comma or point alone is a decimal mark. `columns.py` refuses a file where it may not be.
_GROUPED = re.compile(
    r"([+-]?[1-9][0-9]{0,2}([,. '\u2019])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?"
)
_SCALAR = re.compile(rf"true|false|{NUMBER.pattern}")
_DIGITS = 10
_rounded = Context(prec=_DIGITS).create_decimal
field_name = lru_cache(maxsize=65536)(column_name)


def fingerprint(content: dict[str, Any], only: Mapping[str, str] | None = None) -> str:
    """Blind to the order and spelling of columns, to spacing, and to how numbers and dates look.

    A record of one text is known by its value alone, whatever the column is called.
    `only` picks the fields to take, each under the name that another set gave it.
    """
    if only:
        content = {only[n]: own for key, own in content.items() if (n := field_name(key)) in only}
    names = content if only else _field_names(tuple(content))
    try:
        values = _canonical_cells(content.values())
    except RecursionError:
        raise too_deep(Path("a record")) from None
    filled = dict(zip(names, values, strict=True))
    if "" in values:
        filled = {name: value for name, value in filled.items() if value != ""}
    is_one_text = len(filled) == 1 and not _SCALAR.fullmatch(str(*filled.values()))
    return digest(encode([*filled.values()] if is_one_text else filled))


@lru_cache(maxsize=256)
def _field_names(titles: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(field_name, titles))


def _canonical_cells(cells: Collection[Any]) -> list[object]:
    try:
        return [*map(_KNOWN.__getitem__, cells)]
    except TypeError:  # A list or an object cannot be looked up.
        return [*map(canonical, cells)]


def canonical(value: Any) -> object:
    if isinstance(value, dict):
        return {key: canonical(own) for key, own in value.items()}
    return [*map(canonical, value)] if isinstance(value, list) else _cell(value)


class _Known(dict[object, str]):
    """The first short texts that were met. Where most cells are new, an LRU costs what it saves."""

    def __missing__(self, value: str | float | None) -> str:
        cell = _cell(value)
        if len(self) < 50_000 and isinstance(value, str) and len(value) < 16:
            self[value] = cell
        return cell


_KNOWN = _Known()


def _cell(value: str | float | None) -> str:
    """The same after R, pandas or a spreadsheet has saved it, with their gaps and their digits."""
    if plain := _PLAIN.fullmatch(text := "" if value is None else str(value)):
        if not plain[1]:
            return text
        short = text if len(text) <= _DIGITS + 1 else f"{_rounded(text):f}"
        short = short.rstrip("0").removesuffix(".") if "." in short else short
        return "0" if short == "-0" else short
    if date := date_mark(words := _spaced(text)):
        return date
    if words[:1].isalpha() or not (words[-1:].isdigit() or words.endswith(".")):
        return "" if words in _EMPTY else _cased(words)
    if (number := _number_in(words)) is None:
        return words
    number = spelling.plain(Decimal(number))
    return spelling.plain(_rounded(number)) if "." in number else number


def number_in(text: str) -> str | None:
    """Return the number with a decimal point and no thousands separator, or None if it is none."""
    return None if text[:1].isalpha() else _number_in(_spaced(text))


def _number_in(words: str) -> str | None:
    if _DECIMAL_COMMA.fullmatch(words):
        number = words.replace(",", ".")
    elif not NUMBER.fullmatch(number := words) and (grouped := _GROUPED.fullmatch(words)):
        number = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or ''}"
    return number if NUMBER.fullmatch(number) else None


def _spaced(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _cased(words: str) -> str:
    return (
        words.lower()
        if len(words) < 6 and words.lower() in ("true", "false", "inf", "-inf")
        else words
    )
