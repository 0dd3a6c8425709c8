"""A store, read through verification and held to what this client has seen."""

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
        self._stamped: tuple[Stamp, ...] = ()
        self._prover = Prover(store)
        self._latest: State | None = None
        self._noted_home: Home | None = None
        if met := memory.met(store.place):
            store.resume(met.bookmark or b"")

    def not_home(self, state: State | None = None) -> Refused | None:
        """Why this store takes no writes, by default as last read. None at the home."""
        if not (state := state or self._latest):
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
        """Only this client's memory can tell a home that is unbound from its copies."""
        is_known = home.physical or self.memory.knew_unbound(self.store.place)
        return self.store.may_be(home) and bool(is_known)

    def has_left(self, state: State) -> bool:
        """Return whether this store was the home before the present one."""
        before = state.get(HOMES, "before")
        is_copy = before and before.id == home_of(state).id
        return bool(before and not (is_copy and not before.physical) and self.store.may_be(before))

    def return_home(self, left: Left, ledger: str) -> bool:
        """Go back to this store's history, if it holds all that was seen before the detour.

        The store must be that history's home, and not one that another detour has made.
        """
        chain = self.new_chain()
        follow(chain, self.store.commits(0), [Pin(ledger, left.seen, _SEEN)])
        detour, seen = detour_of(chain.state), left.seen.size if left.seen else 0
        is_new = detour and (detour == left.detour or detour.start >= seen)
        if is_new or not self.is_home(home_of(chain.state)):
            return False
        self.start_over(chain)
        return True

    @contextmanager
    def expecting_ledger(self) -> Iterator[None]:
        """A ledger that this client remembers here must be restored, and not started anew."""
        try:
            yield
        except BadInput as error:
            met = self.memory.met(self.store.place) if error.reason == "no_ledger" else None
            if met:
                raise ledger_missing(self.store.location, met.ledger) from None
            raise

    def current(self, pin: Pin | None = None) -> View:
        """The latest state: what this client verified before, and every commit since."""
        with self._lock:
            return self._caught_up(pin).view()

    def replay(self, pin: Pin | None = None, visit: Visit | None = None) -> Chain:
        """Verify everything from the first event, with no cache."""
        chain = self.new_chain()
        try:
            self.catch_up(chain, pin, visit)
        except Untrusted as error:
            # Having seen the damage, this client must stop at it too, and not read on by its cache.
            if "position" in error.details:
                self._chain = None
                met = self.memory.met(self.store.place)
                self.memory.drop_cache(met.ledger if met else chain.checkpoint.ledger)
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
        """What this client last cached, whatever has become of the store."""
        chain = self.new_chain()
        self.memory.resume(chain, ledger)
        return chain.state

    def start_over(self, chain: Chain) -> None:
        with self._lock:
            self._chain, self._prover = None, Prover(self.store)
            self.memory.start_over(chain)

    def distrust_cache(self, pin: Pin | None = None, visit: Visit | None = None) -> None:
        """From now on, decide on a state that was replayed from the first event."""
        with self._lock:
            self._chain = self.replay(pin, visit)

    def at(self, positions: Sequence[int], pin: Pin | None = None) -> list[View]:
        """The state after exactly that many events, in a history that verifies to its end."""
        views = {}

        def keep(chain: Chain, admitted: Admitted) -> None:
            for position in positions:
                if chain.tree.size < position <= admitted.tree.size:
                    views[position] = chain.view_within(admitted, position)

        size = self.replay(pin, keep).tree.size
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
        met = self.memory.met(self.store.place)
        ledger = chain.checkpoint.ledger or (met.ledger if met else self.claimed_id())
        pins = [pin] if pin else []
        left = self.memory.detour(ledger)
        if left and left.is_untouched and self.is_home(left.detour.home):
            self.return_home(left, ledger)
        if met:
            advice = "If it was replaced on purpose, run `heldout store forget`."
            pins.append(Pin(met.ledger, None, "the ledger that this client met here", advice))
        while True:
            # Read before the store is, so that a sound store is never behind it.
            seen = self.memory.checkpoint(ledger)
            commits = self._commits_for(chain, seen, pins[-1:] if met else [])
            ahead = seen if seen and seen.size >= chain.tree.size else None
            follow(chain, commits, [*pins, Pin(ledger, ahead, _SEEN, may_lag=True)], visit)
            self._latest = chain.state
            if seen and chain.tree.size <= seen.size:
                self._check_lag(chain, seen, met.size if met else 0)
                if not met or met.size < chain.tree.size:
                    self.memory.meet(self.store.place, chain.checkpoint)
            elif not self.memory.advance(seen, chain, self.store.place):
                continue
            if not met or met.size < chain.tree.size:
                self.not_home(chain.state)  # which notes a home, for the review of a later claim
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
                        self.memory.save(chain)
                if self._latest and (bookmark := self.store.bookmark()):
                    self.memory.keep_bookmark(self.store.place, bookmark)
            self._chain = None
            self.store.close()
            self.memory.close()

    def _caught_up(self, pin: Pin | None = None) -> Chain:
        # A chain that failed half-way is not kept: it may hold commits of a fork.
        chain, self._chain = self._chain, None
        with self.expecting_ledger():
            stamps = self._stamps()
        if chain and not pin and stamps and stamps == self._stamped:
            self._chain = chain
            return chain
        if chain is None:
            chain = self.new_chain()
            # A store that is new to this client is verified from its first event.
            if met := self.memory.met(self.store.place):
                self.memory.resume(chain, met.ledger, met.size)
        self.catch_up(chain, pin)
        self._chain, self._stamped = chain, stamps
        return chain

    def _stamps(self, store: Stamp | None = None, memory: Stamp | None = None) -> tuple[Stamp, ...]:
        """While these stay the same, catching up would read what it read before."""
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
        """Where the store or the checkpoint does not plainly fit the chain, go by the events."""
        size = chain.tree.size
        if size:
            unplaced = seen and seen.size < size and STRIDE.pack(*seen[1:]) not in chain.trail
            if not unplaced and (commits := self.store.since(size, chain.tail)) is not None:
                return commits
            known = [Pin(at.ledger, at, _SEEN) for at in (seen, chain.checkpoint) if at]
            follow(self.new_chain(), self.store.commits(0), [*pins, *known])
        return self.store.commits(size)

    def _check_lag(self, chain: Chain, seen: Checkpoint, seen_here: int) -> None:
        """Only a mirror may be behind what this client has seen, and never behind itself."""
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
