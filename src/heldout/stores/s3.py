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
from heldout.ledger.chain import Commit, VerifiedCommit, damage_error
from heldout.ledger.encoding import digest
from heldout.ledger.home import Home, compute_home_id
from heldout.ledger.store import (
    CommitSource,
    IndexedCommit,
    LogEnd,
    Store,
    no_identity_error,
    no_ledger_error,
    verify_artifact,
)
from heldout.stores.bucket import Bucket, ObjectVersion, S3Object, VersioningStatus
from heldout.stores.bucket_snapshot import (
    BucketSnapshot,
    RecoverySnapshot,
    fetch_slot,
    format_permit_key,
    map_in_threads,
)
from heldout.stores.slots import (
    SLOTS_PER_BLOCK,
    Slot,
    SlotSummary,
    are_slots_chained,
    decode_slot,
    describe_tampering,
    encode_slot,
    format_pack_key,
    format_slot_key,
    group_by_slot_number,
    is_slot_unchanged,
)

_MAX_PACK_BYTES = 32 << 20
_MAX_LOOK_BACK_SLOTS = 4
"""How many objects earlier a listing may start, to include one that was listed before."""


class _ListedSlot(NamedTuple):
    """A commit object's number, time and version in a listing, which tell it from a copy."""

    number: int
    modified: str
    version: str


class _BucketBookmark(msgspec.Struct):
    """A client's saved hints about a bucket, valid while listings show the same `landmark`."""

    marks: list[SlotSummary] = []
    token: str | None = None
    identity: str | None = None
    landmark: _ListedSlot | None = None
    versioning: VersioningStatus = msgspec.field(default_factory=VersioningStatus)


