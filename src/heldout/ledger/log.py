"""A store, read through verification and written by compare-and-swap."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from heldout.errors import BadInput, HeadMoved, Refused, StoreFailed
from heldout.ledger.chain import Admitted, Chain, Rulebook, View
from heldout.ledger.client_state import ClientState
from heldout.ledger.events import Event, Request
from heldout.ledger.keys import PrivateKey
from heldout.ledger.pacing import Pace
from heldout.ledger.pins import Pin
from heldout.ledger.reader import Reader
from heldout.ledger.salvage import Salvage
from heldout.ledger.state import State
from heldout.ledger.store import Store, rows_of

_PATIENCE_SECONDS = 120


class Decision(NamedTuple):
    """What to commit next. Of `artifacts`, only those that the events name are stored."""

    actor: str
    events: Sequence[Event]
    request: Request | None = None
    artifacts: Mapping[str, bytes] = {}


class Log(Reader):
    def __init__(self, store: Store, memory: ClientState, rulebook: Rulebook) -> None:
        super().__init__(store, memory, rulebook)
        self._pace = Pace()
        self._was_read_back = False

    def require_home(self, state: State) -> None:
        if refusal := self.not_home(state):
            raise refusal

    def rewrite(self, key: PrivateKey, salvage: Salvage, decision: Decision) -> None:
        """Put a salvaged history in the store, with the commit that records having done so."""
        with self._lock:
            admitted = self._drafted(salvage.chain, key, decision, set())
            commits = [rows_of(each) for each in (*salvage.added, admitted)]
            if not self.store.rewrite(salvage.kept, salvage.end, commits):
                raise HeadMoved("store_moved", "The store changed meanwhile.", "Run it again.")
            salvage.chain.extend(admitted)
            self.start_over(salvage.chain)

    def append(
        self,
        key: PrivateKey,
        decide: Callable[[View], Decision | None],
        *,
        read_back: bool = False,
        at_mirror: bool = False,
    ) -> Admitted | None:
        """Decide at position n and commit as n+1. After a lost race, catch up and decide again.

        With `read_back`, the state takes in the commit only as the store returns it. `at_mirror`
        is for the commits by which a mirror is claimed as the home.
        """
        deadline = time.monotonic() + _PATIENCE_SECONDS
        kept: set[str] = set()
        with self._lock:
            while time.monotonic() < deadline:
                self._pace.wait()
                own = None if read_back else self._just_written()
                chain, is_unasked = own or self._caught_up(), bool(own)
                size, admitted = chain.tree.size, None
                try:
                    admitted = self._decided(chain, key, decide, kept, at_mirror)
                except (Refused, BadInput, HeadMoved):
                    if not is_unasked or self._caught_up().tree.size == size:
                        raise
                if admitted is None:
                    if not is_unasked or self._caught_up().tree.size == size:
                        return None
                elif self._wrote(chain, admitted, is_unasked, read_back):
                    self._pace.won(size, admitted.tree.size)
                    return admitted
                self._pace.lost()
        raise StoreFailed(
            "too_busy",
            f"Other writers won every race for {_PATIENCE_SECONDS} seconds. Nothing was recorded.",
            "Run the command again.",
        )

    def begin(self, key: PrivateKey, decision: Decision) -> str | None:
        """Write the first commit. Returns the ledger that this client met here before, if any."""
        with self._lock:
            chain = self.new_chain()
            if self.store.first_body() is None:
                # Forgotten first: a crash after the commit must not leave the old id pinned here.
                before = self.memory.forget(self.store.place)
                if self.store.append(0, [rows_of(self._drafted(chain, key, decision, set()))]):
                    self._caught_up()
                    return before
        raise BadInput(
            "ledger_exists",
            f"There is already a ledger at {self.store.location}.",
            "See it with `heldout status`, or give another --ledger.",
        )

    def _just_written(self) -> Chain | None:
        """Straight after its own commit, a writer saves a round trip by not catching up first.

        The store then checks the log's end with the write. Any other answer, such as a refusal,
        stands only once catching up has found nothing new.
        """
        is_worth_it = self.store.is_remote and self._pace.has_just_won()
        # What was read back, such as a spend, may be followed by labels. Those wait for a look.
        return self._chain if is_worth_it and not self._was_read_back else None

    def _decided(
        self,
        chain: Chain,
        key: PrivateKey,
        decide: Callable[[View], Decision | None],
        kept: set[str],
        at_mirror: bool,
    ) -> Admitted | None:
        chain.make_room()
        if not at_mirror:
            self.require_home(chain.state)
        decision = decide(chain.view())
        return self._drafted(chain, key, decision, kept) if decision else None

    def _wrote(self, chain: Chain, admitted: Admitted, is_unasked: bool, read_back: bool) -> bool:
        after, rows = chain.tree.size, rows_of(admitted)
        if is_unasked:
            outcome = self.store.append_unasked(after, chain.tail, rows)
        else:
            outcome = "won" if self.store.append(after, [rows]) else "lost"
        if outcome != "lost":
            with _recorded(admitted):
                self._take_in(chain, admitted, read_back or outcome == "unchecked")
        return outcome != "lost"

    def _drafted(
        self, chain: Chain, key: PrivateKey, decision: Decision, kept: set[str]
    ) -> Admitted:
        """`kept` has the artifacts that an earlier attempt made sure of."""
        new = decision.artifacts
        admitted = chain.draft(
            decision.events,
            decision.actor,
            key,
            now(),
            decision.request,
            lambda address: new[address] if address in new else self.store.read_artifact(address),
        )
        # Artifacts go first, so that a crash leaves an orphan and never a dangling event.
        for address in {a for entry in admitted.entries for a in entry.event.artifacts()} - kept:
            if address in new:
                self.store.put_artifact(new[address])
            else:
                self.store.read_artifact(address)
            kept.add(address)
        return admitted

    def _take_in(self, chain: Chain, admitted: Admitted, read_back: bool) -> None:
        self._chain, self._was_read_back = None, read_back
        if read_back:
            self.catch_up(
                chain, Pin(chain.checkpoint.ledger, admitted.checkpoint, "the commit just made")
            )
        else:
            before = chain.checkpoint
            chain.extend(admitted)
            if self.memory.advance(before, chain, self.store.place):
                chain.trail.clear()
            else:
                self.catch_up(chain)
        # The chain has our own writes. Only those of others leave something to catch up on.
        self._stamped = self._stamped and self._stamps(*self._stamped)
        self._chain = chain


@contextmanager
def _recorded(admitted: Admitted) -> Iterator[None]:
    try:
        yield
    except StoreFailed as error:
        raise StoreFailed(
            "outcome_unknown",
            f"The store took event {admitted.entries[0].position}, then failed. {error.message}",
            "When it answers again, `heldout status` shows what is left to do.",
        ) from None


def now(later: int = 0) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + later))
