"""The Merkle tree of RFC 6962, section 2.1."""

from collections.abc import Iterable
from hashlib import sha256

from heldout.ledger.encoding import Record

MIN_CACHED_SUBTREE_LEAVES = 8
"""The fewest leaves of a subtree whose hash is cached. Smaller ones are cheaper to recompute."""


def hash_merkle_leaf(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def hash_merkle_node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class MerkleTree(Record, frozen=True):
    """A Merkle tree, held as the roots of its complete subtrees, largest first."""

    size: int
    peaks: tuple[bytes, ...]

    def with_leaves_appended(self, leaves: Iterable[bytes], cache: dict[str, bytes] | None = None) -> "MerkleTree":
        """Return the tree with more leaves, and put each new large subtree's hash in `cache`."""
        size, peaks = self.size, list(self.peaks)
        for node in leaves:
            # Each trailing 1 bit of the size is a subtree as wide as the new one.
            width = 1
            while size & width:
                node, width = hash_merkle_node(peaks.pop(), node), 2 * width
                if width >= MIN_CACHED_SUBTREE_LEAVES and cache is not None:
                    cache[f"{size + 1 - width}-{size + 1}"] = node
            peaks.append(node)
            size += 1
        return MerkleTree(size, tuple(peaks))

    def compute_merkle_root(self) -> bytes:
        if not self.peaks:
            return sha256().digest()
        node = self.peaks[-1]
        for peak in self.peaks[-2::-1]:
            node = hash_merkle_node(peak, node)
        return node


EMPTY_MERKLE_TREE = MerkleTree(0, ())
