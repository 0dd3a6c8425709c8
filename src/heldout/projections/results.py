"""The base class and the JSON encoding of every result that heldout returns."""

import msgspec

from heldout.errors import format_count

_MAX_COMPLETE_REPR_CHARACTERS = 200
_MAX_REPR_VALUE_CHARACTERS = 100
_MAX_REPR_ITEMS = 8


class Result(msgspec.Struct, frozen=True):
    """A value for programs to read. Unlike a stored record, its JSON shows every field."""

    def __repr__(self) -> str:
        """Show the fields, with long values abbreviated. A long result omits its empty fields."""
        values = msgspec.structs.asdict(self)
        shown = {
            name: f"{name}={_abbreviate_value_repr(value)}"
            for name, value in values.items()
            if value is not msgspec.UNSET
        }
        if sum(map(len, shown.values())) <= _MAX_COMPLETE_REPR_CHARACTERS:
            return f"{type(self).__name__}({', '.join(shown.values())})"
        filled = [text for name, text in shown.items() if values[name] not in (None, [], {})]
        omitted = ", ..." if len(filled) < len(shown) else ""
        return f"{type(self).__name__}({', '.join(filled)}{omitted})"


def _abbreviate_value_repr(value: object) -> str:
    if isinstance(value, list | tuple | dict):
        if len(value) <= _MAX_REPR_ITEMS and len(text := repr(value)) <= _MAX_REPR_VALUE_CHARACTERS:
            return text
        return f"<{format_count(len(value), 'item')}>"
    if len(text := repr(value)) <= _MAX_REPR_VALUE_CHARACTERS:
        return text
    if isinstance(value, msgspec.Struct):
        return f"{type(value).__name__}(...)"
    return f"{text[:_MAX_REPR_VALUE_CHARACTERS]}..."


def to_json(value: object) -> bytes:
    """Encode any result as the bytes that `--json` prints."""
    return msgspec.json.encode(value, order="deterministic")
