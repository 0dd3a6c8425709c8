"""Reading known fixes from OSV records, OSSF files or tables, and reporting the broken records."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from heldout import progress
from heldout.curation.advisories.advisory import Advisories, Advisory, Broken
from heldout.curation.advisories.fix_table import table_advisories
from heldout.curation.advisories.ossf_advisories import ossf_advisory
from heldout.curation.advisories.osv import Record, osv_advisories
from heldout.curation.advisories.yaml_text import parse_yaml
from heldout.errors import BadInput, format_list
from heldout.files.commit_links import legible_commits
from heldout.files.file_io import files_under, parse_json, read_text, suffix_of
from heldout.files.spelling import Misspelt, quoted
from heldout.kinds.detection.cases.ossf import Cve, cve_folder
from heldout.paths import PathName

AdvisoryFormat = Literal["osv", "ossf", "csv"]
_JSON = re.compile(r'\s*(\{|\[\s*[{\]"])')
_YAML = re.compile(r"^(- +| {2})?(id|affected|references|modified):(\s|$)", re.MULTILINE)
_OSV_FIELDS = ("modified", "affected", "references", "schema_version", "withdrawn")
_WHAT = {"osv": "an OSV record", "ossf": "an OSSF CVE file", None: "an OSV record or an OSSF file"}


def read_advisories(path: PathName, format: AdvisoryFormat | None = None) -> Advisories:
    """Read the advisories in a file or folder. Raise only if all of it is unreadable or empty."""
    if format not in (None, *get_args(AdvisoryFormat)):
        raise Misspelt(
            f"{quoted(str(format))} is not a format.",
            f"Use one of: {format_list(get_args(AdvisoryFormat))}.",
        )
    path = Path(path)
    found = _folder(path, format) if path.is_dir() else _file(path, format)
    fixes, broken = dict[tuple[str, str], Advisory](), list[Broken]()
    for advisory in found:
        if isinstance(advisory, Broken):
            broken.append(advisory)
        elif (
            first := fixes.setdefault((advisory.id, advisory.repository), advisory)
        ) is not advisory:
            message = f"{advisory.source}: its id is also at {first.source}."
            broken.append(
                Broken(
                    advisory.id, "duplicate_id", message, advisory.all_commits, advisory.repository
                )
            )
    if not (fixes or broken):
        raise BadInput("no_advisories", f"{path}: it lists no fix.", "Check the path.")
    return Advisories(list(fixes.values()), broken)


def _folder(folder: Path, format: AdvisoryFormat | None) -> Iterator[Advisory | Broken]:
    files = files_under(cve_folder(folder) if format == "ossf" else folder)
    for done, file in enumerate(files):
        try:
            yield from list(_file(file, format))
        except BadInput as error:
            yield Broken(file.relative_to(folder).as_posix(), error.reason, error.message)
        progress.report("Reading advisories", done, len(files))


def _file(file: Path, format: AdvisoryFormat | None) -> Iterator[Advisory | Broken]:
    text = read_text(file)
    suffix = suffix_of(file)
    is_csv = suffix in (".csv", ".tsv")
    documents: list[object]
    if format != "csv" and _JSON.match(text):
        documents = [parse_json(text, file, object, "JSON")]
    elif format != "csv" and not is_csv and (suffix in (".yaml", ".yml") or _YAML.search(text)):
        documents = parse_yaml(text, file)
    elif format == "csv" or (format is None and (is_csv or _is_table(text))):
        yield from table_advisories(text, file)
        return
    else:
        raise _no_advisory(str(file), format)
    yield from _records(
        [record for document in documents for record in _unwrapped(document)], file, format
    )


def _is_table(text: str) -> bool:
    return bool(re.search(r"(?im)(^|[,;\t|])[ \"#]*commit[ \"]*([,;\t|\r]|$)", text))


def _unwrapped(document: object) -> list[object]:
    # OSV's API answers a query with its records under "vulns".
    inner = document.get("vulns", document) if isinstance(document, dict) else document
    return inner if isinstance(inner, list) else [inner]


def _records(
    records: list[Any], file: Path, format: Literal["osv", "ossf"] | None
) -> Iterator[Advisory | Broken]:
    kinds = [kind if format in (None, kind := _kind(record)) else None for record in records]
    if not any(kinds):
        raise _no_advisory(str(file), format)
    for number, (record, kind) in enumerate(zip(records, kinds, strict=True), 1):
        place = f", record {number}" if len(records) > 1 else ""
        where, unnamed = f"{file}{place}", f"{file.name}{place}"
        try:
            if kind == "osv":
                yield from osv_advisories(msgspec.convert(record, Record), where)
            elif kind == "ossf":
                yield ossf_advisory(msgspec.convert(record, Cve), where)
            else:
                yield Broken(unnamed, "not_an_advisory", _no_advisory(where, format).message)
        except msgspec.ValidationError as error:
            name = record.get("id" if kind == "osv" else "CVE")
            message = f"{where}: this is not {_WHAT[kind]}. {error}."
            name = name if name and isinstance(name, str) else unnamed
            yield Broken(name, "bad_shape", message, legible_commits(" ".join(_texts(record))))


def _kind(row: object) -> Literal["osv", "ossf"] | None:
    if not isinstance(row, dict):
        return None
    if "CVE" in row or "prePatch" in row:
        return "ossf"
    return "osv" if any(name in row for name in _OSV_FIELDS) else None


def _texts(record: object, depth: int = 8) -> Iterator[str]:
    # The default depth reaches an OSV range's events, with room to spare.
    if isinstance(record, str):
        yield record
    elif depth and isinstance(record, dict | list):
        for value in record.values() if isinstance(record, dict) else record:
            yield from _texts(value, depth - 1)


def _no_advisory(where: str, format: Literal["osv", "ossf"] | None) -> BadInput:
    table = "" if format else ', or a table with a "commit" column'
    return BadInput(
        "not_an_advisory", f"{where}: this is not {_WHAT[format]}{table}.", "Check the file."
    )
