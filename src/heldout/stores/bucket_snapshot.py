"""One look at a bucket: which slots count, and their commits, from packs where those hold up."""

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

Got = TypeVar("Got")

_PERMIT = re.compile(r"(\d{12})-(\d{12})-([0-9a-f]{64})")
_PACKS_AT_ONCE = 8


class Shelf:
    """With `every_object`, no slot is taken from a pack unless the slot's own object agrees."""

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
        self._void = [void for name in bucket.keys("recoveries/") if (void := self._voided(name))]
        self.tail: Slot | None = None
        """The last slot, once reading has reached it."""

    def commits(self, after: int) -> Iterator[Commit]:
        """Those that end after this position. The first may begin before it."""
        return (commit for _, commit in self.placed(after))

    def placed(self, after: int) -> Iterator[tuple[int, Commit]]:
        """Each commit with the position that it follows."""
        position, fault, slot = after, None, None
        for number, found in self.slots(self._holding(after + 1)):
            if isinstance(found, str):
                # Damage before `after` is passed over, which the next sound slot will show.
                fault = fault or f"{key_of(number)} {found}"
                continue
            slot = found
            if slot.after > position or (slot.after < position and position > after):
                fault = fault or f"{key_of(number)} does not follow from it"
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

    def slots(self, first: int = 1) -> Iterator[tuple[int, Slot | str]]:
        """Each slot that counts, or what is wrong with it."""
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
        return [n for n in numbers if not any(n in void for void in self._void)]

    def _blocks(self, first: int) -> Iterator[list[int]]:
        while first <= self.last:
            if void := next((void for void in self._void if first in void), None):
                first = void.stop
            else:
                yield self.live(block_of(first))
                first = (block_of(first) + 1) * BLOCK + 1

    def _holding(self, position: int) -> int:
        """The number of the slot that holds a position, or of one before it."""

        def start_of(number: int) -> int:
            while void := next((void for void in self._void if number in void), None):
                number = void.stop
            slot = self.slot(number)
            return position if isinstance(slot, str) else slot.after

        if position == 1:
            return 1
        return max(1, bisect_right(range(1, self.last + 1), position - 1, key=start_of))

    def _packed(self, numbers: list[int]) -> dict[int, Slot]:
        """A pack counts if its digests chain up to a slot that is really there."""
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
        held = self._bucket.get(pack_key(block)) if block in self.packs else None
        slots = (decoded(Held(line, "")) for line in held.data.splitlines(True)) if held else ()
        return [slot for slot in slots if slot and block_of(slot.mark.number) == block]

    def _voided(self, permit: str) -> range | None:
        """A permit counts once the very slot that it was written for is there."""
        match = _PERMIT.fullmatch(permit)
        if not match or int(match[2]) > self.last:
            return None
        held = self._bucket.get(key_of(int(match[2])))
        return (
            range(int(match[1]), int(match[2])) if held and digest(held.data) == match[3] else None
        )


class Remains(Shelf):
    """For recovery: each slot as it was first written, from an old version or from a pack."""

    def __init__(self, bucket: Bucket) -> None:
        super().__init__(bucket, every_object=True)

    def slot(self, number: int) -> Slot | str:
        return next(reversed(self.written(number)), "is missing")

    def written(self, number: int) -> list[Slot]:
        """All that can still be read of what a slot has held, the newest first."""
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
    held = bucket.get(key_of(number), version)
    if not held:
        return "is missing"
    slot = decoded(held)
    return slot if slot and slot.mark.number == number else "is damaged"


def in_parallel(get: Callable[..., Got], items: Sequence[object]) -> list[Got]:
    if len(items) < 3:
        return [*map(get, items)]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(get, items))
