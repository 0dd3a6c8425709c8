"""Reading RealVuln's ground-truth.json files. Each labels one repository at one commit."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from heldout import progress
from heldout.files import spelling
from heldout.files.file_io import list_visible_files, parse_json, read_text
from heldout.files.spelling import BadValue
from heldout.kinds.detection.cases.case_table import parse_places
from heldout.kinds.detection.cases.listing import CaseListing, ListedCase

_LABEL_FILE_NAMES = ("ground-truth.json", "ground-truth.json.gz")
_JsonScalar = int | float | str | None


class _RealVulnLines(msgspec.Struct):
    start_line: _JsonScalar = None
    end_line: _JsonScalar = None


class _RealVulnFinding(msgspec.Struct):
    id: str
    is_vulnerable: bool
    file: str
    primary_cwe: _JsonScalar
    acceptable_cwes: tuple[_JsonScalar, ...] | None = None
    location: _RealVulnLines | None = None


class _RealVulnFile(msgspec.Struct):
    findings: tuple[_RealVulnFinding, ...]
    repo_url: str | None = None
    commit_sha: str | None = None
    language: str | None = None


def read_realvuln(path: Path) -> CaseListing:
    files = [path]
    if path.is_dir():
        files = [
            file for file in list_visible_files(path) if file.name.lower() in _LABEL_FILE_NAMES
        ]
    cases = list[ListedCase]()
    for done, file in enumerate(files):
        progress.report("Reading label files", done, len(files))
        cases.extend(_read_label_file(file))
    # RealVuln labels each tainted value that reaches a line, and counts each.
    return CaseListing(cases, "public", ids_name_defects=True)


def _read_label_file(file: Path) -> Iterator[ListedCase]:
    truth = parse_json(read_text(file), file, _RealVulnFile, "a RealVuln label file")
    where = str(file)
    try:
        repository, commit = _to_text(truth.repo_url), _to_text(truth.commit_sha)
        language = _to_text(truth.language)
        shared = (
            spelling.parse_repository(repository) if repository else None,
            spelling.parse_revision(commit) if commit else None,
            spelling.parse_ecosystem(language) if language else None,
        )
        for index, entry in enumerate(truth.findings):
            where = f"{file}, findings[{index}]"
            case = _build_realvuln_case(entry, where)
            case.repository, case.commit, case.ecosystem = shared
            yield case
    except BadValue as error:
        raise error.with_location(where) from None


def _build_realvuln_case(entry: _RealVulnFinding, where: str) -> ListedCase:
    lines = entry.location or _RealVulnLines()
    return ListedCase(
        where=where,
        name=spelling.parse_case_id(entry.id.strip()),
        label="vulnerable" if entry.is_vulnerable else "safe",
        places=parse_places(*map(_to_text, (entry.file, lines.start_line, lines.end_line))),
        cwes=spelling.parse_cwes(_to_text(entry.primary_cwe)),
        accepts=spelling.parse_cwe_lists(map(_to_text, entry.acceptable_cwes or ())),
    )


def _to_text(value: _JsonScalar) -> str:
    return spelling.blank_if_missing(str(value).strip())
