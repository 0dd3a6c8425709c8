"""Proofs and single events from a verified log, in time logarithmic in its length."""

from heldout.errors import Untrusted
from heldout.ledger import merkle_proofs
from heldout.ledger.chain import MERKLE_NODES, View, damage_error
from heldout.ledger.merkle import MIN_CACHED_SUBTREE_LEAVES, leaf_hash, node_hash
from heldout.ledger.pins import Pin
from heldout.ledger.signed_notes import Checkpoint
from heldout.ledger.store import Store

_MAX_CACHED_HASHES = 200_000


class MerkleProver:
    """A builder of Merkle proofs, from cached hashes of large subtrees and from stored events."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._hashes: dict[tuple[int, int], bytes] = {}
        self.view: View

    def read_event_bytes(self, position: int) -> bytes:
        return self.prove_inclusion(position, self.view.checkpoint)[0]

    def prove_inclusion(self, position: int, under: Checkpoint) -> tuple[bytes, list[bytes]]:
        """Return an event's bytes and inclusion proof, checked because the store is not trusted."""
        body = self._store.read_events(position, position)[0]
        path = merkle_proofs.prove_inclusion(self._hash_subtree, position - 1, under.size)
        if not merkle_proofs.check_inclusion(
            leaf_hash(body), position - 1, under.size, path, under.root
        ):
            self._hashes.clear()
            raise damage_error(
                "bad_event", position, "it, or one near it, changed after it was verified"
            )
        return body, path

    def prove_consistency(self, old: Checkpoint, new: Checkpoint) -> list[bytes]:
        path = merkle_proofs.prove_consistency(self._hash_subtree, old.size, new.size)
        if not merkle_proofs.check_consistency(old.size, old.root, new.size, new.root, path):
            self._hashes.clear()
            raise Untrusted(
                "forked",
                f"The first {old.size} events are not those of that checkpoint.",
                "Run `heldout verify`, and tell the custodians.",
            )
        return path

    def require_extends_pin(self, pin: Pin) -> Checkpoint:
        latest = self.view.checkpoint
        pin.check_commit(latest.size, latest, b"")
        pin.check_final_size(latest.size)
        assert pin.checkpoint
        self.prove_consistency(pin.checkpoint, latest)
        return pin.checkpoint

    def _hash_subtree(self, low: int, high: int) -> bytes:
        if known := self._hashes.get((low, high)):
            return known
        if len(self._hashes) > _MAX_CACHED_HASHES:
            self._hashes.clear()
        width = high - low
        if width == 1:
            first = low - low % MIN_CACHED_SUBTREE_LEAVES
            last = min(first + MIN_CACHED_SUBTREE_LEAVES, self.view.checkpoint.size)
            for index, body in enumerate(self._store.read_events(first + 1, last), first):
                self._hashes[index, index + 1] = leaf_hash(body)
        elif width >= MIN_CACHED_SUBTREE_LEAVES and not width & (width - 1):
            self._hashes[low, high] = self.view.state.get_existing(MERKLE_NODES, f"{low}-{high}")
        else:
            middle = low + merkle_proofs.left_subtree_size(width)
            node = node_hash(self._hash_subtree(low, middle), self._hash_subtree(middle, high))
            self._hashes[low, high] = node
        return self._hashes[low, high]
