"""Files of records: a labelled set, or a training set."""

import shlex
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

import msgspec

from heldout.errors import BadInput, format_list
from heldout.files import spelling
from heldout.files.class_names import as_written, class_name
from heldout.files.file_io import read_text, too_deep
from heldout.files.spelling import FAILED_FORMULAS, Misspelt
from heldout.kinds.records.columns import Columns
from heldout.kinds.records.fingerprints import GAPS, field_name
from heldout.kinds.records.rows import Row, read_rows
from heldout.kinds.sources import Cases

_NOT_CONTENT = "id", "label", "group", "slice"
_AT_ONCE = 2000
_encode = msgspec.json.Encoder().encode
content_in: Callable[[str], dict[str, Any]] = msgspec.json.Decoder(dict[str, Any]).decode


class ListedRecord(msgspec.Struct, gc=False):
    row: int
    content: str
    """A JSON object, which takes a fraction of a dictionary's memory."""
    name: str = ""
    label: str = ""
    group: str = ""
    slice: str = ""


class Records(NamedTuple):
    rows: list[ListedRecord]
    fields: tuple[str, ...]
    """A column with no values is none: nothing could be compared on it."""
    place: str
    distinct_from: tuple[str, ...] = ()
    """The sets of which the user states that they share no record with these."""
    dropped: tuple[str, ...] = ()
    """The fields that no arm is to get. Earlier sets are still searched with them."""
    kept: tuple[str, ...] = ()
    """The fields that arms are to get even if they predict the label."""

    def without_dropped(self) -> "Records":
        if not self.dropped:
            return self

        def narrow(row: ListedRecord) -> ListedRecord:
            cells = content_in(row.content).items()
            content = {title: own for title, own in cells if field_name(title) not in self.dropped}
            return msgspec.structs.replace(row, content=_encode(content).decode())

        fields = tuple(field for field in self.fields if field not in self.dropped)
        return self._replace(rows=[*map(narrow, self.rows)], fields=fields, dropped=())

    def where(self, record: ListedRecord) -> str:
        return f"{self.place} {record.row}"


def read_records(path: Path, literal_classes: Iterable[str] = ()) -> Records:
    """`literal_classes` are labels such as NA that are classes, and not missing values."""
    labelled = partial(_labelled, set(map(as_written, literal_classes)))
    place, rows = read_rows(
        read_text(path), path, _NOT_CONTENT[:2], _NOT_CONTENT[2:], has_content=True
    )
    records, first = _listed(path, place, rows, labelled), dict[str, ListedRecord]()
    for record in records.rows:
        if (other := first.setdefault(record.name, record)) is not record:
            message = f"{records.where(record)}: its id is also at {records.where(other)}."
            raise BadInput("duplicate_id", message, "Give each its own.")
    for column in ("label", "slice"):
        _require_unlike(records, column)
    if len({record.label for record in records.rows}) < 2:
        message = f"{path}: its records are not of two or more classes."
        raise BadInput("no_cases", message, "Check its label column.")
    return records


def read_training_set(path: Path) -> Records:
    """It needs only one of the columns `label` and `id`."""

    def read(required: str) -> Records:
        others = [name for name in _NOT_CONTENT if name != required]
        place, rows = read_rows(text, path, [required], others, has_content=True)
        return _listed(path, place, rows, lambda *_: ())

    text = read_text(path)
    try:
        return read("label")
    except BadInput as error:
        if error.reason != "missing_column":
            raise
    return read("id")


def _listed(
    path: Path, place: str, rows: Iterator[Row], own: Callable[..., Iterable[str]]
) -> Records:
    listed, columns = list[ListedRecord](), Columns(path, place)
    while some := list(islice(rows, _AT_ONCE)):
        for number, named, content in some:
            try:
                listed.append(ListedRecord(number, _encode(content).decode(), *own(*named)))
            except Misspelt as error:
                raise error.at(f"{place} {number}") from None
            except RecursionError:
                raise too_deep(path) from None
        columns.see([row[0] for row in some], [row[2] for row in some])
    columns.require_plain_numbers()
    if dropped := columns.row_numbers():
        for record in listed:
            kept = {k: v for k, v in content_in(record.content).items() if k not in dropped}
            record.content = _encode(kept).decode()
    fields = {field_name(title) for title in columns.filled if title not in dropped}
    return Records(listed, tuple(sorted(fields)), place)


def _require_unlike(records: Records, column: str) -> None:
    """A slip of the keyboard would make a class or a slice of its own."""
    last = {getattr(record, column): record for record in records.rows}
    alike: dict[str, ListedRecord] = {}
    for name, record in last.items():
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if plain and (other := alike.setdefault(plain, record)) is not record:
            raise BadInput(
                "bad_value",
                f"{records.where(record)}: its {column} differs from that at "
                f"{records.where(other)} only in case, in the width of letters, or by a full stop.",
                "Spell the two alike, or further apart.",
            )


def _labelled(
    literal: set[str], name: str, label: str, group: str, part: str
) -> tuple[str, str, str, str]:
    if (label in GAPS or label.casefold() in FAILED_FORMULAS) and as_written(label) not in literal:
        raise Misspelt(
            f'the label "{label}" usually marks a missing value.',
            f"Give the record a class. If this is one, give --literal-class {shlex.quote(label)}, "
            "which in Python is `literal_classes` of `Cases`.",
        )
    return spelling.case_id(name), class_name(label), intern(spelling.optional(group)), _slice(part)


@lru_cache(maxsize=4096)
def _slice(text: str) -> str:
    return "" if text in GAPS else spelling.slice_name(text)


def read_records_of(source: Cases) -> Records:
    for option in ("families", "repository", "commit", "ecosystem", "family", "cwe"):
        if getattr(source, option):
            raise BadInput("usage", f"--{option} is not for records.", "Leave it out.")
    records = read_records(Path(source.path), source.literal_classes)
    part = spelling.slice_name(source.slice or "")
    for row in records.rows if part else ():
        row.slice = row.slice or part
    dropped = _fields_named(records, "--drop-column", source.drop_columns)
    kept = _fields_named(records, "--keep-column", source.keep_columns)
    if both := sorted(set(dropped) & set(kept)):
        message = f"Both --drop-column and --keep-column name {format_list(both)}."
        raise BadInput("usage", message, "Give one or the other.")
    return records._replace(distinct_from=tuple(source.distinct_from), dropped=dropped, kept=kept)


def _fields_named(records: Records, option: str, titles: Iterable[str]) -> tuple[str, ...]:
    for title in titles:
        if field_name(title) not in records.fields:
            message = f"{option} {title}: the records have no content in such a column."
            raise BadInput("bad_value", message, f"Use one of: {format_list(records.fields, 40)}.")
    return tuple(sorted(set(map(field_name, titles))))
