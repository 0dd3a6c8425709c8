"""The form that all results share."""

import msgspec


class Result(msgspec.Struct, frozen=True):
    """A value for programs to read. Unlike a stored record, its JSON shows every field."""


def to_json(value: object) -> bytes:
    """The bytes that `--json` prints for any result."""
    return msgspec.json.encode(value, order="deterministic")
