"""The base class and the JSON encoding of every result that heldout returns."""

import msgspec


class Result(msgspec.Struct, frozen=True):
    """A value for programs to read. Unlike a stored record, its JSON shows every field."""


def to_json(value: object) -> bytes:
    """Encode any result as the bytes that `--json` prints."""
    return msgspec.json.encode(value, order="deterministic")
