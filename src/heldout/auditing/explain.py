"""Why an event was allowed, and what changed between two positions."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from heldout.client.connection import Connection
from heldout.custody.model import PLANS
from heldout.custody.reservations.name_lists import RepositoryNameListReader, make_plaintext_name_list_reader
from heldout.custody.reviews.proposals import list_pending_proposals
from heldout.custody.rulebook import CUSTODY_EVENT_RULEBOOK
from heldout.errors import BadInput, Invalid, format_list
from heldout.ledger.chain import View
from heldout.ledger.reader import require_position_within_log
from heldout.ledger.state import STREAM_HEADS_TABLE, Head
from heldout.projections.proposal_review import Review, summarize_proposal_for_review
from heldout.projections.repository_census import RepositoryCensus, tabulate_known_repositories
from heldout.projections.results import Result, to_json
from heldout.projections.role_status import Authority, summarize_grants_and_keys
from heldout.projections.status import Status, make_ledger_status_report
from heldout.projections.watchlist import ReservedNameWatchlist, make_reserved_name_watchlist
from heldout.projections.why import Why, explain_event_authorization
from heldout.scoring.score import Score, compute_spent_plan_score


class LedgerProjectionDefinition(NamedTuple):
    """A view of the ledger: its JSON type, and the function that computes it."""

    shape: Any
    compute: Callable[[View, RepositoryNameListReader], object]


def _score_released_plans(view: View, _: RepositoryNameListReader) -> dict[str, Score | None]:
    """Return each released plan's score, or None where its release is invalid."""
    scores: dict[str, Score | None] = {}
    for name, plan in view.state.get_all(PLANS).items():
        if plan.state == "released":
            try:
                scores[name] = compute_spent_plan_score(view, name, cases=True)
            except Invalid:
                scores[name] = None
    return scores


LEDGER_PROJECTIONS_BY_NAME = {
    "status": LedgerProjectionDefinition(
        Status, lambda view, _: make_ledger_status_report(view, view.last_commit_time)
    ),
    "census": LedgerProjectionDefinition(RepositoryCensus, tabulate_known_repositories),
    "roles": LedgerProjectionDefinition(
        Authority, lambda view, _: summarize_grants_and_keys(view.state, view.last_commit_time)
    ),
    "heads": LedgerProjectionDefinition(dict[str, Head], lambda view, _: view.state.get_all(STREAM_HEADS_TABLE)),
    "reviews": LedgerProjectionDefinition(
        list[Review],
        lambda v, names: [summarize_proposal_for_review(v, row, names) for row in list_pending_proposals(v.state)],
    ),
    "scores": LedgerProjectionDefinition(dict[str, Score | None], _score_released_plans),
    "watchlist": LedgerProjectionDefinition(ReservedNameWatchlist, lambda view, _: make_reserved_name_watchlist(view)),
}
_DEFAULT_DIFF_PROJECTION_NAMES = ("status", "census", "roles")


class ProjectionDiffEntry(Result, frozen=True):
    path: list[str]
    before: Any
    after: Any


class Difference(Result, frozen=True):
    """The changes in the ledger's projections between two event positions."""

    start: int
    end: int
    changes: list[ProjectionDiffEntry]


def why(ledger: Connection, position: int, *, at: int | None = None) -> Why:
    """Return the grants and approvals that authorized the event at `position`.

    The result also says whether they are still good now, or after the first `at` events.
    """
    view, prover = ledger.view(at), ledger.ledger_log.get_merkle_prover()
    require_position_within_log(position, view.checkpoint.size)
    read_entry = cache(lambda number: CUSTODY_EVENT_RULEBOOK.decode(prover.read_event_bytes(number)))
    return explain_event_authorization(view.state, position, ledger.get_current_or_as_of_time(view, at), read_entry)


def projection(ledger: Connection, name: str, *, at: int | None = None) -> bytes:
    """Return the exact JSON bytes of a projection, which depend on the store and on no key.

    `name` is status, census, roles, heads, reviews, scores or watchlist.
    """
    view = ledger.replay_ledger_from_start(at)
    return to_json(
        _get_ledger_projection_by_name(name).compute(view, make_plaintext_name_list_reader(view.read_artifact))
    )


def diff(ledger: Connection, start: int, end: int, *names: str) -> Difference:
    """Return how the named projections changed between two event positions.

    With no names, compare status, census and roles.
    """
    chosen = {name: _get_ledger_projection_by_name(name) for name in names or _DEFAULT_DIFF_PROJECTION_NAMES}
    open_names = ledger.make_repository_names_decrypter()
    before, after = (
        {name: msgspec.json.decode(to_json(kind.compute(view, open_names))) for name, kind in chosen.items()}
        for view in ledger.ledger_log.read_snapshots_at_positions([start, end])
    )
    return Difference(start, end, list(_diff_json([], before, after)))


def _get_ledger_projection_by_name(name: str) -> LedgerProjectionDefinition:
    if name not in LEDGER_PROJECTIONS_BY_NAME:
        raise BadInput(
            "bad_value", f'There is no projection "{name}".', f"Use: {format_list(LEDGER_PROJECTIONS_BY_NAME)}."
        )
    return LEDGER_PROJECTIONS_BY_NAME[name]


def _diff_json(path: list[str], before: Any, after: Any) -> Iterator[ProjectionDiffEntry]:
    if before == after:
        return
    old, new = _index_json_rows_by_first_field(before), _index_json_rows_by_first_field(after)
    if old is None or new is None:
        yield ProjectionDiffEntry(path, before, after)
        return
    for key in {**old, **new}:
        yield from _diff_json([*path, key], old.get(key), new.get(key))


def _index_json_rows_by_first_field(value: Any) -> dict[str, Any] | None:
    """Return a JSON value as a dictionary to compare key by key, or None if it cannot be one.

    A list of rows is keyed by each row's first field, so that one new row is one change.
    """
    if isinstance(value, list) and all(isinstance(row, dict) and row for row in value):
        rows = {str(next(iter(row.values()))): row for row in value}
        return rows if len(rows) == len(value) else None
    return value if isinstance(value, dict) else None
