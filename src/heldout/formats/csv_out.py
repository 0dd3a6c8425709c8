"""Tables that heldout writes. A spreadsheet must show each cell as text, and never run it."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain

from heldout.formats.tables import FORMULA


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    for row in chain([header], rows):
        cells = ["" if cell is None else str(cell) for cell in row]
        writer.writerow(["'" + cell if FORMULA.match(cell) else cell for cell in cells])
    return out.getvalue()
