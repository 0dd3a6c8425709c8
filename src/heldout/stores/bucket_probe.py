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
from heldout.ledger.store import IndexedCommit, Store
from heldout.stores.bucket import Bucket, RequestInDoubt, RequestRejected, RequestThrottled
from heldout.stores.retry import Backoff, get_reply_timeout
from heldout.stores.s3 import BucketStore

ProbeOutcome = tuple[Literal["passed", "failed", "untested"], str]

WRITERS, RACE_ROUNDS = 12, 10
_MAX_UPDATE_TRIES = 3
# R2 takes one write to a key a second: https://developers.cloudflare.com/r2/platform/limits/
_SECONDS_BETWEEN_WRITES = 1
_LEDGER_PREFIXES = "home", "commits/", "artifacts/", "recoveries/"
_ARCHIVE_CLASSES = "GLACIER", "DEEP_ARCHIVE"


def probe_bucket(store: Store) -> dict[str, ProbeOutcome]:
    """Run every check on a bucket and return the outcomes. A check that raises has failed."""
    assert isinstance(store, BucketStore)
    folder = f"probes/{secrets.token_hex(8)}/"
    url = f"{store.bucket.url}/{folder}"
    with closing((scratch := Bucket(url, store.session)).client):
        # A wrong address, or credentials that may not write, say nothing about the server.
        # The read comes first, since its reply can show that this service must get no write.
        scratch.get_object("first")
        scratch.put_if_absent("first", b"first")
        checks: dict[str, Callable[[], ProbeOutcome]] = {
            "conditional-create": lambda: _check_conditional_create(scratch),
            "conditional-update": lambda: _check_conditional_update(scratch),
            "race": lambda: _check_racing_writers(scratch),
            "read-after-write": lambda: _check_read_after_write(scratch),
            "list-after-write": lambda: _check_list_after_write(scratch),
            "fresh-client": lambda: _check_fresh_client(f"{url}ledger", store.session),
            "versions": lambda: _check_versioning(scratch),
            "lifecycle": lambda: _check_lifecycle_rules(
                scratch, scratch.prefix.removesuffix(folder)
            ),
        }
        found: dict[str, ProbeOutcome] = {}
        for name, check in checks.items():
            progress.report("Probing the bucket", len(found), len(checks))
            try:
                found[name] = check()
            except HeldoutError as error:
                found[name] = "failed", f"it could not be carried out: {error.message.rstrip('.')}"
    return found


def _try_put(bucket: Bucket, key: str, data: bytes, **condition: str) -> bool:
    try:
        bucket.put_once(key, data, **condition)
    except RequestRejected as denial:
        if denial.status not in (409, 412):
            raise
        return False
    return True


def _try_put_unthrottled(bucket: Bucket, key: str, data: bytes, **condition: str) -> bool:
    """Return whether a conditional write is accepted, retrying while the server throttles it."""
    backoff = Backoff()
    while True:
        try:
            return _try_put(bucket, key, data, **condition)
        except RequestThrottled:
            if not backoff.wait_to_retry():
                raise
            time.sleep(_SECONDS_BETWEEN_WRITES)


def _object_equals(bucket: Bucket, key: str, data: bytes) -> bool:
    stored = bucket.get_object(key)
    return stored is not None and stored.data == data


def _check_conditional_create(bucket: Bucket) -> ProbeOutcome:
    backoff = Backoff()
    while True:
        # Only the server's own refusal counts. A write that never arrived changes nothing either.
        try:
            is_accepted = _try_put_unthrottled(bucket, "first", b"second", IfNoneMatch="*")
            break
        except RequestInDoubt:
            if not backoff.wait_to_retry():
                raise
    if is_accepted or not _object_equals(bucket, "first", b"first"):
        return "failed", "the server ignores If-None-Match, so one commit can replace another"
    return "passed", "a second create of one key was refused"


def _check_conditional_update(bucket: Bucket) -> ProbeOutcome:
    # A server may close its connection after a 412, and so lose the next request.
    for _ in range(_MAX_UPDATE_TRIES):
        etag = bucket.put_if_absent("updated", b"first").etag
        try:
            if _try_put_unthrottled(bucket, "updated", b"stale", IfMatch=f'"{"0" * 32}"'):
                return "failed", "the server ignores If-Match"
            if not _try_put_unthrottled(bucket, "updated", b"second", IfMatch=etag):
                return "failed", "an update with the right If-Match was refused"
        except RequestInDoubt:
            continue
        except RequestRejected:
            break
        return "passed", "an update went through with the current ETag only"
    return "untested", "these credentials, or this server, allow no update"


