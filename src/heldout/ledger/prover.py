"""Proofs and single events from a verified log, in time logarithmic in its length."""

from heldout.errors import Untrusted
from heldout.ledger import merkle_proofs
from heldout.ledger.chain import MERKLE_NODE_HASHES_TABLE, View, make_damaged_event_error
from heldout.ledger.merkle import MIN_CACHED_SUBTREE_LEAVES, hash_merkle_leaf, hash_merkle_node
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.ledger.signed_notes import MerkleCheckpoint
from heldout.ledger.store import LedgerStoreBackend

_MAX_CACHED_MERKLE_HASHES = 200_000


class MerkleProver:
    """A builder of Merkle proofs, from cached hashes of large subtrees and from stored events."""

    def __init__(self, store: LedgerStoreBackend) -> None:
        self._store = store
        self._hashes: dict[tuple[int, int], bytes] = {}
        self.view: View

    def read_event_bytes(self, position: int) -> bytes:
        return self.prove_event_inclusion(position, self.view.checkpoint)[0]

    def prove_event_inclusion(self, position: int, under: MerkleCheckpoint) -> tuple[bytes, list[bytes]]:
        """Return an event's bytes and inclusion proof, checked because the store is not trusted."""
        body = self._store.read_event_bytes_in_range(position, position)[0]
        path = merkle_proofs.build_inclusion_proof(self._hash_merkle_subtree, position - 1, under.size)
        if not merkle_proofs.is_inclusion_proof_valid(
            hash_merkle_leaf(body), position - 1, under.size, path, under.root
        ):
            self._hashes.clear()
            raise make_damaged_event_error("bad_event", position, "it, or one near it, changed after it was verified")
        return body, path

    def prove_checkpoint_consistency(self, old: MerkleCheckpoint, new: MerkleCheckpoint) -> list[bytes]:
        path = merkle_proofs.build_consistency_proof(self._hash_merkle_subtree, old.size, new.size)
        if not merkle_proofs.is_consistency_proof_valid(old.size, old.root, new.size, new.root, path):
            self._hashes.clear()
            raise Untrusted(
                "forked",
                f"The first {old.size} events are not those of that checkpoint.",
                "Run `heldout verify`, and tell the custodians.",
            )
        return path

    def require_log_extends_checkpoint(self, pin: TrustedLedgerCheckpoint) -> MerkleCheckpoint:
        latest = self.view.checkpoint
        pin.check_commit_matches_pin(latest.size, latest, b"")
        pin.check_log_not_rolled_back(latest.size)
        assert pin.checkpoint
        self.prove_checkpoint_consistency(pin.checkpoint, latest)
        return pin.checkpoint

    def _hash_merkle_subtree(self, low: int, high: int) -> bytes:
        if known := self._hashes.get((low, high)):
            return known
        if len(self._hashes) > _MAX_CACHED_MERKLE_HASHES:
            self._hashes.clear()
        width = high - low
        if width == 1:
            first = low - low % MIN_CACHED_SUBTREE_LEAVES
            last = min(first + MIN_CACHED_SUBTREE_LEAVES, self.view.checkpoint.size)
            for index, body in enumerate(self._store.read_event_bytes_in_range(first + 1, last), first):
                self._hashes[index, index + 1] = hash_merkle_leaf(body)
        elif width >= MIN_CACHED_SUBTREE_LEAVES and not width & (width - 1):
            self._hashes[low, high] = self.view.state.get_existing(MERKLE_NODE_HASHES_TABLE, f"{low}-{high}")
        else:
            middle = low + merkle_proofs.left_subtree_size(width)
            node = hash_merkle_node(self._hash_merkle_subtree(low, middle), self._hash_merkle_subtree(middle, high))
            self._hashes[low, high] = node
        return self._hashes[low, high]
