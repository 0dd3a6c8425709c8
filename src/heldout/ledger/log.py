"""Appending to a verified log by compare-and-swap."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from heldout.errors import BadInput, HeadMoved, StoreFailed
from heldout.ledger.chain import Chain, Rulebook, VerifiedCommit, View
from heldout.ledger.client_state import ClientState
from heldout.ledger.events import Event, Request
from heldout.ledger.keys import PrivateKey
from heldout.ledger.pacing import WritePacer
from heldout.ledger.pins import Pin
from heldout.ledger.reader import LogReader
from heldout.ledger.salvage import SalvagedHistory
from heldout.ledger.state import State
from heldout.ledger.store import Store, index_commit

_MAX_RACE_SECONDS = 120


class CommitRequest(NamedTuple):
    """The actor, events and artifacts of the next commit. Unreferenced artifacts are dropped."""

    actor: str
    events: Sequence[Event]
    request: Request | None = None
    artifacts: Mapping[str, bytes] = {}


class Log(LogReader):
    def __init__(self, store: Store, client_state: ClientState, rulebook: Rulebook) -> None:
        super().__init__(store, client_state, rulebook)
        self._pacer = WritePacer()

    def require_home(self, state: State) -> None:
        if refusal := self.find_write_refusal(state):
            raise refusal

    def write_recovery(
        self, key: PrivateKey, salvage: SalvagedHistory, decision: CommitRequest
    ) -> None:
        """Write a recovered history to the store, with the commit that records the recovery."""
        with self._lock:
            admitted = self._prepare_commit(salvage.chain, key, decision, set())
            commits = [index_commit(commit) for commit in (*salvage.added, admitted)]
            if not self.store.replace_tail(salvage.kept, salvage.end, commits):
                raise HeadMoved("store_moved", "The store changed meanwhile.", "Run it again.")
            salvage.chain.apply_commit(admitted)
            self.replace_history(salvage.chain)

    def append(
        self,
        key: PrivateKey,
        decide: Callable[[View], CommitRequest | None],
        *,
        read_back: bool = False,
        at_mirror: bool = False,
    ) -> VerifiedCommit | None:
        """Decide at position n and commit as n+1. After a lost race, catch up and decide again.

        With `read_back`, the state takes in the commit only as the store returns it. `at_mirror`
        is for the commits by which a mirror is claimed as the home.
        """
        deadline = time.monotonic() + _MAX_RACE_SECONDS
        stored: set[str] = set()
        with self._lock:
            while time.monotonic() < deadline:
                self._pacer.wait_for_turn()
                chain = self._get_latest_chain()
                chain.spill_if_large()
                if not at_mirror:
                    self.require_home(chain.state)
                if not (decision := decide(chain.view())):
                    return None
                size, admitted = chain.tree.size, self._prepare_commit(chain, key, decision, stored)
                if self.store.append(size, [index_commit(admitted)]):
                    try:
                        self._apply_own_commit(chain, admitted, read_back)
                    except StoreFailed as error:
                        raise StoreFailed(
                            "outcome_unknown",
                            f"The store took event {size + 1}, then failed. {error.message}",
                            "When it answers again, `heldout status` shows what is left to do.",
                        ) from None
                    self._pacer.record_won_race(size, admitted.tree.size)
                    return admitted
                self._pacer.record_lost_race()
        raise StoreFailed(
            "too_busy",
            f"Other writers won every race for {_MAX_RACE_SECONDS} seconds. Nothing was recorded.",
            "Run the command again.",
        )

    def write_first_commit(self, key: PrivateKey, decision: CommitRequest) -> str | None:
        """Write the first commit. Return the id of any ledger that was seen here before."""
        with self._lock:
            chain = self.new_chain()
            if self.store.read_first_event() is None:
                # Forgotten first: a crash after the commit must not leave the old id pinned here.
                before = self.client_state.forget_location(self.store.place)
                first = self._prepare_commit(chain, key, decision, set())
                if self.store.append(0, [index_commit(first)]):
                    self._get_latest_chain()
                    return before
        raise BadInput(
            "ledger_exists",
            f"There is already a ledger at {self.store.location}.",
            "See it with `heldout status`, or give another --ledger.",
        )

    def _prepare_commit(
        self, chain: Chain, key: PrivateKey, decision: CommitRequest, stored: set[str]
    ) -> VerifiedCommit:
        """Sign a commit, and store those of its artifacts that are not yet in `stored`."""
        new = decision.artifacts
        admitted = chain.draft_commit(
            decision.events,
            decision.actor,
            key,
            utc_timestamp(),
            decision.request,
            lambda address: new[address] if address in new else self.store.read_artifact(address),
        )
        # Artifacts go first, so that a crash leaves an orphan and never a dangling event.
        for address in {a for entry in admitted.entries for a in entry.event.artifacts()} - stored:
            if address in new:
                self.store.put_artifact(new[address])
            else:
                self.store.read_artifact(address)
            stored.add(address)
        return admitted

    def _apply_own_commit(self, chain: Chain, admitted: VerifiedCommit, read_back: bool) -> None:
        self._chain = None
        if read_back:
            self.catch_up(
                chain, Pin(chain.checkpoint.ledger, admitted.checkpoint, "the commit just made")
            )
        else:
            before = chain.checkpoint
            chain.apply_commit(admitted)
            if self.client_state.advance_checkpoint(before, chain, self.store.place):
                chain.trail.clear()
            else:
                self.catch_up(chain)
        # The chain has our own writes. Only those of others leave something to catch up on.
        self._last_stamps = self._last_stamps and self._read_change_stamps(*self._last_stamps)
        self._chain = chain


def utc_timestamp(offset_seconds: int = 0) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + offset_seconds))
