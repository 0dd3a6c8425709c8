"""Reading a bucket's commits as of one listing, from packs where those are valid."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import md5
from itertools import islice
from typing import TypeVar

from heldout import progress
from heldout.ledger.chain import Commit, make_damaged_event_error
from heldout.ledger.encoding import digest
from heldout.stores.bucket import MAX_PARALLEL_S3_REQUESTS, S3BucketClient, S3Object
from heldout.stores.slots import (
    COMMIT_OBJECTS_PER_BLOCK,
    S3CommitObject,
    are_commit_objects_hash_chained,
    compute_commit_block_number,
    decode_s3_commit_object,
    describe_s3_object_tampering,
    format_commit_object_s3_key,
    format_commit_pack_s3_key,
    group_versions_by_object_number,
)

MapResultTypeVar = TypeVar("MapResultTypeVar")

_RECOVERY_MARKER_NAME_PATTERN = re.compile(r"(\d{12})-(\d{12})-([0-9a-f]{64})")
_MAX_PARALLEL_PACK_DOWNLOADS = 8


class BucketCommitReader:
    """A reader of one listing of a bucket. `every_object` checks packs against the originals."""

    def __init__(self, bucket: S3BucketClient, *, every_object: bool = False) -> None:
        self._bucket, self._every_object = bucket, every_object
        # In this order: a pack is written after its slots, and a recovery's permit before its own.
        self.packs = {int(n) for n in bucket.list_s3_object_keys("packs/") if re.fullmatch(r"\d{10}", n)}
        packed = (max(self.packs, default=-1) + 1) * COMMIT_OBJECTS_PER_BLOCK
        start = format_commit_object_s3_key(packed - 1) if packed and not every_object else ""
        self.listed = group_versions_by_object_number(bucket.list_s3_object_versions("commits/", start))
        if start and not self.listed:
            self.listed = group_versions_by_object_number(bucket.list_s3_object_versions("commits/"))
        self.last = max(self.listed, default=0)
        if packed > self.last:
            # A pack outlives the slots that were deleted from under it, and tells of them.
            claimed = self._read_s3_commit_pack(compute_commit_block_number(packed))
            self.last = max([self.last, *(slot.mark.number for slot in claimed)])
        self._voided_ranges = [
            void
            for name in bucket.list_s3_object_keys("recoveries/")
            if (void := self._read_range_voided_by_recovery(name))
        ]
        self.tail: S3CommitObject | None = None
        """The last commit object in the bucket, once reading has reached it."""

    def read_commits(self, after: int) -> Iterator[Commit]:
        """Yield the commits that end after a position. The first may begin before it."""
        return (commit for _, commit in self.read_commits_with_positions(after))

    def read_commits_with_positions(self, after: int) -> Iterator[tuple[int, Commit]]:
        """Yield each commit that ends after a position, with the position that it follows."""
        position, fault, slot = after, None, None
        for number, found in self.read_s3_commit_objects(self._find_object_number_for_position(after + 1)):
            if isinstance(found, str):
                # Damage before `after` is passed over, which the next intact slot will show.
                fault = fault or f"{format_commit_object_s3_key(number)} {found}"
                continue
            slot = found
            if slot.after > position or (slot.after < position and position > after):
                fault = fault or f"{format_commit_object_s3_key(number)} does not follow the commit before it"
                break
            fault, start = None, slot.after
            for commit in slot.commits:
                if start + len(commit.bodies) > after:
                    yield start, commit
                start += len(commit.bodies)
            position = max(position, start)
        if fault:
            raise make_damaged_event_error("missing_event", position + 1, fault)
        self.tail = slot

    def read_s3_commit_objects(self, first: int = 1) -> Iterator[tuple[int, S3CommitObject | str]]:
        """Yield the number of each live commit object, with its content or else its fault."""
        blocks, missing = self._list_unvoided_numbers_by_block(first), 0
        while window := list(islice(blocks, _MAX_PARALLEL_PACK_DOWNLOADS)):
            for numbers, packed in zip(window, map_in_threads(self._read_verified_commit_pack, window), strict=True):
                progress.report("Verifying events", numbers[0], self.last)
                wanted = [number for number in numbers if number >= first]
                loose = [number for number in wanted if number not in packed]
                found = dict(zip(loose, map_in_threads(self.read_s3_commit_object, loose), strict=True))
                for number in wanted:
                    yield number, (slot := packed.get(number) or found[number])
                    missing = missing + 1 if isinstance(slot, str) else 0
                # One stray object with a huge number must not cost a request for each before it.
                if missing > COMMIT_OBJECTS_PER_BLOCK:
                    return

    def read_first_s3_commit_object(self) -> S3CommitObject | str | None:
        numbers = next(self._list_unvoided_numbers_by_block(1), None)
        return self.read_s3_commit_object(numbers[0]) if numbers else None

    def read_s3_commit_object(self, number: int) -> S3CommitObject | str:
        return describe_s3_object_tampering(self.listed.get(number, ())) or fetch_s3_commit_object(self._bucket, number)

    def list_unvoided_object_numbers(self, block: int) -> list[int]:
        numbers = range(
            block * COMMIT_OBJECTS_PER_BLOCK + 1, min((block + 1) * COMMIT_OBJECTS_PER_BLOCK, self.last) + 1
        )
        return [n for n in numbers if not any(n in void for void in self._voided_ranges)]

    def _list_unvoided_numbers_by_block(self, first: int) -> Iterator[list[int]]:
        while first <= self.last:
            if void := next((void for void in self._voided_ranges if first in void), None):
                first = void.stop
            else:
                yield self.list_unvoided_object_numbers(compute_commit_block_number(first))
                first = (compute_commit_block_number(first) + 1) * COMMIT_OBJECTS_PER_BLOCK + 1

    def _find_object_number_for_position(self, position: int) -> int:
        """Return the number of the commit object that holds a position, or of an earlier one."""

        def find_start_position(number: int) -> int:
            while void := next((void for void in self._voided_ranges if number in void), None):
                number = void.stop
            slot = self.read_s3_commit_object(number)
            return position if isinstance(slot, str) else slot.after

        if position == 1:
            return 1
        return max(1, bisect_right(range(1, self.last + 1), position - 1, key=find_start_position))

    def _read_verified_commit_pack(self, numbers: list[int]) -> dict[int, S3CommitObject]:
        """Return a pack's commit objects, if their digests chain up to an object that exists."""
        slots = [
            slot
            for slot in self._read_s3_commit_pack(compute_commit_block_number(numbers[0]))
            if slot.mark.number in numbers
        ]
        if [slot.mark.number for slot in slots] != numbers or not are_commit_objects_hash_chained(None, slots):
            return {}
        last = self.read_s3_commit_object(numbers[-1])
        if isinstance(last, str) or last.data != slots[-1].data:
            return {}
        packed = {slot.mark.number: slot for slot in slots if self._matches_bucket_listing(slot)}
        return packed | {numbers[-1]: last}

    def _matches_bucket_listing(self, slot: S3CommitObject) -> bool:
        versions = self.listed.get(slot.mark.number, [])
        if describe_s3_object_tampering(versions):
            return False
        if not self._every_object:
            return True
        # An ETag is the MD5, except under some kinds of encryption. Then the object is read.
        etag = f'"{md5(slot.data, usedforsecurity=False).hexdigest()}"'
        return any(version.etag == etag for version in versions)

    def _read_s3_commit_pack(self, block: int) -> list[S3CommitObject]:
        pack = self._bucket.get_s3_object(format_commit_pack_s3_key(block)) if block in self.packs else None
        slots = (decode_s3_commit_object(S3Object(line, "")) for line in pack.data.splitlines(True)) if pack else ()
        return [slot for slot in slots if slot and compute_commit_block_number(slot.mark.number) == block]

    def _read_range_voided_by_recovery(self, permit: str) -> range | None:
        """Return the object numbers that a recovery voided, if the recovery's own commit exists."""
        match = _RECOVERY_MARKER_NAME_PATTERN.fullmatch(permit)
        if not match or int(match[2]) > self.last:
            return None
        stored = self._bucket.get_s3_object(format_commit_object_s3_key(int(match[2])))
        is_written = stored and digest(stored.data) == match[3]
        return range(int(match[1]), int(match[2])) if is_written else None


