"""Access to the objects under one prefix of an S3 bucket, with retries that are safe."""

import os
import re
from base64 import b64encode
from collections import deque
from collections.abc import Iterator
from hashlib import md5
from typing import Any, NamedTuple

import boto3
import botocore.session
import msgspec
from botocore import exceptions as botocore_errors
from botocore.config import Config
from botocore.handlers import add_expect_header
from botocore.parsers import ResponseParserError
from urllib3.exceptions import HTTPError

from heldout.errors import BadInput, StoreFailed, mask_passwords
from heldout.stores.retry import (
    ExponentialRetryBackoff,
    get_error_first_line,
    get_store_reply_timeout_seconds,
    make_write_outcome_unknown_error,
)

MAX_PARALLEL_S3_REQUESTS = 16
_BUCKET_URL_PATTERN = re.compile(r"([A-Za-z0-9][A-Za-z0-9._-]{1,254})((?:/+[^/\x00-\x1f?#@]+)*)/*")
_S3_CONNECTION_ERROR_TYPES = (
    botocore_errors.ConnectionError,
    botocore_errors.HTTPClientError,
    botocore_errors.IncompleteReadError,
    botocore_errors.FlexibleChecksumError,
    ResponseParserError,
    HTTPError,
)
_REQUIRED_S3_REPLY_FIELDS = {
    **dict.fromkeys(("get_object", "put_object"), "ETag"),
    **dict.fromkeys(("list_objects_v2", "list_object_versions"), "IsTruncated"),
}
_S3_REQUEST_FAILED_ADVICE = (
    "Check the bucket's name, AWS_ENDPOINT_URL and the credentials. "
    "docs/guides/keep-the-ledger-on-s3.md lists the permissions that are needed."
)
_BAD_AWS_CREDENTIALS_ADVICE = (
    "Renew the credentials, or fix the AWS variables and files and any credential_process there."
)
# Amazon reserves these endings for directory buckets and their access points.
_DIRECTORY_BUCKET_SUFFIXES = ("--x-s3", "--xa-s3")
_GOOGLE_STORAGE_REPLY_HEADER = "x-guploader-uploadid"


class S3RequestRejectedError(StoreFailed):
    """An error reply from the S3 server that a retry would not change."""

    status: int
    code: str


class S3OutcomeUnknownError(StoreFailed):
    """The failure of a request that the server may or may not have carried out."""


class S3RequestThrottledError(S3OutcomeUnknownError):
    """An HTTP 429 reply, such as R2 gives to a second write to one key within a second."""


class S3Object(NamedTuple):
    data: bytes
    etag: str
    identity: str | None = None
    """The object's write time and version, which its copies do not share. Only a GET sets this."""


class S3ObjectVersion(NamedTuple):
    key: str
    id: str | None
    etag: str
    size: int
    is_latest: bool
    is_object: bool
    """True for a version that holds data, and False for a delete marker."""
    modified: str


class BucketVersioningStatus(msgspec.Struct):
    """What the server's replies have shown so far about whether the bucket keeps versions."""

    refusal: int | None = None
    """The HTTP status with which the server refused to list object versions, if it did."""
    has_ids: bool = False

    @property
    def is_bucket_versioning_on(self) -> bool:
        # A server that cannot list versions keeps none, whatever ids it hands out.
        return self.has_ids and self.refusal != 501


