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
from heldout.ledger.store import CommitWithEventIndexFields, LedgerStoreBackend
from heldout.stores.bucket import S3BucketClient, S3OutcomeUnknownError, S3RequestRejectedError, S3RequestThrottledError
from heldout.stores.retry import ExponentialRetryBackoff, get_store_reply_timeout_seconds
from heldout.stores.s3 import S3LedgerStore

BucketCheckOutcome = tuple[Literal["passed", "failed", "untested"], str]

WRITERS, RACE_ROUNDS = 12, 10
_MAX_CONDITIONAL_UPDATE_TRIES = 3
# R2 takes one write to a key a second: https://developers.cloudflare.com/r2/platform/limits/
_SECONDS_BETWEEN_WRITES = 1
_LEDGER_S3_KEY_PREFIXES = "home", "commits/", "artifacts/", "recoveries/"
_S3_ARCHIVE_STORAGE_CLASSES = "GLACIER", "DEEP_ARCHIVE"


def probe_bucket_guarantees(store: LedgerStoreBackend) -> dict[str, BucketCheckOutcome]:
    """Run every check on a bucket and return the outcomes. A check that raises has failed."""
    assert isinstance(store, S3LedgerStore)
    folder = f"probes/{secrets.token_hex(8)}/"
    url = f"{store.bucket.url}/{folder}"
    with closing((scratch := S3BucketClient(url, store.session)).client):
        # A wrong address, or credentials that may not write, say nothing about the server.
        # The read comes first, since its reply can show that this service must get no write.
        scratch.get_s3_object("first")
        scratch.put_object_if_absent("first", b"first")
        checks: dict[str, Callable[[], BucketCheckOutcome]] = {
            "conditional-create": lambda: _check_s3_conditional_create(scratch),
            "conditional-update": lambda: _check_s3_conditional_update(scratch),
            "race": lambda: _check_write_race_has_one_winner(scratch),
            "read-after-write": lambda: _check_read_after_write(scratch),
            "list-after-write": lambda: _check_list_after_write(scratch),
            "fresh-client": lambda: _check_new_client_sees_commits(f"{url}ledger", store.session),
            "versions": lambda: _probe_listing_of_object_versions(scratch),
            "lifecycle": lambda: _check_bucket_lifecycle_rules(scratch, scratch.prefix.removesuffix(folder)),
        }
        found: dict[str, BucketCheckOutcome] = {}
        for name, check in checks.items():
            progress.report("Probing the bucket", len(found), len(checks))
            try:
                found[name] = check()
            except HeldoutError as error:
                found[name] = "failed", f"it could not be carried out: {error.message.rstrip('.')}"
    return found


def _try_conditional_put(bucket: S3BucketClient, key: str, data: bytes, **condition: str) -> bool:
    try:
        bucket.put_object_without_retry(key, data, **condition)
    except S3RequestRejectedError as denial:
        if denial.status not in (409, 412):
            raise
        return False
    return True


def _try_put_retrying_if_throttled(bucket: S3BucketClient, key: str, data: bytes, **condition: str) -> bool:
    """Return whether a conditional write is accepted, retrying while the server throttles it."""
    backoff = ExponentialRetryBackoff()
    while True:
        try:
            return _try_conditional_put(bucket, key, data, **condition)
        except S3RequestThrottledError:
            if not backoff.wait_to_retry():
                raise
            time.sleep(_SECONDS_BETWEEN_WRITES)


def _s3_object_has_content(bucket: S3BucketClient, key: str, data: bytes) -> bool:
    stored = bucket.get_s3_object(key)
    return stored is not None and stored.data == data


def _check_s3_conditional_create(bucket: S3BucketClient) -> BucketCheckOutcome:
    backoff = ExponentialRetryBackoff()
    while True:
        # Only the server's own refusal counts. A write that never arrived changes nothing either.
        try:
            is_accepted = _try_put_retrying_if_throttled(bucket, "first", b"second", IfNoneMatch="*")
            break
        except S3OutcomeUnknownError:
            if not backoff.wait_to_retry():
                raise
    if is_accepted or not _s3_object_has_content(bucket, "first", b"first"):
        return "failed", "the server ignores If-None-Match, so one commit can replace another"
    return "passed", "a second create of one key was refused"


def _check_s3_conditional_update(bucket: S3BucketClient) -> BucketCheckOutcome:
    # A server may close its connection after a 412, and so lose the next request.
    for _ in range(_MAX_CONDITIONAL_UPDATE_TRIES):
        etag = bucket.put_object_if_absent("updated", b"first").etag
        try:
            if _try_put_retrying_if_throttled(bucket, "updated", b"stale", IfMatch=f'"{"0" * 32}"'):
                return "failed", "the server ignores If-Match"
            if not _try_put_retrying_if_throttled(bucket, "updated", b"second", IfMatch=etag):
                return "failed", "an update with the right If-Match was refused"
        except S3OutcomeUnknownError:
            continue
        except S3RequestRejectedError:
            break
        return "passed", "an update went through with the current ETag only"
    return "untested", "these credentials, or this server, allow no update"


