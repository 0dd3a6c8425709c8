"""Rebuilding the longest verifiable history from a damaged store and its copies."""

from collections.abc import Sequence
from contextlib import suppress

from heldout.errors import Untrusted
from heldout.ledger.chain import Admitted, Chain, Rulebook
from heldout.ledger.signed_notes import Checkpoint, checkpoint_in
from heldout.ledger.state_cache import spilled
from heldout.ledger.store import Source, Store


class Salvage:
    """The longest history that can be verified from a damaged store and its copies."""

    def __init__(
        self,
        rulebook: Rulebook,
        store: Store,
        copies: Sequence[Source],
        wanted: Sequence[Checkpoint],
    ) -> None:
        self.sources = sources = [store, *store.remains(), *copies]
        self._check_filing = store.filing_check()
        self.chain = Chain(rulebook, self.read_artifact, spilled)
        self.end, signed, note = store.ending()
        claimed = checkpoint_in(note)
        self.unreached = set(wanted)
        self._claimed = claimed if claimed and claimed.size == signed >= self.end else None
        self.is_whole = False
        """Whether the rebuilt history holds every event that the damaged store had."""
        self.named: set[str] = set()
        """The addresses of the artifacts that the rebuilt history refers to."""
        self.added: list[Admitted] = []
        """The recovered commits that follow the last commit that the damaged store could verify."""
        self.fault = self._take(sources[0], None)
        self.kept = self.chain.tree.size
        size = -1
        while size < self.chain.tree.size:
            size = self.chain.tree.size
            # After a copy has bridged the damage, the store's own later commits may verify again.
            for source in reversed(sources):
                self._take(source, self.added)
        # Where the last note is what was damaged, the events themselves can show it.
        if not self.is_whole and self.kept < self.end >= signed:
            with suppress(Untrusted):
                added = [body for later in self.added for body in later.commit.bodies]
                self.is_whole = (
                    store.bodies(self.kept + 1, self.end) == added[: self.end - self.kept]
                )

    def read_artifact(self, address: str) -> bytes:
        faults = []
        for source in self.sources:
            try:
                return source.read_artifact(address)
            except Untrusted as fault:
                faults.append(fault)
        raise faults[0]

    def _take(self, source: Source, into: list[Admitted] | None) -> Untrusted | None:
        try:
            for commit in source.commits(self.chain.tree.size):
                admitted = self.chain.verify(commit)
                if into is None:
                    self._check_filing(admitted)
                self.chain.extend(admitted)
                self.chain.make_room()
                self.unreached.discard(admitted.checkpoint)
                self.is_whole |= admitted.checkpoint == self._claimed
                self.named.update(a for entry in admitted.entries for a in entry.event.artifacts())
                if into is not None:
                    into.append(admitted)
        except Untrusted as fault:
            return fault
        return None
