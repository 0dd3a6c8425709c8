"""The state derived from events: typed tables of immutable rows."""

from typing import Any, Generic, Protocol, TypeVar

from heldout.ledger.encoding import Record

TableRowTypeVar = TypeVar("TableRowTypeVar")


class Table(Generic[TableRowTypeVar]):
    def __init__(self, name: str, row: type[TableRowTypeVar]) -> None:
        self.name = name
        self.row = row


ChangedRowsByTable = dict[Table[Any], dict[str, Any]]


class StateRowLookup(Protocol):
    def get(self, table: Table[TableRowTypeVar], key: str) -> TableRowTypeVar | None: ...

    def get_all(self, table: Table[TableRowTypeVar]) -> dict[str, TableRowTypeVar]: ...


class State:
    """A layer of changed rows over earlier state. A refused commit simply drops its layer."""

    __slots__ = ("_layers", "base", "changes")

    def __init__(self, below: StateRowLookup | None = None) -> None:
        self.changes: ChangedRowsByTable = {}
        self._layers: tuple[ChangedRowsByTable, ...]
        self.base: StateRowLookup | None
        """The rows on disk that lie beneath all the in-memory layers."""
        if isinstance(below, State):
            self._layers, self.base = (self.changes, *below._layers), below.base
        else:
            self._layers, self.base = (self.changes,), below

    def get(self, table: Table[TableRowTypeVar], key: str) -> TableRowTypeVar | None:
        for layer in self._layers:
            if table in layer and key in (rows := layer[table]):
                row: TableRowTypeVar = rows[key]
                return row
        return self.base.get(table, key) if self.base else None

    def get_existing(self, table: Table[TableRowTypeVar], key: str) -> TableRowTypeVar:
        row = self.get(table, key)
        if row is None:
            raise KeyError(f"{table.name}/{key}")
        return row

    def get_all(self, table: Table[TableRowTypeVar]) -> dict[str, TableRowTypeVar]:
        """Return every row of a table, sorted by key."""
        rows = self.base.get_all(table) if self.base else {}
        for layer in reversed(self._layers):
            rows |= layer.get(table, {})
        return {key: rows[key] for key in sorted(rows)}

    def put(self, table: Table[TableRowTypeVar], key: str, row: TableRowTypeVar) -> None:
        if table in self.changes:
            self.changes[table][key] = row
        else:
            self.changes[table] = {key: row}

    def merge_changes(self, layer: "State") -> None:
        for table, rows in layer.changes.items():
            self.changes.setdefault(table, {}).update(rows)


class Head(Record, frozen=True):
    """A stream's latest event, and the state that it left the stream in."""

    stream: str
    version: int
    state: str
    position: int
    digest: str


STREAM_HEADS_TABLE = Table("head", Head)


def get_stream_version(state: State, stream: str) -> int:
    head = state.get(STREAM_HEADS_TABLE, stream)
    return head.version if head else 0
