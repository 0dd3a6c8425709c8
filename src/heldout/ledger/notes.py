"""Checkpoints (c2sp.org/tlog-checkpoint) as signed notes (c2sp.org/signed-note)."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import NamedTuple

from heldout.ledger.keys import PrivateKey, PublicKey, has_signed, key_bytes

_CHECKPOINT = re.compile(rb"([0-9a-f]{64})\n([1-9][0-9]{0,15})\n([A-Za-z0-9+/]{43}=)\n")
_SIGNATURE = re.compile(rb"[^ ]* [^ ]* ([A-Za-z0-9+/]{91}=)\n")


class Checkpoint(NamedTuple):
    """A ledger's first `size` events, pinned by their Merkle root."""

    ledger: str
    size: int
    root: bytes

    def text(self) -> bytes:
        return b"%s\n%d\n%s\n" % (self.ledger.encode(), self.size, b64encode(self.root))


def checkpoint_in(note: bytes) -> Checkpoint | None:
    """What a note claims, whoever signed it."""
    match = _CHECKPOINT.match(note)
    return Checkpoint(match[1].decode(), int(match[2]), b64decode(match[3])) if match else None


def sign(text: bytes, name: str, key: PrivateKey) -> bytes:
    return _note(text, name, key.public, key.sign(text))


def signed_text(note: bytes, name: str, key: PublicKey) -> bytes | None:
    """The text of a note that bears this one signature, and not a byte besides."""
    text, _, line = note.rpartition(b"\n\n")
    text += b"\n"
    match = _SIGNATURE.fullmatch(line)
    if not match:
        return None
    signature = b64decode(match[1])[4:]
    if note == _note(text, name, key, signature) and has_signed(key, text, signature):
        return text
    return None


def _note(text: bytes, name: str, key: PublicKey, signature: bytes) -> bytes:
    key_id = sha256(name.encode() + b"\n\x01" + key_bytes(key)).digest()[:4]
    return text + f"\n\N{EM DASH} {name} ".encode() + b64encode(key_id + signature) + b"\n"
