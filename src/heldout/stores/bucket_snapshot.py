"""Reading a bucket's commits as of one listing, from packs where those are valid."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import md5
from itertools import islice
from typing import TypeVar

from heldout import progress
from heldout.ledger.chain import Commit, damaged
from heldout.ledger.encoding import digest
from heldout.stores.bucket import THREADS, Bucket, Held
from heldout.stores.slots import (
    BLOCK,
    Slot,
    are_linked,
    block_of,
    by_number,
    decoded,
    disturbance,
    key_of,
    pack_key,
)

MapResult = TypeVar("MapResult")

_PERMIT = re.compile(r"(\d{12})-(\d{12})-([0-9a-f]{64})")
_PACKS_AT_ONCE = 8


class Shelf:
    """A reader of one listing of a bucket. `every_object` checks packs against the originals."""

    def __init__(self, bucket: Bucket, *, every_object: bool = False) -> None:
        self._bucket, self._every_object = bucket, every_object
        # In this order: a pack is written after its slots, and a recovery's permit before its own.
        self.packs = {int(n) for n in bucket.keys("packs/") if re.fullmatch(r"\d{10}", n)}
        packed = (max(self.packs, default=-1) + 1) * BLOCK
        start = key_of(packed - 1) if packed and not every_object else ""
        self.listed = by_number(bucket.versions("commits/", start))
        if start and not self.listed:
            self.listed = by_number(bucket.versions("commits/"))
        self.last = max(self.listed, default=0)
        if packed > self.last:
            # A pack outlives the slots that were deleted from under it, and tells of them.
            claimed = self._unpacked(block_of(packed))
            self.last = max([self.last, *(slot.mark.number for slot in claimed)])
        self._voided_ranges = [
            void for name in bucket.keys("recoveries/") if (void := self._voided(name))
        ]
        self.tail: Slot | None = None
        """The last commit object in the bucket, once reading has reached it."""

    def commits(self, after: int) -> Iterator[Commit]:
        """Yield the commits that end after a position. The first may begin before it."""
        return (commit for _, commit in self.placed(after))

    def placed(self, after: int) -> Iterator[tuple[int, Commit]]:
        """Yield each commit that ends after a position, with the position that it follows."""
        position, fault, slot = after, None, None
        for number, found in self.read_slots(self._holding(after + 1)):
            if isinstance(found, str):
                # Damage before `after` is passed over, which the next intact slot will show.
                fault = fault or f"{key_of(number)} {found}"
                continue
            slot = found
            if slot.after > position or (slot.after < position and position > after):
                fault = fault or f"{key_of(number)} does not follow the commit before it"
                break
            fault, start = None, slot.after
            for commit in slot.commits:
                if start + len(commit.bodies) > after:
                    yield start, commit
                start += len(commit.bodies)
            position = max(position, start)
        if fault:
            raise damaged("missing_event", position + 1, fault)
        self.tail = slot

    def read_slots(self, first: int = 1) -> Iterator[tuple[int, Slot | str]]:
        """Yield the number of each live commit object, with its content or else its fault."""
        blocks, missing = self._blocks(first), 0
        while window := list(islice(blocks, _PACKS_AT_ONCE)):
            for numbers, packed in zip(window, in_parallel(self._packed, window), strict=True):
                progress.report("Verifying events", numbers[0], self.last)
                wanted = [number for number in numbers if number >= first]
                loose = [number for number in wanted if number not in packed]
                found = dict(zip(loose, in_parallel(self.slot, loose), strict=True))
                for number in wanted:
                    yield number, (slot := packed.get(number) or found[number])
                    missing = missing + 1 if isinstance(slot, str) else 0
                # One stray object with a huge number must not cost a request for each before it.
                if missing > BLOCK:
                    return

    def first_slot(self) -> Slot | str | None:
        numbers = next(self._blocks(1), None)
        return self.slot(numbers[0]) if numbers else None

    def slot(self, number: int) -> Slot | str:
        return disturbance(self.listed.get(number, ())) or fetched(self._bucket, number)

    def live(self, block: int) -> list[int]:
        numbers = range(block * BLOCK + 1, min((block + 1) * BLOCK, self.last) + 1)
        return [n for n in numbers if not any(n in void for void in self._voided_ranges)]

    def _blocks(self, first: int) -> Iterator[list[int]]:
        while first <= self.last:
            if void := next((void for void in self._voided_ranges if first in void), None):
                first = void.stop
            else:
                yield self.live(block_of(first))
                first = (block_of(first) + 1) * BLOCK + 1

    def _holding(self, position: int) -> int:
        """Return the number of the commit object that holds a position, or of an earlier one."""

        def find_start_position(number: int) -> int:
            while void := next((void for void in self._voided_ranges if number in void), None):
                number = void.stop
            slot = self.slot(number)
            return position if isinstance(slot, str) else slot.after

        if position == 1:
            return 1
        return max(1, bisect_right(range(1, self.last + 1), position - 1, key=find_start_position))

    def _packed(self, numbers: list[int]) -> dict[int, Slot]:
        """Return a pack's commit objects, if their digests chain up to an object that exists."""
        slots = [
            slot for slot in self._unpacked(block_of(numbers[0])) if slot.mark.number in numbers
        ]
        if [slot.mark.number for slot in slots] != numbers or not are_linked(None, slots):
            return {}
        last = self.slot(numbers[-1])
        if isinstance(last, str) or last.data != slots[-1].data:
            return {}
        packed = {slot.mark.number: slot for slot in slots if self._stands_for_object(slot)}
        return packed | {numbers[-1]: last}

    def _stands_for_object(self, slot: Slot) -> bool:
        versions = self.listed.get(slot.mark.number, [])
        if disturbance(versions):
            return False
        if not self._every_object:
            return True
        # An ETag is the MD5, except under some kinds of encryption. Then the object is read.
        etag = f'"{md5(slot.data, usedforsecurity=False).hexdigest()}"'
        return any(version.etag == etag for version in versions)

    def _unpacked(self, block: int) -> list[Slot]:
        pack = self._bucket.get(pack_key(block)) if block in self.packs else None
        slots = (decoded(Held(line, "")) for line in pack.data.splitlines(True)) if pack else ()
        return [slot for slot in slots if slot and block_of(slot.mark.number) == block]

    def _voided(self, permit: str) -> range | None:
        """Return the object numbers that a recovery voided, if the recovery's own commit exists."""
        match = _PERMIT.fullmatch(permit)
        if not match or int(match[2]) > self.last:
            return None
        stored = self._bucket.get(key_of(int(match[2])))
        is_written = stored and digest(stored.data) == match[3]
        return range(int(match[1]), int(match[2])) if is_written else None


