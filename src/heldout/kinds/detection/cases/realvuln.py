"""RealVuln's ground-truth.json files. Each labels places in one repository at one commit."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from heldout import progress
from heldout.files import spelling
from heldout.files.file_io import files_under, parse_json, read_text
from heldout.files.spelling import Misspelt
from heldout.kinds.detection.cases.case_table import places_from
from heldout.kinds.detection.cases.listing import Listed, Listing

_NAMES = ("ground-truth.json", "ground-truth.json.gz")
_Scalar = int | float | str | None


class _Location(msgspec.Struct):
    start_line: _Scalar = None
    end_line: _Scalar = None


class _Entry(msgspec.Struct):
    id: str
    is_vulnerable: bool
    file: str
    primary_cwe: _Scalar
    acceptable_cwes: tuple[_Scalar, ...] | None = None
    location: _Location | None = None


class _Truth(msgspec.Struct):
    findings: tuple[_Entry, ...]
    repo_url: str | None = None
    commit_sha: str | None = None
    language: str | None = None


def read_realvuln(path: Path) -> Listing:
    files = [f for f in files_under(path) if f.name.lower() in _NAMES] if path.is_dir() else [path]
    cases = list[Listed]()
    for done, file in enumerate(files):
        progress.report("Reading label files", done, len(files))
        cases.extend(_cases(file))
    # RealVuln labels each tainted value that reaches a line, and counts each.
    return Listing(cases, "public", ids_name_defects=True)


def _cases(file: Path) -> Iterator[Listed]:
    truth = parse_json(read_text(file), file, _Truth, "a RealVuln label file")
    where = str(file)
    try:
        repository, commit, language = map(
            _text, (truth.repo_url, truth.commit_sha, truth.language)
        )
        shared = (
            spelling.repository(repository) if repository else None,
            spelling.commit(commit) if commit else None,
            spelling.ecosystem(language) if language else None,
        )
        for index, entry in enumerate(truth.findings):
            where = f"{file}, findings[{index}]"
            case = _case(entry, where)
            case.repository, case.commit, case.ecosystem = shared
            yield case
    except Misspelt as error:
        raise error.at(where) from None


def _case(entry: _Entry, where: str) -> Listed:
    location = entry.location or _Location()
    return Listed(
        where=where,
        name=spelling.case_id(entry.id.strip()),
        label="vulnerable" if entry.is_vulnerable else "safe",
        places=places_from(_text(entry.file), _text(location.start_line), _text(location.end_line)),
        cwes=spelling.cwes(_text(entry.primary_cwe)),
        accepts=spelling.all_cwes(map(_text, entry.acceptable_cwes or ())),
    )


def _text(value: _Scalar) -> str:
    return spelling.optional(str(value).strip())
