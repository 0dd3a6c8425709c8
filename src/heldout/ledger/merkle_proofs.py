"""Inclusion and consistency proofs: RFC 6962, sections 2.1.1 and 2.1.2.

The checks follow RFC 9162, sections 2.1.3.2 and 2.1.4.2. Leaves count from 0 here.
"""

from collections.abc import Callable, Sequence

from heldout.ledger.merkle import hash_merkle_node

MerkleSubtreeHashFunction = Callable[[int, int], bytes]
"""A function that returns the Merkle hash of the leaves between two indexes."""


def left_subtree_size(count: int) -> int:
    """Return the largest power of two below `count`."""
    return 1 << (count - 1).bit_length() - 1


def build_inclusion_proof(subtree: MerkleSubtreeHashFunction, index: int, size: int) -> list[bytes]:
    path, low, high = [], 0, size
    while high - low > 1:
        middle = low + left_subtree_size(high - low)
        path.append(subtree(middle, high) if index < middle else subtree(low, middle))
        low, high = (low, middle) if index < middle else (middle, high)
    return path[::-1]


def is_inclusion_proof_valid(leaf: bytes, index: int, size: int, path: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size or len(leaf) != 32:
        return False
    roots = _compute_merkle_roots_from_proof(leaf, index, size - 1, path)
    return roots is not None and roots[1] == root


def build_consistency_proof(subtree: MerkleSubtreeHashFunction, old: int, new: int) -> list[bytes]:
    path, low, high = [], 0, new
    while high != old:
        middle = low + left_subtree_size(high - low)
        path.append(subtree(middle, high) if old <= middle else subtree(low, middle))
        low, high = (low, middle) if old <= middle else (middle, high)
    # Where the old tree is a whole subtree of the new, the checker has its root already.
    return [subtree(low, high), *path[::-1]] if low else path[::-1]


def is_consistency_proof_valid(old: int, old_root: bytes, new: int, new_root: bytes, path: Sequence[bytes]) -> bool:
    if not 0 < old <= new or (old == new) == bool(path):
        return False
    if old == new:
        return old_root == new_root
    start, *rest = path if old & (old - 1) else (old_root, *path)
    index, last = old - 1, new - 1
    while index & 1:
        index, last = index >> 1, last >> 1
    return _compute_merkle_roots_from_proof(start, index, last, rest) == (old_root, new_root)


def _compute_merkle_roots_from_proof(
    node: bytes, index: int, last: int, path: Sequence[bytes]
) -> tuple[bytes, bytes] | None:
    """Hash along a proof path. Return the roots of the tree up to `node` and of all of it."""
    prefix_root = full_root = node
    for sibling in path:
        if not last or len(sibling) != 32:
            return None
        if index & 1 or index == last:
            prefix_root, full_root = hash_merkle_node(sibling, prefix_root), hash_merkle_node(sibling, full_root)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            full_root = hash_merkle_node(full_root, sibling)
        index, last = index >> 1, last >> 1
    return None if last else (prefix_root, full_root)
