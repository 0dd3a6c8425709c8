"""Writing and reading the CSV table in which a reviewer answers for many candidates."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from heldout.curation.derivation.patches import sanitize_line
from heldout.curation.review_answers import Answers, suggest_functions
from heldout.curation.review_state import CurationState
from heldout.curation.sealed_records import POLYGLOT
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.csv_writer import format_csv
from heldout.files.file_io import read_text
from heldout.files.spelling import BadValue
from heldout.files.tables import TableReader

_QUESTIONS = "defect_is_there", "fix_removes_it", "is_reachable"
_OPTIONAL_COLUMNS = "scopes", "ecosystem", "functions", "licence", "note"
_MISTAKEN_COLUMN_NAMES = {
    "scope": "scopes",
    "family": "scopes",
    "license": "licence",
    "language": "ecosystem",
}


def format_review_sheet(curation: CurationState, candidate_ids: Sequence[str]) -> str:
    """Return a CSV review table with suggestions filled in, and the three answers left blank."""

    def make_row(key: str) -> Sequence[str]:
        candidate = curation.candidates[key]
        repository = candidate.repository
        return (
            *(key, candidate.advisory, repository, "", "", "", candidate.suggest_family()),
            *(curation.guess_ecosystem(repository), suggest_functions(candidate)),
            *(curation.get_licence(repository), "", candidate.summary),
        )

    header = "candidate", "advisory", "repository", *_QUESTIONS, *_OPTIONAL_COLUMNS, "summary"
    return format_csv(header, (list(map(sanitize_line, make_row(key))) for key in candidate_ids))


def read_review_sheet(path: Path) -> Iterator[tuple[str, Answers]]:
    """Yield the location and the answers of each row of a review table that has an answer."""
    table = TableReader(read_text(path), path, ("candidate", *_QUESTIONS), _OPTIONAL_COLUMNS)
    table.refuse_misspelt_columns(_MISTAKEN_COLUMN_NAMES)
    for row, (name, *cells) in table:
        where, rest = f"{path}, row {row}", cells[3:]
        try:
            there, removed, reachable = (
                spelling.parse_verdict(cell) if spelling.blank_if_missing(cell) else None
                for cell in cells[:3]
            )
        except BadValue:
            message = f"{where}: an answer is neither yes nor no."
            raise BadInput("bad_value", message, "Write yes or no.") from None
        answers = Answers(name, there, removed, reachable, *map(spelling.blank_if_missing, rest))
        if {there, removed, reachable} != {None} or answers.ecosystem.lower() == POLYGLOT:
            yield where, answers
