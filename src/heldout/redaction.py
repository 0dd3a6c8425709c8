"""Removal of secrets from free text before it is signed or sealed, and so made permanent.

Never call this on replay. A newer library would find other spans, and change old bytes.
"""

import re

from redact_secret import WholeInputLimits, scan

_REDACTED_PLACEHOLDER = "[redacted]"
# Each caller limits the size of its own input.
_UNLIMITED_SECRET_SCAN_LIMITS = WholeInputLimits(max_input_bytes=1 << 40, max_findings=1 << 30)


def redact_secrets(text: str) -> str:
    """Replace each likely secret with "[redacted]", even one that the scanner only warns of."""
    kept, start = [], 0
    # In JSON, an escaped line end would hide the start of a token. No length changes here.
    plain = re.sub(r"\\[nrt]", " \n", text.encode(errors="replace").decode())
    for found in scan(plain, limits=_UNLIMITED_SECRET_SCAN_LIMITS):
        kept.append(text[start : found.start])
        start = found.end
    return _REDACTED_PLACEHOLDER.join([*kept, text[start:]])
