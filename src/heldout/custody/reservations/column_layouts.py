"""Rules that a new set of records was compared with the earlier sets that have other columns.

A record's key depends on its columns, so only a client can compare such sets. An event says which
sets its client did compare, and for which its producer only gives their word.
"""

from collections.abc import Iterable, Iterator

from heldout.custody.model import POPULATIONS
from heldout.errors import HeadMoved, format_list
from heldout.ledger.encoding import Digest, Record
from heldout.ledger.state import State, Table

ColumnLayout = tuple[str, ...]
COLUMN_LAYOUTS = Table("layouts", tuple[ColumnLayout, ...])
"""The columns that each set of records is keyed under, by population or `training/POSITION`."""


class SketchReference(Record, frozen=True):
    """A reference to the artifact that clients search for rounded copies of a set's records."""

    artifact: Digest  # No rule reads it.
    compared_with: tuple[Digest, ...] = ()
    """The sketches of recorded and of proposed sets that the producer's client searched."""


SKETCHES = Table("sketch", SketchReference)


def find_other_layouts(state: State, fields: ColumnLayout) -> dict[str, tuple[ColumnLayout, ...]]:
    return {
        name: layouts
        for name, layouts in state.get_all(COLUMN_LAYOUTS).items()
        if fields not in layouts
    }


def list_barring_sets(state: State, names: Iterable[str], replaced: tuple[str, ...]) -> list[str]:
    """Return the named sets whose records a freeze may not hold: all but those replaced unseen."""
    rows = ((name, state.get(POPULATIONS, name)) for name in names if name not in replaced)
    return [name for name, row in rows if not (row and row.replacements and not row.used_at)]


def list_populations_at_risk(state: State, names: Iterable[str]) -> list[str]:
    """Return the named populations that a training set could open, or whose result it could end."""
    rows = (row for name in names if (row := state.get(POPULATIONS, name)))
    return [r.name for r in rows if r.state == "available" or (r.spent_at and r.state != "retired")]


def record_sketch(
    state: State, name: str, sketch: SketchReference, to_search: Iterable[str]
) -> None:
    # Of two sets that waited for review together, it is enough that one searched the other.
    others = {other_name: state.get_existing(SKETCHES, other_name) for other_name in to_search}
    missed = [
        other_name
        for other_name, other in others.items()
        if other.artifact not in (sketch.artifact, *sketch.compared_with)
        and sketch.artifact not in other.compared_with
    ]
    if missed:
        raise HeadMoved(
            "proposal_stale",
            f"These records may hold copies from {format_list(missed)}, which was approved since.",
            "Withdraw the proposal, and propose it again.",
        )
    state.put(SKETCHES, name, sketch)


def require_sets_compared(required: Iterable[str], covered: tuple[str, ...]) -> None:
    if missed := sorted(set(required) - set(covered)):
        raise HeadMoved(
            "proposal_stale",
            f"These records were not compared with {format_list(missed)}, whose columns differ.",
            "Withdraw the proposal, and propose it again.",
        )


def describe_unmeasured_overlap(sets: tuple[str, ...]) -> Iterator[str]:
    """Yield the reviewer's caution for `--distinct-from` on records."""
    if sets:
        yield (
            f"No overlap with {format_list(sets)} could be measured, since the columns differ. "
            "The producer states that there is none: check that."
        )
