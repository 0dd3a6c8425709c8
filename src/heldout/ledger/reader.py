"""Reading a store, verifying each commit and checking it against this client's checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import RLock

from heldout.errors import BadInput, Refused, StoreFailed, Untrusted
from heldout.ledger.chain import (
    TREE_SIZE_AND_ROOT_STRUCT,
    Commit,
    CommitChainVerifier,
    EventDecoderAndSignerLookup,
    VerifiedLedgerCommit,
    View,
    make_damaged_event_error,
)
from heldout.ledger.client_state import FormerHomeStoreInfo, LocalCheckpointDatabase
from heldout.ledger.database import DatabaseWriteCounters
from heldout.ledger.home import (
    HOME_STORES_TABLE,
    Home,
    find_departure_from_home_store,
    get_current_home_store,
    make_ledger_relocated_error,
    make_not_home_store_error,
)
from heldout.ledger.keys import SshPublicKeyString
from heldout.ledger.merkle import hash_merkle_leaf
from heldout.ledger.pinned_replay import VerifiedCommitCallback, verify_and_apply_commits
from heldout.ledger.pins import TrustedLedgerCheckpoint, make_forked_history_error
from heldout.ledger.prover import MerkleProver
from heldout.ledger.signed_notes import MerkleCheckpoint, verify_signed_note
from heldout.ledger.state import State
from heldout.ledger.state_cache import spill_state_to_disk
from heldout.ledger.store import LedgerStoreBackend, make_ledger_vanished_error, make_no_ledger_error

_ALREADY_SEEN_HISTORY_PHRASE = "what this client has already seen"


class VerifyingLedgerReader:
    def __init__(
        self, store: LedgerStoreBackend, client_state: LocalCheckpointDatabase, rulebook: EventDecoderAndSignerLookup
    ) -> None:
        self.store = store
        self.client_state = client_state
        self._rulebook = rulebook
        self._lock = RLock()
        self._chain: CommitChainVerifier | None = None
        self._last_stamps: tuple[DatabaseWriteCounters, ...] = ()
        self._prover = MerkleProver(store)
        self._latest_state: State | None = None
        self._noted_home: Home | None = None
        if known := client_state.find_ledger_seen_at_location(store.place):
            store.load_store_read_hints(known.bookmark or b"")

    def find_why_store_refuses_writes(self, state: State | None = None) -> Refused | None:
        """Return why this store refuses writes, or None if it is the ledger's home."""
        if not (state := state or self._latest_state):
            return None
        home, store = get_current_home_store(state), self.store
        if self.is_ledger_home_store(home):
            if home != self._noted_home:
                self.client_state.remember_home_store_location(home, store.place)
                self._noted_home = home
            return None
        if home.physical and home.id == store.get_home_without_physical_id().id:
            try:
                store.get_physical_store_id()
            except Refused as refusal:
                return refusal
        if self.is_previous_home_store(state):
            return make_ledger_relocated_error(store.location, home)
        return make_not_home_store_error(store.location, store.get_home_without_physical_id(), home)

    def is_ledger_home_store(self, home: Home) -> bool:
        # Only the client state can tell an unbound home from its copies.
        is_known = home.physical or self.client_state.was_location_used_in_format_v1(self.store.place)
        return self.store.may_be_ledger_home_store(home) and bool(is_known)

    def is_previous_home_store(self, state: State) -> bool:
        before = state.get(HOME_STORES_TABLE, "before")
        # An unbound home cannot be told from a copy of it that has become the home.
        if not before or (before.id == get_current_home_store(state).id and not before.physical):
            return False
        return self.store.may_be_ledger_home_store(before)

    def try_revert_to_former_home_store(self, former: FormerHomeStoreInfo, ledger: str) -> bool:
        """Switch back to a former home's history if it lacks nothing, and return whether it did.

        The store must be that history's home, and not a home made by another claim or recovery.
        """
        chain = self.create_empty_chain_verifier()
        verify_and_apply_commits(
            chain,
            self.store.read_commits(0),
            [TrustedLedgerCheckpoint(ledger, former.seen, _ALREADY_SEEN_HISTORY_PHRASE)],
        )
        detour, seen = find_departure_from_home_store(chain.state), former.seen.size if former.seen else 0
        is_new = detour and (detour == former.detour or detour.start >= seen)
        if is_new or not self.is_ledger_home_store(get_current_home_store(chain.state)):
            return False
        self.replace_saved_ledger_history(chain)
        return True

    @contextmanager
    def explain_missing_ledger(self) -> Iterator[None]:
        """Turn "no ledger" into advice to restore it, if this client has seen a ledger here."""
        try:
            yield
        except BadInput as error:
            if error.reason == "no_ledger" and (
                known := self.client_state.find_ledger_seen_at_location(self.store.place)
            ):
                raise make_ledger_vanished_error(self.store.location, known.ledger) from None
            raise

    def read_latest_ledger_snapshot(self, pin: TrustedLedgerCheckpoint | None = None) -> View:
        """Return the latest state, from the cache plus the verified commits that follow it."""
        with self._lock:
            return self._get_caught_up_chain_verifier(pin).get_ledger_snapshot()

    def replay_and_verify_whole_log(
        self, pin: TrustedLedgerCheckpoint | None = None, visit: VerifiedCommitCallback | None = None
    ) -> CommitChainVerifier:
        """Verify the whole log from its first event, without using the cache."""
        chain = self.create_empty_chain_verifier()
        try:
            self.catch_up_on_new_commits(chain, pin, visit)
        except Untrusted as error:
            # Having seen the damage, this client must stop at it too, and not read on by its cache.
            if "position" in error.details:
                self._chain = None
                known = self.client_state.find_ledger_seen_at_location(self.store.place)
                self.client_state.drop_cached_ledger_state(known.ledger if known else chain.checkpoint.ledger)
            raise
        return chain

    def get_merkle_prover(self) -> MerkleProver:
        self._prover.view = self.read_latest_ledger_snapshot()
        return self._prover

    def read_signed_checkpoint(self, end: MerkleCheckpoint, actor: str, key: SshPublicKeyString) -> bytes:
        note = self.store.read_signed_checkpoint_at(end.size) or b""
        if verify_signed_note(note, actor, key) != end.format_checkpoint_text():
            raise make_damaged_event_error("bad_signature", end.size, "no commit that ends here is signed")
        return note

    def read_cached_ledger_state(self, ledger: str) -> State:
        """Return the state that this client last cached, without reading the store."""
        chain = self.create_empty_chain_verifier()
        self.client_state.load_cached_ledger_state(chain, ledger)
        return chain.state

    def replace_saved_ledger_history(self, chain: CommitChainVerifier) -> None:
        with self._lock:
            self._chain, self._prover = None, MerkleProver(self.store)
            self.client_state.replace_saved_ledger_history(chain)

    def rebuild_state_without_cache(
        self, pin: TrustedLedgerCheckpoint | None = None, visit: VerifiedCommitCallback | None = None
    ) -> None:
        """Replay the log from its first event, and use that state in place of the cached state."""
        with self._lock:
            self._chain = self.replay_and_verify_whole_log(pin, visit)

    def read_snapshots_at_positions(
        self, positions: Sequence[int], pin: TrustedLedgerCheckpoint | None = None
    ) -> list[View]:
        """Verify the whole log, and return a snapshot of the state at each given position."""
        views = {}

        def collect_views(chain: CommitChainVerifier, admitted: VerifiedLedgerCommit) -> None:
            for position in positions:
                if chain.tree.size < position <= admitted.tree.size:
                    views[position] = chain.build_mid_commit_snapshot(admitted, position)

        size = self.replay_and_verify_whole_log(pin, collect_views).tree.size
        for position in positions:
            require_position_within_log(position, size)
        return [views[position] for position in positions]

    def create_empty_chain_verifier(self) -> CommitChainVerifier:
        return CommitChainVerifier(self._rulebook, self.store.read_artifact, spill_state_to_disk)

    def catch_up_on_new_commits(
        self,
        chain: CommitChainVerifier,
        pin: TrustedLedgerCheckpoint | None = None,
        visit: VerifiedCommitCallback | None = None,
    ) -> None:
        """Verify the commits that `chain` lacks, and remember how far this client has seen."""
        with self.explain_missing_ledger():
            self._verify_new_commits(chain, pin, visit)

    def _verify_new_commits(
        self, chain: CommitChainVerifier, pin: TrustedLedgerCheckpoint | None, visit: VerifiedCommitCallback | None
    ) -> None:
        known = self.client_state.find_ledger_seen_at_location(self.store.place)
        ledger = chain.checkpoint.ledger or (known.ledger if known else self.read_unverified_ledger_id())
        pins = [pin] if pin else []
        former = self.client_state.find_former_home_store(ledger)
        if former and former.is_untouched and self.is_ledger_home_store(former.detour.home):
            self.try_revert_to_former_home_store(former, ledger)
        if known:
            advice = "If it was replaced on purpose, run `heldout store forget`."
            pins.append(TrustedLedgerCheckpoint(known.ledger, None, "the ledger that this client saw here", advice))
        while True:
            # Read before the store is, so that an honest store is never behind it.
            seen = self.client_state.find_latest_seen_checkpoint(ledger)
            commits = self._fetch_new_commits(chain, seen, pins[-1:] if known else [])
            ahead = seen if seen and seen.size >= chain.tree.size else None
            verify_and_apply_commits(
                chain,
                commits,
                [*pins, TrustedLedgerCheckpoint(ledger, ahead, _ALREADY_SEEN_HISTORY_PHRASE, may_lag=True)],
                visit,
            )
            self._latest_state = chain.state
            if seen and chain.tree.size <= seen.size:
                self._refuse_stale_store_unless_mirror(chain, seen, known.size if known else 0)
                if not known or known.size < chain.tree.size:
                    self.client_state.remember_ledger_at_location(self.store.place, chain.checkpoint)
            elif not self.client_state.try_advance_saved_checkpoint(seen, chain, self.store.place):
                continue
            if not known or known.size < chain.tree.size:
                # This remembers a home, for the review of a later claim.
                self.find_why_store_refuses_writes(chain.state)
            chain.trail.clear()
            return

    def close(self) -> None:
        with self._lock:
            # The cache is a convenience, and a command that did its work has not failed for it.
            with suppress(StoreFailed):
                # After a recovery elsewhere, the chain may be of a history that was given up.
                if (chain := self._chain) and self.client_state.has_seen_checkpoint(chain.checkpoint):
                    cached = self.client_state.find_latest_cached_log_size(chain.checkpoint.ledger, chain.tree.size)
                    # A resumed chain adds to the cache, and a whole one starts it.
                    if cached < chain.tree.size and bool(cached) == chain.is_resumed:
                        self.client_state.save_ledger_state_to_cache(chain)
                if self._latest_state and (bookmark := self.store.encode_store_read_hints()):
                    self.client_state.save_store_read_hints(self.store.place, bookmark)
            self._chain = None
            self.store.close()
            self.client_state.close()

    def _get_caught_up_chain_verifier(self, pin: TrustedLedgerCheckpoint | None = None) -> CommitChainVerifier:
        # A chain that failed half-way is not kept: it may hold commits of a fork.
        chain, self._chain = self._chain, None
        with self.explain_missing_ledger():
            stamps = self._read_database_write_counters()
        if chain and not pin and stamps and stamps == self._last_stamps:
            self._chain = chain
            return chain
        if chain is None:
            chain = self.create_empty_chain_verifier()
            # A store that is new to this client is verified from its first event.
            if known := self.client_state.find_ledger_seen_at_location(self.store.place):
                self.client_state.load_cached_ledger_state(chain, known.ledger, known.size)
        self.catch_up_on_new_commits(chain, pin)
        self._chain, self._last_stamps = chain, stamps
        return chain

    def _read_database_write_counters(
        self, store: DatabaseWriteCounters | None = None, memory: DatabaseWriteCounters | None = None
    ) -> tuple[DatabaseWriteCounters, ...]:
        stamp = self.store.read_write_counters(store)
        return (stamp, self.client_state.read_write_counters(memory)) if stamp else ()

    def read_unverified_ledger_id(self) -> str:
        first = self.store.read_first_event_bytes()
        if first is None:
            raise make_no_ledger_error(self.store.location)
        return hash_merkle_leaf(first).hex()

    def _fetch_new_commits(
        self, chain: CommitChainVerifier, seen: MerkleCheckpoint | None, pins: list[TrustedLedgerCheckpoint]
    ) -> Iterator[Commit]:
        """Return the commits that a chain lacks, replaying first if the store may differ."""
        size = chain.tree.size
        if size:
            is_off_chain = seen and seen.size < size and TREE_SIZE_AND_ROOT_STRUCT.pack(*seen[1:]) not in chain.trail
            commits = (
                None if is_off_chain else self.store.read_new_commits_if_tail_matches(size, chain.last_commit_hash)
            )
            if commits is not None:
                return commits
            known = [
                TrustedLedgerCheckpoint(point.ledger, point, _ALREADY_SEEN_HISTORY_PHRASE)
                for point in (seen, chain.checkpoint)
                if point
            ]
            verify_and_apply_commits(self.create_empty_chain_verifier(), self.store.read_commits(0), [*pins, *known])
        return self.store.read_commits(size)

    def _refuse_stale_store_unless_mirror(
        self, chain: CommitChainVerifier, seen: MerkleCheckpoint, seen_here: int
    ) -> None:
        """Refuse a store that is behind what this client has seen, unless it is a mirror."""
        size = chain.tree.size
        if size < seen.size:
            if not size or size < seen_here or not self.find_why_store_refuses_writes(chain.state):
                TrustedLedgerCheckpoint(seen.ledger, seen, _ALREADY_SEEN_HISTORY_PHRASE).check_log_not_rolled_back(size)
            if not self.client_state.has_seen_checkpoint(chain.checkpoint):
                raise make_forked_history_error(size, _ALREADY_SEEN_HISTORY_PHRASE)


def require_position_within_log(position: int | None, size: int) -> None:
    if position is not None and not 1 <= position <= size:
        raise BadInput("no_such_position", f"There is no position {position}.", f"Give one from 1 to {size}.")
