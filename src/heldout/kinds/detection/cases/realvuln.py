"""Reading RealVuln's ground-truth.json files. Each labels one repository at one commit."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from heldout import progress
from heldout.files import spelling
from heldout.files.file_io import list_visible_files, parse_json, read_file_text
from heldout.files.spelling import BadValue
from heldout.kinds.detection.cases.case_table import parse_path_and_line_cells
from heldout.kinds.detection.cases.listing import ParsedCaseListing, ParsedCaseRow

_REALVULN_LABEL_FILE_NAMES = ("ground-truth.json", "ground-truth.json.gz")
_JsonScalar = int | float | str | None


class _RealVulnLineRange(msgspec.Struct):
    start_line: _JsonScalar = None
    end_line: _JsonScalar = None


class _RealVulnFinding(msgspec.Struct):
    id: str
    is_vulnerable: bool
    file: str
    primary_cwe: _JsonScalar
    acceptable_cwes: tuple[_JsonScalar, ...] | None = None
    location: _RealVulnLineRange | None = None


class _RealVulnGroundTruthFile(msgspec.Struct):
    findings: tuple[_RealVulnFinding, ...]
    repo_url: str | None = None
    commit_sha: str | None = None
    language: str | None = None


def read_realvuln_cases(path: Path) -> ParsedCaseListing:
    files = [path]
    if path.is_dir():
        files = [file for file in list_visible_files(path) if file.name.lower() in _REALVULN_LABEL_FILE_NAMES]
    cases = list[ParsedCaseRow]()
    for done, file in enumerate(files):
        progress.report("Reading label files", done, len(files))
        cases.extend(_read_realvuln_label_file(file))
    # RealVuln labels each tainted value that reaches a line, and counts each.
    return ParsedCaseListing(cases, "public", ids_name_defects=True)


def _read_realvuln_label_file(file: Path) -> Iterator[ParsedCaseRow]:
    truth = parse_json(read_file_text(file), file, _RealVulnGroundTruthFile, "a RealVuln label file")
    where = str(file)
    try:
        repository, commit = _json_scalar_to_text(truth.repo_url), _json_scalar_to_text(truth.commit_sha)
        language = _json_scalar_to_text(truth.language)
        shared = (
            spelling.parse_repository_name(repository) if repository else None,
            spelling.parse_git_revision(commit) if commit else None,
            spelling.parse_language_ecosystem(language) if language else None,
        )
        for index, entry in enumerate(truth.findings):
            where = f"{file}, findings[{index}]"
            case = _build_realvuln_case(entry, where)
            case.repository, case.commit, case.ecosystem = shared
            yield case
    except BadValue as error:
        raise error.prefix_error_with_location(where) from None


def _build_realvuln_case(entry: _RealVulnFinding, where: str) -> ParsedCaseRow:
    lines = entry.location or _RealVulnLineRange()
    return ParsedCaseRow(
        where=where,
        name=spelling.parse_case_id(entry.id.strip()),
        label="vulnerable" if entry.is_vulnerable else "safe",
        places=parse_path_and_line_cells(*map(_json_scalar_to_text, (entry.file, lines.start_line, lines.end_line))),
        cwes=spelling.parse_cwes(_json_scalar_to_text(entry.primary_cwe)),
        accepts=spelling.parse_cwe_lists(map(_json_scalar_to_text, entry.acceptable_cwes or ())),
    )


def _json_scalar_to_text(value: _JsonScalar) -> str:
    return spelling.blank_if_missing(str(value).strip())
