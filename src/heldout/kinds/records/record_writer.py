"""Writing records out: for an arm to read, or back to development."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from heldout.client.manifest import Manifest
from heldout.custody.model import Population
from heldout.custody.reservations.identities import hash_record_fingerprint
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import Invalid
from heldout.files.csv_writer import format_csv
from heldout.kinds.records.fingerprints import fingerprint_record, normalize_field_name
from heldout.kinds.records.record_labels import LabelledRecordSet
from heldout.kinds.records.rows import decode_json_object
from heldout.ledger.encoding import digest

_encode_json_lines = msgspec.json.Encoder().encode_lines


def pack_records_for_arm(ledger: str, population: Population, manifest: Manifest) -> dict[str, bytes]:
    """Return the files that an arm gets: opaque ids and content, with no label, group or slice."""
    keys, titles = [], dict[str, Any]()
    for content in map(decode_json_object, manifest.contents):
        keys.append(hash_record_fingerprint(ledger, fingerprint_record(content)))
        titles |= content
    if digest(encode_sorted_lines(keys)) != population.keys:
        raise Invalid(
            "keys_contradicted",
            f"The records of {population.name} are not those that it reserved.",
            "Do not use it. Whoever froze it must explain.",
        )
    # A field of the records may itself be called "case".
    id_column, fields = "case", {*map(normalize_field_name, titles)}
    while id_column in fields:
        id_column += "_id"

    def rows() -> Iterator[dict[str, Any]]:
        pairs = zip(manifest.cases, manifest.contents, strict=True)
        return ({id_column: case.id} | decode_json_object(content) for case, content in pairs)

    return {"records.jsonl": _encode_json_lines(rows()), "records.csv": _encode_csv([id_column, *titles], rows())}


def export_labelled_records(path: Path, labels: LabelledRecordSet, manifest: Manifest) -> bytes:
    """Return labelled records as JSON Lines, or as CSV if the path ends in .csv."""
    content = dict(zip((case.id for case in manifest.cases), manifest.contents, strict=True))
    cases = sorted(labels.cases, key=lambda case: case.name)

    def rows() -> Iterator[dict[str, Any]]:
        for case in cases:
            row = {"id": case.name, "label": case.label, "group": case.group, "slice": case.slice}
            yield row | decode_json_object(content[case.id])

    if path.suffix.lower() == ".csv":
        return _encode_csv([*dict.fromkeys(chain.from_iterable(rows()))], rows())
    return _encode_json_lines(rows())


def _encode_csv(header: list[str], rows: Iterable[dict[str, Any]]) -> bytes:
    def cells(row: dict[str, Any]) -> list[object]:
        return [
            msgspec.json.encode(value).decode() if type(value) in (dict, list) else value
            for value in map(row.get, header)
        ]

    return format_csv(header, map(cells, rows)).encode()
