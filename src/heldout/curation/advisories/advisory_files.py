"""Reading known fixes from OSV records, OSSF files or tables, and reporting the broken records."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from heldout import progress
from heldout.curation.advisories.advisory import ParsedAdvisories, SecurityAdvisory, UnusableAdvisory
from heldout.curation.advisories.fix_table import parse_advisories_from_csv
from heldout.curation.advisories.ossf_advisories import parse_ossf_advisory
from heldout.curation.advisories.osv import OsvRecord, parse_osv_record
from heldout.curation.advisories.yaml_text import parse_yaml
from heldout.errors import BadInput, format_list
from heldout.files.commit_links import find_commit_hashes_in_text
from heldout.files.file_io import get_file_extension, list_visible_files, parse_json, read_file_text
from heldout.files.spelling import BadValue, quote_value
from heldout.kinds.detection.cases.ossf import OssfCveEntry, find_cve_folder
from heldout.paths import PathName

AdvisoryFileFormat = Literal["osv", "ossf", "csv"]
_JSON_START_PATTERN = re.compile(r'\s*(\{|\[\s*[{\]"])')
_OSV_YAML_FIELD_PATTERN = re.compile(r"^(- +| {2})?(id|affected|references|modified):(\s|$)", re.MULTILINE)
_OSV_IDENTIFYING_FIELD_NAMES = ("modified", "affected", "references", "schema_version", "withdrawn")
_ADVISORY_FORMAT_DISPLAY_NAMES = {
    "osv": "an OSV record",
    "ossf": "an OSSF CVE file",
    None: "an OSV record or an OSSF file",
}


def read_advisories(path: PathName, format: AdvisoryFileFormat | None = None) -> ParsedAdvisories:
    """Read the advisories in a file or folder. Raise only if all of it is unreadable or empty."""
    if format not in (None, *get_args(AdvisoryFileFormat)):
        raise BadValue(
            f"{quote_value(str(format))} is not a format.", f"Use one of: {format_list(get_args(AdvisoryFileFormat))}."
        )
    path = Path(path)
    found = _read_advisory_dir(path, format) if path.is_dir() else _read_advisory_file(path, format)
    fixes, broken = dict[tuple[str, str], SecurityAdvisory](), list[UnusableAdvisory]()
    for advisory in found:
        if isinstance(advisory, UnusableAdvisory):
            broken.append(advisory)
        elif (first := fixes.setdefault((advisory.id, advisory.repository), advisory)) is not advisory:
            message = f"{advisory.source}: its id is also at {first.source}."
            broken.append(
                UnusableAdvisory(
                    advisory.id, "duplicate_id", message, advisory.all_fix_commit_hashes, advisory.repository
                )
            )
    if not (fixes or broken):
        raise BadInput("no_advisories", f"{path}: it lists no fix.", "Check the path.")
    return ParsedAdvisories(list(fixes.values()), broken)


def _read_advisory_dir(
    folder: Path, format: AdvisoryFileFormat | None
) -> Iterator[SecurityAdvisory | UnusableAdvisory]:
    files = list_visible_files(find_cve_folder(folder) if format == "ossf" else folder)
    for done, file in enumerate(files):
        try:
            yield from list(_read_advisory_file(file, format))
        except BadInput as error:
            yield UnusableAdvisory(file.relative_to(folder).as_posix(), error.reason, error.message)
        progress.report("Reading advisories", done, len(files))


def _read_advisory_file(file: Path, format: AdvisoryFileFormat | None) -> Iterator[SecurityAdvisory | UnusableAdvisory]:
    text = read_file_text(file)
    suffix = get_file_extension(file)
    is_csv = suffix in (".csv", ".tsv")
    documents: list[object]
    if format != "csv" and _JSON_START_PATTERN.match(text):
        documents = [parse_json(text, file, object, "JSON")]
    elif format != "csv" and not is_csv and (suffix in (".yaml", ".yml") or _OSV_YAML_FIELD_PATTERN.search(text)):
        documents = parse_yaml(text, file)
    elif format == "csv" or (format is None and (is_csv or _csv_has_commit_column(text))):
        yield from parse_advisories_from_csv(text, file)
        return
    else:
        raise _make_not_an_advisory_error(str(file), format)
    yield from _parse_osv_or_ossf_advisories(
        [record for document in documents for record in _unwrap_advisory_json_list(document)], file, format
    )


def _csv_has_commit_column(text: str) -> bool:
    return bool(re.search(r"(?im)(^|[,;\t|])[ \"#]*commit[ \"]*([,;\t|\r]|$)", text))


def _unwrap_advisory_json_list(document: object) -> list[object]:
    # OSV's API answers a query with its records under "vulns".
    inner = document.get("vulns", document) if isinstance(document, dict) else document
    return inner if isinstance(inner, list) else [inner]


def _parse_osv_or_ossf_advisories(
    records: list[Any], file: Path, format: Literal["osv", "ossf"] | None
) -> Iterator[SecurityAdvisory | UnusableAdvisory]:
    kinds = [kind if format in (None, kind := _detect_advisory_format(record)) else None for record in records]
    if not any(kinds):
        raise _make_not_an_advisory_error(str(file), format)
    for number, (record, kind) in enumerate(zip(records, kinds, strict=True), 1):
        place = f", record {number}" if len(records) > 1 else ""
        where, unnamed = f"{file}{place}", f"{file.name}{place}"
        try:
            if kind == "osv":
                yield from parse_osv_record(msgspec.convert(record, OsvRecord), where)
            elif kind == "ossf":
                yield parse_ossf_advisory(msgspec.convert(record, OssfCveEntry), where)
            else:
                yield UnusableAdvisory(unnamed, "not_an_advisory", _make_not_an_advisory_error(where, format).message)
        except msgspec.ValidationError as error:
            name = record.get("id" if kind == "osv" else "CVE")
            message = f"{where}: this is not {_ADVISORY_FORMAT_DISPLAY_NAMES[kind]}. {error}."
            name = name if name and isinstance(name, str) else unnamed
            yield UnusableAdvisory(
                name, "bad_shape", message, find_commit_hashes_in_text(" ".join(_iter_nested_json_strings(record)))
            )


def _detect_advisory_format(row: object) -> Literal["osv", "ossf"] | None:
    if not isinstance(row, dict):
        return None
    if "CVE" in row or "prePatch" in row:
        return "ossf"
    return "osv" if any(name in row for name in _OSV_IDENTIFYING_FIELD_NAMES) else None


def _iter_nested_json_strings(record: object, depth: int = 8) -> Iterator[str]:
    # The default depth reaches an OSV range's events, with room to spare.
    if isinstance(record, str):
        yield record
    elif depth and isinstance(record, dict | list):
        for value in record.values() if isinstance(record, dict) else record:
            yield from _iter_nested_json_strings(value, depth - 1)


def _make_not_an_advisory_error(where: str, format: Literal["osv", "ossf"] | None) -> BadInput:
    table = "" if format else ', or a table with a "commit" column'
    return BadInput(
        "not_an_advisory", f"{where}: this is not {_ADVISORY_FORMAT_DISPLAY_NAMES[format]}{table}.", "Check the file."
    )
