"""What an arm wrote, as it stays sealed for good."""

import io
import zipfile
from collections.abc import Iterable

from heldout.redaction import redacted


def zipped(files: Iterable[tuple[str, str]]) -> bytes:
    """Each file's name and text. A snippet or a log may hold a secret, which is left out."""
    raw = io.BytesIO()
    with zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in files:
            content = redacted(text).encode(errors="replace")
            archive.writestr(name.encode(errors="replace").decode(), content)
    return raw.getvalue()
