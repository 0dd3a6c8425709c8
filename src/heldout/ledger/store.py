"""The interface of a ledger store. No store is trusted, so all that it returns is verified."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from heldout.errors import BadInput, Refused, StoreFailed, Untrusted
from heldout.ledger.chain import DAMAGED_COPY_ADVICE, Commit, VerifiedCommit
from heldout.ledger.database import ChangeStamp
from heldout.ledger.encoding import digest
from heldout.ledger.home import Home

ReadResult = TypeVar("ReadResult")


class IndexedCommit(NamedTuple):
    commit: Commit
    filing: Sequence[tuple[str, int, str]]
    """Each event's stream, version and type, for a store that indexes events by them."""


class LogEnd(NamedTuple):
    """The last position and last signed checkpoint in a store, read without verification."""

    size: int
    signed: int
    """The last log position that has a signed checkpoint."""
    note: bytes


class CommitSource(Protocol):
    def read_commits(self, after: int) -> Iterator[Commit]: ...

    def read_artifact(self, address: str) -> bytes: ...

    def list_artifacts(self) -> Iterator[str]: ...


class Store(ABC):
    poll_seconds: ClassVar[float]
    location: str
    """The store's path or URL, for display. It never holds a password."""
    place: str
    """The key under which the client state records this store."""

    @abstractmethod
    def create_if_missing(self) -> None:
        """Create an empty store, unless one exists."""

    def make_bookmark(self) -> bytes:
        """Return hints that save a round trip next time. The client may lose them safely."""
        return b""

    def load_bookmark(self, bookmark: bytes) -> None:
        """Note that this client has used the store before, and load the hints that it saved."""

    def read_change_stamp(self, earlier: ChangeStamp | None = None) -> ChangeStamp | None:
        """Return counters that change on every write, or None if a read is just as cheap."""
        return None

    @abstractmethod
    def get_unbound_home(self) -> Home:
        """Return the record that names this store as a home, without its physical identity."""

    @abstractmethod
    def get_physical_id(self) -> str:
        """Return text that is the same for every client of this store, and differs for its copies.

        It describes the store that the log was last read from, so ask after reading. A store that
        cannot be told from its copies raises `Refused` ("no_identity"), and can still be read.
        """

    @abstractmethod
    def append(self, after: int, commits: Sequence[IndexedCommit]) -> bool:
        """Durably append all commits or none. Return False unless the log ended at `after`.

        Of two writers with the very same bytes, one still gets False.
        """

    @abstractmethod
    def read_commits(self, after: int) -> Iterator[Commit]:
        """Yield the commits that follow position `after`, up to the current end of the log."""

    @abstractmethod
    def read_since(self, size: int, tail: bytes) -> Iterator[Commit] | None:
        """Return the commits after `size`, or None unless `tail` fingerprints the one there."""

    @abstractmethod
    def read_note(self, size: int) -> bytes | None:
        """Return the signed checkpoint of the commit that ends at this position."""

    @abstractmethod
    def read_first_event(self) -> bytes | None:
        """Return the bytes of the first event in the log, or None if the store is empty."""

    @abstractmethod
    def read_events(self, first: int, last: int) -> list[bytes]:
        """Return the bytes of the events from position `first` to `last`, inclusive."""

    def make_index_checker(self) -> Callable[[VerifiedCommit], None]:
        """Return an audit function that checks the store's indexes against each commit in turn."""
        return lambda admitted: None

    @abstractmethod
    def read_log_end(self) -> LogEnd: ...

    def list_salvage_sources(self) -> list[CommitSource]:
        """Return sources of lost commits and artifacts, such as old versions, for a recovery."""
        return []

    @abstractmethod
    def replace_tail(self, kept: int, end: int, commits: Sequence[IndexedCommit]) -> bool:
        """Set aside the events after position `kept` and append `commits`, in one write.

        Return False if the log no longer ends at `end`.
        """

    @abstractmethod
    def quarantine_artifact(self, address: str) -> None:
        """Move a damaged artifact out of the way, without deleting its bytes."""

    @abstractmethod
    def put_artifact(self, data: bytes) -> None:
        """Durably store an artifact under its digest, never replacing an existing one."""

    @abstractmethod
    def get_artifact(self, address: str) -> bytes | None: ...

    @abstractmethod
    def list_artifacts(self) -> Iterator[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    def get_bound_home(self) -> Home:
        """Return the record that names this store as a home, with its physical identity."""
        return replace(self.get_unbound_home(), physical=digest(self.get_physical_id().encode()))

    def may_be_home(self, home: Home) -> bool:
        """Return whether this store matches a home. Any copy matches a home that is unbound."""
        if home.id != self.get_unbound_home().id:
            return False
        try:
            return not home.physical or home.is_same(self.get_bound_home())
        except Refused:
            return False

    def read_artifact(self, address: str) -> bytes:
        return verify_artifact(address, self.get_artifact(address))


def index_commit(admitted: VerifiedCommit) -> IndexedCommit:
    filing = [(entry.stream, entry.version, entry.event.topic()) for entry in admitted.entries]
    return IndexedCommit(admitted.commit, filing)


def verify_artifact(address: str, data: bytes | None) -> bytes:
    if data is None:
        reason, cause = "missing_artifact", "is missing"
    elif digest(data) != address:
        reason, cause = "bad_artifact", "does not match its digest"
    else:
        return data
    raise Untrusted(reason, f"artifacts/{address} {cause}.", DAMAGED_COPY_ADVICE, artifact=address)


def no_ledger_error(location: str) -> BadInput:
    return BadInput(
        "no_ledger",
        f"There is no ledger at {location}.",
        "Point --ledger or HELDOUT_LEDGER at one, or start one with `heldout init`.",
    )


def ledger_missing_error(location: str, ledger: str) -> BadInput:
    return BadInput(
        "ledger_missing",
        f"There is nothing at {location}, where this client has seen the ledger {ledger}.",
        "Restore it, as docs/guides/recover-a-store.md says, "
        "or give its new place as --ledger. A new ledger "
        "would know nothing of what was spent. If it is not wanted, run `heldout store forget`.",
    )


def no_identity_error(location: str, cause: str, advice: str) -> Refused:
    message = f"{location} cannot be told from a copy of it, so it cannot be a home: {cause}."
    return Refused("no_identity", message, advice)


def store_replaced_error(location: str) -> StoreFailed:
    message = f"Another store took the place of {location} while it was being read."
    return StoreFailed("store_failed", message, "Run the command again.")


def none_if_no_ledger(read: Callable[[], ReadResult]) -> ReadResult | None:
    try:
        return read()
    except BadInput as error:
        if error.reason != "no_ledger":
            raise
        return None
