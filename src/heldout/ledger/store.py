"""What a store must do. It is not trusted to do it: everything that it returns is verified."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from heldout.errors import BadInput, Refused, StoreFailed, Untrusted
from heldout.ledger.chain import GET_A_SOUND_COPY, Admitted, Commit
from heldout.ledger.database import Stamp
from heldout.ledger.encoding import digest
from heldout.ledger.home import Home

Read = TypeVar("Read")


class Rows(NamedTuple):
    commit: Commit
    filing: Sequence[tuple[str, int, str]]
    """Each event's stream, version and type, for a store that files them so."""


class Ending(NamedTuple):
    """What a store claims of its end, however damaged it is."""

    size: int
    signed: int
    """The greatest size that has a note."""
    note: bytes


class Source(Protocol):
    def commits(self, after: int) -> Iterator[Commit]: ...

    def read_artifact(self, address: str) -> bytes: ...

    def artifact_addresses(self) -> Iterator[str]: ...


class Store(ABC):
    poll_seconds: ClassVar[float]
    location: str
    """For people. It never holds a password."""
    place: str
    """What a client remembers the store by."""

    @abstractmethod
    def create(self) -> None:
        """Make an empty store, unless there is one."""

    def bookmark(self) -> bytes:
        """Whatever saves a round trip next time. The client keeps it, and may lose it."""
        return b""

    def resume(self, bookmark: bytes) -> None:
        """Says that this client has been here before, with what `bookmark` gave then."""

    def stamp(self, earlier: Stamp | None = None) -> Stamp | None:
        """Stays the same only while nothing is written. None where reading costs no more."""
        return None

    @abstractmethod
    def as_home(self) -> Home:
        """What the log calls this store, less its physical identity."""

    @abstractmethod
    def physical_identity(self) -> str:
        """Return text that is the same for every client of this store, and differs for its copies.

        It describes the store that the log was last read from, so ask after reading. A store that
        cannot be told from its copies raises `Refused` (`no_identity`), and can still be read.
        """

    @abstractmethod
    def append(self, after: int, commits: Sequence[Rows]) -> bool:
        """Durably add all of these or none. False if the log no longer ends at `after`.

        Of two writers with the very same bytes, one still gets False.
        """

    @abstractmethod
    def commits(self, after: int) -> Iterator[Commit]:
        """The commits that follow position `after`, up to the end as it is now."""

    @abstractmethod
    def since(self, size: int, tail: bytes) -> Iterator[Commit] | None:
        """Like `commits`, but None unless a commit with this fingerprint still ends at `size`."""

    @abstractmethod
    def note_at(self, size: int) -> bytes | None:
        """The note of the commit that ends at this position."""

    @abstractmethod
    def first_body(self) -> bytes | None:
        """None if the store is empty."""

    @abstractmethod
    def bodies(self, first: int, last: int) -> list[bytes]:
        """Of the events from one position to another, both included."""

    def filing_check(self) -> Callable[[Admitted], None]:
        """For an audit. Gets each commit in turn, and refuses damage that reading it passed by."""
        return lambda admitted: None

    @abstractmethod
    def ending(self) -> Ending: ...

    def remains(self) -> list[Source]:
        """For recovery: what the store still has of commits and artifacts that it lost."""
        return []

    @abstractmethod
    def rewrite(self, kept: int, end: int, commits: Sequence[Rows]) -> bool:
        """For recovery: set aside all after `kept` and add these, as one write.

        False if the size of the store's `ending` is no longer `end`.
        """

    @abstractmethod
    def set_aside(self, address: str) -> None:
        """For recovery: move a damaged artifact out of the way, and keep it."""

    @abstractmethod
    def put_artifact(self, data: bytes) -> None:
        """Durably keep `data` under its digest. Never replaces anything."""

    @abstractmethod
    def get_artifact(self, address: str) -> bytes | None: ...

    @abstractmethod
    def artifact_addresses(self) -> Iterator[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    def bound_home(self) -> Home:
        """Return what the log calls this store, if this is where it is written."""
        return replace(self.as_home(), physical=digest(self.physical_identity().encode()))

    def may_be(self, home: Home) -> bool:
        """Return whether this is that home. Any plain copy may be one that is unbound."""
        if home.id != self.as_home().id:
            return False
        try:
            return not home.physical or home.is_same(self.bound_home())
        except Refused:
            return False

    def read_artifact(self, address: str) -> bytes:
        return checked_artifact(address, self.get_artifact(address))


def rows_of(admitted: Admitted) -> Rows:
    filing = [(entry.stream, entry.version, entry.event.topic()) for entry in admitted.entries]
    return Rows(admitted.commit, filing)


def checked_artifact(address: str, data: bytes | None) -> bytes:
    if data is None:
        reason, cause = "missing_artifact", "is missing"
    elif digest(data) != address:
        reason, cause = "bad_artifact", "does not match its digest"
    else:
        return data
    raise Untrusted(reason, f"artifacts/{address} {cause}.", GET_A_SOUND_COPY, artifact=address)


def no_ledger(location: str) -> BadInput:
    return BadInput(
        "no_ledger",
        f"There is no ledger at {location}.",
        "Point --ledger or HELDOUT_LEDGER at one, or start one with `heldout init`.",
    )


def ledger_missing(location: str, ledger: str) -> BadInput:
    return BadInput(
        "ledger_missing",
        f"There is nothing at {location}, where this client has met the ledger {ledger}.",
        "Restore it, as docs/recovery.md says, or give its new place as --ledger. A new ledger "
        "would know nothing of what was spent. If it is not wanted, run `heldout store forget`.",
    )


def no_identity(location: str, cause: str, advice: str) -> Refused:
    message = f"{location} cannot be told from a copy of it, so it cannot be a home: {cause}."
    return Refused("no_identity", message, advice)


def replaced_while_read(location: str) -> StoreFailed:
    message = f"Another store took the place of {location} while it was being read."
    return StoreFailed("store_failed", message, "Run the command again.")


def unless_absent(read: Callable[[], Read]) -> Read | None:
    """None where there is no ledger."""
    try:
        return read()
    except BadInput as error:
        if error.reason != "no_ledger":
            raise
        return None
