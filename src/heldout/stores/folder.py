"""The embedded store: a folder with one SQLite file and a file for each artifact."""

import os
import secrets
import sqlite3
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from threading import RLock
from typing import NamedTuple

from heldout import progress
from heldout.errors import StoreFailed
from heldout.ledger import atomic_files
from heldout.ledger.chain import Commit, VerifiedLedgerCommit, make_damaged_event_error
from heldout.ledger.database import (
    DatabaseWriteCounters,
    ReadOnlySqliteDatabase,
    ThreadSafeSqliteConnection,
    count_sqlite_tables,
)
from heldout.ledger.encoding import digest
from heldout.ledger.home import Home, compute_home_store_id
from heldout.ledger.store import (
    CommitWithEventIndexFields,
    LastPositionAndCheckpoint,
    LedgerStoreBackend,
    make_no_ledger_error,
    make_store_replaced_error,
    verify_artifact_digest,
)
from heldout.stores.file_identity import read_inode_and_birth_time

_CREATE_LEDGER_TABLES_SQL = (
    """CREATE TABLE IF NOT EXISTS events (
        position INTEGER PRIMARY KEY,
        stream TEXT NOT NULL,
        version INTEGER NOT NULL,
        topic TEXT NOT NULL,
        body BLOB NOT NULL,
        UNIQUE (stream, version))""",
    "CREATE TABLE IF NOT EXISTS commits (size INTEGER PRIMARY KEY, note BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS home (token TEXT NOT NULL)",
)
_LAST_EVENT_POSITION_SQL = "SELECT coalesce(max(position), 0) FROM events"
_ROWS_PER_QUERY_PAGE = 1000
_FOLDER_STORE_FAILED_ADVICE = (
    "Check the disk and the folder's permissions. If this was a write, "
    "`heldout log` shows whether it was recorded. "
    "If the file is damaged, see docs/guides/recover-a-store.md."
)


class _OpenDatabaseWithInode(NamedTuple):
    database: ThreadSafeSqliteConnection | ReadOnlySqliteDatabase
    device_and_inode: tuple[int, int]


