"""Writing and reading the exported census file, which lets the guard run without the ledger."""

from pathlib import Path

import msgspec

from heldout.files.file_io import parse_json, read_file_text, write_file_without_clobbering
from heldout.ledger.encoding import encode
from heldout.projections.watchlist import ReservedNameWatchlist


def write_reserved_repo_watchlist(path: Path, watchlist: ReservedNameWatchlist) -> None:
    # One digest to a line, so that a change to a committed copy is a small diff.
    data = msgspec.json.format(encode(watchlist), indent=1) + b"\n"
    write_file_without_clobbering(path, data, replaces=b'"anchors"')


def read_reserved_repo_watchlist(path: Path) -> ReservedNameWatchlist:
    return parse_json(read_file_text(path), path, ReservedNameWatchlist, "a file from `heldout census --export`")
