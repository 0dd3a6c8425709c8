"""What everyone may know of a sealed part."""

from heldout.ledger.records import Digest, Record


class Sealed(Record, frozen=True):
    commitment: Digest
    artifact: Digest


def content_of(opening: bytes) -> bytes:
    """An opening, less its line of salt."""
    return opening.partition(b"\n")[2]
