"""Reading and writing a table of cases, with a row for each case or each of its places."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from heldout.client.manifest import Manifest
from heldout.custody.populations.kinds import Detection
from heldout.files import spelling
from heldout.files.file_io import read_text
from heldout.files.repository_paths import case_path
from heldout.files.spelling import Misspelt, located
from heldout.files.tables import Table
from heldout.kinds.detection.case_labels import Labels, Place
from heldout.kinds.detection.cases.listing import Listed, Listing, parse_label
from heldout.kinds.detection.families import Families

_OPTIONAL_COLUMNS = (
    *("path", "line", "end_line", "repository", "commit", "ecosystem"),
    *("family", "cwe", "accepts", "pair", "base", "slice"),
)
CASE_TABLE_COLUMNS = ("id", "label", *_OPTIONAL_COLUMNS)
_ANY_FOLDER_PATTERN = re.compile(r"\*\*/([^/]+)\.\*")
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
    table = Table(read_text(path), path, ("id", "label"), _OPTIONAL_COLUMNS)
    table.refuse_near_misses(OTHER_NAMES)
    cases, source = [], str(path)
    for row, cells in table:
        where = f"{source}, row {row}"
        name, label, *optional, slice_name = cells
        with located(where):
            file, first, last, repository, commit, ecosystem, family, cwe, accepts, pair, base = (
                map(spelling.optional, optional)
            )
            case = Listed(
                where=where,
                name=spelling.case_id(name),
                label=parse_label(label),
                places=parse_places(file, first, last),
                repository=spelling.repository(repository) if repository else None,
                commit=spelling.commit(commit) if commit else None,
                ecosystem=spelling.ecosystem(ecosystem) if ecosystem else None,
                family=spelling.family(family) if family else None,
                cwes=spelling.cwes(cwe),
                accepts=spelling.cwes(accepts),
                pair=spelling.case_id(pair) if pair else None,
                slice=spelling.slice_name(slice_name) or None,
                base=spelling.commit(base) if base else None,
            )
        cases.append(case)
    return Listing(cases, "private")


def _format_place_cells(place: Place | None) -> tuple[str | None, int | None, int | None]:
    if place is None:
        return None, None, None
    return f"**/{place.path}.*" if place.any_folder else place.path, place.line, place.end_line


def parse_places(file: str, first: str, last: str) -> tuple[Place, ...]:
    if (first and not file) or (last and not first):
        raise Misspelt("it has a line with no path, or an end_line with no line.", "Fill that in.")
    if not file:
        return ()
    line = spelling.line(first) if first else None
    end = spelling.line(last) if last else line
    if line and end and end < line:
        raise Misspelt("its end_line comes before its line.", "Swap them.")
    anywhere = _ANY_FOLDER_PATTERN.fullmatch(file)
    path = anywhere[1] if anywhere else case_path(file)
    return (Place(path, line, None if end == line else end, any_folder=bool(anywhere)),)


def list_case_rows(
    kind: Detection, labels: Labels, manifest: Manifest, paths: Mapping[str, str]
) -> Iterator[list[object]]:
    inputs, families = {row.id: row for row in manifest.inputs}, Families(kind)
    names = {case.id: case.names for case in manifest.cases}
    for case in labels.cases:
        source = inputs[case.input]
        # The accepted CWEs are spelt out, so that the table needs no family table beside it.
        accepts = " ".join(map(str, case.accepts or sorted(families.cwes_of(case.family))))
        pair = names[case.fix][0] if case.fix else None
        shared = source.repository, source.commit, case.ecosystem, case.family, None, accepts
        # A merged case is written again under each of its ids, as arms may use any.
        for name in names[case.id] if case.places else names[case.id][:1]:
            for place in case.places or [None]:
                path, *lines = _format_place_cells(place)
                cells = paths.get(path or "", path), *lines, *shared, pair, source.base, case.slice
                yield [name, case.label, *cells]
