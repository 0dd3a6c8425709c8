"""The Merkle tree of RFC 6962, section 2.1."""

from collections.abc import Iterable
from hashlib import sha256

from heldout.ledger.encoding import Record

KEPT_WIDTH = 8
"""Proofs need the hashes of subtrees. Narrower ones are cheaper to compute again than to keep."""


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree(Record, frozen=True):
    """The roots of a tree's complete subtrees, largest first: all that appending needs."""

    size: int
    peaks: tuple[bytes, ...]

    def extended(self, leaves: Iterable[bytes], kept: dict[str, bytes] | None = None) -> "Tree":
        """`kept` gets each wide subtree that this completes, by the range of its leaves."""
        size, peaks = self.size, list(self.peaks)
        for node in leaves:
            # Each trailing 1 bit of the size is a subtree as wide as the new one.
            width = 1
            while size & width:
                node, width = node_hash(peaks.pop(), node), 2 * width
                if width >= KEPT_WIDTH and kept is not None:
                    kept[f"{size + 1 - width}-{size + 1}"] = node
            peaks.append(node)
            size += 1
        return Tree(size, tuple(peaks))

    def root(self) -> bytes:
        if not self.peaks:
            return sha256().digest()
        node = self.peaks[-1]
        for peak in self.peaks[-2::-1]:
            node = node_hash(peak, node)
        return node


EMPTY = Tree(0, ())
