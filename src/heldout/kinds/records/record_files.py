"""Reading a file of records: a labelled set, or a training set."""

import shlex
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from sys import intern
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from heldout.errors import BadInput, format_list
from heldout.files import spelling
from heldout.files.class_names import fold_case_and_spaces, normalize_class_label
from heldout.files.file_io import make_nesting_too_deep_error, read_file_text
from heldout.files.spelling import SPREADSHEET_ERROR_TEXTS, BadValue
from heldout.kinds.records.columns import NumericColumnChecker
from heldout.kinds.records.fingerprints import MISSING_VALUE_TEXTS, normalize_field_name
from heldout.kinds.records.rows import NumberedRowCells, decode_json_object, read_csv_or_jsonl_rows
from heldout.kinds.sources import Cases
from heldout.ledger.encoding import digest, encode

_RESERVED_COLUMN_NAMES = "id", "label", "group", "slice"
_ROWS_PER_BATCH = 2000
_encode_json = msgspec.json.Encoder().encode


class ParsedDatasetRow(msgspec.Struct, gc=False):
    row: int
    content: str
    """The record's fields as JSON text, which takes a fraction of a dictionary's memory."""
    name: str = ""
    label: str = ""
    group: str = ""
    slice: str = ""


class ParsedRecordsFile(NamedTuple):
    rows: list[ParsedDatasetRow]
    fields: tuple[str, ...]
    """The names of the content columns, less empty ones, on which nothing could be compared."""
    place: str
    """The words before a row's number in a message, such as "a.csv, row"."""
    distinct_from: tuple[str, ...] = ()
    """The earlier sets that, by the user's word, share no record with this file."""
    dropped: tuple[str, ...] = ()
    """The fields that no arm is to get. Earlier sets are still searched with them."""
    kept: tuple[str, ...] = ()
    """The fields that arms are to get even if they predict the label."""

    def drop_columns(self) -> "ParsedRecordsFile":
        if not self.dropped:
            return self
        rows = [replace(row, content=_drop_fields_from_json(row.content, self.dropped)) for row in self.rows]
        fields = tuple(field for field in self.fields if field not in self.dropped)
        return self._replace(rows=rows, fields=fields, dropped=())

    def format_row_location(self, record: ParsedDatasetRow) -> str:
        return f"{self.place} {record.row}"


def read_labelled_records_file(path: Path, literal_classes: Iterable[str] = ()) -> ParsedRecordsFile:
    """Read labelled records. `literal_classes` are labels such as NA that are real classes."""
    labelled = partial(_parse_id_label_group_slice, set(map(fold_case_and_spaces, literal_classes)))
    place, rows = read_csv_or_jsonl_rows(
        read_file_text(path), path, _RESERVED_COLUMN_NAMES[:2], _RESERVED_COLUMN_NAMES[2:], has_content=True
    )
    records, first = _build_record_set_from_rows(path, place, rows, labelled), dict[str, ParsedDatasetRow]()
    for row in records.rows:
        if (other := first.setdefault(row.name, row)) is not row:
            message = f"{records.format_row_location(row)}: its id is also at {records.format_row_location(other)}."
            raise BadInput("duplicate_id", message, "Give each record its own id.")
    for column in ("label", "slice"):
        _refuse_near_identical_labels(records, column)
    if len({record.label for record in records.rows}) < 2:
        message = f"{path}: its records have fewer than two classes."
        raise BadInput("no_cases", message, "Check its label column.")
    return records


def read_training_set(path: Path) -> ParsedRecordsFile:
    """Read a training set, which needs only one of the columns `label` and `id`."""

    def read(required: str) -> ParsedRecordsFile:
        others = [name for name in _RESERVED_COLUMN_NAMES if name != required]
        place, rows = read_csv_or_jsonl_rows(text, path, [required], others, has_content=True)
        return _build_record_set_from_rows(path, place, rows, lambda *_: ())

    text = read_file_text(path)
    try:
        return read("label")
    except BadInput as error:
        if error.reason != "missing_column":
            raise
    return read("id")