class BucketRecoveryReader(BucketCommitReader):
    """A reader for recovery that finds each commit as first written, in old versions or packs."""

    def __init__(self, bucket: S3BucketClient) -> None:
        super().__init__(bucket, every_object=True)

    def read_s3_commit_object(self, number: int) -> S3CommitObject | str:
        return next(reversed(self.read_commit_object_versions(number)), "is missing")

    def read_commit_object_versions(self, number: int) -> list[S3CommitObject]:
        """Return every readable version of a commit object, newest first."""
        versions = [
            v.id if v.id != "null" or not v.is_latest else None for v in self.listed.get(number, ()) if v.is_object
        ]
        found = (fetch_s3_commit_object(self._bucket, number, version) for version in versions)
        return [slot for slot in found if not isinstance(slot, str)] or [
            slot
            for slot in self._read_s3_commit_pack(compute_commit_block_number(number))
            if slot.mark.number == number
        ]


def format_recovery_marker_s3_key(void: range, data: bytes) -> str:
    return f"recoveries/{void.start:012d}-{void.stop:012d}-{digest(data)}"


def fetch_s3_commit_object(bucket: S3BucketClient, number: int, version: str | None = None) -> S3CommitObject | str:
    stored = bucket.get_s3_object(format_commit_object_s3_key(number), version)
    if not stored:
        return "is missing"
    slot = decode_s3_commit_object(stored)
    return slot if slot and slot.mark.number == number else "is damaged"


def map_in_threads(function: Callable[..., MapResultTypeVar], items: Sequence[object]) -> list[MapResultTypeVar]:
    if len(items) < 3:
        return [*map(function, items)]
    with ThreadPoolExecutor(MAX_PARALLEL_S3_REQUESTS) as pool:
        return list(pool.map(function, items))
