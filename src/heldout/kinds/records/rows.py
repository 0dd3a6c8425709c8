"""Reading rows with any columns, from a table or from JSON Lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from heldout import progress
from heldout.errors import BadInput, format_list
from heldout.files.file_io import make_nesting_too_deep_error
from heldout.files.spelling import BadValue
from heldout.files.tables import CsvTableReader, normalize_column_title

decode_json_object: Callable[[str], dict[str, Any]] = msgspec.json.Decoder(dict[str, Any]).decode

NumberedRowCells = tuple[int, list[str], dict[str, Any]]
"""A row's number, its requested cells as text (empty if absent), and its other cells by title."""


def read_csv_or_jsonl_rows(
    text: str, path: Path, required: Sequence[str], optional: Sequence[str], *, has_content: bool
) -> tuple[str, Iterator[NumberedRowCells]]:
    """Return the prefix of a row's place, such as "a.csv, row", and the rows of the file.

    `has_content` says that the text of the other columns will be kept.
    """
    if re.match(r"\s*(?:\[\s*)?\{", text) or path.suffix.lower() == ".jsonl":
        return f"{path}, line", _read_json_lines(text, path, required, optional)
    table = CsvTableReader(text, path, required, optional)
    others, asked = table.also_read_unrequested_columns(is_content=has_content), len(required) + len(optional)
    rows = ((n, row[:asked], dict(zip(others, row[asked:], strict=True))) for n, row in table)
    return f"{path}, row", rows


def _read_json_lines(
    text: str, path: Path, required: Sequence[str], optional: Sequence[str]
) -> Iterator[NumberedRowCells]:
    wanted = [*map(normalize_column_title, (*required, *optional))]
    layouts: dict[tuple[str, ...], list[str | None]] = {}
    for number, line in enumerate(re.finditer(r"([^\r\n]*)\r?\n?", text), 1):
        if not number % 10_000:
            progress.report(f"Reading {path.name}", line.start(), len(text))
        if not line[1].strip():
            continue
        try:
            fields = decode_json_object(line[1])
            if (keys := tuple(fields)) not in layouts:
                layouts[keys] = _match_json_keys_to_columns(keys, wanted, len(required))
            named = [_scalar_to_text(fields.pop(key), key) if key else "" for key in layouts[keys]]
        except msgspec.DecodeError:
            # The decoder's own words could quote a label.
            message = f"{path}, line {number}: this is not one JSON object."
            advice = "Write each record on a line of its own, in no list, and with null for NaN."
            raise BadInput("bad_json", message, advice) from None
        except BadValue as error:
            raise error.prefix_error_with_location(f"{path}, line {number}") from None
        except RecursionError:
            raise make_nesting_too_deep_error(path) from None
        yield number, named, fields


def _match_json_keys_to_columns(keys: Sequence[str], wanted: list[str], required: int) -> list[str | None]:
    """Return the JSON key of each wanted column, or None for an optional one that is absent."""
    by_name = {normalize_column_title(key): key for key in keys}
    if len(by_name) < len(keys):
        raise BadValue("two fields' names differ only in spelling.", "Rename one.", "bad_shape")
    if missing := [f'"{name}"' for name in wanted[:required] if name not in by_name]:
        advice = f"Each line needs: {format_list(wanted[:required])}."
        raise BadValue(f"it has no {format_list(missing)}.", advice, "missing_column")
    return [by_name.get(name) for name in wanted]


def _scalar_to_text(value: object, key: str) -> str:
    if isinstance(value, dict | list):
        raise BadValue(f'"{key}" is not a single value.', "Give one.", "bad_shape")
    return "" if value is None else str(value).strip()
