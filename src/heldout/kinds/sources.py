"""Where cases and observations come from, and how to read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from heldout.client.argument_checks import check_dataclass_field_types
from heldout.custody.populations.kinds import CaseFileFormat
from heldout.paths import PathName
from heldout.projections.results import Result


@dataclass(frozen=True)
class Cases:
    """A file or folder of labelled cases. `repository` to `slice` fill in what one leaves empty."""

    path: PathName
    format: CaseFileFormat = "csv"
    families: PathName | None = None
    repository: str | None = None
    commit: str | None = None
    ecosystem: str | None = None
    family: str | None = None
    cwe: str | None = None
    slice: str | None = None
    distinct_from: Sequence[str] = ()
    """For records: earlier sets with other columns, which you know to share no record with them."""
    literal_classes: Sequence[str] = ()
    """For records: labels such as "NA" that are classes, and not marks for a missing value."""
    drop_columns: Sequence[str] = ()
    """For records: columns that no arm is to get."""
    keep_columns: Sequence[str] = ()
    """For records: columns that arms are to get even if one alone predicts the label."""

    def __post_init__(self) -> None:
        check_dataclass_field_types(self)


@dataclass(frozen=True)
class Output:
    """What an arm wrote: SARIF, a table of verdicts, or a folder with one file for each input."""

    path: PathName
    root: PathName | None = None
    """The folder that was scanned. `{input}` in it stands for each file's name."""
    case_column: str = "case"
    flagged_column: str = "flagged"
    """For records, the column of predictions, which is by default "prediction"."""
    cost: str | float | Decimal | None = None
    """What the arm cost in all, in any unit that the arms to be compared share."""

    def __post_init__(self) -> None:
        check_dataclass_field_types(self)


class OmittedCase(Result, frozen=True):
    """A listed case that was left out or merged, named by its place: an id may reveal a label."""

    where: str
    reason: str
    detail: str
