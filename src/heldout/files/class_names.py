"""The names of classes, and which class a name in another file stands for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from heldout.custody.populations.census import ABSTENTION_LABEL
from heldout.files import spelling
from heldout.files.spelling import BadValue

NUMBER_PATTERN = re.compile(r"[+-]?(?:[0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})(?:[eE][+-]?[0-9]{1,3})?")
_NUMBER_LIKE_CODE_PATTERN = re.compile(r"^[+-]?0[0-9]|\.[0-9]*[1-9]0+$|e")
"""What makes a number a code, whose spelling matters: 007, 1.10 or 2e1."""
_DECIMAL_COMMA_PATTERN = re.compile(r"(?![+-]?[1-9][0-9]{0,2},[0-9]{3}$)[+-]?[0-9]+,[0-9]+(?:e.+)?")
"""A number with a decimal comma. It excludes 1,234, whose comma may separate thousands."""


@lru_cache(maxsize=4096)
def normalize_class_label(text: str) -> str:
    """Normalize a class's name: `Spam` is `spam` and `1.0` is `1`, but `1.10` is not `1.1`."""
    name = fold_case_and_spaces(text)
    if NUMBER_PATTERN.fullmatch(name) and not _NUMBER_LIKE_CODE_PATTERN.search(name):
        name = spelling.format_decimal(Decimal(name))
    if not name:
        raise BadValue("the class is empty.", "Give it a name.")
    if len(name) > 100 or not name.isprintable():
        cause = "the class is over 100 characters, or has a control character."
        raise BadValue(cause, "Give it a plain name.")
    if name == ABSTENTION_LABEL:
        cause = f'a score uses "{ABSTENTION_LABEL}" for an abstention, so it cannot name a class.'
        raise BadValue(cause, "Leave out the brackets.")
    return name


def fold_case_and_spaces(text: str) -> str:
    """Fold letter case and collapse spaces, but leave any number as it was written."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def respell_number_canonically(name: str) -> str | None:
    """Return the shortest spelling of a name's value, or None if the name is not a number."""
    number = name.replace(",", ".") if _DECIMAL_COMMA_PATTERN.fullmatch(name) else name
    return spelling.format_decimal(Decimal(number)) if NUMBER_PATTERN.fullmatch(number) else None


class ClassLabelIndex:
    """A population's classes, by name and by value, since tools save the class `1.10` as `1.1`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(names)
        self._by_value = defaultdict[str | None, list[str]](list)
        for name in sorted(self.names):
            if value := respell_number_canonically(name):
                self._by_value[value].append(name)

    def find_classes_by_name_or_number(self, name: str) -> list[str]:
        """Return the class of that name, or failing that, the classes of the same value."""
        return [name] if name in self.names else self.find_classes_by_numeric_value(name)

    def find_classes_by_numeric_value(self, name: str) -> list[str]:
        return self._by_value.get(respell_number_canonically(name), [])
