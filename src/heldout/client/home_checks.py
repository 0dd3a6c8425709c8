"""Checks made before a copy of a ledger is declared its home, the one store that takes writes."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from heldout.client.lost_commits import list_released_unspent_populations, make_missing_spend_event_error
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.errors import HeldoutError, Refused
from heldout.ledger.chain import View
from heldout.ledger.home import Home, get_current_home_store
from heldout.ledger.log import LedgerLogWriter
from heldout.stores.locations import open_ledger_store

_LEDGER_RECOVERY_ADVICE = "run `heldout store recover`, which assumes the worst of what is missing"


def require_copy_can_be_ledger_home(log: LedgerLogWriter, view: View, claim: HomeClaimed) -> None:
    """Refuse to make a copy the ledger's home if it lacks commits, or the old home exists."""
    home, size = get_current_home_store(view.state), view.checkpoint.size
    if not claim.home.is_same_home_store(log.store.get_home_with_physical_id()):
        raise Refused(
            "claimed_elsewhere",
            f"That claim is for another store than {log.store.location}.",
            "Review it where it was proposed.",
        )
    if log.is_previous_home_store(view.state):
        raise Refused(
            "ledger_moved",
            f"This store was closed, and {home.describe_store_location()} may have taken any number of commits.",
            f"Finish the move with `heldout copy --move`, claim a copy of that, or {_LEDGER_RECOVERY_ADVICE}.",
        )
    seen = log.client_state.find_latest_seen_checkpoint(view.checkpoint.ledger)
    if seen and seen.size > size:
        raise Refused(
            "commits_missing",
            f"This copy ends at event {size}, and this client has seen {seen.size} events.",
            f"Claim a newer copy, or {_LEDGER_RECOVERY_ADVICE}.",
        )
    if names := list_released_unspent_populations(view.state, log.store.get_unverified_artifact):
        raise make_missing_spend_event_error(log.store.location, names)
    for place in _list_other_ledger_home_locations(log, home):
        if _may_be_ledger_home_folder(place, home):
            raise Refused(
                "home_alive",
                f"The ledger's home is still at {place}.",
                "Keep using it there, or move it with `heldout copy --move`.",
            )


def require_new_ledger_home_approvable(log: LedgerLogWriter, view: View, claim: HomeClaimed) -> None:
    require_copy_can_be_ledger_home(log, view, claim)
    home = get_current_home_store(view.state)
    # No client can have seen an unbound home and know that it was not a copy.
    if home.physical and not log.client_state.list_home_store_locations(home):
        raise Refused(
            "home_never_seen",
            "This client has never read the old home, so it cannot tell that nothing is missing.",
            f"Approve on a machine that has. If there is none, a custodian must {_LEDGER_RECOVERY_ADVICE}.",
        )


def list_new_ledger_home_cautions(log: LedgerLogWriter, view: View) -> Iterator[str]:
    home = get_current_home_store(view.state)
    yield (
        f"To approve is to attest that the old home, {home.describe_store_location()}, "
        "is gone for good, and "
        "that this copy lacks none of its commits. Otherwise a population could be spent twice."
    )
    sizes = [
        seen.size
        for place in _list_other_ledger_home_locations(log, home)
        if (seen := log.client_state.find_ledger_seen_at_location(place))
    ]
    if sizes:
        yield f"This client last read the old home at event {max(sizes)}. Ask who wrote after that."


def _list_other_ledger_home_locations(log: LedgerLogWriter, home: Home) -> list[str]:
    return [place for place in log.client_state.list_home_store_locations(home) if place != log.store.place]


def _may_be_ledger_home_folder(place: str, home: Home) -> bool:
    # Only a folder can be checked, since a server's location is remembered without its password.
    with suppress(HeldoutError):
        if home.kind == "folder" and Path(place).is_dir():
            with closing(open_ledger_store(place)) as store:
                return store.may_be_ledger_home_store(home)
    return False
