"""Rebuilding the longest verifiable history from a damaged store and its copies."""

from collections.abc import Sequence
from contextlib import suppress

from heldout.errors import Untrusted
from heldout.ledger.chain import CommitChainVerifier, EventDecoderAndSignerLookup, VerifiedLedgerCommit
from heldout.ledger.signed_notes import MerkleCheckpoint, parse_checkpoint
from heldout.ledger.state_cache import spill_state_to_disk
from heldout.ledger.store import CommitAndArtifactSource, LedgerStoreBackend


class SalvagedLedgerHistory:
    """The longest history that can be verified from a damaged store and its copies."""

    def __init__(
        self,
        rulebook: EventDecoderAndSignerLookup,
        store: LedgerStoreBackend,
        copies: Sequence[CommitAndArtifactSource],
        wanted: Sequence[MerkleCheckpoint],
    ) -> None:
        self.sources = sources = [store, *store.list_sources_of_lost_commits(), *copies]
        self._check_filing = store.make_event_index_checker()
        self.chain = CommitChainVerifier(rulebook, self.read_artifact, spill_state_to_disk)
        self.end, signed, note = store.read_last_position_and_checkpoint()
        claimed = parse_checkpoint(note)
        self.unreached = set(wanted)
        self._claimed = claimed if claimed and claimed.size == signed >= self.end else None
        self.is_whole = False
        """Whether the rebuilt history holds every event that the damaged store had."""
        self.named: set[str] = set()
        """The addresses of the artifacts that the rebuilt history refers to."""
        self.added: list[VerifiedLedgerCommit] = []
        """The recovered commits that follow the last commit that the damaged store could verify."""
        self.fault = self._apply_valid_commits(sources[0], None)
        self.kept = self.chain.tree.size
        size = -1
        while size < self.chain.tree.size:
            size = self.chain.tree.size
            # After a copy has bridged the damage, the store's own later commits may verify again.
            for source in reversed(sources):
                self._apply_valid_commits(source, self.added)
        # Where the last note is what was damaged, the events themselves can show it.
        if not self.is_whole and self.kept < self.end >= signed:
            with suppress(Untrusted):
                added = [body for later in self.added for body in later.commit.bodies]
                self.is_whole = (
                    store.read_event_bytes_in_range(self.kept + 1, self.end) == added[: self.end - self.kept]
                )

    def read_artifact(self, address: str) -> bytes:
        faults = []
        for source in self.sources:
            try:
                return source.read_artifact(address)
            except Untrusted as fault:
                faults.append(fault)
        raise faults[0]

    def _apply_valid_commits(
        self, source: CommitAndArtifactSource, into: list[VerifiedLedgerCommit] | None
    ) -> Untrusted | None:
        try:
            for commit in source.read_commits(self.chain.tree.size):
                admitted = self.chain.verify_ledger_commit(commit)
                if into is None:
                    self._check_filing(admitted)
                self.chain.apply_commit_to_state(admitted)
                self.chain.spill_state_to_disk_if_large()
                self.unreached.discard(admitted.checkpoint)
                self.is_whole |= admitted.checkpoint == self._claimed
                self.named.update(a for entry in admitted.entries for a in entry.event.list_referenced_artifacts())
                if into is not None:
                    into.append(admitted)
        except Untrusted as fault:
            return fault
        return None
