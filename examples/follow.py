"""A projection of your own: who did what to which population, in a SQLite table.

    python examples/follow.py LEDGER VIEW.sqlite3

It follows the ledger until it is stopped, and starts again where it left off.
"""

import sys
from typing import Any

from eventsourcing.persistence import Tracking
from eventsourcing.projection import Projection, ProjectionRunner
from eventsourcing.sqlite import SQLiteDatastore, SQLiteTrackingRecorder

import heldout


class Timeline(SQLiteTrackingRecorder):
    def __init__(self, datastore: SQLiteDatastore, **options: Any) -> None:
        super().__init__(datastore, **options)
        self.create_table_statements.append("CREATE TABLE IF NOT EXISTS timeline (position, population, actor, what)")

    def add(self, row: tuple[int, str, str, str], tracking: Tracking) -> None:
        # One transaction for the row and the position, so that each event counts exactly once.
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            cursor.execute("INSERT INTO timeline VALUES (?, ?, ?, ?)", row)


class TimelineProjection(Projection[Timeline]):
    topics = ("population.frozen", "population.spent", "population.opened")

    def process_event(self, entry: heldout.Entry[Any], tracking: Tracking) -> None:
        row = entry.position, entry.event.population, entry.actor, entry.event.describe()
        self.view.add(row, tracking)
        print(*row, flush=True)


if __name__ == "__main__":
    ledger, view = sys.argv[1:]
    with ProjectionRunner(
        application_class=heldout.LedgerApplication,
        projection_class=TimelineProjection,
        view_class=Timeline,
        env={
            "HELDOUT_LEDGER": ledger,
            "PERSISTENCE_MODULE": "eventsourcing.sqlite",
            "SQLITE_DBNAME": view,
        },
    ) as runner:
        runner.run_forever()
