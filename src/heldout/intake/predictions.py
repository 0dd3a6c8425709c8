"""From predictions to an observation, refusing without labels whatever would waste a spend."""

import re
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from heldout.custody.census import Classification
from heldout.errors import Invalid, counted, some
from heldout.formats import spelling
from heldout.formats.files import as_text
from heldout.formats.record_files import class_name
from heldout.formats.rows import Row, read_rows
from heldout.formats.spelling import Misspelt, quoted
from heldout.formats.tables import column_name
from heldout.intake.manifest import Manifest
from heldout.intake.sources import Output
from heldout.scoring.calibration import MILLION
from heldout.scoring.observed import Predictions

_OPTIONAL = "probability", "confidence", "cost"
_ABSTENTIONS = "", "abstain", "abstained"


def read_predictions(
    files: dict[Path, bytes], output: Output, manifest: Manifest, kind: Classification
) -> Predictions:
    names, skipped, classes = manifest.case_names(), set(manifest.skipped), set(kind.classes)
    column = "prediction" if output.flagged_column == "flagged" else output.flagged_column
    predicted, probabilities, costs = dict[str, str | None](), dict[str, int](), list[Decimal]()
    for file, data in files.items():
        for row in read_rows(as_text(data, file), file, (output.case_column, column), _OPTIONAL):
            try:
                ids = names.find(name := spelling.case_id(row.named[0]))
                if not ids and name in skipped:
                    continue
                if len(ids) != 1 or ids[0] in predicted:
                    raise _stray(row, name, is_repeated=len(ids) == 1)
                predicted[ids[0]] = said = _class(row.named[1], classes)
                if said is not None and (probability := _probability(row, said)) is not None:
                    probabilities[ids[0]] = probability
                costs += [spelling.amount(row.named[4])] if spelling.optional(row.named[4]) else []
            except Misspelt as error:
                raise error.at(row.where) from None
    if missing := sorted(case.names[0] for case in manifest.cases if case.id not in predicted):
        raise Invalid(
            "missing_case",
            f"{output.path} has no prediction on {counted(len(missing), 'case')}: {some(missing)}.",
            'Give every case a row, with "abstain" if need be. A missing row is never that.',
        )
    answered = sum(said is not None for said in predicted.values())
    for what, given, due in (
        ("probability", probabilities, answered),
        ("cost", costs, len(predicted)),
    ):
        if 0 < len(given) < due:
            message = f"{output.path} has a {what} on some rows, and not on others."
            raise Invalid("partly_stated", message, "Give it on every row, or on none.")
    cost = spelling.plain(sum(costs, Decimal())) if costs else None
    return Predictions(predicted, probabilities or None, cost)


def _class(text: str, classes: set[str]) -> str | None:
    name = class_name(text) if text else ""
    if name in classes or name in _ABSTENTIONS or not spelling.optional(text):
        return name if name in classes else None
    # Not quoted: it is part of an observation.
    advice = f'Use "abstain", or one of: {some(sorted(classes), 30)}.'
    raise Misspelt("the prediction is no class of the population.", advice, "unknown_class")


def _probability(row: Row, said: str) -> int | None:
    """That of the predicted class, which may stand in a column of that class's own."""
    text = row.named[2] or row.named[3]
    if not text:
        text = next((str(value) for key, value in row.rest.items() if _is_of(key, said)), "")
    if not spelling.optional(text):
        return None
    if (probability := spelling.amount(text)) > Decimal("1.000001"):
        raise Misspelt("the probability is over 1.", "Give it from 0 to 1.")
    return min(round(probability * MILLION), MILLION)


@lru_cache(maxsize=65536)
def _is_of(title: str, name: str) -> bool:
    """Whether a column holds the probability of this class. That of -1 is not that of 1."""
    found = re.fullmatch(r"\.?(?:p|prob|proba|probability|pred)[ _-](.+)", title.strip(), re.I)
    return found is not None and column_name(found[1]) == column_name(name)


def _stray(row: Row, name: str, *, is_repeated: bool) -> Invalid:
    if is_repeated:
        message = f"{row.where}: {quoted(name)} has another row."
        return Invalid("duplicate_case", message, "Keep one row for each case.")
    message = f"{row.where}: {quoted(name)} is not one case of the population."
    return Invalid("unknown_case", message, "Use the ids that it was frozen or handed out with.")
