"""Normalizing paths in a repository, so that those of findings and cases can be compared."""

import posixpath
import re
import unicodedata

from heldout.files.spelling import Misspelt


def file_path(text: str) -> str:
    """Normalize a path: forward slashes, composed characters, and `.` and `..` resolved."""
    return posixpath.normpath(unicodedata.normalize("NFC", text).replace("\\", "/"))


def leaves_repository(path: str) -> bool:
    return bool(re.match(r"/|[A-Za-z]:(/|$)|\.\.(/|$)|[A-Za-z][A-Za-z0-9+.-]+:/", path))


def case_path(text: str) -> str:
    path = file_path(text)
    if re.search(r"[\x00-\x1f]", path):
        raise Misspelt(
            "the path has a line break, or another control character.",
            "Write one path, and give each further place a row with the same id.",
        )
    if leaves_repository(path) or path == "." or re.search(r":[0-9]+$", path):
        raise Misspelt(
            "the path is not that of a file, relative to the repository's root.",
            'Write it like "src/app.py", with any line number in its own column.',
        )
    return path
