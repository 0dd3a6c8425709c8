"""Thread-safe SQLite access that reports every failure as `StoreFailed`."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any

from heldout.errors import StoreFailed

SQLITE_LOCK_TIMEOUT_SECONDS = 60
_MAX_READ_ONLY_QUERY_TRIES = 20
DatabaseWriteCounters = tuple[int, int]
"""Two counters that reveal database writes: by other connections, and by this connection."""


class ThreadSafeSqliteConnection:
    """A thread-safe SQLite connection. With no path, it opens a temporary file."""

    def __init__(self, path: Path | None, mode: str, synchronous: str, advice: str) -> None:
        self._path, self._advice = path or "A temporary file", advice
        self._lock = RLock()
        with self._translate_sqlite_errors():
            self._connection = sqlite3.connect(
                f"{path.as_uri()}?{mode}" if path else "",
                uri=True,
                timeout=SQLITE_LOCK_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        # Without fullfsync, macOS leaves a commit in the drive's cache.
        for setting in (f"synchronous={synchronous}", "fullfsync=ON", "trusted_schema=OFF"):
            self.run_sql_query(f"PRAGMA {setting}")

    def create_missing_tables(self, schema: Sequence[str]) -> None:
        """Create any missing tables. Each statement in `schema` must create exactly one."""
        if count_sqlite_tables(self) >= len(schema):
            return
        deadline = time.monotonic() + SQLITE_LOCK_TIMEOUT_SECONDS
        with self._translate_sqlite_errors():
            while True:
                try:
                    self._connection.execute("PRAGMA journal_mode=WAL")
                    break
                except sqlite3.OperationalError as error:
                    # SQLite does not wait for this lock, as that could deadlock.
                    if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
        with self.open_write_transaction() as connection:
            for statement in schema:
                connection.execute(statement)

    def read_write_counters(self, earlier: DatabaseWriteCounters | None = None) -> DatabaseWriteCounters:
        """Return the write counters. With `earlier`, refresh only this connection's counter."""
        others = earlier[0] if earlier else self.run_sql_query("PRAGMA data_version")[0][0]
        return others, self._connection.total_changes

    def run_sql_query(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(query, values).fetchall()
            except (sqlite3.Error, UnicodeDecodeError) as error:
                raise self._make_store_failed_error(error) from None

    @contextmanager
    def open_write_transaction(self) -> Iterator[sqlite3.Connection]:
        # IMMEDIATE takes the write lock first, so what is read inside still holds at the commit.
        with self._lock, self._translate_sqlite_errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _translate_sqlite_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._make_store_failed_error(error) from None

    def _make_store_failed_error(self, error: Exception) -> StoreFailed:
        return StoreFailed("store_failed", f"{self._path}: {error}.", self._advice)


class ReadOnlySqliteDatabase:
    """A WAL database in a folder that this process cannot write to, although others may.

    SQLite reads one through the writers' -wal and -shm files, which the last writer deletes when
    it closes. Without them it reads only an "immutable" file, of which it never notices a change:
    see https://sqlite.org/wal.html#readonly. So each query gets a connection of its own.
    """

    def __init__(self, path: Path, advice: str) -> None:
        self._path, self._advice = path.resolve(), advice
        self._wal, self._index = Path(f"{self._path}-wal"), Path(f"{self._path}-shm")

    def run_sql_query(self, query: str, *values: object) -> list[Any]:
        """Run a query on a new connection, which sees every commit made before the call."""
        deadline, failures = time.monotonic() + SQLITE_LOCK_TIMEOUT_SECONDS, 0
        while time.monotonic() < deadline:
            before = self._stat_database_files()
            has_wal = before[0] > 0
            mode = "mode=ro" if has_wal else "mode=ro&immutable=1"
            try:
                with closing(ThreadSafeSqliteConnection(self._path, mode, "OFF", self._advice)) as database:
                    rows = database.run_sql_query(query, *values)
                # An immutable file is read with no lock, so a writer may have torn the answer.
                if has_wal or self._stat_database_files() == before:
                    return rows
            except StoreFailed as error:
                # A writer that is just opening or closing leaves the files unreadable for a moment.
                failures = failures + 1 if self._stat_database_files() == before else 0
                if failures == _MAX_READ_ONLY_QUERY_TRIES:
                    raise (self._make_unreadable_wal_error(error) if has_wal else error) from None
            time.sleep(0.01)
        message = f"{self._path} changed during every attempt to read it."
        raise StoreFailed("store_failed", message, "Run the command again.")

    def open_write_transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        message = f"{self._path}: its folder is read-only. Nothing was recorded."
        raise StoreFailed("store_failed", message, self._advice)

    def close(self) -> None:
        """Do nothing, since each query closes its own connection."""

    def _stat_database_files(self) -> tuple[int, ...]:
        """Return the size of the WAL file, then the main file's inode, size and times."""
        try:
            wal_size = 0
            with suppress(FileNotFoundError):
                wal_size = self._wal.stat().st_size
            main = self._path.stat()
        except OSError as error:
            message = f"{error.filename}: {error.strerror}."
            raise StoreFailed("store_failed", message, self._advice) from None
        return wal_size, main.st_ino, main.st_size, main.st_mtime_ns, main.st_ctime_ns

    def _make_unreadable_wal_error(self, error: StoreFailed) -> StoreFailed:
        return StoreFailed(
            "store_failed",
            f"{error.message} The latest commits may be only in {self._wal.name}, and a read-only "
            f"client must be able to read both that file and {self._index.name}.",
            "Run `heldout status` once where the folder can be written. Do not delete either file.",
        )


def count_sqlite_tables(database: ThreadSafeSqliteConnection | ReadOnlySqliteDatabase) -> int:
    return int(database.run_sql_query("SELECT count(*) FROM sqlite_master WHERE type = 'table'")[0][0])
