"""A ledger is written in one store, its home. Every other store that holds it is a mirror."""

from typing import Literal

from heldout.errors import Refused
from heldout.ledger.encoding import Digest, Record, Text, digest
from heldout.ledger.state import State, Table

StoreKind = Literal["folder", "postgresql", "s3"]
_IF_GONE = "If the home is gone for good, see `heldout store claim`."


class Home(Record, frozen=True):
    """A store, as the log names it."""

    kind: StoreKind
    id: Digest
    location: Text | None = None
    """For people. A folder has none, since it may be renamed."""
    physical: Digest | None = None
    """Of what no copy of the store shares with it. A home of format version 1 is unbound."""

    def describe(self) -> str:
        return self.location or "a folder"

    def is_same(self, other: "Home") -> bool:
        return (self.id, self.physical) == (other.id, other.physical)


class Detour(Record, frozen=True):
    """Where a history began to be written away from its home, by a claim or by a recovery."""

    start: int
    """The number of events before that."""
    home: Home
    is_claim: bool
    """True while there are only claims that were not approved."""


HOMES = Table("home", Home)
"""Under "now" the home, and under "before" the one that it last moved from."""
DETOURS = Table("detour", tuple[Detour, ...])
"""Under "latest", one or none."""


def home_id(token: str, *names: str) -> str:
    """The token is random and stays in its store, so no copy of the log can make a home.

    `names` are those of the store's own that a copy made with other tools would not share.
    """
    return digest("\n".join(["heldout home", token, *names]).encode())


def home_of(state: State) -> Home:
    return state.existing(HOMES, "now")


def detour_of(state: State) -> Detour | None:
    return next(iter(state.get(DETOURS, "latest") or ()), None)


def moved_away(location: str, home: Home) -> Refused:
    return Refused(
        "ledger_moved",
        f"The ledger has moved from {location} to {home.describe()}.",
        "Give its new home as --ledger. If the move was cut short, run the same "
        "`heldout copy --move` again.",
        home=home.location,
    )


def not_home(location: str, here: Home, home: Home) -> Refused:
    """Return why a store that is not known to be the home takes no writes."""
    if here.id == home.id and not home.physical:
        return Refused(
            "home_unbound",
            f"{location} may be a copy: the ledger is not yet bound to one store, and this client "
            "has not used it here before.",
            "Have a custodian run `heldout store claim`, best on a machine that has used it.",
        )
    what = "is a mirror, which may lag"
    if here.id == home.id:
        what = "is a copy of the home, or was restored, so it is a mirror and may lag"
    return Refused(
        "mirror",
        f"{location} {what}. The ledger's home is {home.describe()}.",
        f"Give its home as --ledger. {_IF_GONE}",
        home=home.location,
    )
