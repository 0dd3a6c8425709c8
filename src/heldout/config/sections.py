"""The tables of a TOML file that users write. A key that is not known is refused."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from heldout.errors import BadInput, format_list
from heldout.files import spelling
from heldout.files.build_digests import stated_digest
from heldout.files.spelling import Misspelt
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.redaction import redacted

Value = TypeVar("Value")

_KINDS: dict[type, str] = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    list: "a list in [ ]",
    dict: "a table",
}


class Section:
    """One table of the file, which knows its own place."""

    def __init__(
        self, path: Path, name: str, values: dict[str, Any], *keys: str, reason: str = "bad_plan"
    ) -> None:
        self.path, self.name, self.values, self._reason = path, name, values, reason
        for key in values if keys else ():
            if key not in keys:
                close = get_close_matches(key.lower(), keys, 1)
                advice = (
                    f'Did you mean "{close[0]}"?' if close else f"Use: {format_list(keys, 20)}."
                )
                raise self.error(key, "there is no such key here.", advice)

    def get(self, key: str, kind: type[Value], default: Value | None = None) -> Value:
        value = self.values.get(key, default)
        if value is None:
            raise self.error(key, "it is missing.", f"Add it, as {_KINDS[kind]}.")
        if type(value) is not kind:
            raise self.error(key, f"this must be {_KINDS[kind]}.", "Correct it.")
        return value

    def text(self, key: str) -> str:
        with self.at(key):
            return plain_text(self.get(key, str).strip())

    def texts(self, key: str) -> list[str]:
        items = self.get(key, list, [])
        if not all(isinstance(item, str) for item in items):
            raise self.error(key, "each item must be text in quotes.", "Correct it.")
        return items

    def decimal(self, key: str, pattern: str, span: str, default: str = "") -> str:
        text = str(self.values.get(key, default))
        number = re.fullmatch(r"[0-9]*\.?[0-9]{1,20}(E-[0-9])?", text)
        plain = f"{Decimal(text).normalize():f}" if number else ""
        if not re.fullmatch(pattern, plain):
            raise self.error(key, f"{spelling.quoted(text)} is not a number {span}.", "Correct it.")
        return plain

    def digest(self, key: str) -> str:
        if not (digest := stated_digest(self.text(key))):
            raise self.error(key, "this is not a SHA-256.", "Write its 64 hex digits.")
        return digest

    def section(self, key: str, *keys: str) -> "Section":
        return Section(
            self.path, f"{self.name}{key}.", self.get(key, dict, {}), *keys, reason=self._reason
        )

    def sections(self, key: str, *keys: str) -> Iterator["Section"]:
        for number, values in enumerate(self.get(key, list, []), 1):
            if not isinstance(values, dict):
                raise self.error(key, "each item must be a table.", f"Write [[{key}]] above each.")
            yield Section(self.path, f"{key} {number}, ", values, *keys, reason=self._reason)

    def number(self, key: str, default: int, least: int, most: int) -> int:
        if not least <= (number := self.get(key, int, default)) <= most:
            raise self.error(key, f"this is not from {least} to {most:,}.", "Correct it.")
        return number

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Gives the key's place to an error about its value."""
        try:
            yield
        except BadInput as error:
            if error.reason == self._reason:
                raise
            message = f"{self.path}, {self.name}{key}: {error.message}"
            reason = self._reason if error.reason == "bad_value" else error.reason
            raise BadInput(reason, message, error.advice) from None

    def error(self, key: str, cause: str, advice: str) -> BadInput:
        return BadInput(self._reason, f"{self.path}, {self.name}{key}: {cause}", advice)


def plain_text(value: str) -> str:
    if not 0 < len(value) <= LONGEST_TEXT or re.search(r"[\x00-\x1f]", value):
        cause = f"text is empty, has a control character, or is over {LONGEST_TEXT} characters."
        raise Misspelt(cause, "Correct it.")
    return public_text(value)


def public_text(value: str) -> str:
    """A setting cannot be redacted and still work."""
    if redacted(value) != value:
        raise Misspelt(
            "it holds what looks like a secret, and anyone with the ledger could read it.",
            "Take it out. An arm gets a secret through pass_environment.",
        )
    return value
