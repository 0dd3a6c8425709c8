"""The local database of ledger ids, checkpoints and cached state that this client verified."""

import os
import sqlite3
import sys
from pathlib import Path
from typing import NamedTuple

import msgspec

from heldout.errors import StoreFailed
from heldout.ledger.chain import GENESIS_AND_RECOVERY_DIGESTS_TABLE, TREE_SIZE_AND_ROOT_STRUCT, CommitChainVerifier
from heldout.ledger.database import DatabaseWriteCounters, ThreadSafeSqliteConnection
from heldout.ledger.home import Home, HomeStoreDeparturePoint, find_departure_from_home_store
from heldout.ledger.merkle import MerkleTree
from heldout.ledger.signed_notes import MerkleCheckpoint
from heldout.ledger.state import State
from heldout.ledger.state_cache import (
    CREATE_ROW_CACHE_TABLE_SQL,
    INSERT_CACHED_ROW_SQL,
    CachedStateRowReader,
    encode_changed_state_rows,
    encode_msgpack,
)
from heldout.paths import find_heldout_xdg_folder, read_xdg_folder

_CREATE_CLIENT_TABLES_SQL = (
    """CREATE TABLE IF NOT EXISTS places (
        place BLOB PRIMARY KEY, ledger TEXT NOT NULL, size INTEGER NOT NULL, bookmark BLOB)""",
    # The last root is the checkpoint. The others tell a mirror that lags from a fork.
    """CREATE TABLE IF NOT EXISTS roots (
        ledger BLOB, size INTEGER, root BLOB NOT NULL,
        PRIMARY KEY (ledger, size)) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS epochs (
        ledger TEXT, digest TEXT, PRIMARY KEY (ledger, digest)) WITHOUT ROWID""",
    # A cache's number is in each of its rows, where its name would be most of their size.
    "CREATE TABLE IF NOT EXISTS caches (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE IF NOT EXISTS restarts (ledger TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS tips (
        cache TEXT, size INTEGER, tree BLOB NOT NULL, note BLOB NOT NULL,
        PRIMARY KEY (cache, size)) WITHOUT ROWID""",
    CREATE_ROW_CACHE_TABLE_SQL,
    # Format version 1 wrote none of the rest.
    "CREATE TABLE IF NOT EXISTS new_places (place BLOB PRIMARY KEY)",
    """CREATE TABLE IF NOT EXISTS homes (
        id TEXT, physical TEXT, place BLOB, PRIMARY KEY (id, physical, place)) WITHOUT ROWID""",
    # The checkpoint is the furthest that this client has seen at the home that was left.
    """CREATE TABLE IF NOT EXISTS detours (
        ledger TEXT PRIMARY KEY, detour BLOB NOT NULL, size INTEGER NOT NULL, root BLOB)""",
    "CREATE TABLE IF NOT EXISTS losses (ledger TEXT, recovery INTEGER, known BLOB NOT NULL)",
)
_UNWRITABLE_STATE_FOLDER_ADVICE = (
    "heldout keeps its checkpoints there. Check that its disk has room and that it is writable. "
    "If you point XDG_STATE_HOME elsewhere, copy that folder there."
)
_NO_STATE_FOLDER_ADVICE = (
    "Set XDG_STATE_HOME to the full path of a folder that you can write and that lasts. heldout "
    "keeps the checkpoints that it has seen there, to refuse a store that was rolled back."
)


def get_default_client_state_folder() -> Path:
    if folder := find_heldout_xdg_folder("XDG_STATE_HOME", ".local/state"):
        return folder
    raise StoreFailed("store_failed", "This user has no home folder.", _NO_STATE_FOLDER_ADVICE)


def find_state_folder_creation_error() -> StoreFailed | None:
    """Try to make the default state folder, and return any error. Skip a user-chosen folder."""
    if read_xdg_folder("XDG_STATE_HOME"):
        return None
    try:
        _make_state_folder(get_default_client_state_folder())
    except StoreFailed as failure:
        return failure
    return None


def _make_state_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        message = f"{folder} cannot be made: {error.strerror}."
        raise StoreFailed("store_failed", message, _NO_STATE_FOLDER_ADVICE) from None


class LedgerLastSeenAtLocation(NamedTuple):
    """The id and size of the ledger that this client last saw at a store location."""

    ledger: str
    size: int
    bookmark: bytes | None


class FormerHomeStoreInfo(NamedTuple):
    """The store that was the ledger's home until a claim or a recovery at a mirror."""

    detour: HomeStoreDeparturePoint
    seen: MerkleCheckpoint | None
    is_untouched: bool
    """True if nothing was committed at the new home, so that abandoning it loses nothing."""


