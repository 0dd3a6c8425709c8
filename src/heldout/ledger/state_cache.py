"""Ledger state in SQLite: the client's cache, and the overflow of a long history."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from heldout.errors import StoreFailed
from heldout.ledger.database import Database
from heldout.ledger.state import Row, RowSource, State, Table

# A row is a key's value at one size and is never changed, so readers need no lock.
CREATE_ROWS_TABLE = """CREATE TABLE IF NOT EXISTS rows (
    cache TEXT, kind TEXT, key TEXT, size INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (cache, kind, key, size)) WITHOUT ROWID"""
INSERT_ROW = "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)"
_TEMPORARY_FILE_ADVICE = "A long ledger needs a temporary file. Point TMPDIR at a folder with room."

encode_msgpack = msgspec.msgpack.Encoder().encode


class CachedRows:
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
            rows = self.database.query(
                "SELECT value FROM rows WHERE cache = ? AND kind = ? AND key = ? AND size <= ?"
                " ORDER BY size DESC LIMIT 1",
                *(self._cache, table.name, key, self._size),
            )
            row = self._memo[table, key] = self.decode_row(rows[0][0], table.row) if rows else None
        return row

    def get_all(self, table: Table[Row]) -> dict[str, Row]:
        # With max(), SQLite takes the other columns from the row that has the maximum.
        rows = self.database.query(
            "SELECT key, value, max(size) FROM rows WHERE cache = ? AND kind = ? AND size <= ?"
            " GROUP BY key",
            *(self._cache, table.name, self._size),
        )
        return {key: self.decode_row(value, table.row) for key, value, _ in rows}

    def decode_row(self, value: bytes, row: type[Row]) -> Row:
        try:
            return msgspec.msgpack.decode(value, type=row)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
            self._discard()
            raise StoreFailed(
                "cache_damaged",
                "This client's cache of the ledger was damaged, and has been dropped.",
                "Run the command again.",
            ) from None


class _SpilledRows(CachedRows):
    """Changed state rows that were moved from memory to a private temporary database."""

    def __init__(self, database: Database, size: int, below: RowSource | None) -> None:
        super().__init__(database, "", size, discard=lambda: None)
        self.below = below

    def get(self, table: Table[Row], key: str) -> Row | None:
        row = super().get(table, key)
        return self.below.get(table, key) if row is None and self.below else row

    def get_all(self, table: Table[Row]) -> dict[str, Row]:
        return (self.below.get_all(table) if self.below else {}) | super().get_all(table)

    def export_rows(self, cache: str, size: int) -> Iterator[tuple[object, ...]]:
        query = "SELECT kind, key, value, max(size) FROM rows WHERE size <= ? GROUP BY cache, 1, 2"
        with self.database.transaction() as connection:
            for kind, key, value, _ in connection.execute(query, [self._size]):
                yield cache, kind, key, size, value


def spill_state(state: State, size: int) -> State:
    """Return a copy of the state whose rows are on disk. The original stays readable."""
    if isinstance(state.base, _SpilledRows):
        database, below = state.base.database, state.base.below
    else:
        database, below = Database(None, "", "OFF", _TEMPORARY_FILE_ADVICE), state.base
        database.query(CREATE_ROWS_TABLE)
    with database.transaction() as connection:
        connection.executemany(INSERT_ROW, _encode_memory_changes(state, "", size))
    return State(_SpilledRows(database, size, below))


def encode_changes(state: State, cache: str, size: int) -> Iterator[tuple[object, ...]]:
    """Yield a database row for each change in a state, whether it is in memory or on disk."""
    if isinstance(state.base, _SpilledRows):
        yield from state.base.export_rows(cache, size)
    yield from _encode_memory_changes(state, cache, size)


def _encode_memory_changes(state: State, cache: str, size: int) -> Iterator[tuple[object, ...]]:
    for table, rows in state.changes.items():
        for key in sorted(rows):
            yield cache, table.name, key, size, encode_msgpack(rows[key])
