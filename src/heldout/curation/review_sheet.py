"""Writing and reading the CSV table in which a reviewer answers for many candidates."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from heldout.curation.derivation.patches import escape_and_truncate_line
from heldout.curation.review_answers import Answers, suggest_functions_belonging_to_fix
from heldout.curation.review_state import CurationCandidatesAndReviews
from heldout.curation.sealed_records import POLYGLOT_ECOSYSTEM_NAME
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.csv_writer import format_csv
from heldout.files.file_io import read_file_text
from heldout.files.spelling import BadValue
from heldout.files.tables import CsvTableReader

_REVIEW_QUESTION_COLUMN_NAMES = "defect_is_there", "fix_removes_it", "is_reachable"
_OPTIONAL_REVIEW_CSV_COLUMNS = "scopes", "ecosystem", "functions", "licence", "note"
_REVIEW_CSV_COLUMN_CORRECTIONS = {"scope": "scopes", "family": "scopes", "license": "licence", "language": "ecosystem"}


def format_candidate_review_csv(curation: CurationCandidatesAndReviews, candidate_ids: Sequence[str]) -> str:
    """Return a CSV review table with suggestions filled in, and the three answers left blank."""

    def make_row(key: str) -> Sequence[str]:
        candidate = curation.candidates[key]
        repository = candidate.repository
        return (
            *(key, candidate.advisory, repository, "", "", "", candidate.suggest_vulnerability_family()),
            *(curation.guess_repository_ecosystem(repository), suggest_functions_belonging_to_fix(candidate)),
            *(curation.get_repository_licence(repository), "", candidate.summary),
        )

    header = (
        "candidate",
        "advisory",
        "repository",
        *_REVIEW_QUESTION_COLUMN_NAMES,
        *_OPTIONAL_REVIEW_CSV_COLUMNS,
        "summary",
    )
    return format_csv(header, (list(map(escape_and_truncate_line, make_row(key))) for key in candidate_ids))


def read_reviewer_answers_csv(path: Path) -> Iterator[tuple[str, Answers]]:
    """Yield the location and the answers of each row of a review table that has an answer."""
    table = CsvTableReader(
        read_file_text(path), path, ("candidate", *_REVIEW_QUESTION_COLUMN_NAMES), _OPTIONAL_REVIEW_CSV_COLUMNS
    )
    table.refuse_misspelt_columns(_REVIEW_CSV_COLUMN_CORRECTIONS)
    for row, (name, *cells) in table:
        where, rest = f"{path}, row {row}", cells[3:]
        try:
            there, removed, reachable = (
                spelling.parse_true_false_verdict(cell) if spelling.blank_if_missing(cell) else None
                for cell in cells[:3]
            )
        except BadValue:
            message = f"{where}: an answer is neither yes nor no."
            raise BadInput("bad_value", message, "Write yes or no.") from None
        answers = Answers(name, there, removed, reachable, *map(spelling.blank_if_missing, rest))
        if {there, removed, reachable} != {None} or answers.ecosystem.lower() == POLYGLOT_ECOSYSTEM_NAME:
            yield where, answers
