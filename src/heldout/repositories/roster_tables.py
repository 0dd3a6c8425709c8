"""Reading the CSV tables that `influence` and `repository link` take."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TypeVar, get_args

from heldout.custody.reservations.identities import InfluenceStatus
from heldout.custody.reservations.influence import InfluencedComponentKind, RepositoryInfluenceRow
from heldout.custody.reservations.links import RepositoryAliasPair
from heldout.errors import BadInput, format_list
from heldout.files import spelling
from heldout.files.build_digests import parse_digest_or_hash_path
from heldout.files.file_io import read_file_text
from heldout.files.spelling import BadValue, prefix_errors_with_location
from heldout.files.tables import CsvTableReader, normalize_column_title
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS
from heldout.redaction import redact_secrets

CsvRowT = TypeVar("CsvRowT")

_INFLUENCE_CSV_COLUMN_CORRECTIONS = {
    **dict.fromkeys(("what", "target", "informed", "what_it_influenced"), "influenced"),
    **dict.fromkeys(("date", "when"), "since"),
    **dict.fromkeys(("shaped_file", "file_shaped", "sha256", "digest"), "shaped"),
}


def read_repository_influence_csv(path: Path) -> list[RepositoryInfluenceRow]:
    required = "repository", "disposition", "reason"
    table = CsvTableReader(read_file_text(path), path, required, ("influenced", "since", "shaped"))
    table.refuse_misspelt_columns(_INFLUENCE_CSV_COLUMN_CORRECTIONS)
    rows, find_digest = [], cache(lambda file: parse_digest_or_hash_path(file, path.parent))
    for row, (repository, disposition, reason, targets, since, file) in table:
        try:
            shaped = find_digest(file) if spelling.blank_if_missing(file) else None
            rows.append(_parse_repository_influence_row(repository, disposition, reason, targets, since, shaped))
        except BadInput as error:
            message = f"{path}, row {row}: {error.message}"
            raise BadInput(error.reason, message, error.advice) from None
    return _require_non_empty_csv_rows(sorted(set(rows), key=lambda row: (row.repository, repr(row))), path)


def read_repository_alias_csv(path: Path) -> list[RepositoryAliasPair]:
    rows = []
    for row, cells in CsvTableReader(read_file_text(path), path, ("repository", "same_as", "reason")):
        with prefix_errors_with_location(f"{path}, row {row}"):
            rows.append(parse_repository_alias_pair(*cells))
    return _require_non_empty_csv_rows(rows, path)


def parse_repository_alias_pair(one: str, other: str, reason: str) -> RepositoryAliasPair:
    names = [spelling.parse_repository_name(spelling.blank_if_missing(name)) for name in (one, other)]
    if names[0] == names[1]:
        raise BadValue(f"both names are spellings of {names[0]}.", "They need no link.")
    return RepositoryAliasPair(names[0], names[1], _validate_and_redact_reason_text(reason))


def _parse_repository_influence_row(
    repository: str, disposition: str, reason: str, targets: str, since: str, shaped: str | None
) -> RepositoryInfluenceRow:
    dispositions: dict[str, InfluenceStatus] = {word: word for word in get_args(InfluenceStatus)}
    known: dict[str, InfluencedComponentKind] = {word: word for word in get_args(InfluencedComponentKind)}
    if normalize_column_title(disposition) not in dispositions:
        cause = f"{spelling.quote_value(disposition)} is not a disposition."
        raise BadValue(cause, "Use influenced or enumerated_only.")
    words = {word.removesuffix("s") for word in re.findall(r"\w+", spelling.blank_if_missing(targets).lower())}
    if not words <= known.keys():
        cause = f"{spelling.quote_value(targets)} is not what a repository can influence."
        raise BadValue(cause, f"Use any of: {format_list(known)}.")
    if (words or shaped) and normalize_column_title(disposition) != "influenced":
        raise BadValue("it is enumerated_only, yet influenced something.", "Say which is true.")
    return RepositoryInfluenceRow(
        spelling.parse_repository_name(spelling.blank_if_missing(repository)),
        dispositions[normalize_column_title(disposition)],
        tuple(known[word] for word in known if word in words),
        _parse_influence_start_date(since) if spelling.blank_if_missing(since) else None,
        _validate_and_redact_reason_text(reason),
        shaped,
    )


def _parse_influence_start_date(text: str) -> str:
    moment = spelling.parse_datetime(text)
    if moment.tzinfo is None:
        # The earliest that it could mean, since earlier is the stricter reading.
        moment = moment.replace(tzinfo=UTC) - timedelta(hours=14)
    if moment > datetime.now(UTC):
        raise BadValue(f"{spelling.quote_value(text)} is in the future.", "Say when the influence began.")
    return spelling.format_utc_time(moment)


def _validate_and_redact_reason_text(text: str) -> str:
    text = redact_secrets(text)
    if not 0 < len(text) <= MAX_TEXT_FIELD_CHARS:
        raise BadValue(f"the reason is empty, or over {MAX_TEXT_FIELD_CHARS} characters.", "Say why.")
    return text


def _require_non_empty_csv_rows(rows: list[CsvRowT], path: Path) -> list[CsvRowT]:
    if not rows:
        raise BadInput("no_rows", f"{path}: it lists no repository.", "There is nothing to record.")
    return rows