def _check_racing_writers(bucket: Bucket) -> ProbeOutcome:
    start = Barrier(WRITERS, timeout=get_reply_timeout())

    def wait_for_all_writers(**_: object) -> None:
        with suppress(BrokenBarrierError):
            start.wait()

    def write(key: str, data: bytes) -> Literal["won", "lost", "throttled", "unknown"]:
        try:
            return "won" if _try_put(bucket, key, data, IfNoneMatch="*") else "lost"
        except RequestThrottled:
            return "throttled"
        except RequestInDoubt:
            return "unknown"

    # Held back until all are signed, so that they reach the server together.
    bucket.client.meta.events.register("before-send.s3.PutObject", wait_for_all_writers)
    decided = 0
    try:
        with ThreadPoolExecutor(WRITERS) as pool:
            for key in (f"race/{number}" for number in range(RACE_ROUNDS)):
                bodies = [secrets.token_bytes(1 << 16) for _ in range(WRITERS)]
                answers = list(pool.map(write, [key] * WRITERS, bodies))
                won = [
                    body for body, answer in zip(bodies, answers, strict=True) if answer == "won"
                ]
                if len(won) > 1:
                    return "failed", f"{len(won)} of {WRITERS} racing writers all created one key"
                if won and not _object_equals(bucket, key, won[0]):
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
    if decided < RACE_ROUNDS / 2:
        return "untested", f"only {decided} of {RACE_ROUNDS} races got answers enough to judge"
    return "passed", f"{decided} races of {WRITERS} writers had one winner each"


def _check_read_after_write(bucket: Bucket) -> ProbeOutcome:
    for key in (f"read/{number}" for number in range(10)):
        # Asked for first, since a cache may go on saying that it is absent.
        if bucket.get_object(key) or not _object_equals(
            bucket, key, bucket.put_if_absent(key, key.encode()).data
        ):
            return "failed", "an object was not there to read once it had been written"
    return "passed", "10 objects were read back at once"


def _check_list_after_write(bucket: Bucket) -> ProbeOutcome:
    keys = [f"list/{number // 3}/{number}" for number in range(10)]
    for index, key in enumerate(keys):
        bucket.put_if_absent(key, key.encode())
        listed = bucket.list_versions("list/", keys[index - 1] if index else "")
        if [version.key for version in listed] != [key]:
            return "failed", "a listing did not show exactly what had just been written"
    return "passed", "10 objects were listed at once"


def _check_fresh_client(url: str, session: Session | None) -> ProbeOutcome:
    bodies = [b'{"n":%d}' % number for number in range(3)]
    with closing(BucketStore(url, session)) as writer:
        for after, body in enumerate(bodies):
            writer.append(after, [IndexedCommit(Commit([body], b"probe"), ())])
    with closing(BucketStore(url, session)) as reader:
        if [commit.bodies[0] for commit in reader.read_commits(0)] != bodies:
            return "failed", "a new client did not find the commits that another had made"
    return "passed", "a new client found every commit from the bucket alone"


def _check_versioning(bucket: Bucket) -> ProbeOutcome:
    if not bucket.versioning.is_on:
        why = "a last commit that is deleted is missed only by clients that saw it"
        return "untested", f"the bucket keeps no versions, so {why}"
    bucket.put_if_absent("versioned", b"first")
    try:
        bucket.call_with_retries("delete_object", "versioned")
        expected, found = [False, True], "a deleted object's version and delete marker are listed"
    except RequestRejected:
        expected, found = [True], "versions are listed, and these credentials cannot delete"
    listed = list(bucket.list_versions("versioned"))
    if sorted(v.is_object for v in listed) != expected or not all(v.id for v in listed):
        return "failed", "the bucket keeps versions, but does not list them and its delete markers"
    return "passed", found


def _check_lifecycle_rules(bucket: Bucket, prefix: str) -> ProbeOutcome:
    try:
        rules = bucket.call_with_retries("get_bucket_lifecycle_configuration").get("Rules", [])
    except RequestRejected as denial:
        if denial.status == 501:
            return "untested", "the server does not tell of lifecycle rules"
        if denial.status != 404:
            raise
        rules = []
    for rule in rules:
        if harm := _find_lifecycle_harm(rule, prefix):
            return "failed", f'the lifecycle rule "{rule.get("ID", "")}" would {harm} the ledger'
    return "passed", "no lifecycle rule expires or archives the ledger"


def _find_lifecycle_harm(rule: dict[str, Any], prefix: str) -> str | None:
    rule_filter = rule.get("Filter", {})
    rule_filter = rule_filter.get("And", rule_filter)
    start = rule_filter.get("Prefix") or rule.get("Prefix") or ""
    touches = any(
        (prefix + k).startswith(start) or start.startswith(prefix + k) for k in _LEDGER_PREFIXES
    )
    # Our objects have no tags. A filter by size may match any of them.
    if rule.get("Status") == "Enabled" and touches and not {"Tag", "Tags"} & rule_filter.keys():
        if {"Days", "Date"} & rule.get("Expiration", {}).keys():
            return "expire"
        if any(
            move.get("StorageClass") in _ARCHIVE_CLASSES for move in rule.get("Transitions", ())
        ):
            return "archive"
    return None
