"""The probability of each prediction, from whichever columns an arm gave."""

import math
import re
from collections import defaultdict
from decimal import Decimal
from functools import cache
from typing import Any

from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.class_names import ClassNameIndex, fold_case, respell_number
from heldout.files.spelling import BadValue
from heldout.files.tables import normalize_title
from heldout.scoring.calibration import MILLION

PROBABILITY_COLUMNS = "probability_of_prediction", "probability", "confidence"
_PER_CLASS_COLUMN = re.compile(r"\.?(?:p|prob|proba|probability|pred)[ _-](.+)", re.IGNORECASE)
_PLAIN_FRACTION = re.compile(r"0\.[0-9]{1,40}")
_ROUNDING_MILLIONTHS = MILLION // 200
"""How many millionths rounding may take from a probability: a third may be written as 0.33."""
_SIGNIFICANT_ODDS = 20


class ProbabilityCollector:
    """A collector of the probability, in millionths, that an arm gave to each prediction."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self.by_case: dict[str, int] = {}
        self._classes = classes
        self._titles = cache(self._find_class_columns)
        # `probability` and `confidence` do not say of what, and many are of the positive class.
        self._ambiguous: dict[str, set[int]] = defaultdict(set)

    def add_row(self, case: str, predicted: str, named: list[str], rest: dict[str, Any]) -> bool:
        """Note a row's probability, and return whether it has one.

        `named` has the cells of the columns that do not name a class, and `rest` has the others.
        """
        if (value := _parse_millionths(named[0])) is None and rest:
            title, is_of_other = self._titles(tuple(rest)).get(predicted, ("", False))
            if title and (value := _parse_millionths(str(rest[title]))) is not None and is_of_other:
                value = MILLION - value
        if value is None and (value := _parse_millionths(named[1] or named[2])) is not None:
            self._ambiguous[predicted].add(value)
        if value is not None:
            self.by_case[case] = value
        return value is not None

    def refuse_ambiguous_probabilities(self, file: str) -> None:
        by_class, count = sorted(self._ambiguous.values(), key=min), len(self._classes)
        lowest_possible = MILLION / count - (_ROUNDING_MILLIONTHS if count > 2 else 0)
        if by_class and min(by_class[0]) < lowest_possible:
            sign = f"some are under 1/{count}, which the likeliest of {count} classes never is"
        elif count == len(by_class) == 2 and _is_split_by_threshold(*by_class):
            sign = "one threshold on them gives every prediction"
        else:
            return
        raise BadInput(
            "ambiguous_probability",
            f"{file}: the probabilities may not be those of the predicted class, since {sign}.",
            f"Name the column for the class that it is of, such as p_{self._classes[-1]}. "
            f"If it is of each row's prediction, as after a moved threshold, "
            f"name it {PROBABILITY_COLUMNS[0]}.",
        )

    def _find_class_columns(self, titles: tuple[str, ...]) -> dict[str, tuple[str, bool]]:
        """Return each class's probability column, and whether that holds the complement."""
        found = {
            fold_case(m[1]): t for t in titles if (m := _PER_CLASS_COLUMN.fullmatch(t.strip()))
        }
        classes, by_spelling = ClassNameIndex(self._classes), defaultdict[str, list[str]](list)
        for name in self._classes:
            by_spelling[normalize_title(name)].append(name)
        columns, unknown = dict[str, tuple[str, bool]](), list[str]()
        for name, title in found.items():
            meant = classes.find_classes(name) or by_spelling[normalize_title(name)]
            if not meant:
                unknown.append(name)
            elif len(meant) == 1 and meant[0] not in columns:
                columns[meant[0]] = title, False
            else:
                raise BadValue(
                    f'"{title}" fits two classes, or the class of another column.',
                    "Spell the class in each column's name as the labels spell it.",
                    "ambiguous_probability",
                )
        numbered = [name for name in unknown if (respell_number(name) or "").isdigit()]
        if columns and numbered:
            raise BadValue(
                f'"{found[min(numbered)]}" names no class, so the numbers may be positions.',
                "Name each for its class, and leave out those of other classes.",
                "ambiguous_probability",
            )
        if len(self._classes) == 2 and len(columns) == 1 and not unknown:
            [(title, _)] = columns.values()
            return dict.fromkeys(self._classes, (title, True)) | columns
        return columns


def _parse_millionths(text: str) -> int | None:
    if _PLAIN_FRACTION.fullmatch(text):
        return round(float(text) * MILLION)
    if text == "1,000":  # A probability cannot be a thousand.
        return MILLION
    if not spelling.blank_if_missing(text):
        return None
    if (probability := spelling.parse_amount(text)) > Decimal("1.000001"):
        raise BadValue("the probability is over 1.", "Give it from 0 to 1.")
    return min(round(probability * MILLION), MILLION)


def _is_split_by_threshold(low: set[int], high: set[int]) -> bool:
    """Return whether one class has all the low probabilities, and too many for mere chance."""
    few = min(len(low), _SIGNIFICANT_ODDS), min(len(high), _SIGNIFICANT_ODDS)
    return max(low) <= min(high) and math.comb(sum(few), few[0]) >= _SIGNIFICANT_ODDS
