"""Reading a bucket's commits as of one listing, from packs where those are valid."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import md5
from itertools import islice
from typing import TypeVar

from heldout import progress
from heldout.ledger.chain import Commit, damage_error
from heldout.ledger.encoding import digest
from heldout.stores.bucket import MAX_PARALLEL_REQUESTS, Bucket, S3Object
from heldout.stores.slots import (
    SLOTS_PER_BLOCK,
    Slot,
    are_slots_chained,
    decode_slot,
    describe_tampering,
    find_block,
    format_pack_key,
    format_slot_key,
    group_by_slot_number,
)

MapResult = TypeVar("MapResult")

_RECOVERY_PERMIT_PATTERN = re.compile(r"(\d{12})-(\d{12})-([0-9a-f]{64})")
_MAX_PARALLEL_PACKS = 8


class BucketSnapshot:
    """A reader of one listing of a bucket. `every_object` checks packs against the originals."""

    def __init__(self, bucket: Bucket, *, every_object: bool = False) -> None:
        self._bucket, self._every_object = bucket, every_object
        # In this order: a pack is written after its slots, and a recovery's permit before its own.
        self.packs = {int(n) for n in bucket.list_keys("packs/") if re.fullmatch(r"\d{10}", n)}
        packed = (max(self.packs, default=-1) + 1) * SLOTS_PER_BLOCK
        start = format_slot_key(packed - 1) if packed and not every_object else ""
        self.listed = group_by_slot_number(bucket.list_versions("commits/", start))
        if start and not self.listed:
            self.listed = group_by_slot_number(bucket.list_versions("commits/"))
        self.last = max(self.listed, default=0)
        if packed > self.last:
            # A pack outlives the slots that were deleted from under it, and tells of them.
            claimed = self._read_pack(find_block(packed))
            self.last = max([self.last, *(slot.mark.number for slot in claimed)])
        self._voided_ranges = [
            void
            for name in bucket.list_keys("recoveries/")
            if (void := self._read_voided_range(name))
        ]
        self.tail: Slot | None = None
        """The last commit object in the bucket, once reading has reached it."""

    def read_commits(self, after: int) -> Iterator[Commit]:
        """Yield the commits that end after a position. The first may begin before it."""
        return (commit for _, commit in self.read_with_positions(after))

    def read_with_positions(self, after: int) -> Iterator[tuple[int, Commit]]:
        """Yield each commit that ends after a position, with the position that it follows."""
        position, fault, slot = after, None, None
        for number, found in self.read_slots(self._find_slot_number(after + 1)):
            if isinstance(found, str):
                # Damage before `after` is passed over, which the next intact slot will show.
                fault = fault or f"{format_slot_key(number)} {found}"
                continue
            slot = found
            if slot.after > position or (slot.after < position and position > after):
                fault = fault or f"{format_slot_key(number)} does not follow the commit before it"
                break
            fault, start = None, slot.after
            for commit in slot.commits:
                if start + len(commit.bodies) > after:
                    yield start, commit
                start += len(commit.bodies)
            position = max(position, start)
        if fault:
            raise damage_error("missing_event", position + 1, fault)
        self.tail = slot

    def read_slots(self, first: int = 1) -> Iterator[tuple[int, Slot | str]]:
        """Yield the number of each live commit object, with its content or else its fault."""
        blocks, missing = self._list_live_blocks(first), 0
        while window := list(islice(blocks, _MAX_PARALLEL_PACKS)):
            for numbers, packed in zip(
                window, map_in_threads(self._read_verified_pack, window), strict=True
            ):
                progress.report("Verifying events", numbers[0], self.last)
                wanted = [number for number in numbers if number >= first]
                loose = [number for number in wanted if number not in packed]
                found = dict(zip(loose, map_in_threads(self.read_slot, loose), strict=True))
                for number in wanted:
                    yield number, (slot := packed.get(number) or found[number])
                    missing = missing + 1 if isinstance(slot, str) else 0
                # One stray object with a huge number must not cost a request for each before it.
                if missing > SLOTS_PER_BLOCK:
                    return

    def read_first_slot(self) -> Slot | str | None:
        numbers = next(self._list_live_blocks(1), None)
        return self.read_slot(numbers[0]) if numbers else None

    def read_slot(self, number: int) -> Slot | str:
        return describe_tampering(self.listed.get(number, ())) or fetch_slot(self._bucket, number)

    def list_live_slots(self, block: int) -> list[int]:
        numbers = range(
            block * SLOTS_PER_BLOCK + 1, min((block + 1) * SLOTS_PER_BLOCK, self.last) + 1
        )
        return [n for n in numbers if not any(n in void for void in self._voided_ranges)]

    def _list_live_blocks(self, first: int) -> Iterator[list[int]]:
        while first <= self.last:
            if void := next((void for void in self._voided_ranges if first in void), None):
                first = void.stop
            else:
                yield self.list_live_slots(find_block(first))
                first = (find_block(first) + 1) * SLOTS_PER_BLOCK + 1

    def _find_slot_number(self, position: int) -> int:
        """Return the number of the commit object that holds a position, or of an earlier one."""

        def find_start_position(number: int) -> int:
            while void := next((void for void in self._voided_ranges if number in void), None):
                number = void.stop
            slot = self.read_slot(number)
            return position if isinstance(slot, str) else slot.after

        if position == 1:
            return 1
        return max(1, bisect_right(range(1, self.last + 1), position - 1, key=find_start_position))

    def _read_verified_pack(self, numbers: list[int]) -> dict[int, Slot]:
        """Return a pack's commit objects, if their digests chain up to an object that exists."""
        slots = [
            slot for slot in self._read_pack(find_block(numbers[0])) if slot.mark.number in numbers
        ]
        if [slot.mark.number for slot in slots] != numbers or not are_slots_chained(None, slots):
            return {}
        last = self.read_slot(numbers[-1])
        if isinstance(last, str) or last.data != slots[-1].data:
            return {}
        packed = {slot.mark.number: slot for slot in slots if self._matches_listed_object(slot)}
        return packed | {numbers[-1]: last}

    def _matches_listed_object(self, slot: Slot) -> bool:
        versions = self.listed.get(slot.mark.number, [])
        if describe_tampering(versions):
            return False
        if not self._every_object:
            return True
        # An ETag is the MD5, except under some kinds of encryption. Then the object is read.
        etag = f'"{md5(slot.data, usedforsecurity=False).hexdigest()}"'
        return any(version.etag == etag for version in versions)

    def _read_pack(self, block: int) -> list[Slot]:
        pack = self._bucket.get_object(format_pack_key(block)) if block in self.packs else None
        slots = (
            (decode_slot(S3Object(line, "")) for line in pack.data.splitlines(True)) if pack else ()
        )
        return [slot for slot in slots if slot and find_block(slot.mark.number) == block]

    def _read_voided_range(self, permit: str) -> range | None:
        """Return the object numbers that a recovery voided, if the recovery's own commit exists."""
        match = _RECOVERY_PERMIT_PATTERN.fullmatch(permit)
        if not match or int(match[2]) > self.last:
            return None
        stored = self._bucket.get_object(format_slot_key(int(match[2])))
        is_written = stored and digest(stored.data) == match[3]
        return range(int(match[1]), int(match[2])) if is_written else None


