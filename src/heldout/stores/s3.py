"""The S3 store: a ledger under one prefix of a bucket, in objects that are never rewritten."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import msgspec
from boto3 import Session

from heldout.errors import StoreFailed, Untrusted
from heldout.ledger.chain import Commit, VerifiedLedgerCommit, make_damaged_event_error
from heldout.ledger.encoding import digest
from heldout.ledger.home import Home, compute_home_store_id
from heldout.ledger.store import (
    CommitAndArtifactSource,
    CommitWithEventIndexFields,
    LastPositionAndCheckpoint,
    LedgerStoreBackend,
    make_no_ledger_error,
    make_no_store_identity_error,
    verify_artifact_digest,
)
from heldout.stores.bucket import BucketVersioningStatus, S3BucketClient, S3Object, S3ObjectVersion
from heldout.stores.bucket_snapshot import (
    BucketCommitReader,
    BucketRecoveryReader,
    fetch_s3_commit_object,
    format_recovery_marker_s3_key,
    map_in_threads,
)
from heldout.stores.slots import (
    COMMIT_OBJECTS_PER_BLOCK,
    S3CommitObject,
    S3CommitObjectSummary,
    are_commit_objects_hash_chained,
    decode_s3_commit_object,
    describe_s3_object_tampering,
    encode_s3_commit_object,
    format_commit_object_s3_key,
    format_commit_pack_s3_key,
    group_versions_by_object_number,
    is_s3_commit_object_unchanged,
)

_MAX_COMMIT_PACK_BYTES = 32 << 20
_MAX_LISTING_LOOK_BACK_OBJECTS = 4
"""How many objects earlier a listing may start, to include one that was listed before."""


class _CommitObjectListingEntry(NamedTuple):
    """A commit object's number, time and version in a listing, which tell it from a copy."""

    number: int
    modified: str
    version: str


class _SavedBucketReadHints(msgspec.Struct):
    """A client's saved hints about a bucket, valid while listings show the same `landmark`."""

    marks: list[S3CommitObjectSummary] = []
    token: str | None = None
    identity: str | None = None
    landmark: _CommitObjectListingEntry | None = None
    versioning: BucketVersioningStatus = msgspec.field(default_factory=BucketVersioningStatus)


