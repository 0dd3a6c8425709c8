"""Ledger state in SQLite: the client's cache, and the overflow of a long history."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from heldout.errors import StoreFailed
from heldout.ledger.database import Database
from heldout.ledger.state import Row, Rows, State, Table

# A row is a key's value at one size and is never changed, so readers need no lock.
ROWS = """CREATE TABLE IF NOT EXISTS rows (
    cache TEXT, kind TEXT, key TEXT, size INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (cache, kind, key, size)) WITHOUT ROWID"""
INSERT_ROW = "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)"
_NO_ROOM = "A long ledger needs a temporary file. Point TMPDIR at a folder with room."

pack = msgspec.msgpack.Encoder().encode


class SavedRows:
    """The cached state rows as of one log size. `discard` is called if they are damaged."""

    def __init__(
        self, database: Database, cache: str, size: int, discard: Callable[[], object]
    ) -> None:
        self.database, self._cache, self._size, self._discard = database, cache, size, discard
        self._memo: dict[tuple[Table[Any], str], Any] = {}

    def get(self, table: Table[Row], key: str) -> Row | None:
        row: Row | None
        try:
            row = self._memo[table, key]
        except KeyError:
            rows = self.database.rows(
                "SELECT value FROM rows WHERE cache = ? AND kind = ? AND key = ? AND size <= ?"
                " ORDER BY size DESC LIMIT 1",
                *(self._cache, table.name, key, self._size),
            )
            row = self._memo[table, key] = self.decoded(rows[0][0], table.row) if rows else None
        return row

    def all(self, table: Table[Row]) -> dict[str, Row]:
        # With max(), SQLite takes the other columns from the row that has the maximum.
        rows = self.database.rows(
            "SELECT key, value, max(size) FROM rows WHERE cache = ? AND kind = ? AND size <= ?"
            " GROUP BY key",
            *(self._cache, table.name, self._size),
        )
        return {key: self.decoded(value, table.row) for key, value, _ in rows}

    def decoded(self, value: bytes, row: type[Row]) -> Row:
        try:
            return msgspec.msgpack.decode(value, type=row)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
            self._discard()
            raise StoreFailed(
                "cache_damaged",
                "This client's cache of the ledger was damaged, and has been dropped.",
                "Run the command again.",
            ) from None


class _Spilled(SavedRows):
    """Changed state rows that were moved from memory to a private temporary database."""

    def __init__(self, database: Database, size: int, below: Rows | None) -> None:
        super().__init__(database, "", size, discard=lambda: None)
        self.below = below

    def get(self, table: Table[Row], key: str) -> Row | None:
        row = super().get(table, key)
        return self.below.get(table, key) if row is None and self.below else row

    def all(self, table: Table[Row]) -> dict[str, Row]:
        return (self.below.all(table) if self.below else {}) | super().all(table)

    def rows_for(self, cache: str, size: int) -> Iterator[tuple[object, ...]]:
        query = "SELECT kind, key, value, max(size) FROM rows WHERE size <= ? GROUP BY cache, 1, 2"
        with self.database.transaction() as connection:
            for kind, key, value, _ in connection.execute(query, [self._size]):
                yield cache, kind, key, size, value


def spilled(state: State, size: int) -> State:
    """Return a copy of the state whose rows are on disk. The original stays readable."""
    if isinstance(state.base, _Spilled):
        database, below = state.base.database, state.base.below
    else:
        database, below = Database(None, "", "OFF", _NO_ROOM), state.base
        database.rows(ROWS)
    with database.transaction() as connection:
        connection.executemany(INSERT_ROW, _packed(state, "", size))
    return State(_Spilled(database, size, below))


def changed_rows(state: State, cache: str, size: int) -> Iterator[tuple[object, ...]]:
    """Yield a database row for each change in a state, whether it is in memory or on disk."""
    if isinstance(state.base, _Spilled):
        yield from state.base.rows_for(cache, size)
    yield from _packed(state, cache, size)


def _packed(state: State, cache: str, size: int) -> Iterator[tuple[object, ...]]:
    for table, rows in state.changes.items():
        for key in sorted(rows):
            yield cache, table.name, key, size, pack(rows[key])
