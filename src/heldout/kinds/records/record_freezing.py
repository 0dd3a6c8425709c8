"""From listed records to the events that freeze them."""

from functools import cache

from msgspec.structs import replace

from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, Visibility
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import Classification
from heldout.custody.reservations.column_layouts import SKETCHES, Sketched, barring
from heldout.custody.reservations.reserved_keys import obstacles
from heldout.custody.reservations.rosters import listing
from heldout.errors import Refused, format_count
from heldout.kinds.kind_intake import FreezeRequest
from heldout.kinds.records.copies.overlaps import Compared, compared, taken_on_trust
from heldout.kinds.records.copies.record_search import RecordSearch
from heldout.kinds.records.copies.sketch_matching import Copies
from heldout.kinds.records.label_leaks import refuse_free_text, refuse_telling_columns
from heldout.kinds.records.record_assembly import assemble_records, keys_of, kind_of, parts_of
from heldout.kinds.records.record_files import Records
from heldout.kinds.records.record_labels import RecordUnits, record_census
from heldout.kinds.sources import Omission
from heldout.ledger.encoding import encode

Used = dict[int, tuple[str, str]]
"""By a record's index, why it cannot be held out."""


class RecordFreeze:
    """Keeps its work across attempts, so that a large freeze does not lose every race."""

    def __init__(self, request: FreezeRequest, records: Records) -> None:
        self._names, self._records = request.parts, records
        self._visibility: Visibility = request.labels or "private"
        self._lenders, self._leave_out = request.lenders, request.leave_out_used
        self._keys = cache(lambda ledger, reading: keys_of(ledger, records, reading))
        self._search, self._handed_out = RecordSearch(records), records.without_dropped()
        self._kept: tuple[object, list[PopulationFrozen]] = None, []
        self._sketch = ""

    def built(self, transaction: Transaction) -> tuple[list[PopulationFrozen], list[Omission]]:
        state, records = transaction.state, self._records
        refuse_free_text(records)
        kind_of(self._handed_out)
        others, used, trusted = compared(state, records), Used(), tuple[str, ...]()
        searched = set[str]()
        # The rule has a better word for a name that is taken.
        if not state.get(POPULATIONS, self._names[0]):
            barred = barring(state, state.all(SKETCHES), self._lenders)
            found = self._search.in_sets(transaction.view, barred, barred)
            used = self._used(transaction, others, found.copies)
            others = others.also_measuring(found.measured)
            due = barring(state, others.unmeasured, self._lenders)
            trusted = taken_on_trust(state, records, {n: others.unmeasured[n] for n in due})
            trusted = tuple(dict.fromkeys(trusted + found.vouched))
            waiting = self._search.in_proposals(transaction.view, of_training_sets=True)
            searched = found.sketches | {own for own, rows in waiting.items() if not rows}
        left = [
            (row.name, Omission(records.where(row), reason, f"it was {why}"))
            for index, (reason, why) in sorted(used.items())
            for row in [records.rows[index]]
        ]
        readers = [part.readers(state, transaction.time) for n in self._names for part in _parts(n)]
        if self._kept[0] != (used, readers):
            self._kept = (used, readers), self._freezes(transaction, used, left)
        sketch = Sketched(self._sketch, tuple(sorted(searched)))
        freezes = [
            replace(freeze, compared_with=others.measured, distinct_from=trusted, sketch=sketch)
            for freeze in self._kept[1]
        ]
        return freezes, [omission for _, omission in left]

    def _used(self, transaction: Transaction, others: Compared, copies: Copies) -> Used:
        records, used = self._records, Used()
        for reading in ((), *others.readings, *others.guesses):
            keys = self._keys(transaction.ledger, reading)
            if found := obstacles(transaction.state, keys, self._lenders):
                used |= {index: found[key] for index, key in enumerate(keys) if key in found}
        found = obstacles(transaction.state, set[str]().union(*copies.values()), self._lenders)
        used |= {row: found[key] for row in copies for key in sorted(copies[row]) if key in found}
        if used and (not self._leave_out or len(used) == len(records.rows)):
            index, (reason, was) = min(used.items())
            raise Refused(
                reason,
                f"{format_count(len(used), 'record')} cannot be held out. "
                f"{records.where(records.rows[index])} was {was}.",
                "That leaves no case."
                if len(used) == len(records.rows)
                else "Remove them, or give --leave-out-used.",
                records=len(used),
            )
        return used

    def _freezes(
        self, transaction: Transaction, used: Used, left: list[tuple[str, Omission]]
    ) -> list[PopulationFrozen]:
        records, dropped = self._handed_out, self._records.dropped
        reading = tuple(zip(records.fields, records.fields, strict=True)) if dropped else ()
        every_key = self._keys(transaction.ledger, reading)
        refuse_telling_columns(records, self._search.columns_without(dropped), every_key)
        indexes = [index for index in range(len(records.rows)) if index not in used]
        rows, keys = [records.rows[i] for i in indexes], [every_key[i] for i in indexes]
        # The parts share one sketch, which so shows nothing of how the records were split.
        sketch = self._search.sketch(transaction.ledger, zip(indexes, keys, strict=True))
        self._sketch = transaction.put(sketch)
        kind = kind_of(records._replace(rows=rows))
        pieces = [(rows, keys)]
        if len(self._names) > 1:
            pieces = [([], []) for _ in self._names]
            for row, key, part in zip(rows, keys, parts_of(rows, keys, len(pieces)), strict=True):
                pieces[part][0].append(row)
                pieces[part][1].append(key)
        return [
            self._freeze(transaction, name, kind, records._replace(rows=own), held, omitted)
            for name, (own, held) in zip(self._names, pieces, strict=True)
            for omitted in [left if name == self._names[0] else []]
        ]

    def _freeze(
        self,
        transaction: Transaction,
        name: str,
        kind: Classification,
        records: Records,
        keys: list[str],
        left: list[tuple[str, Omission]],
    ) -> PopulationFrozen:
        from heldout.ledger.encryption import new_opening

        _, labels, manifest = assemble_records(records, keys, left)
        census, contents, sealed = record_census(labels, kind), [labels, manifest], []
        units = RecordUnits(labels).sources.default_units
        # Each form of a large part is let go before the next is made.
        del labels, manifest
        for part in _parts(name):
            opening = new_opening(encode(contents.pop()), part.subject)
            sealed.append(
                transaction.reseal(opening, part.readers(transaction.state, transaction.time))
            )
            del opening
        lists = transaction.put(listing(keys)), transaction.put(b"")
        facts = self._visibility, census, sealed[0], sealed[1]
        return PopulationFrozen(name, kind, *facts, *lists, self._lenders, units=units)


def _parts(name: str) -> tuple[SealedPart, SealedPart]:
    return SealedPart("manifest", name, name), SealedPart("labels", name, name)
