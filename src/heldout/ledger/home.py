"""A ledger is written in one store, its home. Every other store that holds it is a mirror."""

from typing import Literal

from heldout.errors import Refused
from heldout.ledger.records import Digest, Record, Text, digest
from heldout.ledger.state import State, Table

StoreKind = Literal["folder", "postgresql", "s3"]


class Home(Record, frozen=True):
    """A store, as the log names it."""

    kind: StoreKind
    id: Digest
    location: Text | None = None
    """For people. A folder has none, since it may be renamed."""

    def describe(self) -> str:
        return self.location or "a folder"


HOMES = Table("home", Home)
"""Under "now" the home, and under "before" the one that it last moved from."""


def home_id(token: str, *names: str) -> str:
    """The token is random and stays in its store, so no copy of the log can make a home.

    `names` are those of the store's own that a copy made with other tools would not share.
    """
    return digest("\n".join(["heldout home", token, *names]).encode())


def home_of(state: State) -> Home:
    return state.existing(HOMES, "now")


def has_left(state: State, store: Home) -> bool:
    before = state.get(HOMES, "before")
    return bool(before and before.id == store.id)


def not_home(state: State, store: Home, location: str) -> Refused | None:
    home = home_of(state)
    if home.id == store.id:
        return None
    if has_left(state, store):
        return Refused(
            "ledger_moved",
            f"The ledger has moved from {location} to {home.describe()}.",
            "Give its new home as --ledger. If the move was cut short, run the same "
            "`heldout copy --move` again.",
            home=home.location,
        )
    return Refused(
        "mirror",
        f"{location} is a mirror, which may lag. The ledger's home is {home.describe()}.",
        "Give its home as --ledger. If the home is gone for good, see `heldout store recover`.",
        home=home.location,
    )