class RecoverySnapshot(BucketSnapshot):
    """A reader for recovery that finds each commit as first written, in old versions or packs."""

    def __init__(self, bucket: Bucket) -> None:
        super().__init__(bucket, every_object=True)

    def read_slot(self, number: int) -> Slot | str:
        return next(reversed(self.read_slot_versions(number)), "is missing")

    def read_slot_versions(self, number: int) -> list[Slot]:
        """Return every readable version of a commit object, newest first."""
        versions = [
            v.id if v.id != "null" or not v.is_latest else None
            for v in self.listed.get(number, ())
            if v.is_object
        ]
        found = (fetch_slot(self._bucket, number, version) for version in versions)
        return [slot for slot in found if not isinstance(slot, str)] or [
            slot for slot in self._read_pack(find_block(number)) if slot.mark.number == number
        ]


def format_permit_key(void: range, data: bytes) -> str:
    return f"recoveries/{void.start:012d}-{void.stop:012d}-{digest(data)}"


def fetch_slot(bucket: Bucket, number: int, version: str | None = None) -> Slot | str:
    stored = bucket.get_object(format_slot_key(number), version)
    if not stored:
        return "is missing"
    slot = decode_slot(stored)
    return slot if slot and slot.mark.number == number else "is damaged"


def map_in_threads(function: Callable[..., MapResult], items: Sequence[object]) -> list[MapResult]:
    if len(items) < 3:
        return [*map(function, items)]
    with ThreadPoolExecutor(MAX_PARALLEL_REQUESTS) as pool:
        return list(pool.map(function, items))
