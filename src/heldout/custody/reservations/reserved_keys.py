"""The rule that a repository or record that was ever frozen or influenced is never held out again.

The one exception: a population withdrawn before any arm could have seen it may lend its keys to
its replacement.
"""

from collections.abc import Iterable
from functools import cache

from heldout.custody.model import POPULATIONS, Population
from heldout.custody.reservations.identities import (
    RepoOrRecordHistory,
    find_known_reservation_histories,
    find_repo_or_record_history,
)
from heldout.errors import Refused, format_count
from heldout.ledger.state import State


def list_populations_holding_case(state: State, identity: RepoOrRecordHistory) -> list[Population]:
    """Return the populations that froze an identity, less any that passed it to a replacement."""
    frozen = [state.get_existing(POPULATIONS, name) for name in identity.populations]
    return [row for row in frozen if not any(n in identity.populations for n in row.replacements)]


def is_repo_or_record_reserved(state: State, identity: RepoOrRecordHistory) -> bool:
    """Return whether an unopened population holds an identity, even a spent or withdrawn one."""
    return any(not population.opened for population in list_populations_holding_case(state, identity))


def explain_why_cannot_hold_out(state: State, key: str, replaced: Iterable[str] = ()) -> tuple[str, str] | None:
    """Return why a reservation key cannot be held out, as a reason code and a phrase, or None."""
    return _explain_why_history_bars_holdout(state, find_repo_or_record_history(state, key)[1], replaced)


def find_keys_barred_from_holdout(
    state: State, keys: Iterable[str], replaced: tuple[str, ...]
) -> dict[str, tuple[str, str]]:
    explain = cache(lambda identity: _explain_why_history_bars_holdout(state, identity, replaced))
    return {key: why for key, known in find_known_reservation_histories(state, keys).items() if (why := explain(known))}


def _explain_why_history_bars_holdout(
    state: State, identity: RepoOrRecordHistory, replaced: Iterable[str]
) -> tuple[str, str] | None:
    for population in list_populations_holding_case(state, identity):
        if population.name not in replaced:
            return "already_reserved", f"frozen in {population.name}"
    for name in identity.populations:
        if state.get_existing(POPULATIONS, name).used_at:
            return "already_reserved", f"frozen in {name}"
    if identity.disposition == "influenced":
        return "influenced", f"influenced, at event {identity.influenced_at}"
    return ("burnt", "burnt by a recovery") if identity.burnt else None


def refuse_reused_repos_or_records(found: list[tuple[str, str]], noun: str, population: str) -> None:
    if found:
        reason, history = found[0]
        raise Refused(
            reason,
            f"{format_count(len(found), noun)} of {population} cannot be held out. One had been {history}.",
            "Leave these out.",
        )
