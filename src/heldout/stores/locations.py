"""Choosing the store for a ledger's location: a folder, or a PostgreSQL or S3 URL."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from heldout.errors import BadInput
from heldout.ledger.store import Store

if TYPE_CHECKING:
    from boto3 import Session

_URL = re.compile(r"\s*([a-z][a-z0-9+._-]+)://", re.IGNORECASE)
# A mistyped URL, or what a path object makes of one, must not become a folder.
_MEANT_AS_URL = re.compile(
    r"://|:[^/\\]*@|^\s*(postgres(ql)?(\+\w+)?|s3)(:|//)|(^|\s)(host|dbname|password)\s*=",
    re.IGNORECASE,
)
_FORMS = "Give a folder, postgresql://USER@HOST/DATABASE or s3://BUCKET/PREFIX."


def is_remote(location: str) -> bool:
    return bool(_MEANT_AS_URL.search(location))


def store_at(location: str, session: "Session | None" = None) -> Store:
    """Return the store for a path or URL, importing only its driver and reading nothing yet."""
    if not is_remote(location):
        from heldout.stores.folder import FolderStore

        return FolderStore(Path(location))
    url = _URL.match(location)
    if not url:
        raise BadInput("bad_location", "That location is neither a folder nor a URL.", _FORMS)
    scheme, rest = url[1].lower(), location[url.end() :].strip()
    # SQLAlchemy's URLs name a driver, as in postgresql+psycopg://. The database is the same.
    if scheme.partition("+")[0] in ("postgresql", "postgres"):
        with _extra("postgresql"):
            from heldout.stores.postgresql import PostgresStore
        return PostgresStore(rest)
    if scheme == "s3":
        with _extra("s3"):
            from heldout.stores.s3 import BucketStore
        return BucketStore(rest, session)
    raise BadInput("unknown_store", f"heldout has no store for {scheme}:// URLs.", _FORMS)


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise BadInput(
            "missing_extra",
            f"The driver for {name}:// is not installed.",
            f"Add it: pip install 'heldout[{name}]'",
        ) from None
