"""A PostgreSQL connection that survives restarts and lost or repeated replies."""

import os
import re
import secrets
import time
from collections.abc import Callable
from threading import RLock
from typing import Any, TypeVar
from urllib.parse import unquote

import psycopg
from psycopg import sql
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

from heldout.errors import BadInput, HeldoutError, StoreFailed
from heldout.ledger.store import make_no_ledger_error
from heldout.stores.retry import ExponentialRetryBackoff, get_error_first_line, get_store_reply_timeout_seconds

CallbackResultTypeVar = TypeVar("CallbackResultTypeVar")

_URL_SCHEMA_OPTION_PATTERN = re.compile(r"(?<=[?&])schema=([^&]*)(?:&|$)")
_POSTGRES_FAILED_ADVICE = (
    "Check the URL, the server and the role. docs/guides/keep-the-ledger-in-postgresql.md lists what each role needs."
)
# libpq gives no SQLSTATE for a failed connection, so these are the server's words for the limits of
# the server, of its reserved slots and of a role or a database, and then PgBouncer's.
_TOO_MANY_CONNECTIONS_PATTERN = re.compile(
    "too many clients|remaining connection slots|too many connections|no more connections allowed"
)
_TOO_MANY_CONNECTIONS_ADVICE = "Try again later, give HELDOUT_STORE_TIMEOUT more seconds, or raise the limit."


class _PostgresConnectionWithTimeout(psycopg.Connection[Any]):
    """A psycopg connection that times out on a lost reply, where libpq would wait for ever."""

    def wait(self, gen: PQGen[CallbackResultTypeVar], *arguments: Any, **options: Any) -> CallbackResultTypeVar:
        return super().wait(_with_postgres_reply_timeout(gen), *arguments, **options)


def _with_postgres_reply_timeout(steps: PQGen[CallbackResultTypeVar]) -> PQGen[CallbackResultTypeVar]:
    last_reply_at = time.monotonic()
    try:
        wanted = next(steps)
        while True:
            if ready := (yield wanted):
                last_reply_at = time.monotonic()
            elif time.monotonic() - last_reply_at > get_store_reply_timeout_seconds():
                raise psycopg.OperationalError("the server does not answer")
            wanted = steps.send(ready)
    except StopIteration as end:
        result: CallbackResultTypeVar = end.value
        return result