def _build_record_set_from_rows(
    path: Path, place: str, rows: Iterator[NumberedRowCells], parse: Callable[..., Iterable[str]]
) -> ParsedRecordsFile:
    listed, columns = list[ParsedDatasetRow](), NumericColumnChecker(path, place)
    while batch := list(islice(rows, _ROWS_PER_BATCH)):
        for number, named, content in batch:
            try:
                listed.append(ParsedDatasetRow(number, _encode_json(content).decode(), *parse(*named)))
            except BadValue as error:
                raise error.prefix_error_with_location(f"{place} {number}") from None
            except RecursionError:
                raise make_nesting_too_deep_error(path) from None
        columns.add_rows_to_column_checks([row[0] for row in batch], [row[2] for row in batch])
    columns.refuse_ambiguous_decimal_marks()
    if row_numbers := columns.find_row_number_columns():
        for record in listed:
            kept = {k: v for k, v in decode_json_object(record.content).items() if k not in row_numbers}
            record.content = _encode_json(kept).decode()
    fields = {normalize_field_name(title) for title in columns.filled if title not in row_numbers}
    return ParsedRecordsFile(listed, tuple(sorted(fields)), place)


def _drop_fields_from_json(content: str, fields: tuple[str, ...]) -> str:
    cells = decode_json_object(content).items()
    return _encode_json({t: v for t, v in cells if normalize_field_name(t) not in fields}).decode()


def _refuse_near_identical_labels(records: ParsedRecordsFile, column: str) -> None:
    """Refuse nearly identical labels or slices, since a typo would make a class of its own."""
    last = {getattr(record, column): record for record in records.rows}
    alike: dict[str, ParsedDatasetRow] = {}
    for name, record in last.items():
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if plain and (other := alike.setdefault(plain, record)) is not record:
            raise BadInput(
                "bad_value",
                f"{records.format_row_location(record)}: its {column} differs from that at "
                f"{records.format_row_location(other)} only in case, in the width of letters, "
                "or by a full stop.",
                "Spell the two alike, or make them clearly different.",
            )


def _parse_id_label_group_slice(
    literal: set[str], name: str, label: str, group: str, slice_name: str
) -> tuple[str, str, str, str]:
    looks_missing = label in MISSING_VALUE_TEXTS or label.casefold() in SPREADSHEET_ERROR_TEXTS
    if looks_missing and fold_case_and_spaces(label) not in literal:
        raise BadValue(
            f'the label "{label}" usually marks a missing value.',
            f"Give the record a class. If this is one, give --literal-class {shlex.quote(label)}, "
            "which in Python is `literal_classes` of `Cases`.",
        )
    name, label = spelling.parse_case_id(name), normalize_class_label(label)
    return (name, label, intern(spelling.blank_if_missing(group)), _parse_optional_slice_name(slice_name))


@lru_cache(maxsize=4096)
def _parse_optional_slice_name(text: str) -> str:
    return "" if text in MISSING_VALUE_TEXTS else spelling.parse_slice_name(text)


def read_records_with_cli_options(source: Cases) -> ParsedRecordsFile:
    for option in ("families", "repository", "commit", "ecosystem", "family", "cwe"):
        if getattr(source, option):
            raise BadInput("usage", f"--{option} is not for records.", "Leave it out.")
    records = read_labelled_records_file(Path(source.path), source.literal_classes)
    default_slice = spelling.parse_slice_name(source.slice or "")
    for row in records.rows:
        row.slice = row.slice or default_slice
    dropped = _resolve_option_column_names(records, "--drop-column", source.drop_columns)
    kept = _resolve_option_column_names(records, "--keep-column", source.keep_columns)
    if both := sorted(set(dropped) & set(kept)):
        message = f"Both --drop-column and --keep-column name {format_list(both)}."
        raise BadInput("usage", message, "Give one or the other.")
    return records._replace(distinct_from=tuple(source.distinct_from), dropped=dropped, kept=kept)


def _resolve_option_column_names(records: ParsedRecordsFile, option: str, titles: Iterable[str]) -> tuple[str, ...]:
    for title in titles:
        if normalize_field_name(title) not in records.fields:
            message = f"{option} {title}: the records have no such column, or it is empty."
            raise BadInput("bad_value", message, f"Use one of: {format_list(records.fields, 40)}.")
    return tuple(sorted(set(map(normalize_field_name, titles))))


def digest_record_set(records: ParsedRecordsFile) -> str:
    """Digest a file's records and options, whatever the file's path and the order of its rows."""
    rows = (encode((r.name, r.label, r.group, r.slice, decode_json_object(r.content))) for r in records.rows)
    digests = sorted(sha256(row).digest() for row in rows)
    columns = encode((records.dropped, records.kept)) if records.dropped or records.kept else b""
    return digest(b"".join(digests) + encode(sorted(records.distinct_from)) + columns)
