"""Zipping an arm's raw output, which stays sealed for good."""

import io
import zipfile
from collections.abc import Iterable

from heldout.redaction import redact_secrets


def zip_with_redaction(files: Iterable[tuple[str, str]]) -> bytes:
    """Zip pairs of a name and a text, redacting any secret that a snippet or a log may hold."""
    raw = io.BytesIO()
    with zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in files:
            content = redact_secrets(text).encode(errors="replace")
            archive.writestr(name.encode(errors="replace").decode(), content)
    return raw.getvalue()
