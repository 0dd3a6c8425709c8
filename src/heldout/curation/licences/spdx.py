"""Normalizing SPDX licence expressions, so that each has one spelling."""

import re
from functools import lru_cache

from heldout.files.spelling import BadValue, quote_value

SPDX_NOASSERTION = "NOASSERTION"


@lru_cache(maxsize=4096)
def normalize_spdx_expression(text: str) -> str:
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    if text.strip().upper() == SPDX_NOASSERTION:
        return SPDX_NOASSERTION
    try:
        expression = canonicalize_license_expression(text)
    except InvalidLicenseExpression as error:
        unknown = re.match("Unknown license.*?: '(.*)'", str(error))
        cause = f": SPDX does not list {quote_value(unknown[1])}" if unknown else ""
        raise BadValue(
            f"{quote_value(text)} is not an SPDX licence expression{cause}.",
            'Write it like "MIT", "Apache-2.0 OR BSD-3-Clause" or "NOASSERTION".',
            "bad_licence",
        ) from None
    return re.sub(r"^\(([^()]*)\)$", r"\1", expression)
