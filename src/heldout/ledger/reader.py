"""Reading a store, verifying each commit and checking it against this client's checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import RLock

from heldout.errors import BadInput, Refused, StoreFailed, Untrusted
from heldout.ledger.chain import STRIDE, Admitted, Chain, Commit, Rulebook, View, damaged
from heldout.ledger.client_state import ClientState, Left
from heldout.ledger.database import Stamp
from heldout.ledger.home import HOMES, Home, detour_of, home_of, moved_away, not_home
from heldout.ledger.keys import PublicKey
from heldout.ledger.merkle import leaf_hash
from heldout.ledger.pinned_replay import Visit, follow
from heldout.ledger.pins import Pin, forked
from heldout.ledger.prover import Prover
from heldout.ledger.signed_notes import Checkpoint, signed_text
from heldout.ledger.state import State
from heldout.ledger.state_cache import spilled
from heldout.ledger.store import Store, ledger_missing, no_ledger

_SEEN = "what this client has already seen"


class Reader:
    def __init__(self, store: Store, memory: ClientState, rulebook: Rulebook) -> None:
        self.store = store
        self.memory = memory
        self._rulebook = rulebook
        self._lock = RLock()
        self._chain: Chain | None = None
        self._last_stamps: tuple[Stamp, ...] = ()
        self._prover = Prover(store)
        self._latest_state: State | None = None
        self._noted_home: Home | None = None
        if known := memory.met(store.place):
            store.resume(known.bookmark or b"")

    def not_home(self, state: State | None = None) -> Refused | None:
        """Return why this store refuses writes, or None if it is the ledger's home."""
        if not (state := state or self._latest_state):
            return None
        home, store = home_of(state), self.store
        if self.is_home(home):
            if home != self._noted_home:
                self.memory.note_home(home, store.place)
                self._noted_home = home
            return None
        if home.physical and home.id == store.as_home().id:
            try:
                store.physical_identity()
            except Refused as refusal:
                return refusal
        if self.has_left(state):
            return moved_away(store.location, home)
        return not_home(store.location, store.as_home(), home)

    def is_home(self, home: Home) -> bool:
        # Only the client state can tell an unbound home from its copies.
        is_known = home.physical or self.memory.knew_unbound(self.store.place)
        return self.store.may_be(home) and bool(is_known)

    def has_left(self, state: State) -> bool:
        before = state.get(HOMES, "before")
        # An unbound home cannot be told from a copy of it that has become the home.
        if not before or (before.id == home_of(state).id and not before.physical):
            return False
        return self.store.may_be(before)

    def return_home(self, former: Left, ledger: str) -> bool:
        """Switch back to a former home's history if it lacks nothing, and return whether it did.

        The store must be that history's home, and not a home made by another claim or recovery.
        """
        chain = self.new_chain()
        follow(chain, self.store.commits(0), [Pin(ledger, former.seen, _SEEN)])
        detour, seen = detour_of(chain.state), former.seen.size if former.seen else 0
        is_new = detour and (detour == former.detour or detour.start >= seen)
        if is_new or not self.is_home(home_of(chain.state)):
            return False
        self.start_over(chain)
        return True

    @contextmanager
    def expecting_ledger(self) -> Iterator[None]:
        """Turn "no ledger" into advice to restore it, if this client has seen a ledger here."""
        try:
            yield
        except BadInput as error:
            if error.reason == "no_ledger" and (known := self.memory.met(self.store.place)):
                raise ledger_missing(self.store.location, known.ledger) from None
            raise

    def current(self, pin: Pin | None = None) -> View:
        """Return the latest state, from the cache plus the verified commits that follow it."""
        with self._lock:
            return self._caught_up(pin).view()

    def replay(self, pin: Pin | None = None, visit: Visit | None = None) -> Chain:
        """Verify the whole log from its first event, without using the cache."""
        chain = self.new_chain()
        try:
            self.catch_up(chain, pin, visit)
        except Untrusted as error:
            # Having seen the damage, this client must stop at it too, and not read on by its cache.
            if "position" in error.details:
                self._chain = None
                known = self.memory.met(self.store.place)
                self.memory.drop_cache(known.ledger if known else chain.checkpoint.ledger)
            raise
        return chain

    def prover(self) -> Prover:
        self._prover.view = self.current()
        return self._prover

    def note_at(self, end: Checkpoint, actor: str, key: PublicKey) -> bytes:
        note = self.store.note_at(end.size) or b""
        if signed_text(note, actor, key) != end.text():
            raise damaged("bad_signature", end.size, "no commit that ends here is signed")
        return note

    def remembered(self, ledger: str) -> State:
        """Return the state that this client last cached, without reading the store."""
        chain = self.new_chain()
        self.memory.resume(chain, ledger)
        return chain.state

    def start_over(self, chain: Chain) -> None:
        with self._lock:
            self._chain, self._prover = None, Prover(self.store)
            self.memory.start_over(chain)

    def distrust_cache(self, pin: Pin | None = None, visit: Visit | None = None) -> None:
        """Replay the log from its first event, and use that state in place of the cached state."""
        with self._lock:
            self._chain = self.replay(pin, visit)

    def at(self, positions: Sequence[int], pin: Pin | None = None) -> list[View]:
        """Verify the whole log, and return a snapshot of the state at each given position."""
        views = {}

        def collect_views(chain: Chain, admitted: Admitted) -> None:
            for position in positions:
                if chain.tree.size < position <= admitted.tree.size:
                    views[position] = chain.view_within(admitted, position)

        size = self.replay(pin, collect_views).tree.size
        for position in positions:
            require_position(position, size)
        return [views[position] for position in positions]

    def new_chain(self) -> Chain:
        return Chain(self._rulebook, self.store.read_artifact, spilled)

    def catch_up(self, chain: Chain, pin: Pin | None = None, visit: Visit | None = None) -> None:
        """Verify the commits that `chain` lacks, and remember how far this client has seen."""
        with self.expecting_ledger():
            self._catch_up(chain, pin, visit)

    def _catch_up(self, chain: Chain, pin: Pin | None, visit: Visit | None) -> None:
        known = self.memory.met(self.store.place)
        ledger = chain.checkpoint.ledger or (known.ledger if known else self.claimed_id())
        pins = [pin] if pin else []
        former = self.memory.detour(ledger)
        if former and former.is_untouched and self.is_home(former.detour.home):
            self.return_home(former, ledger)
        if known:
            advice = "If it was replaced on purpose, run `heldout store forget`."
            pins.append(Pin(known.ledger, None, "the ledger that this client saw here", advice))
        while True:
            # Read before the store is, so that an honest store is never behind it.
            seen = self.memory.checkpoint(ledger)
            commits = self._commits_for(chain, seen, pins[-1:] if known else [])
            ahead = seen if seen and seen.size >= chain.tree.size else None
            follow(chain, commits, [*pins, Pin(ledger, ahead, _SEEN, may_lag=True)], visit)
            self._latest_state = chain.state
            if seen and chain.tree.size <= seen.size:
                self._check_lag(chain, seen, known.size if known else 0)
                if not known or known.size < chain.tree.size:
                    self.memory.meet(self.store.place, chain.checkpoint)
            elif not self.memory.advance(seen, chain, self.store.place):
                continue
            if not known or known.size < chain.tree.size:
                # This remembers a home, for the review of a later claim.
                self.not_home(chain.state)
            chain.trail.clear()
            return

    def close(self) -> None:
        with self._lock:
            # The cache is a convenience, and a command that did its work has not failed for it.
            with suppress(StoreFailed):
                # After a recovery elsewhere, the chain may be of a history that was given up.
                if (chain := self._chain) and self.memory.has_passed(chain.checkpoint):
                    cached = self.memory.cached_size(chain.checkpoint.ledger, chain.tree.size)
                    # A resumed chain adds to the cache, and a whole one starts it.
                    if cached < chain.tree.size and bool(cached) == chain.is_resumed:
                        self.memory.save_to_cache(chain)
                if self._latest_state and (bookmark := self.store.bookmark()):
                    self.memory.keep_bookmark(self.store.place, bookmark)
            self._chain = None
            self.store.close()
            self.memory.close()

    def _caught_up(self, pin: Pin | None = None) -> Chain:
        # A chain that failed half-way is not kept: it may hold commits of a fork.
        chain, self._chain = self._chain, None
        with self.expecting_ledger():
            stamps = self._stamps()
        if chain and not pin and stamps and stamps == self._last_stamps:
            self._chain = chain
            return chain
        if chain is None:
            chain = self.new_chain()
            # A store that is new to this client is verified from its first event.
            if known := self.memory.met(self.store.place):
                self.memory.resume(chain, known.ledger, known.size)
        self.catch_up(chain, pin)
        self._chain, self._last_stamps = chain, stamps
        return chain

    def _stamps(self, store: Stamp | None = None, memory: Stamp | None = None) -> tuple[Stamp, ...]:
        stamp = self.store.stamp(store)
        return (stamp, self.memory.stamp(memory)) if stamp else ()

    def claimed_id(self) -> str:
        first = self.store.first_body()
        if first is None:
            raise no_ledger(self.store.location)
        return leaf_hash(first).hex()

    def _commits_for(
        self, chain: Chain, seen: Checkpoint | None, pins: list[Pin]
    ) -> Iterator[Commit]:
        """Return the commits that a chain lacks, replaying first if the store may differ."""
        size = chain.tree.size
        if size:
            is_off_chain = seen and seen.size < size and STRIDE.pack(*seen[1:]) not in chain.trail
            commits = None if is_off_chain else self.store.since(size, chain.tail)
            if commits is not None:
                return commits
            known = [Pin(point.ledger, point, _SEEN) for point in (seen, chain.checkpoint) if point]
            follow(self.new_chain(), self.store.commits(0), [*pins, *known])
        return self.store.commits(size)

    def _check_lag(self, chain: Chain, seen: Checkpoint, seen_here: int) -> None:
        """Refuse a store that is behind what this client has seen, unless it is a mirror."""
        size = chain.tree.size
        if size < seen.size:
            if not size or size < seen_here or not self.not_home(chain.state):
                Pin(seen.ledger, seen, _SEEN).check_end(size)
            if not self.memory.has_passed(chain.checkpoint):
                raise forked(size, _SEEN)


def require_position(position: int | None, size: int) -> None:
    if position is not None and not 1 <= position <= size:
        raise BadInput(
            "no_such_position", f"There is no position {position}.", f"Give one from 1 to {size}."
        )