class FolderLedgerStore(LedgerStoreBackend):
    poll_seconds = 0.05

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.location = self.place = str(self._folder)
        self._artifacts, self._file = self._folder / "artifacts", self._folder / "ledger.sqlite3"
        self._lock = RLock()
        self._opened: _OpenDatabaseWithInode | None = None
        self._openings = 0

    @property
    def _ledger_sqlite_database(self) -> ThreadSafeSqliteConnection | ReadOnlySqliteDatabase:
        return (self._opened or self._open_ledger_database()).database

    def _open_ledger_database(self) -> _OpenDatabaseWithInode:
        with self._lock:
            if self._opened:
                return self._opened
            if not (file := self._find_database_inode()):
                raise make_no_ledger_error(self.location)
            database: ThreadSafeSqliteConnection | ReadOnlySqliteDatabase
            if os.access(self._folder, os.W_OK):
                database = ThreadSafeSqliteConnection(self._file, "mode=rw", "FULL", _FOLDER_STORE_FAILED_ADVICE)
            else:
                database = ReadOnlySqliteDatabase(self._file, _FOLDER_STORE_FAILED_ADVICE)
            if not count_sqlite_tables(database):
                database.close()
                raise make_no_ledger_error(self.location)
            self._openings += 1
            self._opened = _OpenDatabaseWithInode(database, file)
            return self._opened

    def _find_database_inode(self) -> tuple[int, int] | None:
        try:
            status = self._file.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise self._make_store_failed_error(error) from None
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None

    def _close_database_if_file_replaced(self) -> bool:
        """Close the database if a restore has replaced its file, and return whether it had."""
        with self._lock:
            if self._opened and self._opened.device_and_inode != self._find_database_inode():
                self.close()
                return True
            return False

    def create_store_if_missing(self) -> None:
        with self._translate_os_errors():
            self._folder.mkdir(parents=True, exist_ok=True)
            # It names the held-out repositories, so it must not slip into a commit.
            if all(path.name.startswith(atomic_files.PARTIAL_FILE_PREFIX) for path in self._folder.iterdir()):
                with atomic_files.write_file_atomically(self._folder / ".gitignore") as ignore:
                    ignore.write(b"*\n")
            self._artifacts.mkdir(exist_ok=True)
            atomic_files.fsync_folder(self._folder.parent)
        self.close()
        with closing(
            ThreadSafeSqliteConnection(self._file, "mode=rwc", "FULL", _FOLDER_STORE_FAILED_ADVICE)
        ) as database:
            database.create_missing_tables(_CREATE_LEDGER_TABLES_SQL)
            insert_token = "INSERT INTO home SELECT ? WHERE NOT EXISTS (SELECT 1 FROM home)"
            database.run_sql_query(insert_token, secrets.token_hex(32))
            self._open_ledger_database()

    def read_write_counters(self, earlier: DatabaseWriteCounters | None = None) -> DatabaseWriteCounters | None:
        if earlier is None:
            self._close_database_if_file_replaced()
        database = self._ledger_sqlite_database
        if isinstance(database, ReadOnlySqliteDatabase):
            return None
        other_writes, own_writes = database.read_write_counters(earlier)
        # Each connection counts from the same start, so the stamp also says which one it is.
        return (other_writes if earlier else (self._openings << 32) + other_writes), own_writes

    def get_home_without_physical_id(self) -> Home:
        [(token,)] = self._ledger_sqlite_database.run_sql_query(
            "SELECT CAST(coalesce(min(token), '') AS BLOB) FROM home"
        )
        return Home("folder", compute_home_store_id(token.decode(errors="replace")))

    def get_physical_store_id(self) -> str:
        self._open_ledger_database()
        # A copy made of hard links has the same file, and a git checkout keeps the same folder.
        with self._translate_os_errors():
            folder, file = read_inode_and_birth_time(self._folder), read_inode_and_birth_time(self._file)
        if self._close_database_if_file_replaced():
            raise make_store_replaced_error(self.location)
        return f"folder {folder} file {file}"

    def try_append_commits(self, after: int, commits: Sequence[CommitWithEventIndexFields]) -> bool:
        with self._ledger_sqlite_database.open_write_transaction() as connection:
            if connection.execute(_LAST_EVENT_POSITION_SQL).fetchone()[0] != after:
                return False
            _insert_commits_into_sqlite(connection, after, commits)
        return True

    def replace_trailing_commits(self, kept: int, end: int, commits: Sequence[CommitWithEventIndexFields]) -> bool:
        with self._ledger_sqlite_database.open_write_transaction() as connection:
            if connection.execute(_LAST_EVENT_POSITION_SQL).fetchone()[0] != end:
                return False
            connection.execute("CREATE TABLE IF NOT EXISTS set_aside (cut, position, body, note)")
            for table, key, cells in (("events", "position", "body, NULL"), ("commits", "size", "NULL, note")):
                lost = f"FROM {table} WHERE {key} NOT BETWEEN 1 AND {kept}"
                connection.execute(f"INSERT INTO set_aside SELECT {kept}, {key}, {cells} {lost}")
                connection.execute(f"DELETE {lost}")
            _insert_commits_into_sqlite(connection, kept, commits)
        return True

    def read_event_bytes_in_range(self, first: int, last: int) -> list[bytes]:
        query = "SELECT CAST(body AS BLOB) FROM events WHERE position BETWEEN ? AND ? ORDER BY position"
        rows = self._ledger_sqlite_database.run_sql_query(query, first, last)
        if len(rows) <= last - first:
            raise make_damaged_event_error("missing_event", first, "at least one event is missing", last=last)
        return [body or b"" for (body,) in rows]

    def read_commits(self, after: int) -> Iterator[Commit]:
        self._close_database_if_file_replaced()
        [(start, end, signed)] = self._ledger_sqlite_database.run_sql_query(
            f"SELECT (SELECT min(position) FROM events), ({_LAST_EVENT_POSITION_SQL}),"
            " (SELECT coalesce(max(size), 0) FROM commits)"
        )
        if end and start != 1:
            raise make_damaged_event_error("missing_event", 1, f"the log starts at {start} instead")
        while after < signed:
            progress.report("Verifying events", after, signed)
            for commit in self._read_commit_page(after, signed):
                yield commit
                after += len(commit.bodies)
        if end > signed:
            raise make_damaged_event_error("bad_signature", signed + 1, "no signature covers this", last=end)

    def _read_commit_page(self, after: int, end: int) -> Iterator[Commit]:
        # Rows are only ever added, so two queries agree without a transaction around them.
        notes = self._ledger_sqlite_database.run_sql_query(
            "SELECT size, CAST(note AS BLOB) FROM commits WHERE size > ? AND size <= ? ORDER BY size LIMIT ?",
            *(after, end, _ROWS_PER_QUERY_PAGE),
        )
        if not notes:
            raise make_damaged_event_error("bad_signature", after + 1, "its signature vanished while it was read")
        near = [row for row in notes if row[0] <= after + _ROWS_PER_QUERY_PAGE] or notes[:1]
        bodies = dict(
            self._ledger_sqlite_database.run_sql_query(
                "SELECT position, CAST(body AS BLOB) FROM events WHERE position > ? AND position <= ?",
                *(after, near[-1][0]),
            )
        )
        for size, note in near:
            try:
                commit = Commit([bodies[at] or b"" for at in range(after + 1, size + 1)], note)
            except KeyError as gap:
                raise make_damaged_event_error("missing_event", gap.args[0], "it is missing") from None
            yield commit
            after = size

    def read_new_commits_if_tail_matches(self, size: int, tail: bytes) -> Iterator[Commit] | None:
        self._close_database_if_file_replaced()
        rows = self._ledger_sqlite_database.run_sql_query(
            "SELECT CAST(body AS BLOB) FROM events WHERE position <= ?1 AND position >"
            " (SELECT coalesce(max(size), 0) FROM commits WHERE size < ?1) ORDER BY position",
            size,
        )
        commit = Commit([body or b"" for (body,) in rows], self.read_signed_checkpoint_at(size) or b"")
        return self.read_commits(size) if commit.hash_commit_bytes() == tail else None

    def read_signed_checkpoint_at(self, size: int) -> bytes | None:
        rows = self._ledger_sqlite_database.run_sql_query("SELECT CAST(note AS BLOB) FROM commits WHERE size = ?", size)
        return rows[0][0] if rows else None

    def read_first_event_bytes(self) -> bytes | None:
        self._close_database_if_file_replaced()
        rows = self._ledger_sqlite_database.run_sql_query(
            "SELECT CAST(body AS BLOB) FROM events WHERE position >= 0 ORDER BY position LIMIT 1"
        )
        return (rows[0][0] or b"") if rows else None

    def make_event_index_checker(self) -> Callable[[VerifiedLedgerCommit], None]:
        query = "SELECT position, stream, version, topic FROM events WHERE position BETWEEN ? AND ?"
        rows: dict[int, object] = {}

        def check(admitted: VerifiedLedgerCommit) -> None:
            nonlocal rows
            for entry in admitted.entries:
                if (position := entry.position) not in rows:
                    page = self._ledger_sqlite_database.run_sql_query(query, position, position + _ROWS_PER_QUERY_PAGE)
                    rows = {row[0]: row[1:] for row in page}
                if rows.get(position) != (entry.stream, entry.version, entry.event.topic()):
                    cause = "the store indexes it under another stream, version or type"
                    raise make_damaged_event_error("bad_event", position, cause)

        return check

    def read_last_position_and_checkpoint(self) -> LastPositionAndCheckpoint:
        self._close_database_if_file_replaced()
        [(size, note)] = self._ledger_sqlite_database.run_sql_query("SELECT max(size), CAST(note AS BLOB) FROM commits")
        return LastPositionAndCheckpoint(
            self._ledger_sqlite_database.run_sql_query(_LAST_EVENT_POSITION_SQL)[0][0], size or 0, note or b""
        )

    def put_artifact(self, data: bytes) -> None:
        address = digest(data)
        with self._translate_os_errors():
            if (existing := self.get_unverified_artifact(address)) is not None:
                verify_artifact_digest(address, existing)
                # Whoever wrote it may have died before its name was durable.
                atomic_files.fsync_folder(self._artifacts)
                return
            # Tools that copy a ledger may leave out an empty folder.
            self._artifacts.mkdir(exist_ok=True)
            with atomic_files.write_file_atomically(self._artifacts / address) as file:
                file.write(data)

    def quarantine_artifact(self, address: str) -> None:
        with self._translate_os_errors():
            if (file := self._artifacts / address).exists():
                file.replace(file.with_suffix(".set-aside"))

    def get_unverified_artifact(self, address: str) -> bytes | None:
        path = self._artifacts / address
        with self._translate_os_errors():
            return path.read_bytes() if path.is_file() else None

    def list_artifacts(self) -> Iterator[str]:
        with self._translate_os_errors():
            yield from sorted(path.name for path in self._artifacts.glob("[0-9a-f]" * 64))

    def close(self) -> None:
        with self._lock:
            opened, self._opened = self._opened, None
            if opened:
                opened.database.close()

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._make_store_failed_error(error) from None

    def _make_store_failed_error(self, error: OSError) -> StoreFailed:
        place = error.filename or self.location
        return StoreFailed("store_failed", f"{place}: {error.strerror}.", _FOLDER_STORE_FAILED_ADVICE)


def _insert_commits_into_sqlite(
    connection: sqlite3.Connection, after: int, commits: Sequence[CommitWithEventIndexFields]
) -> None:
    for (bodies, note), filing in commits:
        connection.executemany(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?)",
            [(at, *filed, body) for at, filed, body in zip(count(after + 1), filing, bodies)],
        )
        after += len(bodies)
        connection.execute("INSERT INTO commits VALUES (?, ?)", (after, note))
