"""Reading known fixes from OSV records, OSSF files or tables, and reporting the broken records."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from heldout import progress
from heldout.curation.advisories.advisory import Advisory, BadAdvisory, ParsedAdvisories
from heldout.curation.advisories.fix_table import parse_fix_table
from heldout.curation.advisories.ossf_advisories import parse_ossf_advisory
from heldout.curation.advisories.osv import OsvRecord, parse_osv_record
from heldout.curation.advisories.yaml_text import parse_yaml
from heldout.errors import BadInput, format_list
from heldout.files.commit_links import find_commit_ids
from heldout.files.file_io import get_file_extension, list_visible_files, parse_json, read_text
from heldout.files.spelling import BadValue, quote_value
from heldout.kinds.detection.cases.ossf import OssfCve, find_cve_folder
from heldout.paths import PathName

AdvisoryFormat = Literal["osv", "ossf", "csv"]
_JSON_START = re.compile(r'\s*(\{|\[\s*[{\]"])')
_YAML_KEY = re.compile(r"^(- +| {2})?(id|affected|references|modified):(\s|$)", re.MULTILINE)
_OSV_FIELDS = ("modified", "affected", "references", "schema_version", "withdrawn")
_FORMAT_NAMES = {
    "osv": "an OSV record",
    "ossf": "an OSSF CVE file",
    None: "an OSV record or an OSSF file",
}


def read_advisories(path: PathName, format: AdvisoryFormat | None = None) -> ParsedAdvisories:
    """Read the advisories in a file or folder. Raise only if all of it is unreadable or empty."""
    if format not in (None, *get_args(AdvisoryFormat)):
        raise BadValue(
            f"{quote_value(str(format))} is not a format.",
            f"Use one of: {format_list(get_args(AdvisoryFormat))}.",
        )
    path = Path(path)
    found = _read_advisory_dir(path, format) if path.is_dir() else _read_advisory_file(path, format)
    fixes, broken = dict[tuple[str, str], Advisory](), list[BadAdvisory]()
    for advisory in found:
        if isinstance(advisory, BadAdvisory):
            broken.append(advisory)
        elif (
            first := fixes.setdefault((advisory.id, advisory.repository), advisory)
        ) is not advisory:
            message = f"{advisory.source}: its id is also at {first.source}."
            broken.append(
                BadAdvisory(
                    advisory.id, "duplicate_id", message, advisory.all_commits, advisory.repository
                )
            )
    if not (fixes or broken):
        raise BadInput("no_advisories", f"{path}: it lists no fix.", "Check the path.")
    return ParsedAdvisories(list(fixes.values()), broken)


def _read_advisory_dir(
    folder: Path, format: AdvisoryFormat | None
) -> Iterator[Advisory | BadAdvisory]:
    files = list_visible_files(find_cve_folder(folder) if format == "ossf" else folder)
    for done, file in enumerate(files):
        try:
            yield from list(_read_advisory_file(file, format))
        except BadInput as error:
            yield BadAdvisory(file.relative_to(folder).as_posix(), error.reason, error.message)
        progress.report("Reading advisories", done, len(files))


def _read_advisory_file(
    file: Path, format: AdvisoryFormat | None
) -> Iterator[Advisory | BadAdvisory]:
    text = read_text(file)
    suffix = get_file_extension(file)
    is_csv = suffix in (".csv", ".tsv")
    documents: list[object]
    if format != "csv" and _JSON_START.match(text):
        documents = [parse_json(text, file, object, "JSON")]
    elif format != "csv" and not is_csv and (suffix in (".yaml", ".yml") or _YAML_KEY.search(text)):
        documents = parse_yaml(text, file)
    elif format == "csv" or (format is None and (is_csv or _has_commit_column(text))):
        yield from parse_fix_table(text, file)
        return
    else:
        raise _make_format_error(str(file), format)
    yield from _parse_records(
        [record for document in documents for record in _unwrap_records(document)], file, format
    )


def _has_commit_column(text: str) -> bool:
    return bool(re.search(r"(?im)(^|[,;\t|])[ \"#]*commit[ \"]*([,;\t|\r]|$)", text))


def _unwrap_records(document: object) -> list[object]:
    # OSV's API answers a query with its records under "vulns".
    inner = document.get("vulns", document) if isinstance(document, dict) else document
    return inner if isinstance(inner, list) else [inner]


def _parse_records(
    records: list[Any], file: Path, format: Literal["osv", "ossf"] | None
) -> Iterator[Advisory | BadAdvisory]:
    kinds = [
        kind if format in (None, kind := _detect_format(record)) else None for record in records
    ]
    if not any(kinds):
        raise _make_format_error(str(file), format)
    for number, (record, kind) in enumerate(zip(records, kinds, strict=True), 1):
        place = f", record {number}" if len(records) > 1 else ""
        where, unnamed = f"{file}{place}", f"{file.name}{place}"
        try:
            if kind == "osv":
                yield from parse_osv_record(msgspec.convert(record, OsvRecord), where)
            elif kind == "ossf":
                yield parse_ossf_advisory(msgspec.convert(record, OssfCve), where)
            else:
                yield BadAdvisory(
                    unnamed, "not_an_advisory", _make_format_error(where, format).message
                )
        except msgspec.ValidationError as error:
            name = record.get("id" if kind == "osv" else "CVE")
            message = f"{where}: this is not {_FORMAT_NAMES[kind]}. {error}."
            name = name if name and isinstance(name, str) else unnamed
            yield BadAdvisory(
                name, "bad_shape", message, find_commit_ids(" ".join(_walk_strings(record)))
            )


def _detect_format(row: object) -> Literal["osv", "ossf"] | None:
    if not isinstance(row, dict):
        return None
    if "CVE" in row or "prePatch" in row:
        return "ossf"
    return "osv" if any(name in row for name in _OSV_FIELDS) else None


def _walk_strings(record: object, depth: int = 8) -> Iterator[str]:
    # The default depth reaches an OSV range's events, with room to spare.
    if isinstance(record, str):
        yield record
    elif depth and isinstance(record, dict | list):
        for value in record.values() if isinstance(record, dict) else record:
            yield from _walk_strings(value, depth - 1)


def _make_format_error(where: str, format: Literal["osv", "ossf"] | None) -> BadInput:
    table = "" if format else ', or a table with a "commit" column'
    return BadInput(
        "not_an_advisory",
        f"{where}: this is not {_FORMAT_NAMES[format]}{table}.",
        "Check the file.",
    )
