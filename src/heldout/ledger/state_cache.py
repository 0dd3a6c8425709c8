"""Ledger state in SQLite: the client's cache, and the overflow of a long history."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from heldout.errors import StoreFailed
from heldout.ledger.database import ThreadSafeSqliteConnection
from heldout.ledger.state import State, StateRowLookup, Table, TableRowTypeVar

# A row is a key's value at one size and is never changed, so readers need no lock.
CREATE_ROW_CACHE_TABLE_SQL = """CREATE TABLE IF NOT EXISTS rows (
    cache TEXT, kind TEXT, key TEXT, size INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (cache, kind, key, size)) WITHOUT ROWID"""
INSERT_CACHED_ROW_SQL = "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)"
_TMPDIR_NEEDS_SPACE_ADVICE = "A long ledger needs a temporary file. Point TMPDIR at a folder with room."

encode_msgpack = msgspec.msgpack.Encoder().encode


class CachedStateRowReader:
    """The cached state rows as of one log size. `discard` is called if they are damaged."""

    def __init__(
        self, database: ThreadSafeSqliteConnection, cache: str, size: int, discard: Callable[[], object]
    ) -> None:
        self.database, self._cache, self._size, self._discard = database, cache, size, discard
        self._memo: dict[tuple[Table[Any], str], Any] = {}

    def get(self, table: Table[TableRowTypeVar], key: str) -> TableRowTypeVar | None:
        row: TableRowTypeVar | None
        try:
            row = self._memo[table, key]
        except KeyError:
            rows = self.database.run_sql_query(
                "SELECT value FROM rows WHERE cache = ? AND kind = ? AND key = ? AND size <= ?"
                " ORDER BY size DESC LIMIT 1",
                *(self._cache, table.name, key, self._size),
            )
            row = self._memo[table, key] = self.decode_cached_row(rows[0][0], table.row) if rows else None
        return row

    def get_all(self, table: Table[TableRowTypeVar]) -> dict[str, TableRowTypeVar]:
        # With max(), SQLite takes the other columns from the row that has the maximum.
        rows = self.database.run_sql_query(
            "SELECT key, value, max(size) FROM rows WHERE cache = ? AND kind = ? AND size <= ? GROUP BY key",
            *(self._cache, table.name, self._size),
        )
        return {key: self.decode_cached_row(value, table.row) for key, value, _ in rows}

    def decode_cached_row(self, value: bytes, row: type[TableRowTypeVar]) -> TableRowTypeVar:
        try:
            return msgspec.msgpack.decode(value, type=row)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
            self._discard()
            raise StoreFailed(
                "cache_damaged",
                "This client's cache of the ledger was damaged, and has been dropped.",
                "Run the command again.",
            ) from None


class _StateRowsSpilledToDisk(CachedStateRowReader):
    """Changed state rows that were moved from memory to a private temporary database."""

    def __init__(self, database: ThreadSafeSqliteConnection, size: int, below: StateRowLookup | None) -> None:
        super().__init__(database, "", size, discard=lambda: None)
        self.below = below

    def get(self, table: Table[TableRowTypeVar], key: str) -> TableRowTypeVar | None:
        row = super().get(table, key)
        return self.below.get(table, key) if row is None and self.below else row

    def get_all(self, table: Table[TableRowTypeVar]) -> dict[str, TableRowTypeVar]:
        return (self.below.get_all(table) if self.below else {}) | super().get_all(table)

    def export_spilled_rows_for_cache(self, cache: str, size: int) -> Iterator[tuple[object, ...]]:
        query = "SELECT kind, key, value, max(size) FROM rows WHERE size <= ? GROUP BY cache, 1, 2"
        with self.database.open_write_transaction() as connection:
            for kind, key, value, _ in connection.execute(query, [self._size]):
                yield cache, kind, key, size, value


def spill_state_to_disk(state: State, size: int) -> State:
    """Return a copy of the state whose rows are on disk. The original stays readable."""
    if isinstance(state.base, _StateRowsSpilledToDisk):
        database, below = state.base.database, state.base.below
    else:
        database, below = ThreadSafeSqliteConnection(None, "", "OFF", _TMPDIR_NEEDS_SPACE_ADVICE), state.base
        database.run_sql_query(CREATE_ROW_CACHE_TABLE_SQL)
    with database.open_write_transaction() as connection:
        connection.executemany(INSERT_CACHED_ROW_SQL, _encode_in_memory_changed_rows(state, "", size))
    return State(_StateRowsSpilledToDisk(database, size, below))


def encode_changed_state_rows(state: State, cache: str, size: int) -> Iterator[tuple[object, ...]]:
    """Yield a database row for each change in a state, whether it is in memory or on disk."""
    if isinstance(state.base, _StateRowsSpilledToDisk):
        yield from state.base.export_spilled_rows_for_cache(cache, size)
    yield from _encode_in_memory_changed_rows(state, cache, size)


def _encode_in_memory_changed_rows(state: State, cache: str, size: int) -> Iterator[tuple[object, ...]]:
    for table, rows in state.changes.items():
        for key in sorted(rows):
            yield cache, table.name, key, size, encode_msgpack(rows[key])
