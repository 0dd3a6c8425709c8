"""Appending to a verified log by compare-and-swap."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from heldout.errors import BadInput, HeadMoved, StoreFailed
from heldout.ledger.chain import CommitChainVerifier, EventDecoderAndSignerLookup, VerifiedLedgerCommit, View
from heldout.ledger.client_state import LocalCheckpointDatabase
from heldout.ledger.events import Event, IdempotencyKeyAndFingerprint
from heldout.ledger.keys import Ed25519SigningKey
from heldout.ledger.pacing import CompetingWriterPacer
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.ledger.reader import VerifyingLedgerReader
from heldout.ledger.salvage import SalvagedLedgerHistory
from heldout.ledger.state import State
from heldout.ledger.store import LedgerStoreBackend, attach_event_index_fields

_MAX_COMMIT_RETRY_SECONDS = 120


class EventsToCommit(NamedTuple):
    """The actor, events and artifacts of the next commit. Unreferenced artifacts are dropped."""

    actor: str
    events: Sequence[Event]
    request: IdempotencyKeyAndFingerprint | None = None
    artifacts: Mapping[str, bytes] = {}


class LedgerLogWriter(VerifyingLedgerReader):
    def __init__(
        self, store: LedgerStoreBackend, client_state: LocalCheckpointDatabase, rulebook: EventDecoderAndSignerLookup
    ) -> None:
        super().__init__(store, client_state, rulebook)
        self._pacer = CompetingWriterPacer()

    def require_store_is_ledger_home(self, state: State) -> None:
        if refusal := self.find_why_store_refuses_writes(state):
            raise refusal

    def write_recovered_history(
        self, key: Ed25519SigningKey, salvage: SalvagedLedgerHistory, decision: EventsToCommit
    ) -> None:
        """Write a recovered history to the store, with the commit that records the recovery."""
        with self._lock:
            admitted = self._sign_commit_and_store_artifacts(salvage.chain, key, decision, set())
            commits = [attach_event_index_fields(commit) for commit in (*salvage.added, admitted)]
            if not self.store.replace_trailing_commits(salvage.kept, salvage.end, commits):
                raise HeadMoved("store_moved", "The store changed meanwhile.", "Run it again.")
            salvage.chain.apply_commit_to_state(admitted)
            self.replace_saved_ledger_history(salvage.chain)

    def decide_and_append_commit(
        self,
        key: Ed25519SigningKey,
        decide: Callable[[View], EventsToCommit | None],
        *,
        read_back: bool = False,
        at_mirror: bool = False,
    ) -> VerifiedLedgerCommit | None:
        """Decide at position n and commit as n+1. After a lost race, catch up and decide again.

        With `read_back`, the state takes in the commit only as the store returns it. `at_mirror`
        is for the commits by which a mirror is claimed as the home.
        """
        deadline = time.monotonic() + _MAX_COMMIT_RETRY_SECONDS
        stored: set[str] = set()
        with self._lock:
            while time.monotonic() < deadline:
                self._pacer.sleep_until_write_allowed()
                chain = self._get_caught_up_chain_verifier()
                chain.spill_state_to_disk_if_large()
                if not at_mirror:
                    self.require_store_is_ledger_home(chain.state)
                if not (decision := decide(chain.get_ledger_snapshot())):
                    return None
                size, admitted = chain.tree.size, self._sign_commit_and_store_artifacts(chain, key, decision, stored)
                if self.store.try_append_commits(size, [attach_event_index_fields(admitted)]):
                    try:
                        self._apply_just_written_commit(chain, admitted, read_back)
                    except StoreFailed as error:
                        raise StoreFailed(
                            "outcome_unknown",
                            f"The store took event {size + 1}, then failed. {error.message}",
                            "When it answers again, `heldout status` shows what is left to do.",
                        ) from None
                    self._pacer.update_pacing_after_commit(size, admitted.tree.size)
                    return admitted
                self._pacer.update_pacing_after_conflict()
        raise StoreFailed(
            "too_busy",
            f"Other writers won every race for {_MAX_COMMIT_RETRY_SECONDS} seconds. Nothing was recorded.",
            "Run the command again.",
        )

    def write_first_ledger_commit(self, key: Ed25519SigningKey, decision: EventsToCommit) -> str | None:
        """Write the first commit. Return the id of any ledger that was seen here before."""
        with self._lock:
            chain = self.create_empty_chain_verifier()
            if self.store.read_first_event_bytes() is None:
                # Forgotten first: a crash after the commit must not leave the old id pinned here.
                before = self.client_state.forget_ledger_at_location(self.store.place)
                first = self._sign_commit_and_store_artifacts(chain, key, decision, set())
                if self.store.try_append_commits(0, [attach_event_index_fields(first)]):
                    self._get_caught_up_chain_verifier()
                    return before
        raise BadInput(
            "ledger_exists",
            f"There is already a ledger at {self.store.location}.",
            "See it with `heldout status`, or give another --ledger.",
        )

    def _sign_commit_and_store_artifacts(
        self, chain: CommitChainVerifier, key: Ed25519SigningKey, decision: EventsToCommit, stored: set[str]
    ) -> VerifiedLedgerCommit:
        """Sign a commit, and store those of its artifacts that are not yet in `stored`."""
        new = decision.artifacts
        admitted = chain.build_signed_commit(
            decision.events,
            decision.actor,
            key,
            format_current_utc_time(),
            decision.request,
            lambda address: new[address] if address in new else self.store.read_artifact(address),
        )
        # Artifacts go first, so that a crash leaves an orphan and never a dangling event.
        for address in {a for entry in admitted.entries for a in entry.event.list_referenced_artifacts()} - stored:
            if address in new:
                self.store.put_artifact(new[address])
            else:
                self.store.read_artifact(address)
            stored.add(address)
        return admitted

    def _apply_just_written_commit(
        self, chain: CommitChainVerifier, admitted: VerifiedLedgerCommit, read_back: bool
    ) -> None:
        self._chain = None
        if read_back:
            self.catch_up_on_new_commits(
                chain, TrustedLedgerCheckpoint(chain.checkpoint.ledger, admitted.checkpoint, "the commit just made")
            )
        else:
            before = chain.checkpoint
            chain.apply_commit_to_state(admitted)
            if self.client_state.try_advance_saved_checkpoint(before, chain, self.store.place):
                chain.trail.clear()
            else:
                self.catch_up_on_new_commits(chain)
        # The chain has our own writes. Only those of others leave something to catch up on.
        self._last_stamps = self._last_stamps and self._read_database_write_counters(*self._last_stamps)
        self._chain = chain


def format_current_utc_time(offset_seconds: int = 0) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + offset_seconds))
