"""Looking for rounded and respelt copies of records in the sketches of a ledger's other sets."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property, partial
from typing import NamedTuple

from heldout.custody.populations.freeze import list_freezes
from heldout.custody.reservations.column_layouts import SKETCHES
from heldout.custody.reservations.influence import RecordsInfluenced
from heldout.custody.reviews.proposals import list_pending_proposals
from heldout.custody.storage.recovery import LOST_ARTIFACTS
from heldout.errors import Refused
from heldout.kinds.records.copies.cells import (
    ColumnData,
    read_columns,
    simplify_title,
    strip_list_index,
)
from heldout.kinds.records.copies.overlaps import guess_column_mappings
from heldout.kinds.records.copies.serial_columns import drop_serial_columns, is_fresh_row_numbering
from heldout.kinds.records.copies.sketch_matching import CopiesByRow, TooFewDigits, find_copies
from heldout.kinds.records.copies.sketches import RecordSketch, encode_sketch
from heldout.kinds.records.record_assembly import compute_record_keys
from heldout.kinds.records.record_files import RecordSet
from heldout.ledger.chain import View


class SearchDoubt(NamedTuple):
    """The reason why a search cannot show that two sets share no record."""

    reason: str
    cause: str
    advice: str

    def make_refusal(self, name: str) -> Refused:
        return Refused(
            self.reason,
            f"{self.cause}, so an overlap with {name} cannot be measured.",
            f"{self.advice} If you know that the sets share no record, "
            f"give --distinct-from {name}.",
        )


class SketchMatches(NamedTuple):
    copies: CopiesByRow
    is_complete: bool
    """Whether every copy would have been found: no column was missing, and there is no doubt."""
    doubt: SearchDoubt | None = None


class SearchResult(NamedTuple):
    copies: CopiesByRow
    measured: set[str]
    """The sets in which every copy would have been found."""
    vouched: list[str]
    """The sets whose search was inconclusive, and which the user says are distinct."""
    sketches: set[str]


class RecordCopySearch:
    """A search for copies of a file's records, which caches its work across commit attempts."""

    def __init__(self, records: RecordSet) -> None:
        self._records, self._searched = records, dict[str, SketchMatches]()
        self.compute_keys = cache(partial(compute_record_keys, records))

    @cached_property
    def columns(self) -> dict[str, ColumnData]:
        return read_columns(self._records)

    def select_kept_columns(self) -> dict[str, ColumnData]:
        dropped = self._records.dropped
        return {n: cells for n, cells in self.columns.items() if strip_list_index(n) not in dropped}

    def build_sketch(self, ledger: str, keys: Iterable[tuple[int, str]]) -> bytes:
        return encode_sketch(ledger, drop_serial_columns(self.select_kept_columns()), keys)

    def search_sets(
        self, view: View, names: Iterable[str], required: Collection[str]
    ) -> SearchResult:
        """Search the named sets. Refuse if a `required` one is in doubt and not stated distinct."""
        found = SearchResult({}, set(), [], set())
        for name in names:
            artifact = view.state.get_existing(SKETCHES, name).artifact
            searched = self._search_artifact(view, artifact)
            if searched.doubt and name in required:
                if name not in self._records.distinct_from:
                    raise searched.doubt.make_refusal(name)
                found.vouched.append(name)
            elif searched.is_complete:
                found.measured.add(name)
            if artifact not in found.sketches:
                found.sketches.add(artifact)
                for row, keys in searched.copies.items():
                    found.copies.setdefault(row, set()).update(keys)
        return found

    def search_proposals(self, view: View, *, of_training_sets: bool) -> dict[str, CopiesByRow]:
        """Search the sets that wait for review, so that approving one leaves the other fresh."""
        sketches = []
        for proposal in list_pending_proposals(view.state):
            sketches += [freeze.sketch for freeze in list_freezes(proposal.action)]
            if of_training_sets and isinstance(proposal.action, RecordsInfluenced):
                sketches.append(proposal.action.sketch)
        results = {s.artifact: self._search_artifact(view, s.artifact) for s in sketches if s}
        return {artifact: found.copies for artifact, found in results.items() if found.is_complete}

    def _search_artifact(self, view: View, artifact: str) -> SketchMatches:
        if view.state.get(LOST_ARTIFACTS, artifact):
            return SketchMatches({}, is_complete=False)
        if artifact not in self._searched:
            sketch = RecordSketch(view.checkpoint.ledger, view.read_artifact(artifact))
            self._searched[artifact] = self._search_sketch(sketch)
        return self._searched[artifact]

    def _search_sketch(self, sketch: RecordSketch) -> SketchMatches:
        copies, is_complete, doubt = CopiesByRow(), False, None
        for columns, is_sure in self._match_columns([column.name for column in sketch.columns]):
            try:
                for row, keys in find_copies(sketch, columns).items():
                    copies.setdefault(row, set()).update(keys)
            except TooFewDigits as error:
                doubt = self._make_rounding_doubt(error.row) if is_sure else None
            # If nearly all records are found, they evidently kept their row numbers.
            if is_sure and len(copies) < 0.9 * min(sketch.count, len(self._records.rows)):
                doubt = doubt or self._find_renumbering_doubt(sketch, columns)
            is_complete = is_sure and not doubt
        return SketchMatches(copies, is_complete, doubt)

    def _make_rounding_doubt(self, row: int) -> SearchDoubt:
        return SearchDoubt(
            "too_few_digits",
            f"{self._records.locate_row(self._records.rows[row])}: one of the two sets was rounded "
            "so far that many different records look alike",
            "Save the records with all their digits.",
        )

    def _find_renumbering_doubt(
        self, sketch: RecordSketch, columns: list[ColumnData]
    ) -> SearchDoubt | None:
        for column, cells in zip(sketch.columns, columns, strict=True):
            if column.may_number_rows and is_fresh_row_numbering(cells):
                return SearchDoubt(
                    "renumbered",
                    f"The column {column.name} counts the rows here, and is part of what tells "
                    "the earlier records apart",
                    "Give each record the number that it had.",
                )
        return None

    def _match_columns(self, wanted: list[str]) -> Iterator[tuple[list[ColumnData], bool]]:
        """Yield each list of columns that may be a sketch's, and whether their names match."""
        loose = {simplify_title(name): name for name in self.columns if name not in wanted}
        named = {n: n if n in self.columns else loose.pop(simplify_title(n), None) for n in wanted}
        columns = {name: self.columns[title] for name, title in named.items() if title}
        # A list of numbers may be shorter here than the longest in the other set.
        for name in wanted:
            if name not in columns and strip_list_index(name) in columns:
                columns[name] = ColumnData(len(self._records.rows))
        if len(columns) == len(wanted):
            yield [columns[name] for name in wanted], True
            return
        columns |= {n: cells for n, cells in self.columns.items() if n not in named.values()}
        for mapping in guess_column_mappings(tuple(wanted), set(columns)):
            renamed = {old: columns[new] for new, old in mapping}
            yield [renamed[name] for name in wanted], False
