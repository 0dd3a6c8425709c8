"""The interface of a ledger store. No store is trusted, so all that it returns is verified."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from heldout.errors import BadInput, Refused, StoreFailed, Untrusted
from heldout.ledger.chain import DAMAGED_LEDGER_COPY_ADVICE, Commit, VerifiedLedgerCommit
from heldout.ledger.database import DatabaseWriteCounters
from heldout.ledger.encoding import digest
from heldout.ledger.home import Home

ReadResultTypeVar = TypeVar("ReadResultTypeVar")


class CommitWithEventIndexFields(NamedTuple):
    commit: Commit
    filing: Sequence[tuple[str, int, str]]
    """Each event's stream, version and type, for a store that indexes events by them."""


class LastPositionAndCheckpoint(NamedTuple):
    """The last position and last signed checkpoint in a store, read without verification."""

    size: int
    signed: int
    """The last log position that has a signed checkpoint."""
    note: bytes


class CommitAndArtifactSource(Protocol):
    def read_commits(self, after: int) -> Iterator[Commit]: ...

    def read_artifact(self, address: str) -> bytes: ...

    def list_artifacts(self) -> Iterator[str]: ...


class LedgerStoreBackend(ABC):
    poll_seconds: ClassVar[float]
    location: str
    """The store's path or URL, for display. It never holds a password."""
    place: str
    """The key under which the client state records this store."""

    @abstractmethod
    def create_store_if_missing(self) -> None:
        """Create an empty store, unless one exists."""

    def encode_store_read_hints(self) -> bytes:
        """Return hints that save a round trip next time. The client may lose them safely."""
        return b""

    def load_store_read_hints(self, bookmark: bytes) -> None:
        """Note that this client has used the store before, and load the hints that it saved."""

    def read_write_counters(self, earlier: DatabaseWriteCounters | None = None) -> DatabaseWriteCounters | None:
        """Return counters that change on every write, or None if a read is just as cheap."""
        return None

    @abstractmethod
    def get_home_without_physical_id(self) -> Home:
        """Return the record that names this store as a home, without its physical identity."""

    @abstractmethod
    def get_physical_store_id(self) -> str:
        """Return text that is the same for every client of this store, and differs for its copies.

        It describes the store that the log was last read from, so ask after reading. A store that
        cannot be told from its copies raises `Refused` ("no_identity"), and can still be read.
        """

    @abstractmethod
    def try_append_commits(self, after: int, commits: Sequence[CommitWithEventIndexFields]) -> bool:
        """Durably append all commits or none. Return False unless the log ended at `after`.

        Of two writers with the very same bytes, one still gets False.
        """

    @abstractmethod
    def read_commits(self, after: int) -> Iterator[Commit]:
        """Yield the commits that follow position `after`, up to the current end of the log."""

    @abstractmethod
    def read_new_commits_if_tail_matches(self, size: int, tail: bytes) -> Iterator[Commit] | None:
        """Return the commits after `size`, or None unless `tail` fingerprints the one there."""

    @abstractmethod
    def read_signed_checkpoint_at(self, size: int) -> bytes | None:
        """Return the signed checkpoint of the commit that ends at this position."""

    @abstractmethod
    def read_first_event_bytes(self) -> bytes | None:
        """Return the bytes of the first event in the log, or None if the store is empty."""

    @abstractmethod
    def read_event_bytes_in_range(self, first: int, last: int) -> list[bytes]:
        """Return the bytes of the events from position `first` to `last`, inclusive."""

    def make_event_index_checker(self) -> Callable[[VerifiedLedgerCommit], None]:
        """Return an audit function that checks the store's indexes against each commit in turn."""
        return lambda admitted: None

    @abstractmethod
    def read_last_position_and_checkpoint(self) -> LastPositionAndCheckpoint: ...

    def list_sources_of_lost_commits(self) -> list[CommitAndArtifactSource]:
        """Return sources of lost commits and artifacts, such as old versions, for a recovery."""
        return []

    @abstractmethod
    def replace_trailing_commits(self, kept: int, end: int, commits: Sequence[CommitWithEventIndexFields]) -> bool:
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
    def get_unverified_artifact(self, address: str) -> bytes | None: ...

    @abstractmethod
    def list_artifacts(self) -> Iterator[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    def get_home_with_physical_id(self) -> Home:
        """Return the record that names this store as a home, with its physical identity."""
        return replace(self.get_home_without_physical_id(), physical=digest(self.get_physical_store_id().encode()))

    def may_be_ledger_home_store(self, home: Home) -> bool:
        """Return whether this store matches a home. Any copy matches a home that is unbound."""
        if home.id != self.get_home_without_physical_id().id:
            return False
        try:
            return not home.physical or home.is_same_home_store(self.get_home_with_physical_id())
        except Refused:
            return False

    def read_artifact(self, address: str) -> bytes:
        return verify_artifact_digest(address, self.get_unverified_artifact(address))


def attach_event_index_fields(admitted: VerifiedLedgerCommit) -> CommitWithEventIndexFields:
    filing = [(entry.stream, entry.version, entry.event.topic()) for entry in admitted.entries]
    return CommitWithEventIndexFields(admitted.commit, filing)


def verify_artifact_digest(address: str, data: bytes | None) -> bytes:
    if data is None:
        reason, cause = "missing_artifact", "is missing"
    elif digest(data) != address:
        reason, cause = "bad_artifact", "does not match its digest"
    else:
        return data
    raise Untrusted(reason, f"artifacts/{address} {cause}.", DAMAGED_LEDGER_COPY_ADVICE, artifact=address)


def make_no_ledger_error(location: str) -> BadInput:
    return BadInput(
        "no_ledger",
        f"There is no ledger at {location}.",
        "Point --ledger or HELDOUT_LEDGER at one, or start one with `heldout init`.",
    )


def make_ledger_vanished_error(location: str, ledger: str) -> BadInput:
    return BadInput(
        "ledger_missing",
        f"There is nothing at {location}, where this client has seen the ledger {ledger}.",
        "Restore it, as docs/guides/recover-a-store.md says, "
        "or give its new place as --ledger. A new ledger "
        "would know nothing of what was spent. If it is not wanted, run `heldout store forget`.",
    )


def make_no_store_identity_error(location: str, cause: str, advice: str) -> Refused:
    message = f"{location} cannot be told from a copy of it, so it cannot be a home: {cause}."
    return Refused("no_identity", message, advice)


def make_store_replaced_error(location: str) -> StoreFailed:
    message = f"Another store took the place of {location} while it was being read."
    return StoreFailed("store_failed", message, "Run the command again.")


def none_if_no_ledger(read: Callable[[], ReadResultTypeVar]) -> ReadResultTypeVar | None:
    try:
        return read()
    except BadInput as error:
        if error.reason != "no_ledger":
            raise
        return None
