"""What the events so far add up to: typed tables of immutable rows."""

from typing import Any, Generic, Protocol, TypeVar

from heldout.ledger.encoding import Record

Row = TypeVar("Row")


class Table(Generic[Row]):
    def __init__(self, name: str, row: type[Row]) -> None:
        self.name = name
        self.row = row


Layer = dict[Table[Any], dict[str, Any]]


class Rows(Protocol):
    def get(self, table: Table[Row], key: str) -> Row | None: ...

    def all(self, table: Table[Row]) -> dict[str, Row]: ...


class State:
    """Changes on top of earlier rows. A refused commit drops its layer, and so leaves no trace."""

    __slots__ = ("_layers", "base", "changes")

    def __init__(self, below: Rows | None = None) -> None:
        self.changes: Layer = {}
        self._layers: tuple[Layer, ...]
        self.base: Rows | None
        """The rows beneath every layer that is in memory."""
        if isinstance(below, State):
            self._layers, self.base = (self.changes, *below._layers), below.base
        else:
            self._layers, self.base = (self.changes,), below

    def get(self, table: Table[Row], key: str) -> Row | None:
        for layer in self._layers:
            if table in layer and key in (rows := layer[table]):
                row: Row = rows[key]
                return row
        return self.base.get(table, key) if self.base else None

    def existing(self, table: Table[Row], key: str) -> Row:
        """A row that another row or a rule has already vouched for."""
        row = self.get(table, key)
        if row is None:
            raise KeyError(f"{table.name}/{key}")
        return row

    def all(self, table: Table[Row]) -> dict[str, Row]:
        """Every row, in the order of the keys."""
        rows = self.base.all(table) if self.base else {}
        for layer in reversed(self._layers):
            rows |= layer.get(table, {})
        return {key: rows[key] for key in sorted(rows)}

    def put(self, table: Table[Row], key: str, row: Row) -> None:
        if table in self.changes:
            self.changes[table][key] = row
        else:
            self.changes[table] = {key: row}

    def absorb(self, layer: "State") -> None:
        for table, rows in layer.changes.items():
            if table in self.changes:
                self.changes[table].update(rows)
            else:
                self.changes[table] = dict(rows)


class Head(Record, frozen=True):
    """A stream's latest event, and the state that it left the stream in."""

    stream: str
    version: int
    state: str
    position: int
    digest: str


HEADS = Table("head", Head)


def version_of(state: State, stream: str) -> int:
    head = state.get(HEADS, stream)
    return head.version if head else 0
