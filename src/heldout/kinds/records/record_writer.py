"""Writing records out: for an arm to read, or back to development."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from heldout.client.manifest import Manifest
from heldout.custody.model import Population
from heldout.custody.reservations.identities import record_key
from heldout.custody.reservations.rosters import listing
from heldout.errors import Invalid
from heldout.files.csv_out import as_csv
from heldout.kinds.records.fingerprints import field_name, fingerprint
from heldout.kinds.records.record_labels import RecordLabels
from heldout.kinds.records.rows import decode_object
from heldout.ledger.encoding import digest


def record_files(ledger: str, population: Population, manifest: Manifest) -> dict[str, bytes]:
    """Return the files that an arm gets: opaque ids and content, with no label, group or slice."""
    keys, titles = [], dict[str, Any]()
    for content in map(decode_object, manifest.contents):
        keys.append(record_key(ledger, fingerprint(content)))
        titles |= content
    if digest(listing(keys)) != population.keys:
        raise Invalid(
            "keys_contradicted",
            f"The records of {population.name} are not those that it reserved.",
            "Do not use it. Whoever froze it must explain.",
        )
    # A field of the records may itself be called "case".
    name, taken = "case", {*map(field_name, titles)}
    while name in taken:
        name += "_id"

    def rows() -> Iterator[dict[str, Any]]:
        pairs = zip(manifest.cases, manifest.contents, strict=True)
        return ({name: case.id} | decode_object(content) for case, content in pairs)

    return {"records.jsonl": _lines(rows()), "records.csv": _table([name, *titles], rows())}


def exported(path: Path, labels: RecordLabels, manifest: Manifest) -> bytes:
    """Return labelled records as JSON Lines, or as CSV if the path ends in .csv."""
    content = dict(zip((case.id for case in manifest.cases), manifest.contents, strict=True))
    cases = sorted(labels.cases, key=lambda case: case.name)

    def rows() -> Iterator[dict[str, Any]]:
        for case in cases:
            labelled = {
                "id": case.name,
                "label": case.label,
                "group": case.group,
                "slice": case.slice,
            }
            yield labelled | decode_object(content[case.id])

    if path.suffix.lower() == ".csv":
        return _table([*dict.fromkeys(chain.from_iterable(rows()))], rows())
    return _lines(rows())


def _lines(rows: Iterable[dict[str, Any]]) -> bytes:
    return msgspec.json.Encoder().encode_lines(rows)


def _table(header: list[str], rows: Iterable[dict[str, Any]]) -> bytes:
    def cells(row: dict[str, Any]) -> list[object]:
        return [
            msgspec.json.encode(value).decode() if type(value) in (dict, list) else value
            for value in map(row.get, header)
        ]

    return as_csv(header, map(cells, rows)).encode()
