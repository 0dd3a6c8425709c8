"""Labelled records, and the fingerprint by which one is known under any id and in any file."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from decimal import Context, Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from heldout.errors import BadInput
from heldout.formats import spelling
from heldout.formats.files import read_text, too_deep
from heldout.formats.rows import read_rows
from heldout.formats.spelling import Misspelt
from heldout.formats.tables import column_name
from heldout.ledger.records import digest, encode

_NOT_CONTENT = "id", "label", "group", "slice"
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})(?:[eE][+-]?[0-9]{1,3})?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")
_SCALAR = re.compile(rf"true|false|{_NUMBER.pattern}")
_ROUNDING = Context(prec=10)
_GAPS = frozenset(("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"))
_name = lru_cache(maxsize=65536)(column_name)


class ListedRecord(NamedTuple):
    where: str
    name: str
    label: str
    group: str
    slice: str
    content: dict[str, Any]


def read_records(path: Path) -> list[ListedRecord]:
    records, places = [], dict[str, str]()
    for where, (name, label, group, part), content in read_rows(
        read_text(path), path, _NOT_CONTENT[:2], _NOT_CONTENT[2:]
    ):
        try:
            if label in _GAPS:
                raise Misspelt("the label is a mark for a missing value.", "Give it a class.")
            own = spelling.case_id(name), class_name(label), spelling.optional(group)
            part = "" if part in _GAPS else spelling.slice_name(part)
            records.append(ListedRecord(where, *own, part, content))
        except Misspelt as error:
            raise error.at(where) from None
        if (first := places.setdefault(own[0], where)) != where:
            raise BadInput(
                "duplicate_id", f"{where}: its id is also at {first}.", "Give each its own."
            )
    if len({record.label for record in records}) < 2:
        message = f"{path}: its records are not of two or more classes."
        raise BadInput("no_cases", message, "Check its label column.")
    return records


def read_contents(path: Path) -> Iterator[dict[str, Any]]:
    """Of a training set, which needs only one of the columns `label` and `id`."""
    text = read_text(path)
    try:
        rows = list(read_rows(text, path, ["label"], ["id", *_NOT_CONTENT[2:]]))
    except BadInput as error:
        if error.reason != "missing_column":
            raise
        rows = list(read_rows(text, path, ["id"], _NOT_CONTENT[1:]))
    return (row.rest for row in rows)


@lru_cache(maxsize=4096)
def class_name(text: str) -> str:
    """One spelling for `Spam` and `spam`, and for `1` and `1.0`."""
    name = _canonical_text(text).casefold()
    if not 0 < len(name) <= 100 or not name.isprintable() or name.startswith("("):
        cause = (
            "the class is empty or over 100 characters, has a control, or starts with a bracket."
        )
        raise Misspelt(cause, "Give it a plain name.")
    return name


def fields_of(content: dict[str, Any]) -> Iterator[str]:
    return map(_name, content)


def fingerprint(content: dict[str, Any], only: Mapping[str, str] | None = None) -> str:
    """Blind to the order and spelling of columns, to spacing, and to how a number is written.

    A record of one text is known by its value alone, whatever the column is called.
    `only` picks the fields to take, each under the name that another set gave it.
    """
    try:
        fields = {
            only[name] if only else name: _canonical(value)
            for name, value in zip(fields_of(content), content.values(), strict=True)
            if not only or name in only
        }
    except RecursionError:
        raise too_deep(Path("a record")) from None
    filled = {name: value for name, value in fields.items() if value != ""}
    is_one_text = len(filled) == 1 and not _SCALAR.fullmatch(str(*filled.values()))
    return digest(encode([*filled.values()] if is_one_text else filled))


def _canonical(value: object) -> object:
    if isinstance(value, dict):
        return {key: _canonical(own) for key, own in value.items()}
    if isinstance(value, list):
        return [*map(_canonical, value)]
    return "" if value is None else _canonical_cell(str(value))


@lru_cache(maxsize=65536)
def _canonical_cell(text: str) -> str:
    """The same after R, pandas or a spreadsheet has saved it, with their gaps and their digits."""
    words = _canonical_text(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    if "." in words and _NUMBER.fullmatch(words):
        return spelling.plain(_ROUNDING.plus(Decimal(words)))
    return "" if words in _GAPS else words


@lru_cache(maxsize=65536)
def _canonical_text(text: str) -> str:
    words = " ".join(unicodedata.normalize("NFC", text).split())
    if _NUMBER.fullmatch(words):
        return spelling.plain(Decimal(words))
    return words.lower() if words.lower() in ("true", "false") else words
