"""Receipts: a few events and an earlier checkpoint, proved under one signed checkpoint."""

from pathlib import Path
from typing import Literal

from heldout.files.file_io import parse_json, read_file_text
from heldout.ledger.encoding import Count, Name, Record
from heldout.ledger.keys import SshPublicKeyString


class MerkleInclusionProof(Record, frozen=True):
    position: Count
    body: str
    proof: tuple[bytes, ...]


class MerkleConsistencyProof(Record, frozen=True):
    checkpoint: str
    """The earlier checkpoint's three lines."""
    proof: tuple[bytes, ...]


class Receipt(Record, frozen=True):
    """A proof, which can be checked offline, that events are under a signed checkpoint."""

    format: Literal[1]
    note: str
    signer: Name
    key: SshPublicKeyString
    first: MerkleInclusionProof
    """The ledger's first event, whose digest is the ledger's id and which holds the first keys."""
    events: tuple[MerkleInclusionProof, ...]
    extends: MerkleConsistencyProof | None = None


def read_proof_receipt_file(path: Path) -> Receipt:
    return parse_json(read_file_text(path), path, Receipt, "a receipt from `heldout prove`")
