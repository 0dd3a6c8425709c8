"""Why an event was allowed, and what changed between two positions."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from heldout.client.connection import Connection
from heldout.custody.model import PLANS
from heldout.custody.reservations.name_lists import NameListOpener, make_unsealed_opener
from heldout.custody.reviews.proposals import list_pending_proposals
from heldout.custody.rulebook import RULEBOOK
from heldout.errors import BadInput, Invalid, format_list
from heldout.ledger.chain import View
from heldout.ledger.reader import require_position
from heldout.ledger.state import HEADS, Head
from heldout.projections.proposal_review import Review, make_review
from heldout.projections.repository_census import RepositoryCensus, take_repository_census
from heldout.projections.results import Result, to_json
from heldout.projections.role_status import Authority, summarize_authority
from heldout.projections.status import Status, make_status
from heldout.projections.watchlist import Watchlist, make_watchlist
from heldout.projections.why import Why, explain_event
from heldout.scoring.score import Score, compute_score


class Projection(NamedTuple):
    """A view of the ledger: its JSON type, and the function that computes it."""

    shape: Any
    compute: Callable[[View, NameListOpener], object]


def _score_released_plans(view: View, _: NameListOpener) -> dict[str, Score | None]:
    """Return each released plan's score, or None where its release is invalid."""
    scores: dict[str, Score | None] = {}
    for name, plan in view.state.get_all(PLANS).items():
        if plan.state == "released":
            try:
                scores[name] = compute_score(view, name, cases=True)
            except Invalid:
                scores[name] = None
    return scores


PROJECTIONS = {
    "status": Projection(Status, lambda view, _: make_status(view, view.time)),
    "census": Projection(RepositoryCensus, take_repository_census),
    "roles": Projection(Authority, lambda view, _: summarize_authority(view.state, view.time)),
    "heads": Projection(dict[str, Head], lambda view, _: view.state.get_all(HEADS)),
    "reviews": Projection(
        list[Review],
        lambda v, names: [make_review(v, row, names) for row in list_pending_proposals(v.state)],
    ),
    "scores": Projection(dict[str, Score | None], _score_released_plans),
    "watchlist": Projection(Watchlist, lambda view, _: make_watchlist(view)),
}
_DEFAULT_PROJECTIONS = ("status", "census", "roles")


class ProjectionChange(Result, frozen=True):
    path: list[str]
    before: Any
    after: Any


class Difference(Result, frozen=True):
    """The changes in the ledger's projections between two event positions."""

    start: int
    end: int
    changes: list[ProjectionChange]


def why(ledger: Connection, position: int, *, at: int | None = None) -> Why:
    """Return the grants and approvals that authorized the event at `position`.

    The result also says whether they are still good now, or after the first `at` events.
    """
    view, prover = ledger.view(at), ledger.log.get_prover()
    require_position(position, view.checkpoint.size)
    read_entry = cache(lambda number: RULEBOOK.decode(prover.read_event_bytes(number)))
    return explain_event(view.state, position, ledger.get_query_time(view, at), read_entry)


def projection(ledger: Connection, name: str, *, at: int | None = None) -> bytes:
    """Return the exact JSON bytes of a projection, which depend on the store and on no key.

    `name` is status, census, roles, heads, reviews, scores or watchlist.
    """
    view = ledger.replay_from_start(at)
    return to_json(_get_projection(name).compute(view, make_unsealed_opener(view.read_artifact)))


def diff(ledger: Connection, start: int, end: int, *names: str) -> Difference:
    """Return how the named projections changed between two event positions.

    With no names, compare status, census and roles.
    """
    chosen = {name: _get_projection(name) for name in names or _DEFAULT_PROJECTIONS}
    open_names = ledger.make_name_list_decrypter()
    before, after = (
        {
            name: msgspec.json.decode(to_json(kind.compute(view, open_names)))
            for name, kind in chosen.items()
        }
        for view in ledger.log.read_views_at([start, end])
    )
    return Difference(start, end, list(_diff_json([], before, after)))


def _get_projection(name: str) -> Projection:
    if name not in PROJECTIONS:
        raise BadInput(
            "bad_value", f'There is no projection "{name}".', f"Use: {format_list(PROJECTIONS)}."
        )
    return PROJECTIONS[name]


def _diff_json(path: list[str], before: Any, after: Any) -> Iterator[ProjectionChange]:
    if before == after:
        return
    old, new = _index_rows(before), _index_rows(after)
    if old is None or new is None:
        yield ProjectionChange(path, before, after)
        return
    for key in {**old, **new}:
        yield from _diff_json([*path, key], old.get(key), new.get(key))


def _index_rows(value: Any) -> dict[str, Any] | None:
    """Return a JSON value as a dictionary to compare key by key, or None if it cannot be one.

    A list of rows is keyed by each row's first field, so that one new row is one change.
    """
    if isinstance(value, list) and all(isinstance(row, dict) and row for row in value):
        rows = {str(next(iter(row.values()))): row for row in value}
        return rows if len(rows) == len(value) else None
    return value if isinstance(value, dict) else None
