"""A ledger in one schema of a PostgreSQL database: a row for each commit and each artifact."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psycopg

from heldout import progress
from heldout.errors import StoreFailed
from heldout.ledger.chain import Commit, make_damaged_event_error
from heldout.ledger.encoding import digest
from heldout.ledger.home import Home, compute_home_store_id
from heldout.ledger.store import (
    CommitWithEventIndexFields,
    LastPositionAndCheckpoint,
    LedgerStoreBackend,
    make_no_store_identity_error,
    make_store_replaced_error,
    verify_artifact_digest,
)
from heldout.stores.postgresql_connection import PostgresClient
from heldout.stores.retry import make_write_outcome_unknown_error

# Positions come from the writer, and `after` is the key, so no sequence can leave a gap.
_CREATE_TABLES_SQL = """
    CREATE TABLE {s}.home (token text NOT NULL);
    CREATE TABLE {s}.commits (
        after bigint PRIMARY KEY,
        size bigint NOT NULL UNIQUE CHECK (size > after),
        events bytea NOT NULL,
        note bytea NOT NULL,
        attempt bytea NOT NULL);
    CREATE TABLE {s}.artifacts (address text PRIMARY KEY, data bytea NOT NULL);
    CREATE TABLE {s}.set_aside (name text NOT NULL, data bytea NOT NULL, note bytea)"""
_LAST_EVENT_POSITION_SQL = "(SELECT coalesce(max(size), 0) FROM {s}.commits)"
# A server that is set not to wait for its disk is made to, for this transaction.
_FORCE_SYNCHRONOUS_COMMIT_SQL = """CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END"""
# A restore makes new tables, or at least writes the token's row in a new transaction (its xmin).
# A promotion starts a new timeline, which only pg_control_recovery() shows until the next
# checkpoint. That is read first, as the checkpoint clears it. Aurora refuses the WAL functions.
_SERVER_IDENTITY_SQL = """concat_ws(' ',
    'cluster', (pg_control_system()).system_identifier,
    'timeline', greatest(
        (pg_control_recovery()).min_recovery_end_timeline, (pg_control_checkpoint()).timeline_id),
    'database', (SELECT oid FROM pg_database WHERE datname = current_database()),
    'tables', '{s}.home'::regclass::oid, '{s}.commits'::regclass::oid,
    'token', (SELECT min(xmin::text::bigint) FROM {s}.home),
    CASE WHEN pg_is_in_recovery() THEN 'standby' END)"""
_GRANT_PG_CONTROL_ADVICE = (
    "Have an administrator grant this role EXECUTE on the functions pg_control_system(), "
    "pg_control_checkpoint() and pg_control_recovery(), or keep the home in another store."
)
# A new connection may lead to another server, which must not get a commit meant for the last one.
_SERVER_IDENTITY_MATCHES_SQL = "(%(identity)s::text IS NULL OR {identity} = %(identity)s::text)"
_APPEND_COMMITS_SQL = f"""INSERT INTO {{s}}.commits SELECT *, %(attempt)b FROM unnest(
        %(afters)b::bigint[], %(sizes)b::bigint[], %(events)b::bytea[], %(notes)b::bytea[])
    WHERE {_LAST_EVENT_POSITION_SQL} = %(after)b AND {_SERVER_IDENTITY_MATCHES_SQL}
        AND {_FORCE_SYNCHRONOUS_COMMIT_SQL}"""
_DESCRIBE_SERVER_SQL = """(SELECT min(token) FROM {s}.home), current_database()::text,
    pg_is_in_recovery(), {identity}"""
_SELECT_COMMIT_PAGE_SQL = f"""SELECT {_DESCRIBE_SERVER_SQL},
        {_LAST_EVENT_POSITION_SQL}, c.*, {{echo}}
    FROM (SELECT) AS always LEFT JOIN (
        SELECT after, size,
            CASE size WHEN %(after)b THEN sha256(events || note) ELSE events END, note
        FROM {{s}}.commits WHERE size >= %(after)b ORDER BY size LIMIT 500) AS c ON true
    ORDER BY size"""


class _PostgresServerDescription(NamedTuple):
    """The token, database name, standby status and identity that a PostgreSQL store reports."""

    token: str | None
    database: str
    is_standby: bool
    identity: str | None


class PostgresStore(LedgerStoreBackend):
    poll_seconds = 0.1

    def __init__(self, url: str) -> None:
        self._server = PostgresClient(url)
        self.location, self.place = self._server.location, self._server.place
        self._description: _PostgresServerDescription | None = None
        self._why_no_identity: str | None = None

    def load_store_read_hints(self, bookmark: bytes) -> None:
        self._server.is_known = True

    def create_store_if_missing(self) -> None:
        schema = self._server.schema

        def create_tables(connection: psycopg.Connection[Any]) -> None:
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [schema])
                exists_query = (
                    "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = %(s)s), EXISTS"
                    " (SELECT FROM pg_tables WHERE (schemaname, tablename) = (%(s)s, 'home'))"
                )
                [(has_schema, has_tables)] = connection.execute(exists_query, {"s": schema}).fetchall()
                # IF NOT EXISTS would still ask for the right to create schemas.
                if not has_schema:
                    connection.execute(self._server.fill_schema_name_into_sql("CREATE SCHEMA {s}"))
                if not has_tables:
                    connection.execute(self._server.fill_schema_name_into_sql(_CREATE_TABLES_SQL))
                    insert_token = self._server.fill_schema_name_into_sql("INSERT INTO {s}.home VALUES (%s)")
                    connection.execute(insert_token, [secrets.token_hex(32)])

        self._server.run_with_reconnect_retries(create_tables)
        self._description = None

    def get_home_without_physical_id(self) -> Home:
        token, database, is_standby, _ = self._get_postgres_server_description()
        # A standby has the token and may lag, which is what a mirror is.
        names = [database, self._server.schema, *(["standby"] if is_standby else [])]
        return Home("postgresql", compute_home_store_id(token or "", *names), self.location)

    def get_physical_store_id(self) -> str:
        if identity := self._get_postgres_server_description().identity:
            return identity
        raise make_no_store_identity_error(
            self.location, f'the server says "{self._why_no_identity}"', _GRANT_PG_CONTROL_ADVICE
        )

    def try_append_commits(self, after: int, commits: Sequence[CommitWithEventIndexFields]) -> bool:
        values = self._build_append_sql_parameters(after, commits)
        with self._flag_unknown_write_outcome():
            # Sent again after a lost reply, it waits for the first one's fate, and then fails.
            with suppress(psycopg.IntegrityError):
                on_conflict = " ON CONFLICT DO NOTHING" if len(commits) == 1 else ""
                if self._query_with_server_identity(_APPEND_COMMITS_SQL + on_conflict + " RETURNING {echo}", **values):
                    return True
            return self._was_append_attempt_stored(values)

    def replace_trailing_commits(self, kept: int, end: int, commits: Sequence[CommitWithEventIndexFields]) -> bool:
        if kept == end:
            return self.try_append_commits(kept, commits)
        values, statement = self._build_append_sql_parameters(kept, commits), self._server.fill_schema_name_into_sql
        append = statement(self._fill_in_server_identity_sql(_APPEND_COMMITS_SQL))
        cut = """WITH cut AS (DELETE FROM {s}.commits WHERE size NOT BETWEEN 1 AND %s RETURNING *)
            INSERT INTO {s}.set_aside SELECT concat('commits/', after, '-', size), events, note
            FROM cut"""

        def cut_and_append(connection: psycopg.Connection[Any]) -> None:
            with connection.transaction():
                connection.execute(statement("LOCK TABLE {s}.commits IN EXCLUSIVE MODE"))
                is_due = f"SELECT {_LAST_EVENT_POSITION_SQL} = %s AND %s NOT IN (SELECT attempt FROM {{s}}.commits)"
                if connection.execute(statement(is_due), [end, values["attempt"]]).fetchall()[0][0]:
                    connection.execute(statement(cut), [kept])
                    if not connection.execute(append, values).rowcount:
                        raise psycopg.Rollback

        with self._flag_unknown_write_outcome():
            self._server.run_with_reconnect_retries(cut_and_append)
            self._server.unanswered += 1
            return self._was_append_attempt_stored(values)

    def read_commits(self, after: int) -> Iterator[Commit]:
        yield from self._yield_commits_page_by_page(after, *self._read_commit_page(after))

    def read_new_commits_if_tail_matches(self, size: int, tail: bytes) -> Iterator[Commit] | None:
        end, rows = self._read_commit_page(size)
        is_there = rows and rows[0][1:3] == (size, tail)
        return self._yield_commits_page_by_page(size, end, rows) if is_there else None

    def read_signed_checkpoint_at(self, size: int) -> bytes | None:
        rows = self._server.run_postgres_query("SELECT note, {echo} FROM {s}.commits WHERE size = %(n)b", n=size)
        return rows[0][0] if rows else None

    def read_first_event_bytes(self) -> bytes | None:
        rows = self._server.run_postgres_query("SELECT events, {echo} FROM {s}.commits ORDER BY size LIMIT 1")
        return rows[0][0].partition(b"\n")[0] if rows else None

    def read_event_bytes_in_range(self, first: int, last: int) -> list[bytes]:
        rows = self._server.run_postgres_query(
            "SELECT after, events, {echo} FROM {s}.commits WHERE size >= %(first)b AND size <="
            " (SELECT min(size) FROM {s}.commits WHERE size >= %(last)b)",
            first=first,
            last=last,
        )
        found = {
            position: body for after, events in rows for position, body in enumerate(events.split(b"\n"), after + 1)
        }
        try:
            return [found[position] for position in range(first, last + 1)]
        except KeyError as gap:
            raise make_damaged_event_error("missing_event", gap.args[0], "it is missing") from None

    def read_last_position_and_checkpoint(self) -> LastPositionAndCheckpoint:
        rows = self._server.run_postgres_query(
            "SELECT size, size, note, {echo} FROM {s}.commits ORDER BY 1 DESC LIMIT 1"
        )
        return LastPositionAndCheckpoint(*rows[0]) if rows else LastPositionAndCheckpoint(0, 0, b"")

    def put_artifact(self, data: bytes) -> None:
        address = digest(data)
        insert = f"""INSERT INTO {{s}}.artifacts SELECT %(address)s, %(data)b
            WHERE {_FORCE_SYNCHRONOUS_COMMIT_SQL} ON CONFLICT DO NOTHING RETURNING {{echo}}"""
        if not self._server.run_postgres_query(insert, address=address, data=data):
            verify_artifact_digest(address, self.get_unverified_artifact(address))

    def quarantine_artifact(self, address: str) -> None:
        move = """WITH gone AS (DELETE FROM {s}.artifacts WHERE address = %(address)s RETURNING *)
            INSERT INTO {s}.set_aside SELECT 'artifacts/' || address, data FROM gone
            RETURNING {echo}"""
        if self.get_unverified_artifact(address) is not None:
            self._server.run_postgres_query(move, address=address)

    def get_unverified_artifact(self, address: str) -> bytes | None:
        query = "SELECT data, {echo} FROM {s}.artifacts WHERE address = %(address)s"
        rows = self._server.run_postgres_query(query, address=address)
        return rows[0][0] if rows else None

    def list_artifacts(self) -> Iterator[str]:
        query = "SELECT address, {echo} FROM {s}.artifacts WHERE address ~ '^[0-9a-f]{64}$'"
        return iter(sorted(address for (address,) in self._server.run_postgres_query(query)))

    def close(self) -> None:
        self._server.close()

    @contextmanager
    def _flag_unknown_write_outcome(self) -> Iterator[None]:
        before = self._server.unanswered
        try:
            yield
        except StoreFailed as error:
            raise (make_write_outcome_unknown_error(error) if self._server.unanswered > before else error) from None

    def _was_append_attempt_stored(self, values: dict[str, Any]) -> bool:
        query = "SELECT {echo} FROM {s}.commits WHERE after = %(after)b AND attempt = %(attempt)b"
        return bool(self._server.run_postgres_query(query, **values))

    def _read_commit_page(self, after: int) -> tuple[int, list[Any]]:
        """Return the log's size and a page of commits, from the one that ends at `after`."""
        rows = self._query_with_server_identity(_SELECT_COMMIT_PAGE_SQL, after=after)
        self._description = _PostgresServerDescription(*rows[0][:4])
        return rows[0][4], [row[5:] for row in rows if row[5] is not None]

    def _get_postgres_server_description(self) -> _PostgresServerDescription:
        if not self._description:
            self._description = _PostgresServerDescription(
                *self._query_with_server_identity(f"SELECT {_DESCRIBE_SERVER_SQL}, {{echo}}")[0]
            )
        return self._description

    def _query_with_server_identity(self, query: str, **values: object) -> list[Any]:
        """Run a query that has `{identity}` in it, which is NULL if the server withholds that."""
        try:
            return self._server.run_postgres_query(self._fill_in_server_identity_sql(query), **values)
        except StoreFailed as error:
            if "pg_control_" not in error.message:
                raise
            self._why_no_identity = error.message.removeprefix(f"{self.location}: ").rstrip(".")
            return self._server.run_postgres_query(self._fill_in_server_identity_sql(query), **values)

    def _fill_in_server_identity_sql(self, query: str) -> str:
        return query.replace("{identity}", "NULL::text" if self._why_no_identity else _SERVER_IDENTITY_SQL)

    def _yield_commits_page_by_page(self, position: int, end: int, rows: list[Any]) -> Iterator[Commit]:
        store = self._description
        while position < end:
            if self._description != store:
                raise make_store_replaced_error(self.location)
            progress.report("Verifying events", position, end)
            rows = [row for row in rows if row[1] > position]
            if not rows:
                raise make_damaged_event_error("missing_event", position + 1, "it vanished while it was read")
            for after, size, events, note in rows:
                if after != position:
                    raise make_damaged_event_error("missing_event", position + 1, "it is missing")
                commit = Commit(events.split(b"\n"), note)
                if after + len(commit.bodies) != size:
                    raise make_damaged_event_error("bad_commit", after + 1, "its row has another size", last=size)
                yield commit
                position = size
            rows = self._read_commit_page(position)[1] if position < end else []

    def _build_append_sql_parameters(self, after: int, commits: Sequence[CommitWithEventIndexFields]) -> dict[str, Any]:
        # An event holds no line break. `attempt` tells this write from an identical one.
        ends = [after]
        for commit, _ in commits:
            ends.append(ends[-1] + len(commit.bodies))
        return {
            "after": after,
            "afters": ends[:-1],
            "sizes": ends[1:],
            "events": [b"\n".join(commit.bodies) for commit, _ in commits],
            "notes": [commit.note for commit, _ in commits],
            "identity": self._description.identity if self._description else None,
            "attempt": secrets.token_bytes(16),
        }
