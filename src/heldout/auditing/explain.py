"""Why an event was allowed, and what changed between two positions."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from heldout.client.connection import Connection
from heldout.custody.model import PLANS
from heldout.custody.reservations.name_lists import OpenNames, opener_of_unsealed
from heldout.custody.reviews.proposals import pending
from heldout.custody.rulebook import RULEBOOK
from heldout.errors import BadInput, Invalid, format_list
from heldout.ledger.chain import View
from heldout.ledger.reader import require_position
from heldout.ledger.state import HEADS, Head
from heldout.projections.proposal_review import Review, review_of
from heldout.projections.repository_census import RepositoryCensus, census_of
from heldout.projections.results import Result, to_json
from heldout.projections.role_status import Authority, authority_of
from heldout.projections.status import Status, status_of
from heldout.projections.watchlist import Watchlist, watchlist_of
from heldout.projections.why import Why, why_of
from heldout.scoring.score import Score, score_of


class Projection(NamedTuple):
    """A view of the ledger: its JSON type, and the function that computes it."""

    shape: Any
    compute: Callable[[View, OpenNames], object]


def _scores(view: View, _: OpenNames) -> dict[str, Score | None]:
    """Return each released plan's score, or None where its release is invalid."""
    scores: dict[str, Score | None] = {}
    for name, plan in view.state.all(PLANS).items():
        if plan.state == "released":
            try:
                scores[name] = score_of(view, name, cases=True)
            except Invalid:
                scores[name] = None
    return scores


PROJECTIONS = {
    "status": Projection(Status, lambda view, _: status_of(view, view.time)),
    "census": Projection(RepositoryCensus, census_of),
    "roles": Projection(Authority, lambda view, _: authority_of(view.state, view.time)),
    "heads": Projection(dict[str, Head], lambda view, _: view.state.all(HEADS)),
    "reviews": Projection(
        list[Review], lambda v, names: [review_of(v, row, names) for row in pending(v.state)]
    ),
    "scores": Projection(dict[str, Score | None], _scores),
    "watchlist": Projection(Watchlist, lambda view, _: watchlist_of(view)),
}
_USUAL = ("status", "census", "roles")


class Change(Result, frozen=True):
    path: list[str]
    before: Any
    after: Any


class Difference(Result, frozen=True):
    """The changes in the ledger's projections between two event positions."""

    start: int
    end: int
    changes: list[Change]


def why(ledger: Connection, position: int, *, at: int | None = None) -> Why:
    """Return the grants and approvals that authorized the event at `position`.

    The result also says whether they are still good now, or after the first `at` events.
    """
    view, prover = ledger.view(at), ledger.log.prover()
    require_position(position, view.checkpoint.size)
    read_entry = cache(lambda number: RULEBOOK.decode(prover.body(number)))
    return why_of(view.state, position, ledger.time(view, at), read_entry)


def projection(ledger: Connection, name: str, *, at: int | None = None) -> bytes:
    """Return the exact JSON bytes of a projection, which depend on the store and on no key.

    `name` is status, census, roles, heads, reviews, scores or watchlist.
    """
    view = ledger.replayed(at)
    return to_json(_named(name).compute(view, opener_of_unsealed(view.read_artifact)))


def diff(ledger: Connection, start: int, end: int, *names: str) -> Difference:
    """Return how the named projections changed between two event positions.

    With no names, compare status, census and roles.
    """
    chosen = {name: _named(name) for name in names or _USUAL}
    open_names = ledger.name_opener()
    before, after = (
        {
            name: msgspec.json.decode(to_json(kind.compute(view, open_names)))
            for name, kind in chosen.items()
        }
        for view in ledger.log.at([start, end])
    )
    return Difference(start, end, list(_changes([], before, after)))


def _named(name: str) -> Projection:
    if name not in PROJECTIONS:
        raise BadInput(
            "bad_value", f'There is no projection "{name}".', f"Use: {format_list(PROJECTIONS)}."
        )
    return PROJECTIONS[name]


def _changes(path: list[str], before: Any, after: Any) -> Iterator[Change]:
    if before == after:
        return
    old, new = _keyed(before), _keyed(after)
    if old is None or new is None:
        yield Change(path, before, after)
        return
    for key in {**old, **new}:
        yield from _changes([*path, key], old.get(key), new.get(key))


def _keyed(value: Any) -> dict[str, Any] | None:
    """Return a JSON value as a dictionary to compare key by key, or None if it cannot be one.

    A list of rows is keyed by each row's first field, so that one new row is one change.
    """
    if isinstance(value, list) and all(isinstance(row, dict) and row for row in value):
        rows = {str(next(iter(row.values()))): row for row in value}
        return rows if len(rows) == len(value) else None
    return value if isinstance(value, dict) else None