class BucketStore(Store):
    poll_seconds = 0.5

    def __init__(self, url: str, session: Session | None = None) -> None:
        self.bucket, self.session = Bucket(url, session), session
        self.location = self.bucket.location
        self.place = f"{self.location} {self.bucket.endpoint}"
        self._seen = _BucketBookmark()
        self._is_identity_checked = False
        """False while the store's identity comes only from a bookmark, which may be stale."""
        self._written: dict[int, Slot] = {}
        """This client's latest commit objects, kept so that writing a pack need not fetch them."""

    def load_bookmark(self, bookmark: bytes) -> None:
        self.bucket.is_known = True
        with suppress(msgspec.DecodeError):
            self._seen = msgspec.msgpack.decode(bookmark, type=_BucketBookmark)
        self._is_identity_checked = False
        self.bucket.versioning = self._seen.versioning

    def make_bookmark(self) -> bytes:
        self._seen.versioning = self.bucket.versioning
        return msgspec.msgpack.encode(self._seen)

    def create_if_missing(self) -> None:
        if not (token := self.bucket.get_object("home")):
            token = self.bucket.put_if_absent("home", secrets.token_hex(32).encode())
        self._seen = _BucketBookmark(token=token.data.hex(), identity=token.identity)

    def get_unbound_home(self) -> Home:
        token = self._seen.token or self._read_home_token()
        return Home("s3", compute_home_id(token, self.bucket.url), self.location)

    def get_physical_id(self) -> str:
        if not (self._seen.identity and self._is_identity_checked):
            self._read_home_token()
        if not self._seen.token:
            if self.read_first_event() is None:
                raise no_ledger_error(self.location)
            advice = "Make a new store with `heldout copy`, and make that one the home."
            raise no_identity_error(self.location, "its object `home` is missing", advice)
        if not self._seen.identity:
            cause = "the server does not say when an object was written"
            raise no_identity_error(self.location, cause, "Keep the home in another store.")
        return self._seen.identity

    def append(self, after: int, commits: Sequence[IndexedCommit]) -> bool:
        before = self._find_known_slot(after) or self._find_last_slot(after)
        if not before:
            return False
        number = before.number + 1
        if not self._try_write_slot(
            number, encode_slot(number, before, (rows.commit for rows in commits))
        ):
            return False
        if number % SLOTS_PER_BLOCK == 0:
            # A pack is a convenience. Whoever fills the next block writes any that is missing.
            with suppress(StoreFailed):
                self.write_missing_packs()
        return True

    def replace_tail(self, kept: int, end: int, commits: Sequence[IndexedCommit]) -> bool:
        remains = RecoverySnapshot(self.bucket)
        if _read_log_end(remains).size != end:
            return False
        before, carried = SlotSummary(), list[Commit]()
        for _, slot in BucketSnapshot(self.bucket, every_object=True).read_slots():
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
        data = encode_slot(void.stop, before, [*rewritten, *(rows.commit for rows in commits)])
        if void:
            self.bucket.put_if_absent(format_permit_key(void, data), b"")
        return self._try_write_slot(void.stop, data)

    def read_commits(self, after: int) -> Iterator[Commit]:
        return (commit for _, commit in self._read_with_positions(after))

    def read_since(self, size: int, tail: bytes) -> Iterator[Commit] | None:
        mark = self._find_known_slot(size)
        if mark and mark.tail == tail and (slots := self._fetch_slots_after(mark)) is not None:
            self._remember_slot(slots[-1].mark if slots else mark)
            return (commit for slot in slots for commit in slot.commits)
        placed = self._read_with_positions(size - 1)
        last = _find_commit_ending_at(size, placed)
        return (commit for _, commit in placed) if last and last.fingerprint() == tail else None

    def read_note(self, size: int) -> bytes | None:
        commit = _find_commit_ending_at(
            size, BucketSnapshot(self.bucket).read_with_positions(size - 1)
        )
        return commit.note if commit else None

    def read_first_event(self) -> bytes | None:
        snapshot = BucketSnapshot(self.bucket)
        slot = snapshot.read_first_slot()
        commit = slot.commits[0] if isinstance(slot, Slot) else next(snapshot.read_commits(0), None)
        return commit.bodies[0] if commit else None

    def read_events(self, first: int, last: int) -> list[bytes]:
        found: list[bytes] = []
        for start, commit in BucketSnapshot(self.bucket).read_with_positions(first - 1):
            found += commit.bodies[max(0, first - 1 - start) : last - start]
            if len(found) > last - first:
                return found
        raise damage_error("missing_event", first + len(found), "it is missing")

    def make_index_checker(self) -> Callable[[VerifiedCommit], None]:
        objects: Iterator[Commit] = iter(())

        def check(admitted: VerifiedCommit) -> None:
            nonlocal objects
            first = admitted.entries[0].position
            if (commit := next(objects, None)) is None:
                objects = BucketSnapshot(self.bucket, every_object=True).read_commits(first - 1)
                commit = next(objects, None)
            if commit != admitted.commit:
                raise damage_error("bad_event", first, "its own object differs from its pack")

        return check

    def read_log_end(self) -> LogEnd:
        return _read_log_end(RecoverySnapshot(self.bucket))

    def list_salvage_sources(self) -> list[CommitSource]:
        return [_OldVersionSource(self.bucket)]

    def write_missing_packs(self) -> None:
        """Write a pack, one object of many commits, for each full block that lacks one."""
        snapshot = BucketSnapshot(self.bucket)
        intact = (
            slot for slot in self._written.values() if is_slot_unchanged(slot.mark, snapshot.listed)
        )
        cached = {slot.mark.number: slot for slot in intact}
        for block in sorted(set(range(snapshot.last // SLOTS_PER_BLOCK)) - snapshot.packs):
            numbers = snapshot.list_live_slots(block)
            listed = self.bucket.list_versions(
                format_slot_key(block * SLOTS_PER_BLOCK + 1).rpartition("/")[0] + "/"
            )
            if numbers and sum(version.size for version in listed) <= _MAX_PACK_BYTES:
                slots = map_in_threads(lambda n: cached.get(n) or snapshot.read_slot(n), numbers)
                if all(isinstance(slot, Slot) for slot in slots):
                    data = b"".join(slot.data for slot in slots if isinstance(slot, Slot))
                    self.bucket.put_if_absent(format_pack_key(block), data)

    def put_artifact(self, data: bytes) -> None:
        address = digest(data)
        verify_artifact(address, self.bucket.put_if_absent(f"artifacts/{address}", data).data)

    def quarantine_artifact(self, address: str) -> None:
        if stored := self.bucket.get_object(f"artifacts/{address}"):
            self.bucket.put_if_absent(
                f"recoveries/artifacts/{address}-{digest(stored.data)}", stored.data
            )
            self.bucket.call_with_retries("delete_object", f"artifacts/{address}")

    def get_artifact(self, address: str) -> bytes | None:
        stored = self.bucket.get_object(f"artifacts/{address}")
        return stored.data if stored else None

    def list_artifacts(self) -> Iterator[str]:
        return filter(_is_artifact_address, self.bucket.list_keys("artifacts/"))

    def close(self) -> None:
        self.bucket.client.close()

    def _read_home_token(self) -> str:
        token = self.bucket.get_object("home")
        self._seen.token = token.data.hex() if token else ""
        self._seen.identity = token.identity if token else None
        self._is_identity_checked = True
        return self._seen.token

    def _forget_token_if_replaced(self, listed: dict[int, list[ObjectVersion]]) -> None:
        """Forget the store's cached identity unless this listing matches the previous one."""
        landmark = self._seen.landmark
        if not landmark or landmark != _find_listed_slot(listed, landmark.number):
            self._seen.token = self._seen.identity = None
        self._seen.landmark = _find_listed_slot(listed, max(listed, default=0))
        self._is_identity_checked = True

    def _read_with_positions(self, after: int) -> Iterator[tuple[int, Commit]]:
        snapshot = BucketSnapshot(self.bucket)
        self._forget_token_if_replaced(snapshot.listed)
        yield from snapshot.read_with_positions(after)
        if snapshot.tail:
            # The store may have been emptied and filled again since the marks were made.
            if snapshot.tail.mark not in self._seen.marks:
                self._seen.marks.clear()
            self._remember_slot(snapshot.tail.mark)

    def _fetch_slots_after(self, mark: SlotSummary) -> list[Slot] | None:
        """Fetch the commit objects after a known one, or return None if the listing looks wrong."""
        first, landmark = mark.number, self._seen.landmark
        # Slots that this client has just written have not been listed yet.
        if landmark and first - _MAX_LOOK_BACK_SLOTS <= landmark.number < first:
            first = landmark.number
        start = format_slot_key(first - 1) if first > 1 else ""
        rows = list(islice(self.bucket.list_versions("commits/", start), SLOTS_PER_BLOCK))
        listed = group_by_slot_number(rows)
        if (
            len(rows) == SLOTS_PER_BLOCK
            or max(listed, default=0) > mark.number + SLOTS_PER_BLOCK
            or not is_slot_unchanged(mark, listed)
            or any(map(describe_tampering, listed.values()))
        ):
            return None
        self._forget_token_if_replaced(listed)
        numbers = range(mark.number + 1, max(listed) + 1)
        found = map_in_threads(lambda number: fetch_slot(self.bucket, number), numbers)
        slots = [slot for slot in found if isinstance(slot, Slot)]
        return slots if len(slots) == len(numbers) and are_slots_chained(mark, slots) else None

    def _find_last_slot(self, size: int) -> SlotSummary | None:
        if any(True for _ in self._read_with_positions(size)):
            return None
        return self._find_known_slot(size) if size else SlotSummary()

    def _try_write_slot(self, number: int, data: bytes) -> bool:
        stored = self.bucket.put_if_absent(format_slot_key(number), data)
        if stored.data == data and (slot := decode_slot(S3Object(data, stored.etag))):
            self._remember_slot(slot.mark)
            if len(data) * SLOTS_PER_BLOCK <= _MAX_PACK_BYTES:
                self._written[number % SLOTS_PER_BLOCK] = slot
        return stored.data == data

    def _find_known_slot(self, size: int) -> SlotSummary | None:
        return next((mark for mark in self._seen.marks if mark.size == size), None)

    def _remember_slot(self, mark: SlotSummary) -> None:
        self._seen.marks = [*(old for old in self._seen.marks[-2:] if old.size < mark.size), mark]


class _OldVersionSource:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def read_commits(self, after: int) -> Iterator[Commit]:
        return RecoverySnapshot(self._bucket).read_commits(after)

    def read_artifact(self, address: str) -> bytes:
        key = f"artifacts/{address}"
        old = (v.id for v in self._bucket.list_versions(key) if v.is_object and not v.is_latest)
        found = (self._bucket.get_object(key, version) for version in old)
        intact = (stored.data for stored in found if stored and digest(stored.data) == address)
        return verify_artifact(address, next(intact, None))

    def list_artifacts(self) -> Iterator[str]:
        old = {
            v.key
            for v in self._bucket.list_versions("artifacts/")
            if v.is_object and not v.is_latest
        }
        return filter(_is_artifact_address, (key.removeprefix("artifacts/") for key in old))


def _find_listed_slot(listed: dict[int, list[ObjectVersion]], number: int) -> _ListedSlot | None:
    for version in listed.get(number, []):
        if version.is_latest and version.modified:
            return _ListedSlot(number, version.modified, version.id or "null")
    return None


def _find_commit_ending_at(size: int, placed: Iterator[tuple[int, Commit]]) -> Commit | None:
    with suppress(Untrusted):
        for start, commit in islice(placed, 1):
            return commit if start + len(commit.bodies) == size else None
    return None


def _read_log_end(remains: RecoverySnapshot) -> LogEnd:
    if not (remains.last and (slots := remains.read_slot_versions(remains.last))):
        return LogEnd(0, 0, b"")
    return LogEnd(slots[0].mark.size, slots[0].mark.size, slots[0].commits[-1].note)


def _is_artifact_address(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", name))
