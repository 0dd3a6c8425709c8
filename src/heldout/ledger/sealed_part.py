"""The public record of encrypted content: its commitment, its address and its readers."""

from heldout.errors import Invalid
from heldout.ledger.encoding import Count, Digest, Record


class Sealed(Record, frozen=True):
    commitment: Digest
    artifact: Digest
    readers: tuple[Count, ...]
    """The keys that can decrypt the content, each as the log position at which it was added."""


def check_and_strip_subject_header(opening: bytes, subject: str) -> bytes:
    """Return the content of a decrypted part, after checking that its header names `subject`."""
    # A reference is public, so anyone could copy it into an event about something else.
    header, _, content = opening.partition(b"\n")
    if header[65:] != subject.encode():
        raise Invalid(
            "wrong_subject",
            f"What is recorded as {subject} was sealed as something else.",
            "Do not approve or spend it. Whoever recorded it must explain.",
        )
    return content
