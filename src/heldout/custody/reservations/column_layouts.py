"""A record's key depends on its columns, so sets with other columns must be compared by a client.

An event says which sets its client did compare, and of which its producer only gives their word.
"""

from collections.abc import Iterable, Iterator

from heldout.custody.model import POPULATIONS
from heldout.errors import HeadMoved, format_list
from heldout.ledger.encoding import Digest, Record
from heldout.ledger.state import State, Table

Layout = tuple[str, ...]
LAYOUTS = Table("layouts", tuple[Layout, ...])
"""By population, or `training/POSITION`: its columns, and any others that it has keys under."""


class Sketched(Record, frozen=True):
    """Where clients look for rounded copies of a set's records. No rule reads the artifact."""

    artifact: Digest
    compared_with: tuple[Digest, ...] = ()
    """The sketches of recorded and of proposed sets that the producer's client searched."""


SKETCHES = Table("sketch", Sketched)
"""By the same names as LAYOUTS."""


def unlike(state: State, fields: Layout) -> dict[str, tuple[Layout, ...]]:
    """The sets that have no keys under exactly these columns."""
    return {name: own for name, own in state.all(LAYOUTS).items() if fields not in own}


def barring(state: State, names: Iterable[str], lenders: tuple[str, ...]) -> list[str]:
    """Those whose records a freeze may not hold. One that was replaced unseen has lent them."""
    rows = ((name, state.get(POPULATIONS, name)) for name in names if name not in lenders)
    return [name for name, row in rows if not (row and row.replacements and not row.used_at)]


def spoilable(state: State, names: Iterable[str]) -> list[str]:
    """The populations that a training set could open, or whose result it could end."""
    rows = (row for name in names if (row := state.get(POPULATIONS, name)))
    return [r.name for r in rows if r.state == "available" or (r.spent_at and r.state != "retired")]


def file_sketch(state: State, name: str, sketch: Sketched, due: Iterable[str]) -> None:
    """Of two sets that waited for review together, it is enough that one searched the other."""
    missed = [
        other_name
        for other_name in due
        for other in [state.existing(SKETCHES, other_name)]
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


def require_compared(due: Iterable[str], covered: tuple[str, ...]) -> None:
    if missed := sorted(set(due) - set(covered)):
        raise HeadMoved(
            "proposal_stale",
            f"These records were not compared with {format_list(missed)}, "
            "whose columns are others.",
            "Withdraw the proposal, and propose it again.",
        )


def describe_unmeasured(sets: tuple[str, ...]) -> Iterator[str]:
    """Yield the reviewer's caution for `--distinct-from` on records."""
    if sets:
        yield (
            f"No overlap with {format_list(sets)} could be measured, since the columns differ. "
            "The producer states that there is none: check that."
        )
