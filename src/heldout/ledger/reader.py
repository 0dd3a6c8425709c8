"""Reading a store, verifying each commit and checking it against this client's checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import RLock

from heldout.errors import BadInput, Refused, StoreFailed, Untrusted
from heldout.ledger.chain import (
    SIZE_AND_ROOT,
    Chain,
    Commit,
    Rulebook,
    VerifiedCommit,
    View,
    damage_error,
)
from heldout.ledger.client_state import ClientState, FormerHome
from heldout.ledger.database import ChangeStamp
from heldout.ledger.home import (
    HOMES,
    Home,
    find_home_departure,
    get_home,
    ledger_moved_error,
    not_home_error,
)
from heldout.ledger.keys import PublicKey
from heldout.ledger.merkle import leaf_hash
from heldout.ledger.pinned_replay import CommitVisitor, replay_commits
from heldout.ledger.pins import Pin, forked_history_error
from heldout.ledger.prover import MerkleProver
from heldout.ledger.signed_notes import Checkpoint, verify_note
from heldout.ledger.state import State
from heldout.ledger.state_cache import spill_state
from heldout.ledger.store import Store, ledger_missing_error, no_ledger_error

_ALREADY_SEEN = "what this client has already seen"


class LogReader:
    def __init__(self, store: Store, client_state: ClientState, rulebook: Rulebook) -> None:
        self.store = store
        self.client_state = client_state
        self._rulebook = rulebook
        self._lock = RLock()
        self._chain: Chain | None = None
        self._last_stamps: tuple[ChangeStamp, ...] = ()
        self._prover = MerkleProver(store)
        self._latest_state: State | None = None
        self._noted_home: Home | None = None
        if known := client_state.find_location(store.place):
            store.load_bookmark(known.bookmark or b"")

    def find_write_refusal(self, state: State | None = None) -> Refused | None:
        """Return why this store refuses writes, or None if it is the ledger's home."""
        if not (state := state or self._latest_state):
            return None
        home, store = get_home(state), self.store
        if self.is_home(home):
            if home != self._noted_home:
                self.client_state.remember_home(home, store.place)
                self._noted_home = home
            return None
        if home.physical and home.id == store.get_unbound_home().id:
            try:
                store.get_physical_id()
            except Refused as refusal:
                return refusal
        if self.is_previous_home(state):
            return ledger_moved_error(store.location, home)
        return not_home_error(store.location, store.get_unbound_home(), home)

    def is_home(self, home: Home) -> bool:
        # Only the client state can tell an unbound home from its copies.
        is_known = home.physical or self.client_state.was_seen_before_binding(self.store.place)
        return self.store.may_be_home(home) and bool(is_known)

    def is_previous_home(self, state: State) -> bool:
        before = state.get(HOMES, "before")
        # An unbound home cannot be told from a copy of it that has become the home.
        if not before or (before.id == get_home(state).id and not before.physical):
            return False
        return self.store.may_be_home(before)

    def return_to_former_home(self, former: FormerHome, ledger: str) -> bool:
        """Switch back to a former home's history if it lacks nothing, and return whether it did.

        The store must be that history's home, and not a home made by another claim or recovery.
        """
        chain = self.new_chain()
        replay_commits(chain, self.store.read_commits(0), [Pin(ledger, former.seen, _ALREADY_SEEN)])
        detour, seen = find_home_departure(chain.state), former.seen.size if former.seen else 0
        is_new = detour and (detour == former.detour or detour.start >= seen)
        if is_new or not self.is_home(get_home(chain.state)):
            return False
        self.replace_history(chain)
        return True

    @contextmanager
    def explain_missing_ledger(self) -> Iterator[None]:
        """Turn "no ledger" into advice to restore it, if this client has seen a ledger here."""
        try:
            yield
        except BadInput as error:
            if error.reason == "no_ledger" and (
                known := self.client_state.find_location(self.store.place)
            ):
                raise ledger_missing_error(self.store.location, known.ledger) from None
            raise

    def read_latest_view(self, pin: Pin | None = None) -> View:
        """Return the latest state, from the cache plus the verified commits that follow it."""
        with self._lock:
            return self._get_latest_chain(pin).view()

    def replay(self, pin: Pin | None = None, visit: CommitVisitor | None = None) -> Chain:
        """Verify the whole log from its first event, without using the cache."""
        chain = self.new_chain()
        try:
            self.catch_up(chain, pin, visit)
        except Untrusted as error:
            # Having seen the damage, this client must stop at it too, and not read on by its cache.
            if "position" in error.details:
                self._chain = None
                known = self.client_state.find_location(self.store.place)
                self.client_state.drop_cache(known.ledger if known else chain.checkpoint.ledger)
            raise
        return chain

    def get_prover(self) -> MerkleProver:
        self._prover.view = self.read_latest_view()
        return self._prover

    def read_signed_checkpoint(self, end: Checkpoint, actor: str, key: PublicKey) -> bytes:
        note = self.store.read_note(end.size) or b""
        if verify_note(note, actor, key) != end.text():
            raise damage_error("bad_signature", end.size, "no commit that ends here is signed")
        return note

    def read_cached_state(self, ledger: str) -> State:
        """Return the state that this client last cached, without reading the store."""
        chain = self.new_chain()
        self.client_state.resume_from_cache(chain, ledger)
        return chain.state

    def replace_history(self, chain: Chain) -> None:
        with self._lock:
            self._chain, self._prover = None, MerkleProver(self.store)
            self.client_state.replace_history(chain)

    def stop_using_cache(self, pin: Pin | None = None, visit: CommitVisitor | None = None) -> None:
        """Replay the log from its first event, and use that state in place of the cached state."""
        with self._lock:
            self._chain = self.replay(pin, visit)

    def read_views_at(self, positions: Sequence[int], pin: Pin | None = None) -> list[View]:
        """Verify the whole log, and return a snapshot of the state at each given position."""
        views = {}

        def collect_views(chain: Chain, admitted: VerifiedCommit) -> None:
            for position in positions:
                if chain.tree.size < position <= admitted.tree.size:
                    views[position] = chain.view_inside_commit(admitted, position)

        size = self.replay(pin, collect_views).tree.size
        for position in positions:
            require_position(position, size)
        return [views[position] for position in positions]

    def new_chain(self) -> Chain:
        return Chain(self._rulebook, self.store.read_artifact, spill_state)

    def catch_up(
        self, chain: Chain, pin: Pin | None = None, visit: CommitVisitor | None = None
    ) -> None:
        """Verify the commits that `chain` lacks, and remember how far this client has seen."""
        with self.explain_missing_ledger():
            self._verify_new_commits(chain, pin, visit)

    def _verify_new_commits(
        self, chain: Chain, pin: Pin | None, visit: CommitVisitor | None
    ) -> None:
        known = self.client_state.find_location(self.store.place)
        ledger = chain.checkpoint.ledger or (known.ledger if known else self.read_unverified_id())
        pins = [pin] if pin else []
        former = self.client_state.find_former_home(ledger)
        if former and former.is_untouched and self.is_home(former.detour.home):
            self.return_to_former_home(former, ledger)
        if known:
            advice = "If it was replaced on purpose, run `heldout store forget`."
            pins.append(Pin(known.ledger, None, "the ledger that this client saw here", advice))
        while True:
            # Read before the store is, so that an honest store is never behind it.
            seen = self.client_state.latest_checkpoint(ledger)
            commits = self._fetch_new_commits(chain, seen, pins[-1:] if known else [])
            ahead = seen if seen and seen.size >= chain.tree.size else None
            replay_commits(
                chain, commits, [*pins, Pin(ledger, ahead, _ALREADY_SEEN, may_lag=True)], visit
            )
            self._latest_state = chain.state
            if seen and chain.tree.size <= seen.size:
                self._check_mirror_lag(chain, seen, known.size if known else 0)
                if not known or known.size < chain.tree.size:
                    self.client_state.remember_location(self.store.place, chain.checkpoint)
            elif not self.client_state.advance_checkpoint(seen, chain, self.store.place):
                continue
            if not known or known.size < chain.tree.size:
                # This remembers a home, for the review of a later claim.
                self.find_write_refusal(chain.state)
            chain.trail.clear()
            return

    def close(self) -> None:
        with self._lock:
            # The cache is a convenience, and a command that did its work has not failed for it.
            with suppress(StoreFailed):
                # After a recovery elsewhere, the chain may be of a history that was given up.
                if (chain := self._chain) and self.client_state.has_seen_checkpoint(
                    chain.checkpoint
                ):
                    cached = self.client_state.find_cached_size(
                        chain.checkpoint.ledger, chain.tree.size
                    )
                    # A resumed chain adds to the cache, and a whole one starts it.
                    if cached < chain.tree.size and bool(cached) == chain.is_resumed:
                        self.client_state.save_to_cache(chain)
                if self._latest_state and (bookmark := self.store.make_bookmark()):
                    self.client_state.save_bookmark(self.store.place, bookmark)
            self._chain = None
            self.store.close()
            self.client_state.close()

    def _get_latest_chain(self, pin: Pin | None = None) -> Chain:
        # A chain that failed half-way is not kept: it may hold commits of a fork.
        chain, self._chain = self._chain, None
        with self.explain_missing_ledger():
            stamps = self._read_change_stamps()
        if chain and not pin and stamps and stamps == self._last_stamps:
            self._chain = chain
            return chain
        if chain is None:
            chain = self.new_chain()
            # A store that is new to this client is verified from its first event.
            if known := self.client_state.find_location(self.store.place):
                self.client_state.resume_from_cache(chain, known.ledger, known.size)
        self.catch_up(chain, pin)
        self._chain, self._last_stamps = chain, stamps
        return chain

    def _read_change_stamps(
        self, store: ChangeStamp | None = None, memory: ChangeStamp | None = None
    ) -> tuple[ChangeStamp, ...]:
        stamp = self.store.read_change_stamp(store)
        return (stamp, self.client_state.read_change_stamp(memory)) if stamp else ()

    def read_unverified_id(self) -> str:
        first = self.store.read_first_event()
        if first is None:
            raise no_ledger_error(self.store.location)
        return leaf_hash(first).hex()

    def _fetch_new_commits(
        self, chain: Chain, seen: Checkpoint | None, pins: list[Pin]
    ) -> Iterator[Commit]:
        """Return the commits that a chain lacks, replaying first if the store may differ."""
        size = chain.tree.size
        if size:
            is_off_chain = (
                seen and seen.size < size and SIZE_AND_ROOT.pack(*seen[1:]) not in chain.trail
            )
            commits = None if is_off_chain else self.store.read_since(size, chain.last_fingerprint)
            if commits is not None:
                return commits
            known = [
                Pin(point.ledger, point, _ALREADY_SEEN)
                for point in (seen, chain.checkpoint)
                if point
            ]
            replay_commits(self.new_chain(), self.store.read_commits(0), [*pins, *known])
        return self.store.read_commits(size)

    def _check_mirror_lag(self, chain: Chain, seen: Checkpoint, seen_here: int) -> None:
        """Refuse a store that is behind what this client has seen, unless it is a mirror."""
        size = chain.tree.size
        if size < seen.size:
            if not size or size < seen_here or not self.find_write_refusal(chain.state):
                Pin(seen.ledger, seen, _ALREADY_SEEN).check_final_size(size)
            if not self.client_state.has_seen_checkpoint(chain.checkpoint):
                raise forked_history_error(size, _ALREADY_SEEN)


def require_position(position: int | None, size: int) -> None:
    if position is not None and not 1 <= position <= size:
        raise BadInput(
            "no_such_position", f"There is no position {position}.", f"Give one from 1 to {size}."
        )
