"""The field types of stored records, and their canonical JSON encoding.

The encoding is the subset of RFC 8785 with ASCII keys, safe integers and no floats. The field types
below keep every record inside that subset, where sorted compact JSON is the canonical form.
"""

from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta


def make_regex_constraint(pattern: str) -> Meta:
    # In Python "$" also matches before a final newline.
    return Meta(pattern=f"^(?:{pattern})$(?!\\n)")


VALID_NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
MAX_TEXT_FIELD_CHARS = 2000

Name = Annotated[str, make_regex_constraint(VALID_NAME_PATTERN)]
Digest = Annotated[str, make_regex_constraint("[0-9a-f]{64}")]
Text = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_FIELD_CHARS)]
UtcTimestampString = Annotated[str, make_regex_constraint("[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z")]
"""A UTC timestamp as text, which sorts in time order."""
Count = Annotated[int, Meta(ge=0, le=2**53 - 1)]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """The base class of immutable stored values.

    A record is in no reference cycle, so the garbage collector need not track it.
    A field at its default is left out, so a later version can add a field and keep old bytes
    canonical. msgspec compares defaults by identity: use only None, False and ().
    """


encode = msgspec.json.Encoder(order="sorted").encode


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()
