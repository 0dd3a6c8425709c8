"""Reading and writing a table of cases, with a row for each case or each of its places."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from heldout.client.manifest import Manifest
from heldout.custody.populations.kinds import DetectionPopulationKind
from heldout.files import spelling
from heldout.files.file_io import read_file_text
from heldout.files.repository_paths import parse_case_file_path
from heldout.files.spelling import BadValue, prefix_errors_with_location
from heldout.files.tables import CsvTableReader
from heldout.kinds.detection.case_labels import FileLineRange, Labels
from heldout.kinds.detection.cases.listing import ParsedCaseListing, ParsedCaseRow, parse_case_label
from heldout.kinds.detection.families import CweFamilyTable

_OPTIONAL_CASE_TABLE_COLUMNS = (
    *("path", "line", "end_line", "repository", "commit", "ecosystem"),
    *("family", "cwe", "accepts", "pair", "base", "slice"),
)
CASE_TABLE_COLUMNS = ("id", "label", *_OPTIONAL_CASE_TABLE_COLUMNS)
_ANY_FOLDER_GLOB_PATTERN = re.compile(r"\*\*/([^/]+)\.\*")
CASE_TABLE_COLUMN_ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "file_path", "filepath"), "path"),
    **dict.fromkeys(("start_line", "startline", "line_number", "lineno", "line_start"), "line"),
    **dict.fromkeys(("repo", "repo_url", "repository_url"), "repository"),
    **dict.fromkeys(("sha", "commit_sha", "commit_id", "commit_hash"), "commit"),
    "line_end": "end_line",
    "language": "ecosystem",
    "cwe_id": "cwe",
    "pair_id": "pair",
}


def read_case_table(path: Path) -> ParsedCaseListing:
    table = CsvTableReader(read_file_text(path), path, ("id", "label"), _OPTIONAL_CASE_TABLE_COLUMNS)
    table.refuse_misspelt_columns(CASE_TABLE_COLUMN_ALIASES)
    cases, source = [], str(path)
    for row, cells in table:
        where = f"{source}, row {row}"
        name, label, *optional, slice_name = cells
        with prefix_errors_with_location(where):
            file, first, last, repository, commit, ecosystem, family, cwe, accepts, pair, base = map(
                spelling.blank_if_missing, optional
            )
            case = ParsedCaseRow(
                where=where,
                name=spelling.parse_case_id(name),
                label=parse_case_label(label),
                places=parse_path_and_line_cells(file, first, last),
                repository=spelling.parse_repository_name(repository) if repository else None,
                commit=spelling.parse_git_revision(commit) if commit else None,
                ecosystem=spelling.parse_language_ecosystem(ecosystem) if ecosystem else None,
                family=spelling.parse_vulnerability_family(family) if family else None,
                cwes=spelling.parse_cwes(cwe),
                accepts=spelling.parse_cwes(accepts),
                pair=spelling.parse_case_id(pair) if pair else None,
                slice=spelling.parse_slice_name(slice_name) or None,
                base=spelling.parse_git_revision(base) if base else None,
            )
        cases.append(case)
    return ParsedCaseListing(cases, "private")


def _format_path_and_line_cells(place: FileLineRange | None) -> tuple[str | None, int | None, int | None]:
    if place is None:
        return None, None, None
    return f"**/{place.path}.*" if place.any_folder else place.path, place.line, place.end_line


def parse_path_and_line_cells(file: str, first: str, last: str) -> tuple[FileLineRange, ...]:
    if (first and not file) or (last and not first):
        raise BadValue("it has a line with no path, or an end_line with no line.", "Fill that in.")
    if not file:
        return ()
    line = spelling.parse_line_number(first) if first else None
    end = spelling.parse_line_number(last) if last else line
    if line and end and end < line:
        raise BadValue("its end_line comes before its line.", "Swap them.")
    anywhere = _ANY_FOLDER_GLOB_PATTERN.fullmatch(file)
    path = anywhere[1] if anywhere else parse_case_file_path(file)
    return (FileLineRange(path, line, None if end == line else end, any_folder=bool(anywhere)),)


def build_case_table_rows(
    kind: DetectionPopulationKind, labels: Labels, manifest: Manifest, paths: Mapping[str, str]
) -> Iterator[list[object]]:
    inputs, families = {row.id: row for row in manifest.inputs}, CweFamilyTable(kind)
    names = {case.id: case.names for case in manifest.cases}
    for case in labels.cases:
        source = inputs[case.input]
        # The accepted CWEs are spelt out, so that the table needs no family table beside it.
        accepts = " ".join(map(str, case.accepts or sorted(families.get_family_cwes(case.family))))
        pair = names[case.fix][0] if case.fix else None
        shared = source.repository, source.commit, case.ecosystem, case.family, None, accepts
        # A merged case is written again under each of its ids, as arms may use any.
        for name in names[case.id] if case.places else names[case.id][:1]:
            for place in case.places or [None]:
                path, *lines = _format_path_and_line_cells(place)
                cells = paths.get(path or "", path), *lines, *shared, pair, source.base, case.slice
                yield [name, case.label, *cells]
