"""What everyone may know of a sealed part."""

from heldout.errors import Invalid
from heldout.ledger.encoding import Count, Digest, Record


class Sealed(Record, frozen=True):
    commitment: Digest
    artifact: Digest
    readers: tuple[Count, ...]
    """The keys that it is sealed to, each by the position at which it came into the ledger."""


def content_of(opening: bytes, subject: str) -> bytes:
    """A reference is public, so anyone could copy it into an event about something else."""
    header, _, content = opening.partition(b"\n")
    if header[65:] != subject.encode():
        raise Invalid(
            "wrong_subject",
            f"What is recorded as {subject} was sealed as something else.",
            "Do not approve or spend it. Whoever recorded it must explain.",
        )
    return content
