"""Writing and reading the exported census file, which lets the guard run without the ledger."""

from pathlib import Path

import msgspec

from heldout.files.file_io import parse_json, read_text, write_file
from heldout.ledger.encoding import encode
from heldout.projections.watchlist import Watchlist


def write_watchlist(path: Path, watchlist: Watchlist) -> None:
    # One digest to a line, so that a change to a committed copy is a small diff.
    data = msgspec.json.format(encode(watchlist), indent=1) + b"\n"
    write_file(path, data, replaces=b'"anchors"')


def read_watchlist(path: Path) -> Watchlist:
    return parse_json(read_text(path), path, Watchlist, "a file from `heldout census --export`")
