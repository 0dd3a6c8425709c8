"""Building the events that freeze a file of records."""

from msgspec.structs import replace

from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, Visibility
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import ClassificationKind
from heldout.custody.reservations.column_layouts import SKETCHES, SketchReference, list_barring_sets
from heldout.custody.reservations.reserved_keys import find_holdout_obstacles
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import Refused, format_count
from heldout.kinds.kind_intake import FreezeRequest
from heldout.kinds.records.copies.overlaps import (
    ColumnComparison,
    compare_columns,
    require_stated_distinct,
)
from heldout.kinds.records.copies.record_search import RecordCopySearch
from heldout.kinds.records.copies.sketch_matching import CopiesByRow
from heldout.kinds.records.label_leaks import refuse_free_text_labels, refuse_leaking_columns
from heldout.kinds.records.record_assembly import (
    assemble_records,
    assign_records_to_parts,
    build_record_kind,
)
from heldout.kinds.records.record_files import RecordSet
from heldout.kinds.records.record_labels import RecordUnits, take_record_census
from heldout.kinds.sources import Omission
from heldout.ledger.encoding import encode

UsedRecords = dict[int, tuple[str, str]]
"""The reason code and the cause for each record that cannot be held out, by its index."""


class RecordFreezeBuilder:
    """A builder of freeze events. It caches its work, or a large freeze would lose every race."""

    def __init__(self, request: FreezeRequest, records: RecordSet) -> None:
        self._names, self._records = request.parts, records
        self._visibility: Visibility = request.labels or "private"
        self._replaces, self._leave_out = request.lenders, request.leave_out_used
        self._search, self._handed_out = RecordCopySearch(records), records.drop_columns()
        self._cached: tuple[object, list[PopulationFrozen]] = None, []
        self._sketch = ""

    def build_events(
        self, transaction: Transaction
    ) -> tuple[list[PopulationFrozen], list[Omission]]:
        state, records = transaction.state, self._records
        refuse_free_text_labels(records)
        build_record_kind(self._handed_out)  # Refuses unusable records before the slow search.
        others, used = compare_columns(state, records), UsedRecords()
        stated_distinct, searched = tuple[str, ...](), set[str]()
        # If the name is taken, the rule refuses it with a clearer message.
        if not state.get(POPULATIONS, self._names[0]):
            barred = list_barring_sets(state, state.get_all(SKETCHES), self._replaces)
            found = self._search.search_sets(transaction.view, barred, barred)
            used = self._find_used_records(transaction, others, found.copies)
            others = others.mark_measured(found.measured)
            unmeasured = list_barring_sets(state, others.unmeasured, self._replaces)
            require_stated_distinct(state, records, unmeasured)
            stated_distinct = tuple(dict.fromkeys([*unmeasured, *found.vouched]))
            waiting = self._search.search_proposals(transaction.view, of_training_sets=True)
            searched = found.sketches | {artifact for artifact, rows in waiting.items() if not rows}
        left_out = []
        for index, (reason, cause) in sorted(used.items()):
            place = records.locate_row(row := records.rows[index])
            left_out.append((row.name, Omission(place, reason, f"it was {cause}")))
        sealed_parts = (part for name in self._names for part in _list_sealed_parts(name))
        readers = [part.find_reader_keys(state, transaction.time) for part in sealed_parts]
        if self._cached[0] != (used, readers):
            self._cached = (used, readers), self._build_all_parts(transaction, used, left_out)
        sketch = SketchReference(self._sketch, tuple(sorted(searched)))
        freezes = [
            replace(
                freeze, compared_with=others.measured, distinct_from=stated_distinct, sketch=sketch
            )
            for freeze in self._cached[1]
        ]
        return freezes, [omission for _, omission in left_out]

    def _find_used_records(
        self, transaction: Transaction, others: ColumnComparison, copies: CopiesByRow
    ) -> UsedRecords:
        records, used = self._records, UsedRecords()
        for mapping in ((), *others.mappings, *others.guesses):
            keys = self._search.compute_keys(transaction.ledger, mapping)
            if found := find_holdout_obstacles(transaction.state, keys, self._replaces):
                used |= {index: found[key] for index, key in enumerate(keys) if key in found}
        found = find_holdout_obstacles(
            transaction.state, set[str]().union(*copies.values()), self._replaces
        )
        used |= {row: found[key] for row in copies for key in sorted(copies[row]) if key in found}
        is_all = len(used) == len(records.rows)
        if used and (is_all or not self._leave_out):
            index, (reason, cause) = min(used.items())
            raise Refused(
                reason,
                f"{format_count(len(used), 'record')} cannot be held out. "
                f"{records.locate_row(records.rows[index])} was {cause}.",
                "That leaves no case." if is_all else "Remove them, or give --leave-out-used.",
                records=len(used),
            )
        return used

    def _build_all_parts(
        self, transaction: Transaction, used: UsedRecords, left_out: list[tuple[str, Omission]]
    ) -> list[PopulationFrozen]:
        records, dropped = self._handed_out, self._records.dropped
        mapping = tuple(zip(records.fields, records.fields, strict=True)) if dropped else ()
        every_key = self._search.compute_keys(transaction.ledger, mapping)
        refuse_leaking_columns(records, self._search.select_kept_columns(), every_key)
        indexes = [index for index in range(len(records.rows)) if index not in used]
        rows, keys = [records.rows[i] for i in indexes], [every_key[i] for i in indexes]
        # The parts share one sketch, so that it does not show how the records were split.
        sketch = self._search.build_sketch(transaction.ledger, zip(indexes, keys, strict=True))
        self._sketch = transaction.add_artifact(sketch)
        kind = build_record_kind(records._replace(rows=rows))
        pieces = [(rows, keys)]
        if len(self._names) > 1:
            pieces = [([], []) for _ in self._names]
            parts = assign_records_to_parts(rows, keys, len(pieces))
            for row, key, part in zip(rows, keys, parts, strict=True):
                pieces[part][0].append(row)
                pieces[part][1].append(key)
        freezes = []
        for name, (part_rows, part_keys) in zip(self._names, pieces, strict=True):
            piece = records._replace(rows=part_rows)
            freezes.append(self._build_event(transaction, name, kind, piece, part_keys, left_out))
            left_out = []  # Only the first part reports them.
        return freezes

    def _build_event(
        self,
        transaction: Transaction,
        name: str,
        kind: ClassificationKind,
        records: RecordSet,
        keys: list[str],
        left_out: list[tuple[str, Omission]],
    ) -> PopulationFrozen:
        from heldout.ledger.encryption import make_salted_opening

        _, labels, manifest = assemble_records(records, keys, left_out)
        census, contents, sealed = take_record_census(labels, kind), [labels, manifest], []
        units = RecordUnits(labels).sources.default_unit_count
        # To save memory, each form of a large part is freed before the next is made.
        del labels, manifest
        for part in _list_sealed_parts(name):
            opening = make_salted_opening(encode(contents.pop()), part.subject)
            sealed.append(
                transaction.reseal(
                    opening, part.find_reader_keys(transaction.state, transaction.time)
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
            keys=transaction.add_artifact(encode_sorted_lines(keys)),
            names=transaction.add_artifact(b""),
            replaces=self._replaces,
            units=units,
        )


def _list_sealed_parts(name: str) -> tuple[SealedPart, SealedPart]:
    return SealedPart("manifest", name, name), SealedPart("labels", name, name)