class S3LedgerStore(LedgerStoreBackend):
    poll_seconds = 0.5

    def __init__(self, url: str, session: Session | None = None) -> None:
        self.bucket, self.session = S3BucketClient(url, session), session
        self.location = self.bucket.location
        self.place = f"{self.location} {self.bucket.endpoint}"
        self._seen = _SavedBucketReadHints()
        self._is_identity_checked = False
        """False while the store's identity comes only from a bookmark, which may be stale."""
        self._written: dict[int, S3CommitObject] = {}
        """This client's latest commit objects, kept so that writing a pack need not fetch them."""

    def load_store_read_hints(self, bookmark: bytes) -> None:
        self.bucket.is_known = True
        with suppress(msgspec.DecodeError):
            self._seen = msgspec.msgpack.decode(bookmark, type=_SavedBucketReadHints)
        self._is_identity_checked = False
        self.bucket.versioning = self._seen.versioning

    def encode_store_read_hints(self) -> bytes:
        self._seen.versioning = self.bucket.versioning
        return msgspec.msgpack.encode(self._seen)

    def create_store_if_missing(self) -> None:
        if not (token := self.bucket.get_s3_object("home")):
            token = self.bucket.put_object_if_absent("home", secrets.token_hex(32).encode())
        self._seen = _SavedBucketReadHints(token=token.data.hex(), identity=token.identity)

    def get_home_without_physical_id(self) -> Home:
        token = self._seen.token or self._read_store_identity_token()
        return Home("s3", compute_home_store_id(token, self.bucket.url), self.location)

    def get_physical_store_id(self) -> str:
        if not (self._seen.identity and self._is_identity_checked):
            self._read_store_identity_token()
        if not self._seen.token:
            if self.read_first_event_bytes() is None:
                raise make_no_ledger_error(self.location)
            advice = "Make a new store with `heldout copy`, and make that one the home."
            raise make_no_store_identity_error(self.location, "its object `home` is missing", advice)
        if not self._seen.identity:
            cause = "the server does not say when an object was written"
            raise make_no_store_identity_error(self.location, cause, "Keep the home in another store.")
        return self._seen.identity

    def try_append_commits(self, after: int, commits: Sequence[CommitWithEventIndexFields]) -> bool:
        before = self._find_cached_commit_object_summary(after) or self._find_last_commit_object(after)
        if not before:
            return False
        number = before.number + 1
        if not self._try_write_s3_commit_object(
            number, encode_s3_commit_object(number, before, (rows.commit for rows in commits))
        ):
            return False
        if number % COMMIT_OBJECTS_PER_BLOCK == 0:
            # A pack is a convenience. Whoever fills the next block writes any that is missing.
            with suppress(StoreFailed):
                self.write_missing_commit_packs()
        return True

    def replace_trailing_commits(self, kept: int, end: int, commits: Sequence[CommitWithEventIndexFields]) -> bool:
        remains = BucketRecoveryReader(self.bucket)
        if _read_last_position_and_checkpoint(remains).size != end:
            return False
        before, carried = S3CommitObjectSummary(), list[Commit]()
        for _, slot in BucketCommitReader(self.bucket, every_object=True).read_s3_commit_objects():
            if isinstance(slot, str) or slot.after != before.size:
                break
            if slot.mark.size > kept:
                carried = slot.commits
                break
            before = slot.mark
        # The intact commits of a slot that is set aside are written again.
        size, rewritten = before.size, []
        for commit in carried:
            if size < kept:
                rewritten.append(commit)
                size += len(commit.bodies)
        if size != kept:
            return False
        void = range(before.number + 1, remains.last + 1)
        data = encode_s3_commit_object(void.stop, before, [*rewritten, *(rows.commit for rows in commits)])
        if void:
            self.bucket.put_object_if_absent(format_recovery_marker_s3_key(void, data), b"")
        return self._try_write_s3_commit_object(void.stop, data)

    def read_commits(self, after: int) -> Iterator[Commit]:
        return (commit for _, commit in self._read_commits_with_positions(after))

    def read_new_commits_if_tail_matches(self, size: int, tail: bytes) -> Iterator[Commit] | None:
        mark = self._find_cached_commit_object_summary(size)
        if mark and mark.tail == tail and (slots := self._fetch_newer_commit_objects(mark)) is not None:
            self._cache_commit_object_summary(slots[-1].mark if slots else mark)
            return (commit for slot in slots for commit in slot.commits)
        placed = self._read_commits_with_positions(size - 1)
        last = _find_commit_ending_at_position(size, placed)
        return (commit for _, commit in placed) if last and last.hash_commit_bytes() == tail else None

    def read_signed_checkpoint_at(self, size: int) -> bytes | None:
        commit = _find_commit_ending_at_position(
            size, BucketCommitReader(self.bucket).read_commits_with_positions(size - 1)
        )
        return commit.note if commit else None

    def read_first_event_bytes(self) -> bytes | None:
        snapshot = BucketCommitReader(self.bucket)
        slot = snapshot.read_first_s3_commit_object()
        commit = slot.commits[0] if isinstance(slot, S3CommitObject) else next(snapshot.read_commits(0), None)
        return commit.bodies[0] if commit else None

    def read_event_bytes_in_range(self, first: int, last: int) -> list[bytes]:
        found: list[bytes] = []
        for start, commit in BucketCommitReader(self.bucket).read_commits_with_positions(first - 1):
            found += commit.bodies[max(0, first - 1 - start) : last - start]
            if len(found) > last - first:
                return found
        raise make_damaged_event_error("missing_event", first + len(found), "it is missing")

    def make_event_index_checker(self) -> Callable[[VerifiedLedgerCommit], None]:
        objects: Iterator[Commit] = iter(())

        def check(admitted: VerifiedLedgerCommit) -> None:
            nonlocal objects
            first = admitted.entries[0].position
            if (commit := next(objects, None)) is None:
                objects = BucketCommitReader(self.bucket, every_object=True).read_commits(first - 1)
                commit = next(objects, None)
            if commit != admitted.commit:
                raise make_damaged_event_error("bad_event", first, "its own object differs from its pack")

        return check

    def read_last_position_and_checkpoint(self) -> LastPositionAndCheckpoint:
        return _read_last_position_and_checkpoint(BucketRecoveryReader(self.bucket))

    def list_sources_of_lost_commits(self) -> list[CommitAndArtifactSource]:
        return [_OldS3VersionsCommitSource(self.bucket)]

    def write_missing_commit_packs(self) -> None:
        """Write a pack, one object of many commits, for each full block that lacks one."""
        snapshot = BucketCommitReader(self.bucket)
        intact = (slot for slot in self._written.values() if is_s3_commit_object_unchanged(slot.mark, snapshot.listed))
        cached = {slot.mark.number: slot for slot in intact}
        for block in sorted(set(range(snapshot.last // COMMIT_OBJECTS_PER_BLOCK)) - snapshot.packs):
            numbers = snapshot.list_unvoided_object_numbers(block)
            listed = self.bucket.list_s3_object_versions(
                format_commit_object_s3_key(block * COMMIT_OBJECTS_PER_BLOCK + 1).rpartition("/")[0] + "/"
            )
            if numbers and sum(version.size for version in listed) <= _MAX_COMMIT_PACK_BYTES:
                slots = map_in_threads(lambda n: cached.get(n) or snapshot.read_s3_commit_object(n), numbers)
                if all(isinstance(slot, S3CommitObject) for slot in slots):
                    data = b"".join(slot.data for slot in slots if isinstance(slot, S3CommitObject))
                    self.bucket.put_object_if_absent(format_commit_pack_s3_key(block), data)

    def put_artifact(self, data: bytes) -> None:
        address = digest(data)
        verify_artifact_digest(address, self.bucket.put_object_if_absent(f"artifacts/{address}", data).data)

    def quarantine_artifact(self, address: str) -> None:
        if stored := self.bucket.get_s3_object(f"artifacts/{address}"):
            self.bucket.put_object_if_absent(f"recoveries/artifacts/{address}-{digest(stored.data)}", stored.data)
            self.bucket.call_s3_with_retries("delete_object", f"artifacts/{address}")

    def get_unverified_artifact(self, address: str) -> bytes | None:
        stored = self.bucket.get_s3_object(f"artifacts/{address}")
        return stored.data if stored else None

    def list_artifacts(self) -> Iterator[str]:
        return filter(_is_artifact_address, self.bucket.list_s3_object_keys("artifacts/"))

    def close(self) -> None:
        self.bucket.client.close()

    def _read_store_identity_token(self) -> str:
        token = self.bucket.get_s3_object("home")
        self._seen.token = token.data.hex() if token else ""
        self._seen.identity = token.identity if token else None
        self._is_identity_checked = True
        return self._seen.token

    def _forget_identity_if_store_replaced(self, listed: dict[int, list[S3ObjectVersion]]) -> None:
        """Forget the store's cached identity unless this listing matches the previous one."""
        landmark = self._seen.landmark
        if not landmark or landmark != _find_commit_object_in_listing(listed, landmark.number):
            self._seen.token = self._seen.identity = None
        self._seen.landmark = _find_commit_object_in_listing(listed, max(listed, default=0))
        self._is_identity_checked = True

    def _read_commits_with_positions(self, after: int) -> Iterator[tuple[int, Commit]]:
        snapshot = BucketCommitReader(self.bucket)
        self._forget_identity_if_store_replaced(snapshot.listed)
        yield from snapshot.read_commits_with_positions(after)
        if snapshot.tail:
            # The store may have been emptied and filled again since the marks were made.
            if snapshot.tail.mark not in self._seen.marks:
                self._seen.marks.clear()
            self._cache_commit_object_summary(snapshot.tail.mark)

    def _fetch_newer_commit_objects(self, mark: S3CommitObjectSummary) -> list[S3CommitObject] | None:
        """Fetch the commit objects after a known one, or return None if the listing looks wrong."""
        first, landmark = mark.number, self._seen.landmark
        # Slots that this client has just written have not been listed yet.
        if landmark and first - _MAX_LISTING_LOOK_BACK_OBJECTS <= landmark.number < first:
            first = landmark.number
        start = format_commit_object_s3_key(first - 1) if first > 1 else ""
        rows = list(islice(self.bucket.list_s3_object_versions("commits/", start), COMMIT_OBJECTS_PER_BLOCK))
        listed = group_versions_by_object_number(rows)
        if (
            len(rows) == COMMIT_OBJECTS_PER_BLOCK
            or max(listed, default=0) > mark.number + COMMIT_OBJECTS_PER_BLOCK
            or not is_s3_commit_object_unchanged(mark, listed)
            or any(map(describe_s3_object_tampering, listed.values()))
        ):
            return None
        self._forget_identity_if_store_replaced(listed)
        numbers = range(mark.number + 1, max(listed) + 1)
        found = map_in_threads(lambda number: fetch_s3_commit_object(self.bucket, number), numbers)
        slots = [slot for slot in found if isinstance(slot, S3CommitObject)]
        return slots if len(slots) == len(numbers) and are_commit_objects_hash_chained(mark, slots) else None

    def _find_last_commit_object(self, size: int) -> S3CommitObjectSummary | None:
        if any(True for _ in self._read_commits_with_positions(size)):
            return None
        return self._find_cached_commit_object_summary(size) if size else S3CommitObjectSummary()

    def _try_write_s3_commit_object(self, number: int, data: bytes) -> bool:
        stored = self.bucket.put_object_if_absent(format_commit_object_s3_key(number), data)
        if stored.data == data and (slot := decode_s3_commit_object(S3Object(data, stored.etag))):
            self._cache_commit_object_summary(slot.mark)
            if len(data) * COMMIT_OBJECTS_PER_BLOCK <= _MAX_COMMIT_PACK_BYTES:
                self._written[number % COMMIT_OBJECTS_PER_BLOCK] = slot
        return stored.data == data

    def _find_cached_commit_object_summary(self, size: int) -> S3CommitObjectSummary | None:
        return next((mark for mark in self._seen.marks if mark.size == size), None)

    def _cache_commit_object_summary(self, mark: S3CommitObjectSummary) -> None:
        self._seen.marks = [*(old for old in self._seen.marks[-2:] if old.size < mark.size), mark]


class _OldS3VersionsCommitSource:
    def __init__(self, bucket: S3BucketClient) -> None:
        self._bucket = bucket

    def read_commits(self, after: int) -> Iterator[Commit]:
        return BucketRecoveryReader(self._bucket).read_commits(after)

    def read_artifact(self, address: str) -> bytes:
        key = f"artifacts/{address}"
        old = (v.id for v in self._bucket.list_s3_object_versions(key) if v.is_object and not v.is_latest)
        found = (self._bucket.get_s3_object(key, version) for version in old)
        intact = (stored.data for stored in found if stored and digest(stored.data) == address)
        return verify_artifact_digest(address, next(intact, None))

    def list_artifacts(self) -> Iterator[str]:
        old = {v.key for v in self._bucket.list_s3_object_versions("artifacts/") if v.is_object and not v.is_latest}
        return filter(_is_artifact_address, (key.removeprefix("artifacts/") for key in old))


def _find_commit_object_in_listing(
    listed: dict[int, list[S3ObjectVersion]], number: int
) -> _CommitObjectListingEntry | None:
    for version in listed.get(number, []):
        if version.is_latest and version.modified:
            return _CommitObjectListingEntry(number, version.modified, version.id or "null")
    return None


def _find_commit_ending_at_position(size: int, placed: Iterator[tuple[int, Commit]]) -> Commit | None:
    with suppress(Untrusted):
        for start, commit in islice(placed, 1):
            return commit if start + len(commit.bodies) == size else None
    return None


def _read_last_position_and_checkpoint(remains: BucketRecoveryReader) -> LastPositionAndCheckpoint:
    if not (remains.last and (slots := remains.read_commit_object_versions(remains.last))):
        return LastPositionAndCheckpoint(0, 0, b"")
    return LastPositionAndCheckpoint(slots[0].mark.size, slots[0].mark.size, slots[0].commits[-1].note)


def _is_artifact_address(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", name))
