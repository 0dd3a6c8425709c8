"""A ledger is written in one store, its home. Every other store that holds it is a mirror."""

from typing import Literal

from heldout.errors import Refused
from heldout.ledger.encoding import Digest, Record, Text, digest
from heldout.ledger.state import State, Table

StoreBackendName = Literal["folder", "postgresql", "s3"]


class Home(Record, frozen=True):
    """The identity of the one store in which a ledger may be written."""

    kind: StoreBackendName
    id: Digest
    location: Text | None = None
    """The store's URL, for display. A folder has none, since it may be renamed."""
    physical: Digest | None = None
    """A digest that tells the store from its copies. Format version 1 homes have none."""

    def describe_store_location(self) -> str:
        return self.location or "a folder"

    def is_same_home_store(self, other: "Home") -> bool:
        return (self.id, self.physical) == (other.id, other.physical)


class HomeStoreDeparturePoint(Record, frozen=True):
    """The point at which a claim or a recovery began to write a ledger away from its home."""

    start: int
    """The number of events in the log when it left its home store."""
    home: Home
    is_claim: bool
    """True if the ledger left its home only by claims that are not yet approved."""


HOME_STORES_TABLE = Table("home", Home)
"""The table of the ledger's current home store ("now") and its previous one ("before")."""
HOME_STORE_DEPARTURES_TABLE = Table("detour", tuple[HomeStoreDeparturePoint, ...])
"""The table of the latest departure from the home store, if any, under the key "latest"."""


def compute_home_store_id(token: str, *names: str) -> str:
    """Compute a store's id from its random token and from names that a copy would not share.

    The token stays in its store, so no copy of the log can make a home.
    """
    return digest("\n".join(["heldout home", token, *names]).encode())


def get_current_home_store(state: State) -> Home:
    return state.get_existing(HOME_STORES_TABLE, "now")


def find_departure_from_home_store(state: State) -> HomeStoreDeparturePoint | None:
    return next(iter(state.get(HOME_STORE_DEPARTURES_TABLE, "latest") or ()), None)


def make_ledger_relocated_error(location: str, home: Home) -> Refused:
    return Refused(
        "ledger_moved",
        f"The ledger has moved from {location} to {home.describe_store_location()}.",
        "Give its new home as --ledger. If the move was cut short, run the same `heldout copy --move` again.",
        home=home.location,
    )


def make_not_home_store_error(location: str, here: Home, home: Home) -> Refused:
    """Build the refusal for a write to a store that is not known to be the ledger's home."""
    if here.id == home.id and not home.physical:
        return Refused(
            "home_unbound",
            f"{location} may be a copy: the ledger is not yet bound to one store, and this client "
            "has not used it here before.",
            "Have a custodian run `heldout store claim`, best on a machine that has used it.",
        )
    cause = "is a mirror, which may lag"
    if here.id == home.id:
        cause = "is a copy of the home, or was restored, so it is a mirror and may lag"
    return Refused(
        "mirror",
        f"{location} {cause}. The ledger's home is {home.describe_store_location()}.",
        "Give its home as --ledger. If the home is gone for good, see `heldout store claim`.",
        home=home.location,
    )
