"""Slots: the numbered S3 objects that hold a ledger's commits. See ledger/README.md."""

import re
import secrets
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec

from heldout.ledger.chain import Commit
from heldout.ledger.encoding import digest
from heldout.stores.bucket import ObjectVersion, S3Object

SLOTS_PER_BLOCK = 250
"""The number of commit objects per folder and pack. Some servers list large folders slowly."""
_SLOT_KEY = re.compile(r"commits/\d{10}/(\d{12})")


class _CommitJson(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    events: list[msgspec.Raw]
    note: str


class _SlotJson(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    number: int
    after: int
    previous: str
    attempt: str
    """A random token by which a writer tells its object from another with the same commit."""
    commits: list[_CommitJson]


class SlotSummary(NamedTuple):
    """The facts needed to recognise a commit object in a listing, and to write the next one."""

    number: int = 0
    size: int = 0
    digest: str = ""
    etag: str = ""
    tail: bytes = b""
    """The fingerprint of the last commit in this object."""


class Slot(NamedTuple):
    mark: SlotSummary
    after: int
    previous: str
    """The digest of the preceding commit object."""
    commits: list[Commit]
    data: bytes


_decode_slot_json = msgspec.json.Decoder(_SlotJson).decode


def find_block(number: int) -> int:
    return (number - 1) // SLOTS_PER_BLOCK


def format_slot_key(number: int) -> str:
    return f"commits/{find_block(number):010d}/{number:012d}"


def format_pack_key(block: int) -> str:
    return f"packs/{block:010d}"


def encode_slot(number: int, before: SlotSummary, commits: Iterable[Commit]) -> bytes:
    listed = [_CommitJson([*map(msgspec.Raw, bodies)], note.decode()) for bodies, note in commits]
    slot = _SlotJson(number, before.size, before.digest, secrets.token_hex(16), listed)
    return msgspec.json.encode(slot) + b"\n"


def decode_slot(stored: S3Object) -> Slot | None:
    try:
        slot = _decode_slot_json(stored.data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    commits = [
        Commit([*map(bytes, commit.events)], commit.note.encode()) for commit in slot.commits
    ]
    if not commits or not all(commit.bodies for commit in commits):
        return None
    size = slot.after + sum(len(commit.bodies) for commit in commits)
    mark = SlotSummary(
        slot.number, size, digest(stored.data), stored.etag, commits[-1].fingerprint()
    )
    return Slot(mark, slot.after, slot.previous, commits, stored.data)


def are_slots_chained(before: SlotSummary | None, slots: Sequence[Slot]) -> bool:
    pairs = [(a.mark, b) for a, b in pairwise(slots)]
    pairs += [(before, slots[0])] if before and slots else []
    return all((b.previous, b.after) == (a.digest, a.size) for a, b in pairs)


def group_by_slot_number(versions: Iterable[ObjectVersion]) -> dict[int, list[ObjectVersion]]:
    slots: dict[int, list[ObjectVersion]] = {}
    for version in versions:
        match = _SLOT_KEY.fullmatch(version.key)
        if match and format_slot_key(int(match[1])) == version.key:
            slots.setdefault(int(match[1]), []).append(version)
    return slots


def is_slot_unchanged(mark: SlotSummary, listed: dict[int, list[ObjectVersion]]) -> bool:
    versions = listed.get(mark.number, [])
    return mark.etag in (version.etag for version in versions) and not describe_tampering(versions)


def describe_tampering(versions: Sequence[ObjectVersion]) -> str | None:
    """Return "was deleted" or "was replaced" if an object's versions show that, or else None."""
    # A create succeeds over a delete marker, so only the versions show that a key was reused.
    if any(version.is_latest and not version.is_object for version in versions):
        return "was deleted"
    return "was replaced" if len({v.etag for v in versions if v.is_object}) > 1 else None