class Remains(Shelf):
    """A reader for recovery that finds each commit as first written, in old versions or packs."""

    def __init__(self, bucket: Bucket) -> None:
        super().__init__(bucket, every_object=True)

    def slot(self, number: int) -> Slot | str:
        return next(reversed(self.written(number)), "is missing")

    def written(self, number: int) -> list[Slot]:
        """Return every readable version of a commit object, newest first."""
        versions = [
            v.id if v.id != "null" or not v.is_latest else None
            for v in self.listed.get(number, ())
            if v.is_object
        ]
        found = (fetched(self._bucket, number, version) for version in versions)
        return [slot for slot in found if not isinstance(slot, str)] or [
            slot for slot in self._unpacked(block_of(number)) if slot.mark.number == number
        ]


def permit_key(void: range, data: bytes) -> str:
    return f"recoveries/{void.start:012d}-{void.stop:012d}-{digest(data)}"


def fetched(bucket: Bucket, number: int, version: str | None = None) -> Slot | str:
    stored = bucket.get(key_of(number), version)
    if not stored:
        return "is missing"
    slot = decoded(stored)
    return slot if slot and slot.mark.number == number else "is damaged"


def in_parallel(function: Callable[..., MapResult], items: Sequence[object]) -> list[MapResult]:
    if len(items) < 3:
        return [*map(function, items)]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))
