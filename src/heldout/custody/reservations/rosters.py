"""Lists of repositories, kept twice: as digests that rules read, and with names that people read.

The names are sealed to the ledger's key holders, and bundles carry only the digests. So the
reviewer checks that the one list gives the other.
"""

from collections.abc import Iterable
from math import ceil
from typing import TypeVar

import msgspec

from heldout.custody.base_events import ReviewedEvent
from heldout.custody.reservations.identities import hash_repository_name
from heldout.custody.reservations.name_lists import RepositoryNameListRef, SealedRepositoryNames
from heldout.custody.reservations.repository_names import canonicalize_repository_name
from heldout.errors import Invalid
from heldout.ledger.encoding import Count, Digest, Record

DecodedRowT = TypeVar("DecodedRowT")


class HashedAndNamedRepositoryList(Record, frozen=True):
    keys: Digest
    names: Digest
    rows: Count
    sealing: SealedRepositoryNames | None = None

    def make_repository_name_list_ref(self, population: str | None = None) -> RepositoryNameListRef:
        return RepositoryNameListRef(self.names, self.sealing, population)


class RepositoryListEvent(ReviewedEvent, frozen=True):
    """A reviewed event that adds facts about listed repositories. Its proposal is never stale."""

    roster: HashedAndNamedRepositoryList

    def list_streams_outdating_proposal(self) -> tuple[str, ...]:
        return ()

    def list_referenced_artifacts(self) -> tuple[str, ...]:
        return self.roster.keys, *super().list_referenced_artifacts()

    def get_repository_name_lists(self) -> tuple[RepositoryNameListRef, ...]:
        return (self.roster.make_repository_name_list_ref(),)


def hash_canonical_repository_name(ledger: str, name: str) -> str:
    # Any other spelling would have another key, and so escape its reservation.
    if canonicalize_repository_name(name) != name:
        raise _make_bad_repository_list_error("A repository's name is not in its canonical spelling.")
    return hash_repository_name(ledger, name)


def encode_sorted_lines(lines: Iterable[str]) -> bytes:
    return "\n".join([*sorted(set(lines)), ""]).encode()


def decode_reservation_keys(data: bytes) -> list[str]:
    # A regular expression takes ten times as long, and this runs on every replay.
    newlines = b"\n" * ceil(len(data) / 65)
    if not data.translate(None, b"0123456789abcdef") == data[64::65] == newlines:
        raise _make_bad_repository_list_error("An artifact that should list digests does not.")
    return data.decode().split()


def decode_repository_names(data: bytes) -> list[str]:
    return data.decode(errors="replace").splitlines()


def decode_repository_json_rows(data: bytes, row: type[DecodedRowT]) -> list[DecodedRowT]:
    try:
        rows: list[DecodedRowT] = msgspec.json.decode(data, type=list[row])  # type: ignore[valid-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise _make_bad_repository_list_error("An artifact that should list repositories does not.") from None
    return rows


def _make_bad_repository_list_error(message: str) -> Invalid:
    return Invalid("bad_keys", message, "Reject the proposal, and have it made again.")
