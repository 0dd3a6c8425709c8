"""Building the events that freeze a file of records."""

from msgspec.structs import replace

from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, LabelVisibility
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import ClassificationPopulationKind
from heldout.custody.reservations.column_layouts import (
    NEAR_DUPLICATE_SKETCHES_TABLE,
    NearDuplicateSketchReference,
    list_datasets_freeze_must_avoid,
)
from heldout.custody.reservations.reserved_keys import find_keys_barred_from_holdout
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import Refused, format_count
from heldout.kinds.kind_intake import PopulationFreezeRequest
from heldout.kinds.records.copies.overlaps import (
    EarlierSetColumnMappings,
    map_columns_to_earlier_sets,
    require_sets_declared_disjoint,
)
from heldout.kinds.records.copies.record_search import DuplicateRecordSearcher
from heldout.kinds.records.copies.sketch_matching import CopiedRecordHashesByRow
from heldout.kinds.records.label_leaks import refuse_free_text_labels, refuse_label_leaking_columns
from heldout.kinds.records.record_assembly import (
    assign_records_to_splits,
    build_classification_kind,
    build_record_labels_and_manifest,
)
from heldout.kinds.records.record_files import ParsedRecordsFile
from heldout.kinds.records.record_labels import IndependentUnitsOfRecords, count_records_by_class_and_slice
from heldout.kinds.sources import OmittedCase
from heldout.ledger.encoding import encode

IneligibleRecordReasonsByRow = dict[int, tuple[str, str]]
"""The reason code and the cause for each record that cannot be held out, by its index."""


