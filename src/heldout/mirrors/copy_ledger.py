"""Copy a ledger to a read-only mirror, and optionally make the mirror its new home."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

from heldout import progress
from heldout.client.connection import Connection
from heldout.custody.storage.home_changes import LedgerMoved, list_failed_probe_checks
from heldout.custody.storage.recovery import LOST_ARTIFACTS_TABLE
from heldout.errors import BadInput, HeadMoved, Refused, StoreFailed, Untrusted
from heldout.files.file_io import translate_os_errors
from heldout.files.key_files import read_trusted_ledger_pin
from heldout.ledger.chain import Commit, CommitChainVerifier, VerifiedLedgerCommit
from heldout.ledger.home import Home, get_current_home_store
from heldout.ledger.log import LedgerLogWriter
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.ledger.store import (
    CommitWithEventIndexFields,
    LedgerStoreBackend,
    attach_event_index_fields,
    none_if_no_ledger,
)
from heldout.mirrors.probe import run_bucket_safety_checks
from heldout.paths import PathName
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.results import Result

_COMMIT_BATCH_BYTES = 1 << 20


class Copied(Result, frozen=True):
    ledger: str
    destination: str
    size: int
    root: str
    events_added: int
    artifacts_added: int
    moved: bool
    """True if the destination is now the home, and False if it is a mirror."""
    next: list[SuggestedNextCommand]


def copy(
    ledger: Connection,
    destination: PathName,
    *,
    move: bool = False,
    trust: PathName | None = None,
    go_on: Callable[[str], None] = lambda warning: None,
) -> Copied:
    """Verify the ledger, and create or update a read-only mirror of it. This needs no key.

    With `move`, a custodian then makes the mirror the home, and this store takes no more writes.
    `go_on` gets a warning before the move, and may raise to stop it. If interrupted, call again.
    """
    pin = read_trusted_ledger_pin(trust)
    with closing(Connection(destination, session=ledger.session)) as other:
        target = other.ledger_log.store
        if _is_same_store(ledger.ledger_log.store, target):
            raise BadInput("same_store", "That is the store to copy from.", "Give another place.")
        if move:
            events, artifacts = _move_ledger_home(ledger, other.ledger_log, pin, go_on)
        else:
            events, artifacts = _update_mirror(ledger.ledger_log, other.ledger_log, pin)
        view = other.view()
        return Copied(
            ledger=view.checkpoint.ledger,
            destination=target.location,
            size=view.checkpoint.size,
            root=view.checkpoint.root.hex(),
            events_added=events,
            artifacts_added=artifacts,
            moved=move,
            next=list_suggested_next_commands(view) if move else [],
        )


def _move_ledger_home(
    ledger: Connection, mirror: LedgerLogWriter, pin: TrustedLedgerCheckpoint | None, go_on: Callable[[str], None]
) -> tuple[int, int]:
    view, source, target = ledger.view(), ledger.ledger_log.store, mirror.store
    ledger.begin_ledger_transaction(view).require_actor_role(LedgerMoved.recorded_by, None, "move the ledger")
    added = 0, 0
    if ledger.ledger_log.is_previous_home_store(view.state) and _store_may_be_ledger_home(
        target, get_current_home_store(view.state)
    ):
        if _is_store_empty(target):
            raise _make_copy_onto_home_error(target)
        if not mirror.find_why_store_refuses_writes(mirror.read_latest_ledger_snapshot().state):
            return added
        go_on(
            f"This finishes the move to {target.location}. If that has taken writes since, and "
            "was then restored from a backup, it needs `heldout store recover` instead."
        )
    else:
        ledger.ledger_log.require_store_is_ledger_home(view.state)
        go_on(f"{target.location} will be the home, and {source.location} will take no writes.")
        _require_bucket_probe_passes(target)
        added = _update_mirror(ledger.ledger_log, mirror, pin)
        _require_writable_store(target)
        ledger.commit_ledger_events(lambda _: [LedgerMoved(target.get_home_with_physical_id())], read_back=True)
    try:
        events, artifacts = _update_mirror(ledger.ledger_log, mirror, pin, hands_over=True)
    except StoreFailed as error:
        error.advice = "The old home is closed. Fix the error, and run the same command to finish."
        raise
    return added[0] + events, added[1] + artifacts


def _require_bucket_probe_passes(target: LedgerStoreBackend) -> None:
    checks = run_bucket_safety_checks(target)
    if checks and (failed := list_failed_probe_checks(checks)):
        raise Refused(
            "probe_failed",
            f"{target.location} cannot be a home: {checks[failed[0]].found}. Nothing was moved.",
            "`heldout probe`, with that as --ledger, shows every check.",
        )


def _require_writable_store(target: LedgerStoreBackend) -> None:
    """Test that the store accepts writes, with an append that adds nothing."""
    # An up-to-date mirror has taken no write yet. A bucket was tested by the probe.
    if target.get_home_without_physical_id().kind != "s3":
        target.try_append_commits(-1, [CommitWithEventIndexFields(Commit([b""], b""), [("", 0, "")])])


def _update_mirror(
    source: LedgerLogWriter, mirror: LedgerLogWriter, pin: TrustedLedgerCheckpoint | None, *, hands_over: bool = False
) -> tuple[int, int]:
    """Verify the whole source, copy what the mirror lacks, and count the events and artifacts."""
    target, is_new = mirror.store, _is_store_empty(mirror.store)
    present = set(source.store.list_artifacts())
    with translate_os_errors(Path(gettempdir())), TemporaryFile() as spool:
        lacking = _MirrorBacklogSpool(target, is_new, spool)
        chain = source.replay_and_verify_whole_log(pin, lacking.compare_commit_with_mirror)
        lacking.finish_mirror_comparison()
        if _store_may_be_ledger_home(target, get_current_home_store(chain.state)) and not hands_over:
            raise _make_copy_onto_home_error(target)
        if is_new:
            target.create_store_if_missing()
            mirror.client_state.forget_ledger_at_location(target.place)
        named = lacking.named - chain.state.get_all(LOST_ARTIFACTS_TABLE).keys()
        artifacts = _copy_artifacts_to_mirror(source.store, target, present | named)
        size = lacking.start
        for batch in lacking.read_spooled_commit_batches():
            progress.report("Copying events", size, chain.tree.size)
            if not target.try_append_commits(size, batch):
                message = f"Another copy is writing to {target.location}."
                raise HeadMoved("store_moved", message, "Try again once it has finished.")
            size += sum(len(rows.commit.bodies) for rows in batch)
    mirror.read_latest_ledger_snapshot(
        TrustedLedgerCheckpoint(chain.checkpoint.ledger, chain.checkpoint, "the ledger that was copied")
    )
    return lacking.events, artifacts


class _MirrorBacklogSpool:
    """A temporary file of the commits that a mirror lacks, filled by comparing it to the source."""

    def __init__(self, target: LedgerStoreBackend, is_new: bool, spool: IO[bytes]) -> None:
        self.target, self._spool = target, spool
        self._may_be = cache(partial(_store_may_be_ledger_home, target))
        self.named: set[str] = set()
        self._theirs: Iterator[Commit] = iter(()) if is_new else _read_mirror_ledger_commits(target)
        self._batch: list[CommitWithEventIndexFields] = []
        self._bytes = self._batches = 0
        self.start = self.events = 0

    def compare_commit_with_mirror(self, chain: CommitChainVerifier, admitted: VerifiedLedgerCommit) -> None:
        self.named.update(a for entry in admitted.entries for a in entry.event.list_referenced_artifacts())
        theirs = next(self._theirs, None)
        if theirs is None:
            # Or a copy that stopped here would leave a home that has forgotten what it did.
            if chain.tree.size and self._may_be(get_current_home_store(chain.state)):
                raise _make_copy_onto_home_error(self.target)
            self.events += len(admitted.entries)
            self._batch.append(attach_event_index_fields(admitted))
            self._bytes += sum(map(len, admitted.commit.bodies))
            if self._bytes > _COMMIT_BATCH_BYTES:
                self._flush_commit_batch_to_spool()
        elif theirs == admitted.commit:
            self.start = admitted.tree.size
        else:
            what = "another history of this ledger" if self.start else "another ledger"
            raise self._make_mirror_mismatch_error(f"holds {what}, from event {self.start + 1}")

    def finish_mirror_comparison(self) -> None:
        if any(islice(self._theirs, 1)):
            raise self._make_mirror_mismatch_error("has later commits than this store")
        self._flush_commit_batch_to_spool()

    def read_spooled_commit_batches(self) -> Iterator[list[CommitWithEventIndexFields]]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._batches))

    def _flush_commit_batch_to_spool(self) -> None:
        if self._batch:
            pickle.dump(self._batch, self._spool)
            self._batch, self._bytes, self._batches = [], 0, self._batches + 1

    def _make_mirror_mismatch_error(self, how: str) -> Refused:
        message = f"{self.target.location} {how}. Nothing was copied."
        return Refused("destination_differs", message, "Copy to an empty place.")


def _make_copy_onto_home_error(target: LedgerStoreBackend) -> Refused:
    return Refused(
        "destination_is_home",
        f"{target.location} is or was the ledger's home, and no copy can show all that it held.",
        "For a backup, copy to an empty place. To finish a move, give --move at the old home. "
        "To repair the home, run `heldout store recover --from COPY` there.",
    )


def _read_mirror_ledger_commits(target: LedgerStoreBackend) -> Iterator[Commit]:
    try:
        yield from target.read_commits(0)
    except Untrusted as error:
        message = f"{target.location} is damaged. {error.message}"
        raise Refused("destination_differs", message, "Copy to an empty place.") from None


def _copy_artifacts_to_mirror(source: LedgerStoreBackend, target: LedgerStoreBackend, addresses: set[str]) -> int:
    # Orphans are copied too, since a recovery learns from them what a lost commit reserved.
    had = set(target.list_artifacts())
    for done, address in enumerate(sorted(addresses)):
        progress.report("Copying artifacts", done, len(addresses))
        if address not in had:
            target.put_artifact(source.read_artifact(address))
        try:
            target.read_artifact(address)
        except Untrusted as error:
            message = f"{target.location}: {error.message}"
            raise StoreFailed("store_failed", message, "Copy to an empty place.") from None
    return len(addresses - had)


def _is_store_empty(target: LedgerStoreBackend) -> bool:
    return none_if_no_ledger(target.read_first_event_bytes) is None


def _store_may_be_ledger_home(target: LedgerStoreBackend, home: Home) -> bool:
    return bool(none_if_no_ledger(lambda: target.may_be_ledger_home_store(home)))


def _is_same_store(source: LedgerStoreBackend, target: LedgerStoreBackend) -> bool:
    try:
        return _store_may_be_ledger_home(target, source.get_home_with_physical_id())
    except Refused:
        return _store_may_be_ledger_home(target, source.get_home_without_physical_id())
