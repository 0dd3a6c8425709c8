"""Rows with any columns, from a table or from JSON Lines."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from heldout import progress
from heldout.errors import BadInput, some
from heldout.formats.files import too_deep
from heldout.formats.tables import Table, column_name

_ROW_NUMBER = "Unnamed: 0"
"""As pandas names it. In a file sorted by label, it would tell the label."""
_OBJECT = msgspec.json.Decoder(dict[str, Any]).decode


class Row(NamedTuple):
    where: str
    named: list[str]
    """The columns that were asked for, as text. An absent one is empty."""
    rest: dict[str, Any]
    """The others, under their own names."""


def read_rows(
    text: str, path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[Row]:
    if re.match(r"\s*\{", text):
        yield from _lines(text, path, required, optional)
        return
    table = Table(text, path, required, optional)
    others, asked = table.take_the_rest(), len(required) + len(optional)
    for row, cells in table:
        yield Row(
            f"{path}, row {row}", cells[:asked], dict(zip(others, cells[asked:], strict=True))
        )


def _lines(
    text: str, path: Path, required: Sequence[str], optional: Sequence[str]
) -> Iterator[Row]:
    wanted, lines = [*map(column_name, (*required, *optional))], text.split("\n")
    layouts: dict[tuple[str, ...], list[str | None]] = {}
    for number, line in enumerate(lines, 1):
        if not number % 10_000:
            progress.report(f"Reading {path.name}", number, len(lines))
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            fields = _OBJECT(line)
        except msgspec.DecodeError:
            # The decoder's own words could quote a label.
            message = f"{where}: this is not one JSON object."
            raise BadInput("bad_json", message, "Write each record on a line of its own.") from None
        except RecursionError:
            raise too_deep(path) from None
        if (keys := tuple(fields)) not in layouts:
            layouts[keys] = _layout(keys, wanted, len(required), where)
        named = [_plain(fields.pop(key), where, key) if key else "" for key in layouts[keys]]
        fields.pop(_ROW_NUMBER, None)
        yield Row(where, named, fields)


def _layout(keys: Sequence[str], wanted: list[str], required: int, where: str) -> list[str | None]:
    own = {column_name(key): key for key in keys}
    if len(own) < len(keys):
        raise BadInput("bad_shape", f"{where}: two fields differ only in spelling.", "Rename one.")
    if missing := [f'"{name}"' for name in wanted[:required] if name not in own]:
        advice = f"Each line needs: {some(wanted[:required])}."
        raise BadInput("missing_column", f"{where}: it has no {some(missing)}.", advice)
    return [own.get(name) for name in wanted]


def _plain(value: object, where: str, key: str) -> str:
    if isinstance(value, dict | list):
        raise BadInput("bad_shape", f'{where}: "{key}" is not a single value.', "Give one.")
    return "" if value is None else str(value).strip()
