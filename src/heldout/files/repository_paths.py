"""Normalizing paths in a repository, so that those of findings and cases can be compared."""

import posixpath
import re
import unicodedata

from heldout.files.spelling import BadValue


def normalize_repository_path(text: str) -> str:
    """Normalize a path: forward slashes, composed characters, and `.` and `..` resolved."""
    return posixpath.normpath(unicodedata.normalize("NFC", text).replace("\\", "/"))


def is_outside_repository(path: str) -> bool:
    return bool(re.match(r"/|[A-Za-z]:(/|$)|\.\.(/|$)|[A-Za-z][A-Za-z0-9+.-]+:/", path))


def parse_case_file_path(text: str) -> str:
    path = normalize_repository_path(text)
    if re.search(r"[\x00-\x1f]", path):
        raise BadValue(
            "the path has a line break, or another control character.",
            "Write one path, and give each further place a row with the same id.",
        )
    if is_outside_repository(path) or path == "." or re.search(r":[0-9]+$", path):
        raise BadValue(
            "the path is not that of a file, relative to the repository's root.",
            'Write it like "src/app.py", with any line number in its own column.',
        )
    return path
