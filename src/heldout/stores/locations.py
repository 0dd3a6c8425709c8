"""Choosing the store for a ledger's location: a folder, or a PostgreSQL or S3 URL."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from heldout.errors import BadInput
from heldout.ledger.store import LedgerStoreBackend

if TYPE_CHECKING:
    from boto3 import Session

_URL_SCHEME_PATTERN = re.compile(r"\s*([a-z][a-z0-9+._-]+)://", re.IGNORECASE)
# A mistyped URL, or what a path object makes of one, must not become a folder.
_URL_LIKE_PATTERN = re.compile(
    r"://|:[^/\\]*@|^\s*(postgres(ql)?(\+\w+)?|s3)(:|//)|(^|\s)(host|dbname|password)\s*=", re.IGNORECASE
)
_STORE_LOCATION_FORMAT_ADVICE = "Give a folder, postgresql://USER@HOST/DATABASE or s3://BUCKET/PREFIX."


def is_remote_location(location: str) -> bool:
    return bool(_URL_LIKE_PATTERN.search(location))


def open_ledger_store(location: str, session: "Session | None" = None) -> LedgerStoreBackend:
    """Return the store for a path or URL, importing only its driver and reading nothing yet."""
    if not is_remote_location(location):
        from heldout.stores.folder import FolderLedgerStore

        return FolderLedgerStore(Path(location))
    url = _URL_SCHEME_PATTERN.match(location)
    if not url:
        raise BadInput("bad_location", "That location is neither a folder nor a URL.", _STORE_LOCATION_FORMAT_ADVICE)
    scheme, rest = url[1].lower(), location[url.end() :].strip()
    # SQLAlchemy's URLs name a driver, as in postgresql+psycopg://. The database is the same.
    if scheme.partition("+")[0] in ("postgresql", "postgres"):
        with _explain_missing_pip_extra("postgresql"):
            from heldout.stores.postgresql import PostgresStore
        return PostgresStore(rest)
    if scheme == "s3":
        with _explain_missing_pip_extra("s3"):
            from heldout.stores.s3 import S3LedgerStore
        return S3LedgerStore(rest, session)
    raise BadInput("unknown_store", f"heldout has no store for {scheme}:// URLs.", _STORE_LOCATION_FORMAT_ADVICE)


@contextmanager
def _explain_missing_pip_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise BadInput(
            "missing_extra", f"The driver for {name}:// is not installed.", f"Add it: pip install 'heldout[{name}]'"
        ) from None
