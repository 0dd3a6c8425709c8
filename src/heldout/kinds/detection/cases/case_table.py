"""Reading and writing a table of cases, with a row for each case or each of its places."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from heldout.client.manifest import Manifest
from heldout.custody.populations.kinds import DetectionKind
from heldout.files import spelling
from heldout.files.file_io import read_text
from heldout.files.repository_paths import parse_case_path
from heldout.files.spelling import BadValue, prefix_errors
from heldout.files.tables import TableReader
from heldout.kinds.detection.case_labels import CodePlace, Labels
from heldout.kinds.detection.cases.listing import CaseListing, ListedCase, parse_label
from heldout.kinds.detection.families import FamilyTable

_OPTIONAL_COLUMNS = (
    *("path", "line", "end_line", "repository", "commit", "ecosystem"),
    *("family", "cwe", "accepts", "pair", "base", "slice"),
)
CASE_TABLE_COLUMNS = ("id", "label", *_OPTIONAL_COLUMNS)
_ANY_FOLDER_PATTERN = re.compile(r"\*\*/([^/]+)\.\*")
COLUMN_ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "file_path", "filepath"), "path"),
    **dict.fromkeys(("start_line", "startline", "line_number", "lineno", "line_start"), "line"),
    **dict.fromkeys(("repo", "repo_url", "repository_url"), "repository"),
    **dict.fromkeys(("sha", "commit_sha", "commit_id", "commit_hash"), "commit"),
    "line_end": "end_line",
    "language": "ecosystem",
    "cwe_id": "cwe",
    "pair_id": "pair",
}


def read_case_table(path: Path) -> CaseListing:
    table = TableReader(read_text(path), path, ("id", "label"), _OPTIONAL_COLUMNS)
    table.refuse_misspelt_columns(COLUMN_ALIASES)
    cases, source = [], str(path)
    for row, cells in table:
        where = f"{source}, row {row}"
        name, label, *optional, slice_name = cells
        with prefix_errors(where):
            file, first, last, repository, commit, ecosystem, family, cwe, accepts, pair, base = (
                map(spelling.blank_if_missing, optional)
            )
            case = ListedCase(
                where=where,
                name=spelling.parse_case_id(name),
                label=parse_label(label),
                places=parse_places(file, first, last),
                repository=spelling.parse_repository(repository) if repository else None,
                commit=spelling.parse_revision(commit) if commit else None,
                ecosystem=spelling.parse_ecosystem(ecosystem) if ecosystem else None,
                family=spelling.parse_family(family) if family else None,
                cwes=spelling.parse_cwes(cwe),
                accepts=spelling.parse_cwes(accepts),
                pair=spelling.parse_case_id(pair) if pair else None,
                slice=spelling.parse_slice_name(slice_name) or None,
                base=spelling.parse_revision(base) if base else None,
            )
        cases.append(case)
    return CaseListing(cases, "private")


def _format_place_cells(place: CodePlace | None) -> tuple[str | None, int | None, int | None]:
    if place is None:
        return None, None, None
    return f"**/{place.path}.*" if place.any_folder else place.path, place.line, place.end_line


def parse_places(file: str, first: str, last: str) -> tuple[CodePlace, ...]:
    if (first and not file) or (last and not first):
        raise BadValue("it has a line with no path, or an end_line with no line.", "Fill that in.")
    if not file:
        return ()
    line = spelling.parse_line_number(first) if first else None
    end = spelling.parse_line_number(last) if last else line
    if line and end and end < line:
        raise BadValue("its end_line comes before its line.", "Swap them.")
    anywhere = _ANY_FOLDER_PATTERN.fullmatch(file)
    path = anywhere[1] if anywhere else parse_case_path(file)
    return (CodePlace(path, line, None if end == line else end, any_folder=bool(anywhere)),)


def list_case_rows(
    kind: DetectionKind, labels: Labels, manifest: Manifest, paths: Mapping[str, str]
) -> Iterator[list[object]]:
    inputs, families = {row.id: row for row in manifest.inputs}, FamilyTable(kind)
    names = {case.id: case.names for case in manifest.cases}
    for case in labels.cases:
        source = inputs[case.input]
        # The accepted CWEs are spelt out, so that the table needs no family table beside it.
        accepts = " ".join(map(str, case.accepts or sorted(families.get_cwes(case.family))))
        pair = names[case.fix][0] if case.fix else None
        shared = source.repository, source.commit, case.ecosystem, case.family, None, accepts
        # A merged case is written again under each of its ids, as arms may use any.
        for name in names[case.id] if case.places else names[case.id][:1]:
            for place in case.places or [None]:
                path, *lines = _format_place_cells(place)
                cells = paths.get(path or "", path), *lines, *shared, pair, source.base, case.slice
                yield [name, case.label, *cells]
