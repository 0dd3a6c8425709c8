"""From listed records to labels and a manifest. The order of the listing changes nothing."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from heldout import progress
from heldout.custody.census import MOST_CLASSES, Classification
from heldout.custody.identities import record_key
from heldout.errors import BadInput
from heldout.formats.listing import Omission
from heldout.formats.record_files import ListedRecord, fields_of, fingerprint
from heldout.intake.manifest import Manifest, Member, opaque_id
from heldout.intake.parts import Cells, drawn
from heldout.scoring.cases import LeftOut
from heldout.scoring.records import RecordCase, RecordLabels


class AssembledRecords(NamedTuple):
    kind: Classification
    labels: RecordLabels
    manifest: Manifest


def kind_of(records: Sequence[ListedRecord]) -> Classification:
    classes, slices = {r.label for r in records}, {r.slice for r in records}
    fields = {
        field
        for layout in {tuple(r.content): r for r in records}.values()
        for field in fields_of(layout.content)
    }
    if not fields:
        raise BadInput(
            "no_content",
            f"{records[0].where}: it has no column but its id, label, group and slice.",
            "Add what an arm is to see, by which heldout also knows a record that comes back.",
        )
    if max(len(classes), len(slices)) > MOST_CLASSES or len(fields) > 10_000:
        message = f"There are over {MOST_CLASSES:,} classes or slices, or over 10,000 fields."
        raise BadInput("too_large", message, "Check the label and slice columns.")
    return Classification(tuple(sorted(classes)), tuple(sorted(fields)))


def keys_of(
    ledger: str, records: Sequence[ListedRecord], only: Mapping[str, str] | None = None
) -> list[str]:
    progress.report("Fingerprinting records")
    return [record_key(ledger, fingerprint(record.content, only)) for record in records]


def assemble_records(
    records: Sequence[ListedRecord],
    keys: Sequence[str],
    left_out: Sequence[tuple[str, Omission]] = (),
) -> AssembledRecords:
    key = secrets.token_bytes(32)
    groups = {name: opaque_id(key, "group", name) for name in {r.group for r in records} if name}
    rows = sorted(
        zip((opaque_id(key, "case", r.name) for r in records), records, keys, strict=True)
    )
    cases = (
        RecordCase(i, r.name, r.label, k, groups.get(r.group), r.slice or None) for i, r, k in rows
    )
    manifest = Manifest(
        id_key=key.hex(),
        inputs=(),
        cases=tuple(Member(case_id, case_id, (record.name,)) for case_id, record, _ in rows),
        skipped=tuple(sorted(name for name, _ in left_out)),
        ids_name_inputs=True,
        contents=tuple(msgspec.json.encode(record.content).decode() for _, record, _ in rows),
    )
    # With no names, since another population may hold these out.
    reasons = tuple(LeftOut("", reason) for reason in sorted(row.reason for _, row in left_out))
    return AssembledRecords(kind_of(records), RecordLabels(tuple(cases), reasons), manifest)


def parts_of(records: Sequence[ListedRecord], keys: Sequence[str], count: int) -> list[int]:
    """Each record's part. Those that share a group or their content stay together."""
    root: dict[str, str] = {}

    def top(name: str) -> str:
        while (above := root.get(name, name)) != name:
            root[name] = name = root.get(above, above)
        return name

    for record, key in zip(records, keys, strict=True):
        if record.group and (one := top(key)) != (other := top(f"group {record.group}")):
            root[one] = other
    groups: dict[str, Cells] = defaultdict(Counter)
    for record, key in zip(records, keys, strict=True):
        groups[top(key)][record.slice, record.label] += 1
    if len(groups) < count:
        message = f"{count} parts need as many groups, and the records have {len(groups)}."
        raise BadInput("cannot_split", message, "A group stays whole. Ask for fewer parts.")
    part_of = drawn(groups, count, secrets.token_bytes(32))
    return [part_of[top(key)] for key in keys]
