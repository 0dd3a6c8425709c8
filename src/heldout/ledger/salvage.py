"""The longest history that a damaged store and its copies can prove together."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Protocol

from heldout.errors import Untrusted
from heldout.ledger.chain import Admitted, Chain, Commit, Rulebook
from heldout.ledger.notes import Checkpoint, checkpoint_in
from heldout.ledger.store import IndexCheck, Store


class Source(Protocol):
    def commits(self, after: int) -> Iterator[Commit]: ...

    def read_artifact(self, address: str) -> bytes: ...

    def artifact_addresses(self) -> Iterator[str]: ...


class Salvage:
    """`wanted` are checkpoints to look out for on the way."""

    def __init__(
        self,
        rulebook: Rulebook,
        store: Store,
        copies: Sequence[Source],
        wanted: Sequence[Checkpoint],
    ) -> None:
        self._sources = sources = [store, *copies]
        self._index = IndexCheck(store)
        self.chain = Chain(rulebook, self.read_artifact)
        signed, note = store.last_note()
        self.end = store.max_notification_id() or 0
        claimed = checkpoint_in(note)
        self.unreached = set(wanted)
        self._claimed = claimed if claimed and claimed.size == signed >= self.end else None
        self.is_whole = False
        """Whether the history holds all that the store had, however damaged."""
        self.named: set[str] = set()
        """The artifacts that the history names."""
        self.added: list[Admitted] = []
        """The commits after those that the store could prove alone."""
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
                added = [body for each in self.added for body in each.commit.bodies]
                self.is_whole = (
                    store.bodies(self.kept + 1, self.end) == added[: self.end - self.kept]
                )

    def read_artifact(self, address: str) -> bytes:
        for source in self._sources[1:]:
            try:
                return source.read_artifact(address)
            except Untrusted:
                continue
        return self._sources[0].read_artifact(address)

    def _take(self, source: Source, into: list[Admitted] | None) -> Untrusted | None:
        try:
            for commit in source.commits(self.chain.tree.size):
                admitted = self.chain.verify(commit)
                if into is None:
                    self._index.check(admitted)
                self.chain.extend(admitted)
                self.unreached.discard(admitted.checkpoint)
                self.is_whole |= admitted.checkpoint == self._claimed
                self.named.update(a for entry in admitted.entries for a in entry.event.artifacts())
                if into is not None:
                    into.append(admitted)
        except Untrusted as fault:
            return fault
        return None
