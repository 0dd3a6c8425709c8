"""One SQLite connection that threads may share, and whose failures are ours."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from heldout.errors import StoreFailed

BUSY_SECONDS = 60
Stamp = tuple[int, int]
"""The first changes with any other connection's commit, and the second with each own write."""


class Database:
    """With no path it is a temporary file, which SQLite unlinks at once."""

    def __init__(self, path: Path | None, mode: str, synchronous: str, advice: str) -> None:
        self._path, self._advice = path or "A temporary file", advice
        self._lock = RLock()
        with self._guarded():
            self._connection = sqlite3.connect(
                f"{path.as_uri()}?{mode}" if path else "",
                uri=True,
                timeout=BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        # Without fullfsync, macOS leaves a commit in the drive's cache.
        for setting in (f"synchronous={synchronous}", "fullfsync=ON", "trusted_schema=OFF"):
            self.rows(f"PRAGMA {setting}")

    def create(self, schema: Sequence[str]) -> None:
        """Make the tables that are not there yet: one a statement."""
        if self.tables() >= len(schema):
            return
        deadline = time.monotonic() + BUSY_SECONDS
        with self._guarded():
            while True:
                try:
                    self._connection.execute("PRAGMA journal_mode=WAL")
                    break
                except sqlite3.OperationalError as error:
                    # SQLite does not wait for this lock, as that could deadlock.
                    if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
        with self.transaction() as connection:
            for statement in schema:
                connection.execute(statement)

    def tables(self) -> int:
        return int(self.rows("SELECT count(*) FROM sqlite_master WHERE type = 'table'")[0][0])

    def stamp(self, earlier: Stamp | None = None) -> Stamp:
        """With `earlier`, only its own writes are brought up to date."""
        others = earlier[0] if earlier else self.rows("PRAGMA data_version")[0][0]
        return others, self._connection.total_changes

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(query, values).fetchall()
            except (sqlite3.Error, UnicodeDecodeError) as error:
                raise self._failed(error) from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        # IMMEDIATE takes the write lock first, so what is read inside still holds at the commit.
        with self._lock, self._guarded(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._failed(error) from None

    def _failed(self, error: Exception) -> StoreFailed:
        return StoreFailed("store_failed", f"{self._path}: {error}.", self._advice)
