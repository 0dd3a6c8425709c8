"""Reading the CSV tables that `influence` and `repository link` take."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TypeVar, get_args

from heldout.custody.reservations.identities import Disposition
from heldout.custody.reservations.influence import Influence, Target
from heldout.custody.reservations.links import Link
from heldout.errors import BadInput, format_list
from heldout.files import spelling
from heldout.files.build_digests import digest_named
from heldout.files.file_io import read_text
from heldout.files.spelling import Misspelt, located
from heldout.files.tables import Table, column_name
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.redaction import redacted

Row = TypeVar("Row")

_OTHER_NAMES = {
    **dict.fromkeys(("what", "target", "informed", "what_it_influenced"), "influenced"),
    **dict.fromkeys(("date", "when"), "since"),
    **dict.fromkeys(("shaped_file", "file_shaped", "sha256", "digest"), "shaped"),
}


def read_influence(path: Path) -> list[Influence]:
    required = "repository", "disposition", "reason"
    table = Table(read_text(path), path, required, ("influenced", "since", "shaped"))
    table.refuse_near_misses(_OTHER_NAMES)
    rows, find_digest = [], cache(lambda file: digest_named(file, path.parent))
    for row, (repository, disposition, reason, targets, since, file) in table:
        try:
            shaped = find_digest(file) if spelling.optional(file) else None
            rows.append(_influence(repository, disposition, reason, targets, since, shaped))
        except BadInput as error:
            message = f"{path}, row {row}: {error.message}"
            raise BadInput(error.reason, message, error.advice) from None
    return _some(sorted(set(rows), key=lambda row: (row.repository, repr(row))), path)


def read_links(path: Path) -> list[Link]:
    rows = []
    for row, cells in Table(read_text(path), path, ("repository", "same_as", "reason")):
        with located(f"{path}, row {row}"):
            rows.append(link(*cells))
    return _some(rows, path)


def link(one: str, other: str, reason: str) -> Link:
    names = [spelling.repository(spelling.optional(name)) for name in (one, other)]
    if names[0] == names[1]:
        raise Misspelt(f"both names are spellings of {names[0]}.", "They need no link.")
    return Link(names[0], names[1], _reason(reason))


def _influence(
    repository: str, disposition: str, reason: str, targets: str, since: str, shaped: str | None
) -> Influence:
    dispositions: dict[str, Disposition] = {word: word for word in get_args(Disposition)}
    known: dict[str, Target] = {word: word for word in get_args(Target)}
    if column_name(disposition) not in dispositions:
        cause = f"{spelling.quoted(disposition)} is not a disposition."
        raise Misspelt(cause, "Use influenced or enumerated_only.")
    words = {
        word.removesuffix("s") for word in re.findall(r"\w+", spelling.optional(targets).lower())
    }
    if not words <= known.keys():
        cause = f"{spelling.quoted(targets)} is not what a repository can influence."
        raise Misspelt(cause, f"Use any of: {format_list(known)}.")
    if (words or shaped) and column_name(disposition) != "influenced":
        raise Misspelt("it is enumerated_only, yet influenced something.", "Say which is true.")
    return Influence(
        spelling.repository(spelling.optional(repository)),
        dispositions[column_name(disposition)],
        tuple(known[word] for word in known if word in words),
        _since(since) if spelling.optional(since) else None,
        _reason(reason),
        shaped,
    )


def _since(text: str) -> str:
    moment = spelling.moment(text)
    if moment.tzinfo is None:
        # The earliest that it could mean, since earlier is the stricter reading.
        moment = moment.replace(tzinfo=UTC) - timedelta(hours=14)
    if moment > datetime.now(UTC):
        raise Misspelt(
            f"{spelling.quoted(text)} is in the future.", "Say when the influence began."
        )
    return spelling.stamp(moment)


def _reason(text: str) -> str:
    text = redacted(text)
    if not 0 < len(text) <= LONGEST_TEXT:
        raise Misspelt(f"the reason is empty, or over {LONGEST_TEXT} characters.", "Say why.")
    return text


def _some(rows: list[Row], path: Path) -> list[Row]:
    if not rows:
        raise BadInput("no_rows", f"{path}: it lists no repository.", "There is nothing to record.")
    return rows
