"""The Merkle tree of RFC 6962, section 2.1."""

from collections.abc import Iterable
from hashlib import sha256

from heldout.ledger.records import Record


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


class Tree(Record, frozen=True):
    """The roots of a tree's complete subtrees, largest first: all that appending needs."""

    size: int
    peaks: tuple[bytes, ...]

    def extended(self, leaves: Iterable[bytes]) -> "Tree":
        size, peaks = self.size, list(self.peaks)
        for node in leaves:
            # Each trailing 1 bit of the size is a subtree as high as the new one.
            carry = size
            while carry & 1:
                node = sha256(b"\x01" + peaks.pop() + node).digest()
                carry >>= 1
            peaks.append(node)
            size += 1
        return Tree(size, tuple(peaks))

    def root(self) -> bytes:
        if not self.peaks:
            return sha256().digest()
        node = self.peaks[-1]
        for peak in self.peaks[-2::-1]:
            node = sha256(b"\x01" + peak + node).digest()
        return node


EMPTY = Tree(0, ())
