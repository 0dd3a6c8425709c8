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
from heldout.ledger.chain import Admitted, Commit, damaged
from heldout.ledger.encoding import digest
from heldout.ledger.home import Home, home_id
from heldout.ledger.store import (
    Ending,
    Rows,
    Source,
    Store,
    checked_artifact,
    no_identity,
    no_ledger,
)
from heldout.stores.bucket import Bucket, Held, Version, Versioning
from heldout.stores.bucket_snapshot import Remains, Shelf, fetched, in_parallel, permit_key
from heldout.stores.slots import (
    BLOCK,
    Mark,
    Slot,
    are_linked,
    by_number,
    decoded,
    disturbance,
    encoded,
    is_listed,
    key_of,
    pack_key,
)

_LARGEST_PACK = 32 << 20
_LOOK_BACK = 4
"""How many objects earlier a listing may start, to include one that was listed before."""


class _Landmark(NamedTuple):
    """A commit object's number, time and version in a listing, which tell it from a copy."""

    number: int
    modified: str
    version: str


class _Bookmark(msgspec.Struct):
    """A client's saved hints about a bucket, valid while listings show the same `landmark`."""

    marks: list[Mark] = []
    token: str | None = None
    identity: str | None = None
    landmark: _Landmark | None = None
    versioning: Versioning = msgspec.field(default_factory=Versioning)