class RecordSetFreezeEventBuilder:
    """A builder of freeze events. It caches its work, or a large freeze would lose every race."""

    def __init__(self, request: PopulationFreezeRequest, records: ParsedRecordsFile) -> None:
        self._names, self._records = request.parts, records
        self._visibility: LabelVisibility = request.labels or "private"
        self._replaces, self._leave_out = request.lenders, request.leave_out_used
        self._search, self._handed_out = DuplicateRecordSearcher(records), records.drop_columns()
        self._cached: tuple[object, list[PopulationFrozen]] = None, []
        self._sketch = ""

    def build_freeze_events(self, transaction: Transaction) -> tuple[list[PopulationFrozen], list[OmittedCase]]:
        state, records = transaction.state, self._records
        refuse_free_text_labels(records)
        build_classification_kind(self._handed_out)  # Refuses unusable records before the slow search.
        others, used = map_columns_to_earlier_sets(state, records), IneligibleRecordReasonsByRow()
        stated_distinct, searched = tuple[str, ...](), set[str]()
        # If the name is taken, the rule refuses it with a clearer message.
        if not state.get(POPULATIONS, self._names[0]):
            barred = list_datasets_freeze_must_avoid(
                state, state.get_all(NEAR_DUPLICATE_SKETCHES_TABLE), self._replaces
            )
            found = self._search.find_record_copies_in_sets(transaction.view, barred, barred)
            used = self._find_records_barred_from_holdout(transaction, others, found.copies)
            others = others.mark_sets_overlap_measured(found.measured)
            unmeasured = list_datasets_freeze_must_avoid(state, others.unmeasured, self._replaces)
            require_sets_declared_disjoint(state, records, unmeasured)
            stated_distinct = tuple(dict.fromkeys([*unmeasured, *found.vouched]))
            waiting = self._search.find_copies_in_pending_proposals(transaction.view, of_training_sets=True)
            searched = found.sketches | {artifact for artifact, rows in waiting.items() if not rows}
        left_out = []
        for index, (reason, cause) in sorted(used.items()):
            place = records.format_row_location(row := records.rows[index])
            left_out.append((row.name, OmittedCase(place, reason, f"it was {cause}")))
        sealed_parts = (part for name in self._names for part in _list_sealed_manifest_and_labels(name))
        readers = [part.find_reader_public_keys(state, transaction.time) for part in sealed_parts]
        if self._cached[0] != (used, readers):
            self._cached = ((used, readers), self._build_freeze_event_per_split(transaction, used, left_out))
        sketch = NearDuplicateSketchReference(self._sketch, tuple(sorted(searched)))
        freezes = [
            replace(freeze, compared_with=others.measured, distinct_from=stated_distinct, sketch=sketch)
            for freeze in self._cached[1]
        ]
        return freezes, [omission for _, omission in left_out]

    def _find_records_barred_from_holdout(
        self, transaction: Transaction, others: EarlierSetColumnMappings, copies: CopiedRecordHashesByRow
    ) -> IneligibleRecordReasonsByRow:
        records, used = self._records, IneligibleRecordReasonsByRow()
        for mapping in ((), *others.mappings, *others.guesses):
            keys = self._search.compute_keys(transaction.ledger, mapping)
            if found := find_keys_barred_from_holdout(transaction.state, keys, self._replaces):
                used |= {index: found[key] for index, key in enumerate(keys) if key in found}
        found = find_keys_barred_from_holdout(transaction.state, set[str]().union(*copies.values()), self._replaces)
        used |= {row: found[key] for row in copies for key in sorted(copies[row]) if key in found}
        is_all = len(used) == len(records.rows)
        if used and (is_all or not self._leave_out):
            index, (reason, cause) = min(used.items())
            raise Refused(
                reason,
                f"{format_count(len(used), 'record')} cannot be held out. "
                f"{records.format_row_location(records.rows[index])} was {cause}.",
                "That leaves no case." if is_all else "Remove them, or give --leave-out-used.",
                records=len(used),
            )
        return used

    def _build_freeze_event_per_split(
        self, transaction: Transaction, used: IneligibleRecordReasonsByRow, left_out: list[tuple[str, OmittedCase]]
    ) -> list[PopulationFrozen]:
        records, dropped = self._handed_out, self._records.dropped
        mapping = tuple(zip(records.fields, records.fields, strict=True)) if dropped else ()
        every_key = self._search.compute_keys(transaction.ledger, mapping)
        refuse_label_leaking_columns(records, self._search.select_undropped_columns(), every_key)
        indexes = [index for index in range(len(records.rows)) if index not in used]
        rows, keys = [records.rows[i] for i in indexes], [every_key[i] for i in indexes]
        # The parts share one sketch, so that it does not show how the records were split.
        sketch = self._search.build_copy_detection_sketch(transaction.ledger, zip(indexes, keys, strict=True))
        self._sketch = transaction.stage_artifact_for_commit(sketch)
        kind = build_classification_kind(records._replace(rows=rows))
        pieces = [(rows, keys)]
        if len(self._names) > 1:
            pieces = [([], []) for _ in self._names]
            parts = assign_records_to_splits(rows, keys, len(pieces))
            for row, key, part in zip(rows, keys, parts, strict=True):
                pieces[part][0].append(row)
                pieces[part][1].append(key)
        freezes = []
        for name, (part_rows, part_keys) in zip(self._names, pieces, strict=True):
            piece = records._replace(rows=part_rows)
            freezes.append(self._build_population_frozen_event(transaction, name, kind, piece, part_keys, left_out))
            left_out = []  # Only the first part reports them.
        return freezes

    def _build_population_frozen_event(
        self,
        transaction: Transaction,
        name: str,
        kind: ClassificationPopulationKind,
        records: ParsedRecordsFile,
        keys: list[str],
        left_out: list[tuple[str, OmittedCase]],
    ) -> PopulationFrozen:
        from heldout.ledger.encryption import prefix_salt_and_subject

        _, labels, manifest = build_record_labels_and_manifest(records, keys, left_out)
        census, contents, sealed = count_records_by_class_and_slice(labels, kind), [labels, manifest], []
        units = IndependentUnitsOfRecords(labels).sources.repo_or_group_cluster_count
        # To save memory, each form of a large part is freed before the next is made.
        del labels, manifest
        for part in _list_sealed_manifest_and_labels(name):
            opening = prefix_salt_and_subject(encode(contents.pop()), part.sealed_part_id)
            sealed.append(
                transaction.encrypt_for_reader_keys(
                    opening, part.find_reader_public_keys(transaction.state, transaction.time)
                )
            )
            del opening
        return PopulationFrozen(
            population=name,
            kind=kind,
            visibility=self._visibility,
            census=census,
            manifest=sealed[0],
            labels=sealed[1],
            keys=transaction.stage_artifact_for_commit(encode_sorted_lines(keys)),
            names=transaction.stage_artifact_for_commit(b""),
            replaces=self._replaces,
            units=units,
        )


def _list_sealed_manifest_and_labels(name: str) -> tuple[SealedPart, SealedPart]:
    return SealedPart("manifest", name, name), SealedPart("labels", name, name)
