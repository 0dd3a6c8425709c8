"""Reading the CSV tables that `influence` and `repository link` take."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TypeVar, get_args

from heldout.custody.reservations.identities import Disposition
from heldout.custody.reservations.influence import InfluenceRow, InfluenceTarget
from heldout.custody.reservations.links import RepositoryLink
from heldout.errors import BadInput, format_list
from heldout.files import spelling
from heldout.files.build_digests import resolve_digest
from heldout.files.file_io import read_text
from heldout.files.spelling import BadValue, prefix_errors
from heldout.files.tables import TableReader, normalize_title
from heldout.ledger.encoding import MAX_TEXT_CHARS
from heldout.redaction import redact_secrets

Row = TypeVar("Row")

_MISTAKEN_COLUMN_NAMES = {
    **dict.fromkeys(("what", "target", "informed", "what_it_influenced"), "influenced"),
    **dict.fromkeys(("date", "when"), "since"),
    **dict.fromkeys(("shaped_file", "file_shaped", "sha256", "digest"), "shaped"),
}


def read_influence_table(path: Path) -> list[InfluenceRow]:
    required = "repository", "disposition", "reason"
    table = TableReader(read_text(path), path, required, ("influenced", "since", "shaped"))
    table.refuse_misspelt_columns(_MISTAKEN_COLUMN_NAMES)
    rows, find_digest = [], cache(lambda file: resolve_digest(file, path.parent))
    for row, (repository, disposition, reason, targets, since, file) in table:
        try:
            shaped = find_digest(file) if spelling.blank_if_missing(file) else None
            rows.append(_parse_influence(repository, disposition, reason, targets, since, shaped))
        except BadInput as error:
            message = f"{path}, row {row}: {error.message}"
            raise BadInput(error.reason, message, error.advice) from None
    return _require_rows(sorted(set(rows), key=lambda row: (row.repository, repr(row))), path)


def read_link_table(path: Path) -> list[RepositoryLink]:
    rows = []
    for row, cells in TableReader(read_text(path), path, ("repository", "same_as", "reason")):
        with prefix_errors(f"{path}, row {row}"):
            rows.append(parse_link(*cells))
    return _require_rows(rows, path)


def parse_link(one: str, other: str, reason: str) -> RepositoryLink:
    names = [spelling.parse_repository(spelling.blank_if_missing(name)) for name in (one, other)]
    if names[0] == names[1]:
        raise BadValue(f"both names are spellings of {names[0]}.", "They need no link.")
    return RepositoryLink(names[0], names[1], _parse_reason(reason))


def _parse_influence(
    repository: str, disposition: str, reason: str, targets: str, since: str, shaped: str | None
) -> InfluenceRow:
    dispositions: dict[str, Disposition] = {word: word for word in get_args(Disposition)}
    known: dict[str, InfluenceTarget] = {word: word for word in get_args(InfluenceTarget)}
    if normalize_title(disposition) not in dispositions:
        cause = f"{spelling.quote_value(disposition)} is not a disposition."
        raise BadValue(cause, "Use influenced or enumerated_only.")
    words = {
        word.removesuffix("s")
        for word in re.findall(r"\w+", spelling.blank_if_missing(targets).lower())
    }
    if not words <= known.keys():
        cause = f"{spelling.quote_value(targets)} is not what a repository can influence."
        raise BadValue(cause, f"Use any of: {format_list(known)}.")
    if (words or shaped) and normalize_title(disposition) != "influenced":
        raise BadValue("it is enumerated_only, yet influenced something.", "Say which is true.")
    return InfluenceRow(
        spelling.parse_repository(spelling.blank_if_missing(repository)),
        dispositions[normalize_title(disposition)],
        tuple(known[word] for word in known if word in words),
        _parse_since_date(since) if spelling.blank_if_missing(since) else None,
        _parse_reason(reason),
        shaped,
    )


def _parse_since_date(text: str) -> str:
    moment = spelling.parse_datetime(text)
    if moment.tzinfo is None:
        # The earliest that it could mean, since earlier is the stricter reading.
        moment = moment.replace(tzinfo=UTC) - timedelta(hours=14)
    if moment > datetime.now(UTC):
        raise BadValue(
            f"{spelling.quote_value(text)} is in the future.", "Say when the influence began."
        )
    return spelling.format_utc_time(moment)


def _parse_reason(text: str) -> str:
    text = redact_secrets(text)
    if not 0 < len(text) <= MAX_TEXT_CHARS:
        raise BadValue(f"the reason is empty, or over {MAX_TEXT_CHARS} characters.", "Say why.")
    return text


def _require_rows(rows: list[Row], path: Path) -> list[Row]:
    if not rows:
        raise BadInput("no_rows", f"{path}: it lists no repository.", "There is nothing to record.")
    return rows