class S3BucketClient:
    """An S3 client for the keys under one prefix. `url` is BUCKET/PREFIX, with no scheme."""

    def __init__(self, url: str, session: boto3.Session | None = None) -> None:
        parts = _BUCKET_URL_PATTERN.fullmatch(url)
        folders = [name for name in parts[2].split("/") if name] if parts else []
        if not parts or {".", ".."} & {*folders}:
            raise BadInput(
                "bad_location",
                "That is not an S3 location.",
                "Write s3://BUCKET/PREFIX. Credentials and the endpoint come from the AWS "
                "variables and files, never from the URL.",
            )
        self.name, self.prefix = parts[1], "".join(f"{name}/" for name in folders)
        self.url = f"{self.name}/{self.prefix}".removesuffix("/")
        self.location = f"s3://{self.url}"
        if self.name.endswith(_DIRECTORY_BUCKET_SUFFIXES):
            raise BadInput(
                "unsupported_store",
                f"{self.location} is in a directory bucket, which cannot list its keys in order.",
                "Use a general purpose bucket.",
            )
        self._is_google = False
        self.client = self._create_boto3_s3_client(session)
        self.endpoint = mask_passwords(self.client.meta.endpoint_url)
        self.versioning = BucketVersioningStatus()
        self.is_known = False
        self._replies: deque[str] = deque(maxlen=8 * MAX_PARALLEL_S3_REQUESTS)

    def get_s3_object(self, key: str, version: str | None = None) -> S3Object | None:
        """Fetch an object, or return None on a 404. A 403 is never taken to mean absent."""
        # Without s3:ListBucket, a missing key gets a 403.
        try:
            reply = self.call_s3_with_retries("get_object", key, **({"VersionId": version} if version else {}))
        except S3RequestRejectedError as denial:
            if denial.code != "NoSuchKey":
                raise
            return None
        if self.versioning.is_bucket_versioning_on and self.versioning.refusal:
            # What was listed before this showed that there are versions had no delete markers.
            list(self.list_s3_object_versions(key))
        return S3Object(reply["Body"], reply["ETag"], _format_write_time_and_version(reply))

    def put_object_if_absent(self, key: str, data: bytes) -> S3Object:
        """Create an object unless its key exists, and return whatever the key then holds."""
        backoff, is_in_doubt = ExponentialRetryBackoff(), False
        try:
            while True:
                try:
                    return S3Object(data, self.put_object_without_retry(key, data, IfNoneMatch="*")["ETag"])
                except (S3RequestRejectedError, S3OutcomeUnknownError) as error:
                    # A 412 may answer a repeat of our own write, and a 409 says nothing at all.
                    if isinstance(error, S3RequestRejectedError) and error.status not in (409, 412):
                        raise
                    is_in_doubt = True
                    if existing := self.get_s3_object(key):
                        return existing
                    if not backoff.wait_to_retry():
                        raise
        except StoreFailed as error:
            raise (make_write_outcome_unknown_error(error) if is_in_doubt else error) from None

    def put_object_without_retry(self, key: str, data: bytes, **condition: str) -> dict[str, Any]:
        """Send one PUT request with no retry, and with the checksum that Object Lock demands."""
        if self._is_google:
            raise BadInput(
                "unsupported_store",
                f"{self.location} is on Google Cloud Storage, which does not apply If-None-Match "
                "to a write, so one commit could replace another.",
                "Use another store, such as PostgreSQL. `heldout copy` can still read this one.",
            )
        checksum = b64encode(md5(data, usedforsecurity=False).digest()).decode()
        return self.call_s3_without_retry("put_object", key, Body=data, ContentMD5=checksum, **condition)

    def list_s3_object_keys(self, folder: str) -> Iterator[str]:
        return (row.key.removeprefix(folder) for row in self._list_current_s3_objects(folder, ""))

    def list_s3_object_versions(self, folder: str, after: str = "") -> Iterator[S3ObjectVersion]:
        """Yield the object versions and delete markers in a folder, each key's newest first."""
        if self.versioning.is_bucket_versioning_on or not self.versioning.refusal:
            try:
                yield from self._list_versions_and_delete_markers(folder, after)
                self.versioning.refusal = None
                return
            except S3RequestRejectedError as denial:
                if denial.status not in (403, 501):
                    raise
                self.versioning.refusal = denial.status
        if self.versioning.is_bucket_versioning_on:
            raise StoreFailed(
                "access_denied",
                f"{self.location} keeps versions, which these credentials cannot list.",
                "Allow s3:ListBucketVersions, without which a deleted commit is not seen.",
            )
        yield from self._list_current_s3_objects(folder, after)

    def call_s3_with_retries(self, operation: str, key: str | None = None, **parameters: Any) -> dict[str, Any]:
        """Send an S3 request that is safe to repeat, retrying while its outcome is unknown."""
        backoff = ExponentialRetryBackoff()
        while True:
            try:
                return self.call_s3_without_retry(operation, key, **parameters)
            except S3OutcomeUnknownError:
                if not backoff.wait_to_retry(is_known=self.is_known):
                    raise

    def call_s3_without_retry(self, operation: str, key: str | None = None, **parameters: Any) -> dict[str, Any]:
        request = f"{self.location}: {operation}{f' of {key}' if key else ''}"
        if key is not None:
            parameters["Key"] = self.prefix + key
        try:
            reply: dict[str, Any] = getattr(self.client, operation)(Bucket=self.name, **parameters)
            if "Body" in reply:
                reply["Body"] = reply["Body"].read()
        except botocore_errors.ClientError as error:
            self.is_known = True
            raise _translate_s3_error_reply(request, error.response) from None
        except _S3_CONNECTION_ERROR_TYPES as error:
            self._replies.clear()
            self.client.close()
            raise S3OutcomeUnknownError(
                "store_failed", f"{request}: {get_error_first_line(error)}.", _S3_REQUEST_FAILED_ADVICE
            ) from None
        except Exception as error:
            raise _translate_boto_error(request, error) from None
        if (field := _REQUIRED_S3_REPLY_FIELDS.get(operation)) and field not in reply:
            raise S3OutcomeUnknownError(
                "store_failed", f"{request}: the reply is not that of an S3 server.", _S3_REQUEST_FAILED_ADVICE
            )
        self.is_known = True
        self.versioning.has_ids |= reply.get("VersionId", "null") != "null"
        return reply

    def _create_boto3_s3_client(self, session: boto3.Session | None) -> Any:
        # botocore's own retry turns a write that succeeded into a 412. Only total_max_attempts
        # counts the first try.
        config = Config(
            retries={"total_max_attempts": 1, "mode": "standard"},
            connect_timeout=get_store_reply_timeout_seconds(),
            read_timeout=get_store_reply_timeout_seconds(),
            max_pool_connections=MAX_PARALLEL_S3_REQUESTS,
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            client = (session or _create_default_boto3_session()).client("s3", config=config)
        except Exception as error:
            raise _translate_boto_error(self.location, error) from None
        client.meta.events.unregister("before-call.s3", add_expect_header)
        client.meta.events.register_first("before-parse.s3", self._check_s3_reply_headers)
        return client

    def _check_s3_reply_headers(self, response_dict: dict[str, Any], **_: object) -> None:
        self._is_google |= _GOOGLE_STORAGE_REPLY_HEADER in response_dict["headers"]
        # A reply that comes twice would be taken for the next request's.
        if request := response_dict["headers"].get("x-amz-request-id"):
            if request in tuple(self._replies):
                raise ResponseParserError("the reply is to another request")
            self._replies.append(request)

    def _list_versions_and_delete_markers(self, folder: str, after: str) -> Iterator[S3ObjectVersion]:
        page = {"KeyMarker": self.prefix + after} if after else {}
        while True:
            reply = self.call_s3_with_retries("list_object_versions", Prefix=self.prefix + folder, **page)
            yield from map(self._parse_s3_listing_row, reply.get("Versions", []) + reply.get("DeleteMarkers", []))
            if not reply.get("IsTruncated"):
                return
            markers = "KeyMarker", "VersionIdMarker"
            page = {name: reply[f"Next{name}"] for name in markers if reply.get(f"Next{name}")}

    def _list_current_s3_objects(self, folder: str, after: str) -> Iterator[S3ObjectVersion]:
        page = {"StartAfter": self.prefix + after} if after else {}
        while True:
            reply = self.call_s3_with_retries("list_objects_v2", Prefix=self.prefix + folder, **page)
            yield from map(self._parse_s3_listing_row, reply.get("Contents", []))
            if not reply.get("IsTruncated"):
                return
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    def _parse_s3_listing_row(self, row: dict[str, Any]) -> S3ObjectVersion:
        return S3ObjectVersion(
            key=row["Key"].removeprefix(self.prefix),
            id=row.get("VersionId"),
            etag=row.get("ETag", ""),
            size=row.get("Size", 0),
            is_latest=row.get("IsLatest", True),
            is_object="Size" in row,
            modified=str(row.get("LastModified", "")),
        )


def _create_default_boto3_session() -> boto3.Session:
    core = botocore.session.Session()
    # Times are only compared, and parsing them is most of the work of a long listing. A caller's
    # session is left as it is, since its other clients expect datetimes.
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    # boto3 reads only AWS_DEFAULT_REGION. Amazon's other tools prefer AWS_REGION.
    return boto3.Session(botocore_session=core, region_name=os.environ.get("AWS_REGION") or None)


def _format_write_time_and_version(reply: dict[str, Any]) -> str | None:
    """Return an object's write time and version id, which the server sets anew for a copy."""
    # The header's own text is the same for every client, however its session parses times.
    if not (modified := reply["ResponseMetadata"]["HTTPHeaders"].get("last-modified")):
        return None
    # An object from before versioning was turned on has no id, and afterwards the id "null".
    identity = f"written {modified} version {reply.get('VersionId') or 'null'}"
    # Replication between servers keeps both, and marks the copy instead.
    return f"{identity} replica" if reply.get("ReplicationStatus") == "REPLICA" else identity


def _translate_s3_error_reply(request: str, reply: Any) -> StoreFailed:
    status, code = reply["ResponseMetadata"]["HTTPStatusCode"], reply["Error"].get("Code", "")
    message = f"{request}: {status} {code}: {reply['Error'].get('Message', '').rstrip('.')}."
    if status == 429:
        return S3RequestThrottledError("store_failed", message, _S3_REQUEST_FAILED_ADVICE)
    if status == 408 or (status >= 500 and status != 501) or code == "RequestTimeout":
        return S3OutcomeUnknownError("store_failed", message, _S3_REQUEST_FAILED_ADVICE)
    denial = S3RequestRejectedError(
        "access_denied" if status == 403 else "store_failed", message, _S3_REQUEST_FAILED_ADVICE
    )
    denial.status, denial.code = status, code
    return denial


def _translate_boto_error(request: str, error: Exception) -> Exception:
    # botocore passes on whatever a source of credentials raises, such as RuntimeError.
    if isinstance(error, MemoryError):
        return error
    if isinstance(error, botocore_errors.BotoCoreError):
        return StoreFailed("store_failed", f"{request}: {get_error_first_line(error)}.", _S3_REQUEST_FAILED_ADVICE)
    message = f"{request}: the AWS credentials or settings cannot be used: {get_error_first_line(error)}."
    return StoreFailed("store_failed", message, _BAD_AWS_CREDENTIALS_ADVICE)