def _check_write_race_has_one_winner(bucket: S3BucketClient) -> BucketCheckOutcome:
    start = Barrier(WRITERS, timeout=get_store_reply_timeout_seconds())

    def wait_for_all_writers(**_: object) -> None:
        with suppress(BrokenBarrierError):
            start.wait()

    def write(key: str, data: bytes) -> Literal["won", "lost", "throttled", "unknown"]:
        try:
            return "won" if _try_conditional_put(bucket, key, data, IfNoneMatch="*") else "lost"
        except S3RequestThrottledError:
            return "throttled"
        except S3OutcomeUnknownError:
            return "unknown"

    # Held back until all are signed, so that they reach the server together.
    bucket.client.meta.events.register("before-send.s3.PutObject", wait_for_all_writers)
    decided = 0
    try:
        with ThreadPoolExecutor(WRITERS) as pool:
            for key in (f"race/{number}" for number in range(RACE_ROUNDS)):
                bodies = [secrets.token_bytes(1 << 16) for _ in range(WRITERS)]
                answers = list(pool.map(write, [key] * WRITERS, bodies))
                won = [body for body, answer in zip(bodies, answers, strict=True) if answer == "won"]
                if len(won) > 1:
                    return "failed", f"{len(won)} of {WRITERS} racing writers all created one key"
                if won and not _s3_object_has_content(bucket, key, won[0]):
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


def _check_read_after_write(bucket: S3BucketClient) -> BucketCheckOutcome:
    for key in (f"read/{number}" for number in range(10)):
        # Asked for first, since a cache may go on saying that it is absent.
        if bucket.get_s3_object(key) or not _s3_object_has_content(
            bucket, key, bucket.put_object_if_absent(key, key.encode()).data
        ):
            return "failed", "an object was not there to read once it had been written"
    return "passed", "10 objects were read back at once"


def _check_list_after_write(bucket: S3BucketClient) -> BucketCheckOutcome:
    keys = [f"list/{number // 3}/{number}" for number in range(10)]
    for index, key in enumerate(keys):
        bucket.put_object_if_absent(key, key.encode())
        listed = bucket.list_s3_object_versions("list/", keys[index - 1] if index else "")
        if [version.key for version in listed] != [key]:
            return "failed", "a listing did not show exactly what had just been written"
    return "passed", "10 objects were listed at once"


def _check_new_client_sees_commits(url: str, session: Session | None) -> BucketCheckOutcome:
    bodies = [b'{"n":%d}' % number for number in range(3)]
    with closing(S3LedgerStore(url, session)) as writer:
        for after, body in enumerate(bodies):
            writer.try_append_commits(after, [CommitWithEventIndexFields(Commit([body], b"probe"), ())])
    with closing(S3LedgerStore(url, session)) as reader:
        if [commit.bodies[0] for commit in reader.read_commits(0)] != bodies:
            return "failed", "a new client did not find the commits that another had made"
    return "passed", "a new client found every commit from the bucket alone"


def _probe_listing_of_object_versions(bucket: S3BucketClient) -> BucketCheckOutcome:
    if not bucket.versioning.is_bucket_versioning_on:
        why = "a last commit that is deleted is missed only by clients that saw it"
        return "untested", f"the bucket keeps no versions, so {why}"
    bucket.put_object_if_absent("versioned", b"first")
    try:
        bucket.call_s3_with_retries("delete_object", "versioned")
        expected, found = [False, True], "a deleted object's version and delete marker are listed"
    except S3RequestRejectedError:
        expected, found = [True], "versions are listed, and these credentials cannot delete"
    listed = list(bucket.list_s3_object_versions("versioned"))
    if sorted(v.is_object for v in listed) != expected or not all(v.id for v in listed):
        return "failed", "the bucket keeps versions, but does not list them and its delete markers"
    return "passed", found


def _check_bucket_lifecycle_rules(bucket: S3BucketClient, prefix: str) -> BucketCheckOutcome:
    try:
        rules = bucket.call_s3_with_retries("get_bucket_lifecycle_configuration").get("Rules", [])
    except S3RequestRejectedError as denial:
        if denial.status == 501:
            return "untested", "the server does not tell of lifecycle rules"
        if denial.status != 404:
            raise
        rules = []
    for rule in rules:
        if harm := _find_lifecycle_expiry_or_archival(rule, prefix):
            return "failed", f'the lifecycle rule "{rule.get("ID", "")}" would {harm} the ledger'
    return "passed", "no lifecycle rule expires or archives the ledger"


def _find_lifecycle_expiry_or_archival(rule: dict[str, Any], prefix: str) -> str | None:
    rule_filter = rule.get("Filter", {})
    rule_filter = rule_filter.get("And", rule_filter)
    start = rule_filter.get("Prefix") or rule.get("Prefix") or ""
    touches = any((prefix + k).startswith(start) or start.startswith(prefix + k) for k in _LEDGER_S3_KEY_PREFIXES)
    # Our objects have no tags. A filter by size may match any of them.
    if rule.get("Status") == "Enabled" and touches and not {"Tag", "Tags"} & rule_filter.keys():
        if {"Days", "Date"} & rule.get("Expiration", {}).keys():
            return "expire"
        if any(move.get("StorageClass") in _S3_ARCHIVE_STORAGE_CLASSES for move in rule.get("Transitions", ())):
            return "archive"
    return None
