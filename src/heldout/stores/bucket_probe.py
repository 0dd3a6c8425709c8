"""Checks that an S3 server has the guarantees that commits need, run on scratch keys."""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Barrier, BrokenBarrierError
from typing import Any, Literal

from boto3 import Session

from heldout import progress
from heldout.errors import HeldoutError
from heldout.ledger.chain import Commit
from heldout.ledger.store import Rows, Store
from heldout.stores.bucket import Bucket, Denial, Doubt, Throttled
from heldout.stores.retry import Backoff, silence_seconds
from heldout.stores.s3 import BucketStore

Found = tuple[Literal["passed", "failed", "untested"], str]

WRITERS, ROUNDS = 12, 10
_TRIES = 3
# R2 takes one write to a key a second: https://developers.cloudflare.com/r2/platform/limits/
_SECONDS_BETWEEN_WRITES = 1
_KEPT = "home", "commits/", "artifacts/", "recoveries/"
_OFFLINE = "GLACIER", "DEEP_ARCHIVE"


def checks_of(store: Store) -> dict[str, Found]:
    """Run every check on a bucket and return the outcomes. A check that raises has failed."""
    assert isinstance(store, BucketStore)
    folder = f"probes/{secrets.token_hex(8)}/"
    url = f"{store.bucket.url}/{folder}"
    with closing((scratch := Bucket(url, store.session)).client):
        # A wrong address, or credentials that may not write, say nothing about the server.
        # The read comes first, since its reply can show that this service must get no write.
        scratch.get("first")
        scratch.create("first", b"first")
        checks: dict[str, Callable[[], Found]] = {
            "conditional-create": lambda: _conditional_create(scratch),
            "conditional-update": lambda: _conditional_update(scratch),
            "race": lambda: _race(scratch),
            "read-after-write": lambda: _read_after_write(scratch),
            "list-after-write": lambda: _list_after_write(scratch),
            "fresh-client": lambda: _fresh_client(f"{url}ledger", store.session),
            "versions": lambda: _versions(scratch),
            "lifecycle": lambda: _lifecycle(scratch, scratch.prefix.removesuffix(folder)),
        }
        found: dict[str, Found] = {}
        for name, check in checks.items():
            progress.report("Probing the bucket", len(found), len(checks))
            try:
                found[name] = check()
            except HeldoutError as error:
                found[name] = "failed", f"it could not be carried out: {error.message.rstrip('.')}"
    return found


def _is_accepted(bucket: Bucket, key: str, data: bytes, **condition: str) -> bool:
    try:
        bucket.put(key, data, **condition)
    except Denial as denial:
        if denial.status not in (409, 412):
            raise
        return False
    return True


def _is_accepted_in_turn(bucket: Bucket, key: str, data: bytes, **condition: str) -> bool:
    """Return whether a conditional write is accepted, retrying while the server throttles it."""
    backoff = Backoff()
    while True:
        try:
            return _is_accepted(bucket, key, data, **condition)
        except Throttled:
            if not backoff.again():
                raise
            time.sleep(_SECONDS_BETWEEN_WRITES)


def _holds(bucket: Bucket, key: str, data: bytes) -> bool:
    stored = bucket.get(key)
    return stored is not None and stored.data == data


def _conditional_create(bucket: Bucket) -> Found:
    backoff = Backoff()
    while True:
        # Only the server's own refusal counts. A write that never arrived changes nothing either.
        try:
            is_accepted = _is_accepted_in_turn(bucket, "first", b"second", IfNoneMatch="*")
            break
        except Doubt:
            if not backoff.again():
                raise
    if is_accepted or not _holds(bucket, "first", b"first"):
        return "failed", "the server ignores If-None-Match, so one commit can replace another"
    return "passed", "a second create of one key was refused"


def _conditional_update(bucket: Bucket) -> Found:
    # A server may close its connection after a 412, and so lose the next request.
    for _ in range(_TRIES):
        etag = bucket.create("updated", b"first").etag
        try:
            if _is_accepted_in_turn(bucket, "updated", b"stale", IfMatch=f'"{"0" * 32}"'):
                return "failed", "the server ignores If-Match"
            if not _is_accepted_in_turn(bucket, "updated", b"second", IfMatch=etag):
                return "failed", "an update with the right If-Match was refused"
        except Doubt:
            continue
        except Denial:
            break
        return "passed", "an update went through with the current ETag only"
    return "untested", "these credentials, or this server, allow no update"


