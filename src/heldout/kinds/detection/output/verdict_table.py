"""A `case, flagged` table."""

from collections.abc import Iterator
from pathlib import Path

from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.spelling import Misspelt
from heldout.files.tables import Table, column_name


def read_verdicts(
    text: str, path: Path, case_column: str, flagged_column: str
) -> Iterator[tuple[int, str, bool]]:
    """Each row's number, case and verdict. Other columns are dropped."""
    if column_name(case_column) == column_name(flagged_column):
        raise BadInput(
            "bad_value", "The case and the verdict cannot be one column.", "Name two columns."
        )
    try:
        table = Table(text, path, (case_column, flagged_column))
    except BadInput as error:
        error.advice += " --case-column and --flagged-column pick others."
        raise
    for row, (case, flagged) in table:
        try:
            yield row, spelling.case_id(case), spelling.verdict(flagged)
        except Misspelt as error:
            raise error.at(f"{path}, row {row}") from None
