"""Sealed parts: salted, committed to, padded to a size class, and encrypted with age.

A part's *opening* is a line with its salt and subject, and then its content. The commitment is the
opening's SHA-256, so a released opening is an ordinary artifact whose address is its commitment.
"""

import secrets
from collections.abc import Mapping

import pyrage

from heldout.errors import Invalid, Refused
from heldout.ledger.keys import PrivateKey, PublicKey
from heldout.ledger.records import digest
from heldout.ledger.sealed import Sealed, content_of

_SMALLEST_CLASS = 64 * 1024


def new_opening(content: bytes, subject: str, salt: str | None = None) -> bytes:
    """A salt that is given must be as secret as the content."""
    return f"{salt or secrets.token_hex(32)} {subject}\n".encode() + content


def seal(opening: bytes, readers: Mapping[int, PublicKey]) -> tuple[Sealed, bytes]:
    """Returns the public reference and the ciphertext to store."""
    # age shows a payload's length, so pad to a power of two.
    size_class = max(_SMALLEST_CLASS, 1 << len(opening).bit_length())
    recipients = [pyrage.ssh.Recipient.from_str(key) for key in readers.values()]
    ciphertext: bytes = pyrage.encrypt((opening + b"\n").ljust(size_class), recipients)
    return Sealed(digest(opening), digest(ciphertext), tuple(sorted(readers))), ciphertext


def unseal(part: Sealed, ciphertext: bytes, key: PrivateKey, subject: str) -> bytes:
    """The opening, once it is whole and matches its commitment."""
    try:
        # Not the streaming call, which hands out plaintext before it meets a truncated tail.
        padded: bytes = pyrage.decrypt(
            ciphertext, [pyrage.ssh.Identity.from_buffer(key.to_openssh())]
        )
    except pyrage.DecryptError:
        raise Refused(
            "cannot_unseal",
            f"This key cannot decrypt {subject} (artifact {part.artifact}).",
            "Someone who can must run `heldout key reseal`, with --again-for if need be.",
        ) from None
    opening = padded.rstrip(b" ")[:-1]
    if digest(opening) != part.commitment:
        raise Invalid(
            "commitment_mismatch",
            f"Artifact {part.artifact}, {subject}, does not match its commitment.",
            "Do not approve or spend it. Whoever sealed it must seal it again.",
        )
    content_of(opening, subject)
    return opening