def _race(bucket: Bucket) -> Found:
    start = Barrier(WRITERS, timeout=silence_seconds())

    def wait_for_all_writers(**_: object) -> None:
        with suppress(BrokenBarrierError):
            start.wait()

    def write(key: str, data: bytes) -> Literal["won", "lost", "throttled", "unknown"]:
        try:
            return "won" if _is_accepted(bucket, key, data, IfNoneMatch="*") else "lost"
        except Throttled:
            return "throttled"
        except Doubt:
            return "unknown"

    # Held back until all are signed, so that they reach the server together.
    bucket.client.meta.events.register("before-send.s3.PutObject", wait_for_all_writers)
    decided = 0
    try:
        with ThreadPoolExecutor(WRITERS) as pool:
            for key in (f"race/{number}" for number in range(ROUNDS)):
                bodies = [secrets.token_bytes(1 << 16) for _ in range(WRITERS)]
                answers = list(pool.map(write, [key] * WRITERS, bodies))
                won = [
                    body for body, answer in zip(bodies, answers, strict=True) if answer == "won"
                ]
                if len(won) > 1:
                    return "failed", f"{len(won)} of {WRITERS} racing writers all created one key"
                if won and not _holds(bucket, key, won[0]):
                    return "failed", "a writer that lost a race replaced what the winner wrote"
                unjudged = answers.count("unknown")
                if "throttled" in answers:
                    # A limit on one key decides a race. A limit on all writes only prevents it.
                    separate_keys = [f"{key}-{writer}" for writer in range(WRITERS)]
                    if "throttled" in list(pool.map(write, separate_keys, [b""] * WRITERS)):
                        unjudged += answers.count("throttled")
                decided += bool(won) and unjudged < WRITERS / 2
    finally:
        bucket.client.meta.events.unregister("before-send.s3.PutObject", wait_for_all_writers)
    if decided < ROUNDS / 2:
        return "untested", f"only {decided} of {ROUNDS} races got answers enough to judge"
    return "passed", f"{decided} races of {WRITERS} writers had one winner each"


def _read_after_write(bucket: Bucket) -> Found:
    for key in (f"read/{number}" for number in range(10)):
        # Asked for first, since a cache may go on saying that it is absent.
        if bucket.get(key) or not _holds(bucket, key, bucket.create(key, key.encode()).data):
            return "failed", "an object was not there to read once it had been written"
    return "passed", "10 objects were read back at once"


def _list_after_write(bucket: Bucket) -> Found:
    keys = [f"list/{number // 3}/{number}" for number in range(10)]
    for index, key in enumerate(keys):
        bucket.create(key, key.encode())
        listed = bucket.versions("list/", keys[index - 1] if index else "")
        if [version.key for version in listed] != [key]:
            return "failed", "a listing did not show exactly what had just been written"
    return "passed", "10 objects were listed at once"


def _fresh_client(url: str, session: Session | None) -> Found:
    bodies = [b'{"n":%d}' % number for number in range(3)]
    with closing(BucketStore(url, session)) as writer:
        for after, body in enumerate(bodies):
            writer.append(after, [Rows(Commit([body], b"probe"), ())])
    with closing(BucketStore(url, session)) as reader:
        if [commit.bodies[0] for commit in reader.commits(0)] != bodies:
            return "failed", "a new client did not find the commits that another had made"
    return "passed", "a new client found every commit from the bucket alone"


def _versions(bucket: Bucket) -> Found:
    if not bucket.versioning.is_on:
        why = "a last commit that is deleted is missed only by clients that saw it"
        return "untested", f"the bucket keeps no versions, so {why}"
    bucket.create("versioned", b"first")
    try:
        bucket.call("delete_object", "versioned")
        expected, found = [False, True], "a deleted object's version and delete marker are listed"
    except Denial:
        expected, found = [True], "versions are listed, and these credentials cannot delete"
    listed = list(bucket.versions("versioned"))
    if sorted(v.is_object for v in listed) != expected or not all(v.id for v in listed):
        return "failed", "the bucket keeps versions, but does not list them and its delete markers"
    return "passed", found


def _lifecycle(bucket: Bucket, prefix: str) -> Found:
    try:
        rules = bucket.call("get_bucket_lifecycle_configuration").get("Rules", [])
    except Denial as denial:
        if denial.status == 501:
            return "untested", "the server does not tell of lifecycle rules"
        if denial.status != 404:
            raise
        rules = []
    for rule in rules:
        if harm := _harms(rule, prefix):
            return "failed", f'the lifecycle rule "{rule.get("ID", "")}" would {harm} the ledger'
    return "passed", "no lifecycle rule expires or archives the ledger"


def _harms(rule: dict[str, Any], prefix: str) -> str | None:
    rule_filter = rule.get("Filter", {})
    rule_filter = rule_filter.get("And", rule_filter)
    start = rule_filter.get("Prefix") or rule.get("Prefix") or ""
    touches = any((prefix + k).startswith(start) or start.startswith(prefix + k) for k in _KEPT)
    # Our objects have no tags. A filter by size may match any of them.
    if rule.get("Status") == "Enabled" and touches and not {"Tag", "Tags"} & rule_filter.keys():
        if {"Days", "Date"} & rule.get("Expiration", {}).keys():
            return "expire"
        if any(move.get("StorageClass") in _OFFLINE for move in rule.get("Transitions", ())):
            return "archive"
    return None
