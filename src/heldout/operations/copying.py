"""Mirrors, and moving a ledger's home to one."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

from heldout import progress
from heldout.custody.homes import LedgerMoved, faults
from heldout.custody.recovery import LOST_ARTIFACTS
from heldout.errors import BadInput, HeadMoved, Refused, StoreFailed, Untrusted
from heldout.formats.files import PathName, file_errors
from heldout.formats.key_files import read_pin
from heldout.ledger.chain import Admitted, Chain, Commit
from heldout.ledger.home import has_left, home_of
from heldout.ledger.log import Log
from heldout.ledger.pins import Pin
from heldout.ledger.store import Rows, Store, rows_of
from heldout.operations.access import Ledger
from heldout.operations.probing import checks_at
from heldout.projections.base import Result
from heldout.projections.status import NextStep, next_steps

_BATCH_BYTES = 1 << 20


class Copied(Result, frozen=True):
    ledger: str
    destination: str
    size: int
    root: str
    events_added: int
    artifacts_added: int
    moved: bool
    """True if the destination is now the home, and False if it is a mirror."""
    next: list[NextStep]


def copy(
    ledger: Ledger,
    destination: PathName,
    *,
    move: bool = False,
    trust: PathName | None = None,
    go_on: Callable[[str], None] = lambda warning: None,
) -> Copied:
    """Verify the ledger, and make a mirror of it or bring one up to date. That needs no key.

    With `move`, a custodian then makes the mirror the home, and this store takes no more writes.
    `go_on` hears of that first, and may raise. After any interruption, call it again.
    """
    pin = read_pin(trust)
    with closing(Ledger(destination)) as other:
        target = other.log.store
        if target.place == ledger.log.store.place:
            raise BadInput("same_store", "That is where the ledger is.", "Give another place.")
        if move and not _is_moving_to(ledger, target):
            ledger.log.require_home()
            ledger.writing(ledger.view()).require(LedgerMoved.recorded_by, None, "move the ledger")
            go_on(f"{ledger.log.store.location} will take no more writes.")
            _require_fit(target)
            events, artifacts = _mirror(ledger.log, other.log, pin)
            ledger.commit(lambda _: [LedgerMoved(target.as_home())], read_back=True)
        else:
            events = artifacts = 0
        more_events, more_artifacts = _mirror(ledger.log, other.log, pin)
        view = other.view()
        at, moved = view.checkpoint, not other.not_home()
        added = events + more_events, artifacts + more_artifacts
        steps = next_steps(view) if moved else []
        return Copied(at.ledger, target.location, at.size, at.root.hex(), *added, moved, steps)


def _is_moving_to(ledger: Ledger, target: Store) -> bool:
    state = ledger.view().state
    is_closed = has_left(state, ledger.log.store.as_home())
    return is_closed and not _is_empty(target) and home_of(state).id == target.as_home().id


def _require_fit(target: Store) -> None:
    checks = checks_at(target)
    for name in faults(checks) if checks else ():
        raise Refused(
            "probe_failed",
            f"{target.location} cannot be a home: {checks[name].found}. Nothing was moved.",
            "`heldout probe`, with that as --ledger, shows every check.",
        )


def _mirror(source: Log, mirror: Log, pin: Pin | None) -> tuple[int, int]:
    """Nothing is written until all of the source has verified. Returns what was added."""
    target, is_new = mirror.store, _is_empty(mirror.store)
    addresses = set(source.store.artifact_addresses())
    with file_errors(Path(gettempdir())), TemporaryFile() as spool:
        lacking = _Lacking(target, is_new, spool, addresses)
        chain = source.replay(pin, lacking.visit)
        lacking.finish()
        if not is_new and lacking.events and home_of(chain.state).id == target.as_home().id:
            _require_handover(source, chain, lacking)
        addresses -= chain.state.all(LOST_ARTIFACTS).keys() - {*source.store.artifact_addresses()}
        if is_new:
            target.create()
            if home_of(chain.state).id == target.as_home().id:
                raise _would_revive(target)
            mirror.memory.forget(target.place)
        artifacts = _copy_artifacts(source.store, target, addresses)
        size = lacking.start
        for batch in lacking.batches():
            progress.report("Copying events", size, chain.tree.size)
            if not target.append(size, batch):
                raise HeadMoved(
                    "store_moved", f"{target.location} changed meanwhile.", "Try again."
                )
            size += sum(len(events) for events, _ in batch)
    mirror.current(Pin(chain.checkpoint.ledger, chain.checkpoint, "the ledger that was copied"))
    return lacking.events, artifacts


class _Lacking:
    """Holds the destination's commits to the source's, and spools those that it lacks."""

    def __init__(self, target: Store, is_new: bool, spool: IO[bytes], named: set[str]) -> None:
        self.target, self._spool, self._named = target, spool, named
        self._theirs: Iterator[Commit] = iter(()) if is_new else _commits_of(target)
        self._batch: list[Rows] = []
        self._bytes = self._batches = 0
        self.start = self.events = 0
        self.is_home = False
        """Whether the destination is the home by the commits that it has."""

    def visit(self, chain: Chain, admitted: Admitted) -> None:
        self._named.update(a for entry in admitted.entries for a in entry.event.artifacts())
        theirs = next(self._theirs, None)
        if theirs is None:
            if self.start and not self.events:
                self.is_home = home_of(chain.state).id == self.target.as_home().id
            self.events += len(admitted.entries)
            self._batch.append(rows_of(admitted))
            self._bytes += sum(map(len, admitted.commit.bodies))
            if self._bytes > _BATCH_BYTES:
                self._flush()
        elif theirs == admitted.commit:
            self.start = admitted.tree.size
        else:
            what = "another history of this ledger" if self.start else "another ledger"
            raise self._differs(f"holds {what}, from event {self.start + 1}")

    def finish(self) -> None:
        if any(islice(self._theirs, 1)):
            raise self._differs("has later commits than this store")
        if self.is_home:
            raise _would_revive(self.target)
        self._flush()

    def batches(self) -> Iterator[list[Rows]]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._batches))

    def _flush(self) -> None:
        if self._batch:
            pickle.dump(self._batch, self._spool)
            self._batch, self._bytes, self._batches = [], 0, self._batches + 1

    def _differs(self, how: str) -> Refused:
        message = f"{self.target.location} {how}. Nothing was copied."
        return Refused("destination_differs", message, "Copy to an empty place.")


def _require_handover(source: Log, chain: Chain, lacking: _Lacking) -> None:
    """Only the closed home knows for sure that nothing came after the move."""
    if not has_left(chain.state, source.store.as_home()):
        raise _would_revive(lacking.target)


def _would_revive(target: Store) -> Refused:
    return Refused(
        "destination_is_home",
        f"{target.location} is the ledger's home, and a mirror may lack what it has lost.",
        "Mend it on the record: `heldout store recover --from MIRROR`, with the home as --ledger.",
    )


def _commits_of(target: Store) -> Iterator[Commit]:
    try:
        yield from target.commits(0)
    except Untrusted as error:
        message = f"{target.location} is damaged. {error.message}"
        raise Refused("destination_differs", message, "Copy to an empty place.") from None


def _copy_artifacts(source: Store, target: Store, addresses: set[str]) -> int:
    """Orphans too, from which a recovery learns what a lost commit reserved."""
    had = set(target.artifact_addresses())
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


def _is_empty(target: Store) -> bool:
    try:
        return target.first_body() is None
    except BadInput as error:
        if error.reason != "no_ledger":
            raise
        return True
