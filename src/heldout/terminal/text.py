"""Lines and tables for the terminal. Printing escapes control characters in users' text."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TextIO

from heldout.custody.plans.gates import format_share_times_100
from heldout.escaping import escape_control_characters
from heldout.projections.next_steps import SuggestedNextCommand

_BOLD, _GREEN, _RED, _YELLOW = "1", "1;32", "1;31", "33"
_GO_OR_FAIL_PATTERN = re.compile(r"(?<!\S)(?:(NO-GO|FAIL)|GO)(?!\S)")


class BoldHeadingLine(str):
    style = _BOLD


class NoWrapLine(str):
    """A line that must not be wrapped, such as a table row or a command to copy."""


class TableHeaderLine(BoldHeadingLine, NoWrapLine):
    """The bold first row of a table."""


class YellowWarningLine(BoldHeadingLine):
    style = _YELLOW


class RedErrorLine(BoldHeadingLine):
    style = _RED


class DiffAddedLine(BoldHeadingLine, NoWrapLine):
    style = "32"


class DiffRemovedLine(BoldHeadingLine, NoWrapLine):
    style = "31"


def style_diff_line(line: str) -> str:
    styles: dict[str, type[str]] = {"+": DiffAddedLine, "-": DiffRemovedLine, " ": NoWrapLine, "@": TableHeaderLine}
    return styles.get(line[:1], str)(line.expandtabs(4))


def print_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Print lines with control characters escaped. At a terminal, also wrap and colour them."""
    stream = stream or sys.stdout
    colour = stream.isatty() and not os.environ.get("NO_COLOR")
    width = shutil.get_terminal_size().columns if stream.isatty() else None
    for line in lines:
        plain = escape_control_characters(line)
        if width and len(plain) > width and not isinstance(line, NoWrapLine):
            plain = textwrap.fill(plain, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
        if colour and isinstance(line, BoldHeadingLine):
            plain = _apply_ansi_style(plain, line.style)
        elif colour:
            plain = _GO_OR_FAIL_PATTERN.sub(lambda word: _apply_ansi_style(word[0], _RED if word[1] else _GREEN), plain)
        stream.write(plain + "\n")
    stream.flush()


def format_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], optional: Collection[str] = ()
) -> Iterator[str]:
    """Yield a table's aligned lines, never cut or wrapped, so that ids can be copied.

    A title that ends in > aligns right. A column named in `optional` is left out if it is empty.
    """
    titles = [title.removesuffix(">") for title in header]
    cells = [["" if cell is None else escape_control_characters(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(titles, *cells, strict=True)]
    layout = "  ".join(
        f"{{{index}:{'>' if title.endswith('>') else '<'}{widths[index]}}}"
        for index, title in enumerate(header)
        if title not in optional or any(row[index] for row in cells)
    )
    yield TableHeaderLine(layout.format(*titles).rstrip())
    for row in cells:
        yield NoWrapLine(layout.format(*row).rstrip())


def format_percentage_points(share: str) -> str:
    """Return a share as percentage points: "0.05" is "5 points"."""
    points = format_share_times_100(share)
    return "1 point" if points == "1" else f"{points} points"


def split_csv_rows(table: str) -> Iterator[str]:
    """Split CSV text into printable rows. A line break inside a cell stays in its row."""
    return map(NoWrapLine, table.removesuffix("\r\n").split("\r\n"))


def format_warning_lines(messages: Iterable[str]) -> Iterator[str]:
    return (YellowWarningLine(f"! {message}") for message in messages)


def format_next_command_hint(command: str, why: str = "") -> Iterator[str]:
    return format_next_command_hints([SuggestedNextCommand(None, [], command, why)])


def format_next_command_hints(steps: list[SuggestedNextCommand]) -> Iterator[str]:
    yield ""
    for step in steps:
        who = f", for {' or '.join(step.who)}" if step.who else ""
        why = f"    # {step.why}" if step.why else ""
        yield NoWrapLine(f"Next{who}: {step.command}{why}")


def _apply_ansi_style(words: str, style: str) -> str:
    return f"\x1b[{style}m{words}\x1b[0m"
