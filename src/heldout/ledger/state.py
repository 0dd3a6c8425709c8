"""What the events so far add up to: typed tables of immutable rows."""

from typing import Any, Generic, Protocol, TypeVar

from heldout.ledger.records import Record

Row = TypeVar("Row")


class Table(Generic[Row]):
    def __init__(self, name: str, row: type[Row]) -> None:
        self.name = name
        self.row = row


class Rows(Protocol):
    def get(self, table: Table[Row], key: str) -> Row | None: ...

    def all(self, table: Table[Row]) -> dict[str, Row]: ...


class State:
    """Changes on top of earlier rows. A refused commit drops its layer, and so leaves no trace."""

    __slots__ = ("_below", "changes")

    def __init__(self, below: Rows | None = None) -> None:
        self._below = below
        self.changes: dict[Table[Any], dict[str, Any]] = {}

    @property
    def is_layer(self) -> bool:
        return self._below is not None

    def get(self, table: Table[Row], key: str) -> Row | None:
        rows: dict[str, Row] | None = self.changes.get(table)
        if rows and key in rows:
            return rows[key]
        return self._below.get(table, key) if self._below else None

    def existing(self, table: Table[Row], key: str) -> Row:
        """A row that another row or a rule has already vouched for."""
        row = self.get(table, key)
        if row is None:
            raise KeyError(f"{table.name}/{key}")
        return row

    def all(self, table: Table[Row]) -> dict[str, Row]:
        """Every row, in the order of the keys."""
        rows = (self._below.all(table) if self._below else {}) | self.changes.get(table, {})
        return {key: rows[key] for key in sorted(rows)}

    def put(self, table: Table[Row], key: str, row: Row) -> None:
        self.changes.setdefault(table, {})[key] = row

    def absorb(self, layer: "State") -> None:
        for table, rows in layer.changes.items():
            self.changes.setdefault(table, {}).update(rows)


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
