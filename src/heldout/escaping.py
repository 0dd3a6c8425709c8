"""Escaping of characters that could control a terminal or reorder the text of a page."""

import re

# Controls, the marks that reorder text, and bytes of a file name that are not UTF-8.
_TERMINAL_UNSAFE_CHAR_PATTERN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def escape_control_characters(line: str) -> str:
    return _TERMINAL_UNSAFE_CHAR_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), line)
