"""Turning a file's records into a population: its kind, keys, parts, labels and manifest."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from heldout import progress
from heldout.client.manifest import Manifest, ManifestCaseEntry, make_opaque_id
from heldout.custody.populations.census import MAX_LABEL_CLASSES
from heldout.custody.populations.kinds import ClassificationPopulationKind
from heldout.custody.reservations.identities import hash_record_fingerprint
from heldout.errors import BadInput
from heldout.kinds.balanced_draw import CaseCountsByStratum, assign_groups_to_balanced_splits
from heldout.kinds.records.fingerprints import fingerprint_record
from heldout.kinds.records.record_files import ParsedDatasetRow, ParsedRecordsFile
from heldout.kinds.records.record_labels import (
    LabelledClassificationCase,
    LabelledRecordSet,
    assign_independent_unit_ids,
    find_repeated_record_hashes,
)
from heldout.kinds.records.rows import decode_json_object
from heldout.kinds.sources import OmittedCase
from heldout.scoring.kind_scoring import ExcludedCaseWithReason

_ROWS_PER_BATCH = 10_000


class RecordLabelsAndManifest(NamedTuple):
    kind: ClassificationPopulationKind
    labels: LabelledRecordSet
    manifest: Manifest


def build_classification_kind(records: ParsedRecordsFile) -> ClassificationPopulationKind:
    classes, slices = {r.label for r in records.rows}, {r.slice for r in records.rows}
    if not records.fields:
        raise BadInput(
            "no_content",
            f"{records.format_row_location(records.rows[0])}: it has nothing but its id, label, "
            "group, "
            "slice and row number.",
            "Add what an arm is to see, by which heldout also knows a record that comes back.",
        )
    if max(len(classes), len(slices)) > MAX_LABEL_CLASSES or len(records.fields) > 10_000:
        message = f"There are over {MAX_LABEL_CLASSES:,} classes or slices, or over 10,000 fields."
        raise BadInput("too_large", message, "Check the label and slice columns.")
    names = tuple(sorted(classes))
    return ClassificationPopulationKind(names, records.fields, codes_kept=True, kept_fields=records.kept)


def hash_record_contents(records: ParsedRecordsFile, ledger: str, mapping: Iterable[tuple[str, str]] = ()) -> list[str]:
    keys, rows, names = list[str](), records.rows, dict(mapping)
    for start in range(0, len(rows), _ROWS_PER_BATCH):
        progress.report("Fingerprinting records", start, len(rows))
        contents = (decode_json_object(row.content) for row in rows[start : start + _ROWS_PER_BATCH])
        keys += [hash_record_fingerprint(ledger, fingerprint_record(content, names)) for content in contents]
    return keys


def build_record_labels_and_manifest(
    records: ParsedRecordsFile, keys: Sequence[str], left_out: Sequence[tuple[str, OmittedCase]] = ()
) -> RecordLabelsAndManifest:
    """Return the records' kind, labels and manifest, in an order unrelated to the file's."""
    key, rows = secrets.token_bytes(32), records.rows
    groups = {name: make_opaque_id(key, "group", name) for name in {r.group for r in rows} if name}
    ids = [make_opaque_id(key, "case", row.name) for row in rows]
    order = sorted(range(len(rows)), key=ids.__getitem__)
    cases, members, contents = [], [], []
    for index in order:
        case_id, row = ids[index], rows[index]
        group, slice_name = groups.get(row.group), row.slice or None
        cases.append(LabelledClassificationCase(case_id, row.name, row.label, keys[index], group, slice_name))
        members.append(ManifestCaseEntry(case_id, case_id, (row.name,)))
        contents.append(row.content)
    manifest = Manifest(
        id_key=key.hex(),
        inputs=(),
        cases=tuple(members),
        skipped=tuple(sorted(name for name, _ in left_out)),
        ids_name_inputs=True,
        contents=tuple(contents),
    )
    # Records that were left out are not named, since another population may hold them out.
    reasons = tuple(ExcludedCaseWithReason("", reason) for reason in sorted(row.reason for _, row in left_out))
    labels = LabelledRecordSet(tuple(cases), reasons)
    return RecordLabelsAndManifest(build_classification_kind(records), labels, manifest)


def assign_records_to_splits(records: Sequence[ParsedDatasetRow], keys: list[str], count: int) -> list[int]:
    """Return each record's part. Records that share a group or their content stay together."""
    group_names = [record.group and f"group {record.group}" for record in records]
    units = assign_independent_unit_ids(group_names, keys, find_repeated_record_hashes(keys))
    groups: dict[str, CaseCountsByStratum] = defaultdict(Counter)
    for record, unit in zip(records, units, strict=True):
        groups[unit][record.slice, record.label] += 1
    if len(groups) < count:
        message = f"{count} parts need as many groups, and the records have {len(groups)}."
        raise BadInput("cannot_split", message, "A group stays whole. Ask for fewer parts.")
    part_of = assign_groups_to_balanced_splits(groups, count, secrets.token_bytes(32))
    return [part_of[unit] for unit in units]
