"""Lines and tables for the terminal. Printing escapes control characters in users' text."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import TextIO

from heldout.escaping import safe as safe
from heldout.projections.next_steps import NextStep

_BOLD, _GREEN, _RED, _YELLOW = "1", "1;32", "1;31", "33"
_WORDS = re.compile(r"(?<!\S)(?:(NO-GO|FAIL)|GO)(?!\S)")


class Heading(str):
    style = _BOLD


class Row(str):
    """A line that must not be wrapped, such as a table row or a command to copy."""


class Titles(Heading, Row):
    """The bold first row of a table."""


class Caution(Heading):
    style = _YELLOW


class Failure(Heading):
    style = _RED


class Added(Heading, Row):
    style = "32"


class Removed(Heading, Row):
    style = "31"


def diff_line(line: str) -> str:
    styles: dict[str, type[str]] = {"+": Added, "-": Removed, " ": Row, "@": Titles}
    return styles.get(line[:1], str)(line.expandtabs(4))


def show(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Print lines with control characters escaped. At a terminal, also wrap and colour them."""
    stream = stream or sys.stdout
    colour = stream.isatty() and not os.environ.get("NO_COLOR")
    width = shutil.get_terminal_size().columns if stream.isatty() else None
    for line in lines:
        plain = safe(line)
        if width and len(plain) > width and not isinstance(line, Row):
            plain = textwrap.fill(
                plain, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
            )
        if colour and isinstance(line, Heading):
            plain = _styled(plain, line.style)
        elif colour:
            plain = _WORDS.sub(lambda word: _styled(word[0], _RED if word[1] else _GREEN), plain)
        stream.write(plain + "\n")
    stream.flush()


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], optional: Collection[str] = ()
) -> Iterator[str]:
    """Yield a table's aligned lines, never cut or wrapped, so that ids can be copied.

    A title that ends in > aligns right. A column named in `optional` is left out if it is empty.
    """
    titles = [title.removesuffix(">") for title in header]
    cells = [["" if cell is None else safe(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(titles, *cells, strict=True)]
    layout = "  ".join(
        f"{{{index}:{'>' if title.endswith('>') else '<'}{widths[index]}}}"
        for index, title in enumerate(header)
        if title not in optional or any(row[index] for row in cells)
    )
    yield Titles(layout.format(*titles).rstrip())
    for row in cells:
        yield Row(layout.format(*row).rstrip())


def format_points(share: str) -> str:
    """Return a share as percentage points: "0.05" is "5 points"."""
    points = (Decimal(share) * 100).normalize()
    return "1 point" if points == 1 else f"{points:f} points"


def csv_lines(table: str) -> Iterator[str]:
    """Split CSV text into printable rows. A line break inside a cell stays in its row."""
    return map(Row, table.removesuffix("\r\n").split("\r\n"))


def cautions(messages: Iterable[str]) -> Iterator[str]:
    return (Caution(f"! {message}") for message in messages)


def then(command: str, why: str = "") -> Iterator[str]:
    return next_steps([NextStep(None, [], command, why)])


def next_steps(steps: list[NextStep]) -> Iterator[str]:
    yield ""
    for step in steps:
        who = f", for {' or '.join(step.who)}" if step.who else ""
        why = f"    # {step.why}" if step.why else ""
        yield Row(f"Next{who}: {step.command}{why}")


def _styled(words: str, style: str) -> str:
    return f"\x1b[{style}m{words}\x1b[0m"