class PostgresClient:
    """A reconnecting PostgreSQL client. In its statements, `{s}` stands for the ledger's schema."""

    def __init__(self, url: str) -> None:
        self._settings, self.schema = _parse_postgres_url(url)
        host, port, database = (
            self._settings.get(name) or os.environ.get(variable, "")
            for name, variable in (("host", "PGHOST"), ("port", "PGPORT"), ("dbname", "PGDATABASE"))
        )
        address = f"{host}:{port}" if port else host
        query = "" if self.schema == "heldout" else f"?schema={self.schema}"
        self.location = f"postgresql://{address}/{database}{query}"
        # Without a database, libpq takes the user's name, or what a service file gives.
        unnamed = [self._settings.get(name, "") for name in ("hostaddr", "service", "user")]
        self.place = " ".join([self.location, *unnamed[: 2 if database else 3]])
        self._quoted_schema = sql.Identifier(self.schema).as_string()
        self._connection: _PostgresConnectionWithTimeout | None = None
        self.is_known = False
        self._lock = RLock()
        self.unanswered = 0
        """The number of requests that got no reply, and so may or may not have been carried out."""

    def fill_schema_name_into_sql(self, text: str) -> bytes:
        return text.replace("{s}", self._quoted_schema).encode()

    def run_postgres_query(self, query: str, **values: object) -> list[Any]:
        """Run a query whose last column is `{echo}`, a random name that exposes a stale reply."""

        def fetch(connection: psycopg.Connection[Any]) -> list[Any]:
            echo = f"e{secrets.token_hex(8)}"
            text = self.fill_schema_name_into_sql(query.replace("{echo}", f"NULL AS {echo}"))
            cursor = connection.execute(text, values, binary=True)
            result = cursor.pgresult
            if not (result and result.nfields and result.fname(result.nfields - 1) == echo.encode()):
                raise psycopg.OperationalError("the reply is to another request")
            return [row[:-1] for row in cursor.fetchall()]

        return self.run_with_reconnect_retries(fetch)

    def run_with_reconnect_retries(
        self, work: Callable[[psycopg.Connection[Any]], CallbackResultTypeVar]
    ) -> CallbackResultTypeVar:
        """Call `work` with a connection, retrying on loss. The call must be safe to repeat."""
        backoff, failed_logins = ExponentialRetryBackoff(), 0
        with self._lock:
            while True:
                try:
                    return work(self._connection or self._connect_to_postgres())
                except psycopg.Error as error:
                    is_lost = not error.sqlstate or isinstance(error, psycopg.OperationalError)
                    self.unanswered += bool(is_lost and self._connection)
                    # An error has no echo, so a repeat of it must find no connection to come by.
                    self.close()
                    if isinstance(error, psycopg.IntegrityError):
                        raise
                    login = error.pgconn
                    if _TOO_MANY_CONNECTIONS_PATTERN.search(str(error)):
                        self.is_known = True
                    elif login and (login.needs_password or login.used_password):
                        # A wrong password stays wrong, and many tries may lock the role.
                        failed_logins += 1
                    may_retry = is_lost and failed_logins < 3
                    if not (may_retry and backoff.wait_to_retry(is_known=self.is_known)):
                        raise self._translate_postgres_error(error) from None

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _connect_to_postgres(self) -> _PostgresConnectionWithTimeout:
        defaults: dict[str, Any] = {
            "connect_timeout": round(get_store_reply_timeout_seconds()),
            "application_name": "heldout",
        }
        # With the encoding SQL_ASCII, psycopg would return bytes in place of text.
        settings: dict[str, Any] = defaults | self._settings | {"client_encoding": "UTF8"}
        # No prepared statements, which a connection pooler may not keep.
        self._connection = _PostgresConnectionWithTimeout.connect(autocommit=True, prepare_threshold=None, **settings)
        self.is_known = True
        return self._connection

    def _translate_postgres_error(self, error: psycopg.Error) -> HeldoutError:
        if isinstance(error, psycopg.errors.UndefinedTable):
            return make_no_ledger_error(self.location)
        is_denied = isinstance(error, psycopg.errors.InsufficientPrivilege)
        reason = "access_denied" if is_denied else "store_failed"
        advice = (
            _TOO_MANY_CONNECTIONS_ADVICE
            if _TOO_MANY_CONNECTIONS_PATTERN.search(str(error))
            else _POSTGRES_FAILED_ADVICE
        )
        return StoreFailed(reason, f"{self.location}: {get_error_first_line(error)}.", advice)


def _parse_postgres_url(url: str) -> tuple[dict[str, Any], str]:
    """Parse a URL without its scheme into libpq settings and a schema name."""
    # No error quotes the URL, since a misread part of it may be a part of the password.
    named = _URL_SCHEMA_OPTION_PATTERN.search(url)
    schema = unquote(named[1]) if named else "heldout"
    if not re.fullmatch("[a-z_][a-z0-9_]{0,62}", schema):
        raise BadInput(
            "bad_location",
            "That schema cannot be used.",
            "Give a name of at most 63 lower-case letters, digits and underscores.",
        )
    try:
        if "@" in url and not re.fullmatch("[^@/?]*@[^@]*", url):
            raise psycopg.ProgrammingError
        settings = conninfo_to_dict("postgresql://" + _URL_SCHEMA_OPTION_PATTERN.sub("", url).rstrip("?&"))
        if not re.fullmatch("[0-9,]*", f"{settings.get('port', '')}{settings.get('connect_timeout', '')}"):
            raise psycopg.ProgrammingError
    except (psycopg.ProgrammingError, UnicodeError):
        raise BadInput(
            "bad_location",
            "That is not a PostgreSQL URL that libpq can read, or it has an unknown option.",
            "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE. Within any of "
            "these, write @ as %40, / as %2F, ? as %3F and % as %25, or use PGUSER and PGPASSWORD.",
        ) from None
    return settings, schema
