"""The table that a reviewer fills in."""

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


def sheet_of(docket: Docket, names: Sequence[str]) -> str:
    """Suggestions are filled in. The three answers never are."""

    def row(name: str) -> Sequence[str]:
        candidate = docket.candidates[name]
        repository = candidate.repository
        return (
            *(name, candidate.advisory, repository, "", "", "", candidate.suggestion()),
            *(docket.likely_ecosystem(repository), suggest_functions(candidate)),
            *(docket.licence(repository), "", candidate.summary),
        )

    header = "candidate", "advisory", "repository", *_QUESTIONS, *_REST, "summary"
    return as_csv(header, ([readable(cell)[:-1] for cell in row(name)] for name in names))


def read_sheet(path: Path) -> Iterator[tuple[str, Answers]]:
    """Each row that has an answer, with its place."""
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
        if any(each is not None for each in answers[1:4]) or answers.ecosystem.lower() == POLYGLOT:
            yield where, answers
