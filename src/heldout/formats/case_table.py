"""The case table: one row for each case, or for each place of a case."""

import re
from pathlib import Path

from heldout.formats import spelling
from heldout.formats.files import read_text
from heldout.formats.listing import Listed, Listing
from heldout.formats.paths import case_path
from heldout.formats.spelling import Misspelt, located
from heldout.formats.tables import Table
from heldout.scoring.cases import Place

_OPTIONAL = (
    *("path", "line", "end_line", "repository", "commit", "ecosystem"),
    *("family", "cwe", "accepts", "pair", "base", "slice"),
)
COLUMNS = ("id", "label", *_OPTIONAL)
_ANY_FOLDER = re.compile(r"\*\*/([^/]+)\.\*")
OTHER_NAMES = {
    **dict.fromkeys(("file", "filename", "file_name", "file_path", "filepath"), "path"),
    **dict.fromkeys(("start_line", "startline", "line_number", "lineno", "line_start"), "line"),
    **dict.fromkeys(("repo", "repo_url", "repository_url"), "repository"),
    **dict.fromkeys(("sha", "commit_sha", "commit_id", "commit_hash"), "commit"),
    "line_end": "end_line",
    "language": "ecosystem",
    "cwe_id": "cwe",
    "pair_id": "pair",
}


def read_case_table(path: Path) -> Listing:
    table = Table(read_text(path), path, ("id", "label"), _OPTIONAL)
    table.refuse_near_misses(OTHER_NAMES)
    cases, source = [], str(path)
    for row, cells in table:
        where = f"{source}, row {row}"
        name, label, *optional, part = cells
        with located(where):
            file, first, last, repository, commit, ecosystem, family, cwe, accepts, pair, base = (
                map(spelling.optional, optional)
            )
            case = Listed(
                where=where,
                name=spelling.case_id(name),
                label=spelling.label(label),
                places=places_from(file, first, last),
                repository=spelling.repository(repository) if repository else None,
                commit=spelling.commit(commit) if commit else None,
                ecosystem=spelling.ecosystem(ecosystem) if ecosystem else None,
                family=spelling.family(family) if family else None,
                cwes=spelling.cwes(cwe),
                accepts=spelling.cwes(accepts),
                pair=spelling.case_id(pair) if pair else None,
                slice=spelling.slice_name(part) or None,
                base=spelling.commit(base) if base else None,
            )
        cases.append(case)
    return Listing(cases, "private")


def place_cells(place: Place | None) -> tuple[str | None, int | None, int | None]:
    if place is None:
        return None, None, None
    return f"**/{place.path}.*" if place.any_folder else place.path, place.line, place.end_line


def places_from(file: str, first: str, last: str) -> tuple[Place, ...]:
    if (first and not file) or (last and not first):
        raise Misspelt("it has a line with no path, or an end_line with no line.", "Fill that in.")
    if not file:
        return ()
    line = spelling.line(first) if first else None
    end = spelling.line(last) if last else line
    if line and end and end < line:
        raise Misspelt("its end_line comes before its line.", "Swap them.")
    if anywhere := _ANY_FOLDER.fullmatch(file):
        return (Place(anywhere[1], line, None if end == line else end, any_folder=True),)
    return (Place(case_path(file), line, None if end == line else end),)
