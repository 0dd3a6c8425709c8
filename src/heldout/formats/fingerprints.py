"""The fingerprint by which a record is known under any id and in any file."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Context, Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from heldout.formats import spelling
from heldout.formats.files import too_deep
from heldout.formats.tables import column_name
from heldout.ledger.records import digest, encode

GAPS = frozenset(("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"))
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})(?:[eE][+-]?[0-9]{1,3})?")
_PLAIN = re.compile(r"-?(?:[1-9][0-9]{0,399}|[0-9]{1,10}(\.[0-9]{1,400}))")
"""Most numbers. With ten digits at most before the point, rounding touches only the fraction."""
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")
# One comma or point alone is a decimal mark. `columns.py` refuses a file where it may not be.
_GROUPED = re.compile(
    r"([+-]?[1-9][0-9]{0,2}([,. '\u2019])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?"
)
_SCALAR = re.compile(rf"true|false|{_NUMBER.pattern}")
_rounded = Context(prec=10).create_decimal
field_name = lru_cache(maxsize=65536)(column_name)


def fingerprint(content: dict[str, Any], only: Mapping[str, str] | None = None) -> str:
    """Blind to the order and spelling of columns, to spacing, and to how a number is written.

    A record of one text is known by its value alone, whatever the column is called.
    `only` picks the fields to take, each under the name that another set gave it.
    """
    if only:
        content = {only[n]: own for key, own in content.items() if (n := field_name(key)) in only}
    try:
        filled = {
            key if only else field_name(key): value
            for key, own in content.items()
            if (value := _cell(own) if type(own) is str else _canonical(own)) != ""
        }
    except RecursionError:
        raise too_deep(Path("a record")) from None
    is_one_text = len(filled) == 1 and not _SCALAR.fullmatch(str(*filled.values()))
    return digest(encode([*filled.values()] if is_one_text else filled))


def canonical_text(text: str) -> str:
    words = _spaced(text)
    return spelling.plain(Decimal(words)) if _NUMBER.fullmatch(words) else _cased(words)


def _canonical(value: object) -> object:
    if isinstance(value, dict):
        return {key: _canonical(own) for key, own in value.items()}
    if isinstance(value, list):
        return [*map(_canonical, value)]
    return "" if value is None else _cell(str(value))


@lru_cache(maxsize=16384)
def _cell(text: str) -> str:
    """The same after R, pandas or a spreadsheet has saved it, with their gaps and their digits."""
    if plain := _PLAIN.fullmatch(text):
        return spelling.plain(_rounded(text)) if plain[1] else text
    words = _spaced(text)
    if not words[-1:].isdigit() and not words.endswith("."):
        return "" if words in GAPS else _cased(words)
    if _DECIMAL_COMMA.fullmatch(words):
        number = words.replace(",", ".")
    elif not _NUMBER.fullmatch(number := words) and (grouped := _GROUPED.fullmatch(words)):
        number = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or ''}"
    if not _NUMBER.fullmatch(number):
        return words
    number = spelling.plain(Decimal(number))
    return spelling.plain(_rounded(number)) if "." in number else number


def _spaced(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _cased(words: str) -> str:
    return words.lower() if len(words) < 6 and words.lower() in ("true", "false") else words