class LocalCheckpointDatabase:
    """A client's local record of the checkpoints and cached state that it has verified.

    The checkpoints hold each ledger to one history, so its cached state never goes wrong.
    `edition` names the code that derives state. Each edition has a cache of its own.
    With no folder, everything is forgotten at `close`.
    """

    def __init__(self, folder: Path | None, edition: str) -> None:
        self._edition = edition
        self._caches: dict[str, str] = {}
        if folder:
            _make_state_folder(folder)
            file = folder.resolve() / "client.sqlite3"
            self._database = ThreadSafeSqliteConnection(file, "mode=rwc", "NORMAL", _UNWRITABLE_STATE_FOLDER_ADVICE)
        else:
            self._database = ThreadSafeSqliteConnection(None, "", "OFF", _NO_STATE_FOLDER_ADVICE)
        self._database.create_missing_tables(_CREATE_CLIENT_TABLES_SQL)

    def read_write_counters(self, earlier: DatabaseWriteCounters | None = None) -> DatabaseWriteCounters:
        return self._database.read_write_counters(earlier)

    def find_ledger_seen_at_location(self, place: str) -> LedgerLastSeenAtLocation | None:
        query = "SELECT ledger, size, bookmark FROM places WHERE place = ?"
        rows = self._database.run_sql_query(query, os.fsencode(place))
        return LedgerLastSeenAtLocation(*rows[0]) if rows else None

    def was_location_used_in_format_v1(self, place: str) -> bool:
        """Return whether this client used the location under format version 1."""
        query = "SELECT 1 FROM places WHERE place = ?1 AND ?1 NOT IN (SELECT * FROM new_places)"
        return bool(self._database.run_sql_query(query, os.fsencode(place)))

    def list_home_store_locations(self, home: Home) -> list[str]:
        query = "SELECT place FROM homes WHERE id = ? AND physical = ?"
        rows = self._database.run_sql_query(query, home.id, home.physical or "")
        return [os.fsdecode(place) for (place,) in rows]

    def remember_home_store_location(self, home: Home, place: str) -> None:
        if place not in self.list_home_store_locations(home):
            row = home.id, home.physical or "", os.fsencode(place)
            self._database.run_sql_query("INSERT OR IGNORE INTO homes VALUES (?, ?, ?)", *row)

    def find_former_home_store(self, ledger: str) -> FormerHomeStoreInfo | None:
        query = "SELECT detour, size, root FROM detours WHERE ledger = ?"
        for data, size, root in self._database.run_sql_query(query, ledger):
            detour = msgspec.json.decode(data, type=HomeStoreDeparturePoint)
            query = "SELECT 1 FROM roots WHERE ledger = ? AND size > ? LIMIT 2"
            later = self._database.run_sql_query(query, bytes.fromhex(ledger), detour.start)
            seen = MerkleCheckpoint(ledger, size, root) if root else None
            return FormerHomeStoreInfo(detour, seen, detour.is_claim or len(later) < 2)
        return None

    def save_commits_lost_in_recovery(self, ledger: str, recovery: int, known: bytes) -> None:
        self._database.run_sql_query("INSERT INTO losses VALUES (?, ?, ?)", ledger, recovery, known)

    def read_commits_lost_in_recovery(self, ledger: str) -> list[tuple[int, bytes]]:
        """Return what this client knew of the commits that each recovery lost."""
        return self._database.run_sql_query("SELECT recovery, known FROM losses WHERE ledger = ?", ledger)

    def remember_ledger_at_location(self, place: str, checkpoint: MerkleCheckpoint) -> None:
        self._database.run_sql_query(
            "INSERT OR IGNORE INTO new_places SELECT ?1 WHERE ?1 NOT IN (SELECT place FROM places)", os.fsencode(place)
        )
        self._database.run_sql_query(
            "INSERT INTO places VALUES (?, ?, ?, NULL) ON CONFLICT DO UPDATE"
            " SET size = max(size, excluded.size) WHERE ledger = excluded.ledger",
            *(os.fsencode(place), checkpoint.ledger, checkpoint.size),
        )

    def save_store_read_hints(self, place: str, bookmark: bytes) -> None:
        query = "UPDATE places SET bookmark = ?1 WHERE place = ?2 AND bookmark IS NOT ?1"
        self._database.run_sql_query(query, bookmark, os.fsencode(place))

    def forget_ledger_at_location(self, place: str) -> str | None:
        """Forget which ledger was at a location, and return its id. Its checkpoints are kept."""
        known = self.find_ledger_seen_at_location(place)
        self._database.run_sql_query("DELETE FROM places WHERE place = ?", os.fsencode(place))
        return known.ledger if known else None

    def has_seen_checkpoint(self, checkpoint: MerkleCheckpoint) -> bool:
        query = "SELECT 1 FROM roots WHERE ledger = ? AND size = ? AND root = ?"
        ledger, size, root = checkpoint
        return bool(self._database.run_sql_query(query, bytes.fromhex(ledger), size, root))

    def find_latest_seen_checkpoint(self, ledger: str) -> MerkleCheckpoint | None:
        query = "SELECT size, root FROM roots WHERE ledger = ? ORDER BY size DESC LIMIT 1"
        rows = self._database.run_sql_query(query, bytes.fromhex(ledger))
        return MerkleCheckpoint(ledger, *rows[0]) if rows else None

    def list_genesis_and_recovery_digests(self, ledger: str) -> set[str]:
        """Return the digests of the first event and of every recovery that this client has seen."""
        rows = self._database.run_sql_query("SELECT digest FROM epochs WHERE ledger = ?", ledger)
        return {digest for (digest,) in rows}

    def try_advance_saved_checkpoint(
        self, old: MerkleCheckpoint | None, chain: CommitChainVerifier, place: str
    ) -> bool:
        """Save the chain's checkpoint, or return False if another process saved another first."""
        new = chain.checkpoint
        with self._database.open_write_transaction() as connection:
            if self.find_latest_seen_checkpoint(new.ledger) not in (old, new):
                return False
            self._save_verified_checkpoints(connection, chain, old.size if old else 0)
            self.remember_ledger_at_location(place, new)
        return True

    def replace_saved_ledger_history(self, chain: CommitChainVerifier) -> None:
        """Replace the remembered history of a ledger with another, verified from its start."""
        ledger = chain.checkpoint.ledger
        with self._database.open_write_transaction() as connection:
            abandoned, former = self.find_latest_seen_checkpoint(ledger), self.find_former_home_store(ledger)
            # A new cache, since another process may still be reading rows of the old one.
            connection.execute("INSERT INTO restarts VALUES (?)", (ledger,))
            connection.execute("DELETE FROM roots WHERE ledger = ?", (bytes.fromhex(ledger),))
            connection.execute("UPDATE places SET size = 0 WHERE ledger = ?", (ledger,))
            self._caches.clear()
            self._save_verified_checkpoints(connection, chain, 0)
            if abandoned and not self.has_seen_checkpoint(abandoned):
                # After one drill upon another, the way back still leads to the same history.
                seen = former.seen if former and former.is_untouched else abandoned
                query = "UPDATE detours SET size = ?2, root = ?3 WHERE ledger = ?1 AND size < ?2"
                connection.executemany(query, [seen] if seen else [])

    def drop_cached_ledger_state(self, ledger: str) -> None:
        self._drop_state_cache_by_name(self._get_ledger_cache_name(ledger))

    def _drop_state_cache_by_name(self, cache: str) -> None:
        self._database.run_sql_query("DELETE FROM tips WHERE cache = ?", cache)

    def _save_verified_checkpoints(
        self, connection: sqlite3.Connection, chain: CommitChainVerifier, saved_size: int
    ) -> None:
        latest, ledger = chain.checkpoint, bytes.fromhex(chain.checkpoint.ledger)
        epochs = [
            (latest.ledger, digest) for digest in chain.state.get_existing(GENESIS_AND_RECOVERY_DIGESTS_TABLE, "all")
        ]
        connection.executemany("INSERT OR IGNORE INTO epochs VALUES (?, ?)", epochs)
        roots = TREE_SIZE_AND_ROOT_STRUCT.iter_unpack(
            bytes(chain.trail) or TREE_SIZE_AND_ROOT_STRUCT.pack(latest.size, latest.root)
        )
        connection.executemany(
            "INSERT OR REPLACE INTO roots VALUES (?, ?, ?)",
            ((ledger, size, root) for size, root in roots if size > saved_size),
        )
        if not (detour := find_departure_from_home_store(chain.state)):
            connection.execute("DELETE FROM detours WHERE ledger = ?", (latest.ledger,))
            return
        query = "SELECT size, root FROM roots WHERE ledger = ? AND size = ?"
        seen = connection.execute(query, (ledger, detour.start)).fetchone() or (0, None)
        connection.execute(
            "INSERT INTO detours VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
            " SET detour = ?2, size = ?3, root = ?4 WHERE detour != ?2",
            (latest.ledger, msgspec.json.encode(detour), *seen),
        )

    def find_latest_cached_log_size(self, ledger: str, at_most: int) -> int:
        query = "SELECT coalesce(max(size), 0) FROM tips WHERE cache = ? AND size <= ?"
        return int(self._database.run_sql_query(query, self._get_ledger_cache_name(ledger), at_most)[0][0])

    def load_cached_ledger_state(self, chain: CommitChainVerifier, ledger: str, at_most: int = sys.maxsize) -> None:
        self._caches.clear()
        if size := self.find_latest_cached_log_size(ledger, at_most):
            cache = self._get_ledger_cache_name(ledger)
            [(tip, note)] = self._database.run_sql_query(
                "SELECT tree, note FROM tips WHERE cache = ? AND size = ?", cache, size
            )
            rows = CachedStateRowReader(
                self._database, self._get_cache_id_by_name(cache), size, lambda: self._drop_state_cache_by_name(cache)
            )
            tree, tail = rows.decode_cached_row(tip, tuple[MerkleTree, bytes])
            chain.resume_from_cached_position(ledger, tree, note, tail, State(rows))

    def save_ledger_state_to_cache(self, chain: CommitChainVerifier) -> None:
        """Write to the cache the state that a chain has changed since it was resumed."""
        cache, size = self._get_ledger_cache_name(chain.checkpoint.ledger), chain.tree.size
        with self._database.open_write_transaction() as connection:
            connection.execute(
                "INSERT OR IGNORE INTO tips VALUES (?, ?, ?, ?)",
                (cache, size, encode_msgpack((chain.tree, chain.last_commit_hash)), chain.note),
            )
            connection.execute("INSERT OR IGNORE INTO caches VALUES (NULL, ?)", (cache,))
            connection.executemany(
                INSERT_CACHED_ROW_SQL, encode_changed_state_rows(chain.state, self._get_cache_id_by_name(cache), size)
            )

    def close(self) -> None:
        self._database.close()

    def _get_ledger_cache_name(self, ledger: str) -> str:
        # The name is fixed when a chain is resumed, so that it is saved where it came from.
        if ledger not in self._caches:
            query = "SELECT count(*) FROM restarts WHERE ledger = ?"
            [(restarts,)] = self._database.run_sql_query(query, ledger)
            self._caches[ledger] = f"{ledger} {self._edition} {restarts}"
        return self._caches[ledger]

    def _get_cache_id_by_name(self, cache: str) -> str:
        return str(self._database.run_sql_query("SELECT number FROM caches WHERE name = ?", cache)[0][0])
