"""The id by which a case's file is recognised in any checkout."""

import hashlib

MAX_SOURCE_FILE_BYTES = 16 * 1024 * 1024
_MIN_IDENTIFIABLE_FILE_BYTES = 100


def compute_git_blob_id(content: bytes) -> str | None:
    """Return git's SHA-1 id of the file with LF line ends, so that a CRLF checkout has it too.

    A file has none if it is so short that anyone might write the same, or too large to be source.
    """
    if len(content) > MAX_SOURCE_FILE_BYTES:
        return None
    if len(content.translate(None, b" \t\r\n")) < _MIN_IDENTIFIABLE_FILE_BYTES:
        return None
    content = content.replace(b"\r\n", b"\n")
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
