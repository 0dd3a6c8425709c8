"""Looking for rounded and respelt copies of records in the sketches of a ledger's other sets."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from heldout.custody.populations.freeze import freezes_in
from heldout.custody.reservations.column_layouts import SKETCHES
from heldout.custody.reservations.influence import RecordsInfluenced
from heldout.custody.reviews.proposals import pending
from heldout.custody.storage.recovery import LOST_ARTIFACTS
from heldout.errors import Refused
from heldout.kinds.records.copies.cells import Cells, field_of, loose_name, read_columns
from heldout.kinds.records.copies.overlaps import renamings
from heldout.kinds.records.copies.serial_columns import counts_from_the_start, without_serials
from heldout.kinds.records.copies.sketch_matching import Copies, TooFewDigits, find_copies
from heldout.kinds.records.copies.sketches import Sketch, write_sketch
from heldout.kinds.records.record_assembly import keys_of
from heldout.kinds.records.record_files import Records
from heldout.ledger.chain import View


class Doubt(NamedTuple):
    """The reason why a search cannot show that two sets share no record."""

    reason: str
    cause: str
    advice: str

    def refusal(self, name: str) -> Refused:
        return Refused(
            self.reason,
            f"{self.cause}, so an overlap with {name} cannot be measured.",
            f"{self.advice} If you know that the sets share no record, "
            f"give --distinct-from {name}.",
        )


class Searched(NamedTuple):
    copies: Copies
    is_complete: bool
    """Whether every copy would have been found: no column was missing, and there is no doubt."""
    doubt: Doubt | None = None


class Found(NamedTuple):
    copies: Copies
    measured: set[str]
    """The sets in which every copy would have been found."""
    vouched: list[str]
    """The sets whose search was inconclusive, and which the user says are distinct."""
    sketches: set[str]


class RecordSearch:
    """A search for copies of a file's records, which caches its work across commit attempts."""

    def __init__(self, records: Records) -> None:
        self._records, self._searched = records, dict[str, Searched]()
        self.compute_keys = cache(lambda ledger, mapping: keys_of(ledger, records, mapping))

    @cached_property
    def columns(self) -> dict[str, Cells]:
        return read_columns(self._records)

    def columns_without(self) -> dict[str, Cells]:
        dropped = self._records.dropped
        return {
            name: cells for name, cells in self.columns.items() if field_of(name) not in dropped
        }

    def sketch(self, ledger: str, keys: Iterable[tuple[int, str]]) -> bytes:
        return write_sketch(ledger, without_serials(self.columns_without()), keys)

    def in_sets(self, view: View, names: Iterable[str], required: Collection[str]) -> Found:
        """Search the named sets. Refuse if a `required` one is in doubt and not stated distinct."""
        found = Found({}, set(), [], set())
        for name in names:
            artifact = view.state.existing(SKETCHES, name).artifact
            searched = self._search(view, artifact)
            if searched.doubt and name in required:
                if name not in self._records.distinct_from:
                    raise searched.doubt.refusal(name)
                found.vouched.append(name)
            elif searched.is_complete:
                found.measured.add(name)
            if artifact not in found.sketches:
                found.sketches.add(artifact)
                for row, keys in searched.copies.items():
                    found.copies.setdefault(row, set()).update(keys)
        return found

    def in_proposals(self, view: View, *, of_training_sets: bool) -> dict[str, Copies]:
        """Search the sets that wait for review, so that approving one leaves the other fresh."""
        sketches = []
        for proposal in pending(view.state):
            sketches += [freeze.sketch for freeze in freezes_in(proposal.action)]
            if of_training_sets and isinstance(proposal.action, RecordsInfluenced):
                sketches.append(proposal.action.sketch)
        results = {s.artifact: self._search(view, s.artifact) for s in sketches if s}
        return {artifact: found.copies for artifact, found in results.items() if found.is_complete}

    def _search(self, view: View, artifact: str) -> Searched:
        if view.state.get(LOST_ARTIFACTS, artifact):
            return Searched({}, is_complete=False)
        if artifact not in self._searched:
            sketch = Sketch(view.checkpoint.ledger, view.read_artifact(artifact))
            self._searched[artifact] = self._search_sketch(sketch)
        return self._searched[artifact]

    def _search_sketch(self, sketch: Sketch) -> Searched:
        copies, is_complete, doubt = Copies(), False, None
        for columns, is_sure in self._matchings([column.name for column in sketch.columns]):
            try:
                for row, keys in find_copies(sketch, columns).items():
                    copies.setdefault(row, set()).update(keys)
            except TooFewDigits as error:
                doubt = self._too_few_digits(error.row) if is_sure else None
            # If nearly all records are found, they evidently kept their row numbers.
            if is_sure and len(copies) < 0.9 * min(sketch.count, len(self._records.rows)):
                doubt = doubt or self._renumbered(sketch, columns)
            is_complete = is_sure and not doubt
        return Searched(copies, is_complete, doubt)

    def _too_few_digits(self, row: int) -> Doubt:
        return Doubt(
            "too_few_digits",
            f"{self._records.where(self._records.rows[row])}: one of the two sets was rounded so "
            "far that many different records look alike",
            "Save the records with all their digits.",
        )

    def _renumbered(self, sketch: Sketch, columns: list[Cells]) -> Doubt | None:
        for column, cells in zip(sketch.columns, columns, strict=True):
            if column.may_number_rows and counts_from_the_start(cells):
                return Doubt(
                    "renumbered",
                    f"The column {column.name} counts the rows here, and is part of what tells "
                    "the earlier records apart",
                    "Give each record the number that it had.",
                )
        return None

    def _matchings(self, wanted: list[str]) -> Iterator[tuple[list[Cells], bool]]:
        """Yield each list of columns that may be a sketch's, and whether their names match."""
        loose = {loose_name(name): name for name in self.columns if name not in wanted}
        named = {n: n if n in self.columns else loose.pop(loose_name(n), None) for n in wanted}
        columns = {name: self.columns[title] for name, title in named.items() if title}
        # A list of numbers may be shorter here than the longest in the other set.
        for name in wanted:
            if name not in columns and field_of(name) in columns:
                columns[name] = Cells(len(self._records.rows))
        if len(columns) == len(wanted):
            yield [columns[name] for name in wanted], True
            return
        columns |= {n: cells for n, cells in self.columns.items() if n not in named.values()}
        for mapping in renamings(tuple(wanted), set(columns)):
            renamed = {old: columns[new] for new, old in mapping}
            yield [renamed[name] for name in wanted], False
