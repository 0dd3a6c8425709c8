"""Writing and reading the CSV table in which a reviewer answers for many candidates."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from heldout.curation.derivation.patches import readable
from heldout.curation.review_answers import Answers, suggest_functions
from heldout.curation.review_state import Docket
from heldout.curation.sealed_records import POLYGLOT
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.csv_out import as_csv
from heldout.files.file_io import read_text
from heldout.files.spelling import Misspelt
from heldout.files.tables import Table

_QUESTIONS = "defect_is_there", "fix_removes_it", "is_reachable"
_REST = "scopes", "ecosystem", "functions", "licence", "note"
_OTHER_NAMES = {
    "scope": "scopes",
    "family": "scopes",
    "license": "licence",
    "language": "ecosystem",
}


def sheet_of(curation: Docket, candidate_ids: Sequence[str]) -> str:
    """Return a CSV review table with suggestions filled in, and the three answers left blank."""

    def make_row(key: str) -> Sequence[str]:
        candidate = curation.candidates[key]
        repository = candidate.repository
        return (
            *(key, candidate.advisory, repository, "", "", "", candidate.suggestion()),
            *(curation.likely_ecosystem(repository), suggest_functions(candidate)),
            *(curation.licence(repository), "", candidate.summary),
        )

    header = "candidate", "advisory", "repository", *_QUESTIONS, *_REST, "summary"
    return as_csv(header, (list(map(readable, make_row(key))) for key in candidate_ids))


def read_sheet(path: Path) -> Iterator[tuple[str, Answers]]:
    """Yield the location and the answers of each row of a review table that has an answer."""
    table = Table(read_text(path), path, ("candidate", *_QUESTIONS), _REST)
    table.refuse_near_misses(_OTHER_NAMES)
    for row, (name, *cells) in table:
        where, rest = f"{path}, row {row}", cells[3:]
        try:
            there, removed, reachable = (
                spelling.verdict(cell) if spelling.optional(cell) else None for cell in cells[:3]
            )
        except Misspelt:
            message = f"{where}: an answer is neither yes nor no."
            raise BadInput("bad_value", message, "Write yes or no.") from None
        answers = Answers(name, there, removed, reachable, *map(spelling.optional, rest))
        if {there, removed, reachable} != {None} or answers.ecosystem.lower() == POLYGLOT:
            yield where, answers