class BucketStore(Store):
    poll_seconds = 0.5

    def __init__(self, url: str, session: Session | None = None) -> None:
        self.bucket, self.session = Bucket(url, session), session
        self.location = self.bucket.location
        self.place = f"{self.location} {self.bucket.endpoint}"
        self._seen = _Bookmark()
        self._is_identity_checked = False
        """False while the store's identity comes only from a bookmark, which may be stale."""
        self._written: dict[int, Slot] = {}
        """This client's latest commit objects, kept so that writing a pack need not fetch them."""

    def resume(self, bookmark: bytes) -> None:
        self.bucket.is_known = True
        with suppress(msgspec.DecodeError):
            self._seen = msgspec.msgpack.decode(bookmark, type=_Bookmark)
        self._is_identity_checked = False
        self.bucket.versioning = self._seen.versioning

    def bookmark(self) -> bytes:
        self._seen.versioning = self.bucket.versioning
        return msgspec.msgpack.encode(self._seen)

    def create(self) -> None:
        if not (token := self.bucket.get("home")):
            token = self.bucket.create("home", secrets.token_hex(32).encode())
        self._seen = _Bookmark(token=token.data.hex(), identity=token.identity)

    def as_home(self) -> Home:
        token = self._seen.token or self._read_token()
        return Home("s3", home_id(token, self.bucket.url), self.location)

    def physical_identity(self) -> str:
        if not (self._seen.identity and self._is_identity_checked):
            self._read_token()
        if not self._seen.token:
            if self.first_body() is None:
                raise no_ledger(self.location)
            advice = "Make a new store with `heldout copy`, and make that one the home."
            raise no_identity(self.location, "its object `home` is missing", advice)
        if not self._seen.identity:
            cause = "the server does not say when an object was written"
            raise no_identity(self.location, cause, "Keep the home in another store.")
        return self._seen.identity

    def append(self, after: int, commits: Sequence[Rows]) -> bool:
        before = self._mark_at(after) or self._find_end(after)
        if not before:
            return False
        number = before.number + 1
        if not self._wrote(number, encoded(number, before, (rows.commit for rows in commits))):
            return False
        if number % BLOCK == 0:
            # A pack is a convenience. Whoever fills the next block writes any that is missing.
            with suppress(StoreFailed):
                self.pack()
        return True

    def rewrite(self, kept: int, end: int, commits: Sequence[Rows]) -> bool:
        remains = Remains(self.bucket)
        if _ending(remains).size != end:
            return False
        before, carried = Mark(), list[Commit]()
        for _, slot in Shelf(self.bucket, every_object=True).read_slots():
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
        data = encoded(void.stop, before, [*rewritten, *(rows.commit for rows in commits)])
        if void:
            self.bucket.create(permit_key(void, data), b"")
        return self._wrote(void.stop, data)

    def commits(self, after: int) -> Iterator[Commit]:
        return (commit for _, commit in self._placed(after))

    def since(self, size: int, tail: bytes) -> Iterator[Commit] | None:
        mark = self._mark_at(size)
        if mark and mark.tail == tail and (slots := self._after(mark)) is not None:
            self._remember(slots[-1].mark if slots else mark)
            return (commit for slot in slots for commit in slot.commits)
        placed = self._placed(size - 1)
        last = _ending_at(size, placed)
        return (commit for _, commit in placed) if last and last.fingerprint() == tail else None

    def note_at(self, size: int) -> bytes | None:
        commit = _ending_at(size, Shelf(self.bucket).placed(size - 1))
        return commit.note if commit else None

    def first_body(self) -> bytes | None:
        snapshot = Shelf(self.bucket)
        slot = snapshot.first_slot()
        commit = slot.commits[0] if isinstance(slot, Slot) else next(snapshot.commits(0), None)
        return commit.bodies[0] if commit else None

    def bodies(self, first: int, last: int) -> list[bytes]:
        found: list[bytes] = []
        for start, commit in Shelf(self.bucket).placed(first - 1):
            found += commit.bodies[max(0, first - 1 - start) : last - start]
            if len(found) > last - first:
                return found
        raise damaged("missing_event", first + len(found), "it is missing")

    def filing_check(self) -> Callable[[Admitted], None]:
        objects: Iterator[Commit] = iter(())

        def check(admitted: Admitted) -> None:
            nonlocal objects
            first = admitted.entries[0].position
            if (commit := next(objects, None)) is None:
                objects = Shelf(self.bucket, every_object=True).commits(first - 1)
                commit = next(objects, None)
            if commit != admitted.commit:
                raise damaged("bad_event", first, "its own object differs from its pack")

        return check

    def ending(self) -> Ending:
        return _ending(Remains(self.bucket))

    def remains(self) -> list[Source]:
        return [_OldVersions(self.bucket)]

    def pack(self) -> None:
        """Write a pack, one object of many commits, for each full block that lacks one."""
        snapshot = Shelf(self.bucket)
        intact = (slot for slot in self._written.values() if is_listed(slot.mark, snapshot.listed))
        cached = {slot.mark.number: slot for slot in intact}
        for block in sorted(set(range(snapshot.last // BLOCK)) - snapshot.packs):
            numbers = snapshot.live(block)
            listed = self.bucket.versions(key_of(block * BLOCK + 1).rpartition("/")[0] + "/")
            if numbers and sum(version.size for version in listed) <= _LARGEST_PACK:
                slots = in_parallel(lambda n: cached.get(n) or snapshot.slot(n), numbers)
                if all(isinstance(slot, Slot) for slot in slots):
                    data = b"".join(slot.data for slot in slots if isinstance(slot, Slot))
                    self.bucket.create(pack_key(block), data)

    def put_artifact(self, data: bytes) -> None:
        address = digest(data)
        checked_artifact(address, self.bucket.create(f"artifacts/{address}", data).data)

    def quarantine_artifact(self, address: str) -> None:
        if stored := self.bucket.get(f"artifacts/{address}"):
            self.bucket.create(f"recoveries/artifacts/{address}-{digest(stored.data)}", stored.data)
            self.bucket.call("delete_object", f"artifacts/{address}")

    def get_artifact(self, address: str) -> bytes | None:
        stored = self.bucket.get(f"artifacts/{address}")
        return stored.data if stored else None

    def artifact_addresses(self) -> Iterator[str]:
        return filter(_is_address, self.bucket.keys("artifacts/"))

    def close(self) -> None:
        self.bucket.client.close()

    def _read_token(self) -> str:
        token = self.bucket.get("home")
        self._seen.token = token.data.hex() if token else ""
        self._seen.identity = token.identity if token else None
        self._is_identity_checked = True
        return self._seen.token

    def _check_same_store(self, listed: dict[int, list[Version]]) -> None:
        """Forget the store's cached identity unless this listing matches the previous one."""
        landmark = self._seen.landmark
        if not landmark or landmark != _find_landmark(listed, landmark.number):
            self._seen.token = self._seen.identity = None
        self._seen.landmark = _find_landmark(listed, max(listed, default=0))
        self._is_identity_checked = True

    def _placed(self, after: int) -> Iterator[tuple[int, Commit]]:
        snapshot = Shelf(self.bucket)
        self._check_same_store(snapshot.listed)
        yield from snapshot.placed(after)
        if snapshot.tail:
            # The store may have been emptied and filled again since the marks were made.
            if snapshot.tail.mark not in self._seen.marks:
                self._seen.marks.clear()
            self._remember(snapshot.tail.mark)

    def _after(self, mark: Mark) -> list[Slot] | None:
        """Fetch the commit objects after a known one, or return None if the listing looks wrong."""
        first, landmark = mark.number, self._seen.landmark
        # Slots that this client has just written have not been listed yet.
        if landmark and first - _LOOK_BACK <= landmark.number < first:
            first = landmark.number
        start = key_of(first - 1) if first > 1 else ""
        rows = list(islice(self.bucket.versions("commits/", start), BLOCK))
        listed = by_number(rows)
        if (
            len(rows) == BLOCK
            or max(listed, default=0) > mark.number + BLOCK
            or not is_listed(mark, listed)
            or any(map(disturbance, listed.values()))
        ):
            return None
        self._check_same_store(listed)
        numbers = range(mark.number + 1, max(listed) + 1)
        found = in_parallel(lambda number: fetched(self.bucket, number), numbers)
        slots = [slot for slot in found if isinstance(slot, Slot)]
        return slots if len(slots) == len(numbers) and are_linked(mark, slots) else None

    def _find_end(self, size: int) -> Mark | None:
        if any(True for _ in self._placed(size)):
            return None
        return self._mark_at(size) if size else Mark()

    def _wrote(self, number: int, data: bytes) -> bool:
        stored = self.bucket.create(key_of(number), data)
        if stored.data == data and (slot := decoded(Held(data, stored.etag))):
            self._remember(slot.mark)
            if len(data) * BLOCK <= _LARGEST_PACK:
                self._written[number % BLOCK] = slot
        return stored.data == data

    def _mark_at(self, size: int) -> Mark | None:
        return next((mark for mark in self._seen.marks if mark.size == size), None)

    def _remember(self, mark: Mark) -> None:
        self._seen.marks = [*(old for old in self._seen.marks[-2:] if old.size < mark.size), mark]


class _OldVersions:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def commits(self, after: int) -> Iterator[Commit]:
        return Remains(self._bucket).commits(after)

    def read_artifact(self, address: str) -> bytes:
        key = f"artifacts/{address}"
        old = (v.id for v in self._bucket.versions(key) if v.is_object and not v.is_latest)
        found = (self._bucket.get(key, version) for version in old)
        intact = (stored.data for stored in found if stored and digest(stored.data) == address)
        return checked_artifact(address, next(intact, None))

    def artifact_addresses(self) -> Iterator[str]:
        old = {
            v.key for v in self._bucket.versions("artifacts/") if v.is_object and not v.is_latest
        }
        return filter(_is_address, (key.removeprefix("artifacts/") for key in old))


def _find_landmark(listed: dict[int, list[Version]], number: int) -> _Landmark | None:
    for version in listed.get(number, []):
        if version.is_latest and version.modified:
            return _Landmark(number, version.modified, version.id or "null")
    return None


def _ending_at(size: int, placed: Iterator[tuple[int, Commit]]) -> Commit | None:
    with suppress(Untrusted):
        for start, commit in islice(placed, 1):
            return commit if start + len(commit.bodies) == size else None
    return None


def _ending(remains: Remains) -> Ending:
    if not (remains.last and (slots := remains.written(remains.last))):
        return Ending(0, 0, b"")
    return Ending(slots[0].mark.size, slots[0].mark.size, slots[0].commits[-1].note)


def _is_address(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", name))
