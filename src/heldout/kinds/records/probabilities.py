"""The probability of each prediction, from whichever columns an arm gave."""

import math
import re
from collections import defaultdict
from decimal import Decimal
from functools import cache
from typing import Any

from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.class_names import ClassLabelIndex, fold_case_and_spaces, respell_number_canonically
from heldout.files.spelling import BadValue
from heldout.files.tables import normalize_column_title
from heldout.scoring.calibration import MILLION

PROBABILITY_COLUMN_NAMES = "probability_of_prediction", "probability", "confidence"
_CLASS_PROBABILITY_TITLE_PATTERN = re.compile(r"\.?(?:p|prob|proba|probability|pred)[ _-](.+)", re.IGNORECASE)
_DECIMAL_BELOW_ONE_PATTERN = re.compile(r"0\.[0-9]{1,40}")
_PROBABILITY_SLACK_MILLIONTHS = MILLION // 200
"""How many millionths rounding may take from a probability: a third may be written as 0.33."""
_MIN_ODDS_AGAINST_CHANCE = 20


class PredictionProbabilityCollector:
    """A collector of the probability, in millionths, that an arm gave to each prediction."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self.by_case: dict[str, int] = {}
        self._classes = classes
        self._titles = cache(self._find_class_probability_columns)
        # `probability` and `confidence` do not say of what, and many are of the positive class.
        self._ambiguous: dict[str, set[int]] = defaultdict(set)

    def collect_row_probability(self, case: str, predicted: str, named: list[str], rest: dict[str, Any]) -> bool:
        """Note a row's probability, and return whether it has one.

        `named` has the cells of the columns that do not name a class, and `rest` has the others.
        """
        if (value := _parse_probability_millionths(named[0])) is None and rest:
            title, is_of_other = self._titles(tuple(rest)).get(predicted, ("", False))
            if title and (value := _parse_probability_millionths(str(rest[title]))) is not None and is_of_other:
                value = MILLION - value
        if value is None and (value := _parse_probability_millionths(named[1] or named[2])) is not None:
            self._ambiguous[predicted].add(value)
        if value is not None:
            self.by_case[case] = value
        return value is not None

    def refuse_ambiguous_probabilities(self, file: str) -> None:
        by_class, count = sorted(self._ambiguous.values(), key=min), len(self._classes)
        lowest_possible = MILLION / count - (_PROBABILITY_SLACK_MILLIONTHS if count > 2 else 0)
        if by_class and min(by_class[0]) < lowest_possible:
            sign = f"some are under 1/{count}, which the likeliest of {count} classes never is"
        elif count == len(by_class) == 2 and _does_threshold_separate_classes(*by_class):
            sign = "one threshold on them gives every prediction"
        else:
            return
        raise BadInput(
            "ambiguous_probability",
            f"{file}: the probabilities may not be those of the predicted class, since {sign}.",
            f"Name the column for the class that it is of, such as p_{self._classes[-1]}. "
            f"If it is of each row's prediction, as after a moved threshold, "
            f"name it {PROBABILITY_COLUMN_NAMES[0]}.",
        )

    def _find_class_probability_columns(self, titles: tuple[str, ...]) -> dict[str, tuple[str, bool]]:
        """Return each class's probability column, and whether that holds the complement."""
        found = {
            fold_case_and_spaces(m[1]): t
            for t in titles
            if (m := _CLASS_PROBABILITY_TITLE_PATTERN.fullmatch(t.strip()))
        }
        classes, by_spelling = ClassLabelIndex(self._classes), defaultdict[str, list[str]](list)
        for name in self._classes:
            by_spelling[normalize_column_title(name)].append(name)
        columns, unknown = dict[str, tuple[str, bool]](), list[str]()
        for name, title in found.items():
            meant = classes.find_classes_by_name_or_number(name) or by_spelling[normalize_column_title(name)]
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
        numbered = [name for name in unknown if (respell_number_canonically(name) or "").isdigit()]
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


def _parse_probability_millionths(text: str) -> int | None:
    if _DECIMAL_BELOW_ONE_PATTERN.fullmatch(text):
        return round(float(text) * MILLION)
    if text == "1,000":  # A probability cannot be a thousand.
        return MILLION
    if not spelling.blank_if_missing(text):
        return None
    if (probability := spelling.parse_non_negative_decimal(text)) > Decimal("1.000001"):
        raise BadValue("the probability is over 1.", "Give it from 0 to 1.")
    return min(round(probability * MILLION), MILLION)


def _does_threshold_separate_classes(low: set[int], high: set[int]) -> bool:
    """Return whether one class has all the low probabilities, and too many for mere chance."""
    few = min(len(low), _MIN_ODDS_AGAINST_CHANCE), min(len(high), _MIN_ODDS_AGAINST_CHANCE)
    return max(low) <= min(high) and math.comb(sum(few), few[0]) >= _MIN_ODDS_AGAINST_CHANCE
