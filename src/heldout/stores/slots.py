"""Slots: the numbered S3 objects that hold a ledger's commits. See ledger/README.md."""

import re
import secrets
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec

from heldout.ledger.chain import Commit
from heldout.ledger.encoding import digest
from heldout.stores.bucket import S3Object, S3ObjectVersion

COMMIT_OBJECTS_PER_BLOCK = 250
"""The number of commit objects per folder and pack. Some servers list large folders slowly."""
_COMMIT_OBJECT_S3_KEY_PATTERN = re.compile(r"commits/\d{10}/(\d{12})")


class _LedgerCommitJson(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    events: list[msgspec.Raw]
    note: str


class _S3CommitObjectJson(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    number: int
    after: int
    previous: str
    attempt: str
    """A random token by which a writer tells its object from another with the same commit."""
    commits: list[_LedgerCommitJson]


class S3CommitObjectSummary(NamedTuple):
    """The facts needed to recognise a commit object in a listing, and to write the next one."""

    number: int = 0
    size: int = 0
    digest: str = ""
    etag: str = ""
    tail: bytes = b""
    """The fingerprint of the last commit in this object."""


class S3CommitObject(NamedTuple):
    mark: S3CommitObjectSummary
    after: int
    previous: str
    """The digest of the preceding commit object."""
    commits: list[Commit]
    data: bytes


_decode_commit_object_json = msgspec.json.Decoder(_S3CommitObjectJson).decode


def compute_commit_block_number(number: int) -> int:
    return (number - 1) // COMMIT_OBJECTS_PER_BLOCK


def format_commit_object_s3_key(number: int) -> str:
    return f"commits/{compute_commit_block_number(number):010d}/{number:012d}"


def format_commit_pack_s3_key(block: int) -> str:
    return f"packs/{block:010d}"


def encode_s3_commit_object(number: int, before: S3CommitObjectSummary, commits: Iterable[Commit]) -> bytes:
    listed = [_LedgerCommitJson([*map(msgspec.Raw, bodies)], note.decode()) for bodies, note in commits]
    slot = _S3CommitObjectJson(number, before.size, before.digest, secrets.token_hex(16), listed)
    return msgspec.json.encode(slot) + b"\n"


def decode_s3_commit_object(stored: S3Object) -> S3CommitObject | None:
    try:
        slot = _decode_commit_object_json(stored.data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    commits = [Commit([*map(bytes, commit.events)], commit.note.encode()) for commit in slot.commits]
    if not commits or not all(commit.bodies for commit in commits):
        return None
    size = slot.after + sum(len(commit.bodies) for commit in commits)
    mark = S3CommitObjectSummary(slot.number, size, digest(stored.data), stored.etag, commits[-1].hash_commit_bytes())
    return S3CommitObject(mark, slot.after, slot.previous, commits, stored.data)


def are_commit_objects_hash_chained(before: S3CommitObjectSummary | None, slots: Sequence[S3CommitObject]) -> bool:
    pairs = [(a.mark, b) for a, b in pairwise(slots)]
    pairs += [(before, slots[0])] if before and slots else []
    return all((b.previous, b.after) == (a.digest, a.size) for a, b in pairs)


def group_versions_by_object_number(versions: Iterable[S3ObjectVersion]) -> dict[int, list[S3ObjectVersion]]:
    slots: dict[int, list[S3ObjectVersion]] = {}
    for version in versions:
        match = _COMMIT_OBJECT_S3_KEY_PATTERN.fullmatch(version.key)
        if match and format_commit_object_s3_key(int(match[1])) == version.key:
            slots.setdefault(int(match[1]), []).append(version)
    return slots


def is_s3_commit_object_unchanged(mark: S3CommitObjectSummary, listed: dict[int, list[S3ObjectVersion]]) -> bool:
    versions = listed.get(mark.number, [])
    return mark.etag in (version.etag for version in versions) and not describe_s3_object_tampering(versions)


def describe_s3_object_tampering(versions: Sequence[S3ObjectVersion]) -> str | None:
    """Return "was deleted" or "was replaced" if an object's versions show that, or else None."""
    # A create succeeds over a delete marker, so only the versions show that a key was reused.
    if any(version.is_latest and not version.is_object for version in versions):
        return "was deleted"
    return "was replaced" if len({v.etag for v in versions if v.is_object}) > 1 else None
