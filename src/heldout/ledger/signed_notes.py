"""Checkpoints (c2sp.org/tlog-checkpoint) as signed notes (c2sp.org/signed-note)."""

import re
from base64 import b64decode, b64encode
from binascii import a2b_base64
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from typing import NamedTuple

from heldout.ledger.keys import Ed25519SigningKey, SshPublicKeyString, decode_public_key, is_valid_signature

_CHECKPOINT_TEXT_PATTERN = re.compile(rb"([0-9a-f]{64})\n([1-9][0-9]{0,15})\n([A-Za-z0-9+/]{43}=)\n")
_SIGNATURE_LINE_PATTERN = re.compile(rb"\xe2\x80\x94 ([^\s+]+) ((?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/=]{4}))")
_CONTROL_CHARACTER_PATTERN = re.compile(rb"[\x00-\x09\x0b-\x1f]")
_MAX_SIGNATURES_PER_NOTE = 100
SIGNED_CHECKPOINT_LINE_COUNT = 5
SignatureToVerify = tuple[bytes, bytes, str, SshPublicKeyString]
"""A signature to check: the note, its expected text, the signer's name and the public key."""


class MerkleCheckpoint(NamedTuple):
    """A ledger's first `size` events, pinned by their Merkle root."""

    ledger: str
    size: int
    root: bytes

    def format_checkpoint_text(self) -> bytes:
        return b"%s\n%d\n%s\n" % (self.ledger.encode(), self.size, b64encode(self.root))


def parse_checkpoint(note: bytes) -> MerkleCheckpoint | None:
    """Parse the checkpoint in a signed note, without checking any signature."""
    match = _CHECKPOINT_TEXT_PATTERN.match(note)
    return MerkleCheckpoint(match[1].decode(), int(match[2]), b64decode(match[3])) if match else None


def sign_note(text: bytes, name: str, key: Ed25519SigningKey) -> bytes:
    return _format_signed_note(text, name, key.public, key.sign_message(text))


def has_single_valid_signature(note: bytes, text: bytes, name: str, key: SshPublicKeyString) -> bool:
    """Return whether a note is exactly this text with one valid signature by this key."""
    # Anyone could add a second signature line, and no stored byte may go unchecked.
    try:
        signature = a2b_base64(note.rpartition(b" ")[2])[4:]
    except ValueError:
        return False
    is_exact = note == _format_signed_note(text, name, key, signature)
    return is_exact and is_valid_signature(key, text, signature)


def parse_signature_to_verify(note: bytes, keys: Mapping[str, SshPublicKeyString]) -> SignatureToVerify | None:
    """Return a note's signature for checking, or None if its signer is not in `keys`."""
    text, _, line = note.rpartition(b"\n\xe2\x80\x94 ")
    name = line.partition(b" ")[0].decode(errors="replace")
    return (note, text, name, keys[name]) if name in keys else None


def verify_signed_note(note: bytes, name: str, key: SshPublicKeyString) -> bytes | None:
    """Return the text of a note that this key signed, or None. Ignore other signatures."""
    text, _, block = note.rpartition(b"\n\n")
    *lines, rest = block.split(b"\n", _MAX_SIGNATURES_PER_NOTE)
    if not text or rest or _CONTROL_CHARACTER_PATTERN.search(note):
        return None
    text, is_signed = text + b"\n", False
    for line in lines:
        match = _SIGNATURE_LINE_PATTERN.fullmatch(line)
        try:
            signature = b64decode(match[2], validate=True) if match else b""
        except ValueError:
            return None
        # Base64 has spare bits at its end, which must not hide a changed byte.
        if not match or b64encode(signature) != match[2]:
            return None
        if match[1] == name.encode() and signature[:4] == _compute_signing_key_id(name, key):
            if not is_valid_signature(key, text, signature[4:]):
                return None
            is_signed = True
    return text if is_signed else None


def _format_signed_note(text: bytes, name: str, key: SshPublicKeyString, signature: bytes) -> bytes:
    encoded = b64encode(_compute_signing_key_id(name, key) + signature)
    return b"%s\n\xe2\x80\x94 %s %s\n" % (text, name.encode(), encoded)


@cache
def _compute_signing_key_id(name: str, key: SshPublicKeyString) -> bytes:
    return sha256(name.encode() + b"\n\x01" + decode_public_key(key)).digest()[:4]
