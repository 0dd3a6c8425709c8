"""What is particular to PostgreSQL."""

import re
import secrets
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

import heldout
from heldout.progress import on_progress
from support import samples
from support.cli import cli, ok, refused
from support.connections import get_connection
from support.proxies import DROP_REPLY, DROP_REQUEST, REPEAT_REPLY, SWALLOW_REPLY, PostgresProxy
from support.servers import PASSWORD, PostgreSQL
from support.team import Team

MANUAL = Path(__file__).parents[2] / "docs/guides/keep-the-ledger-in-postgresql.md"


@pytest.fixture
def schema(place):
    return place("postgresql")


@pytest.fixture
def team(tmp_path, schema):
    return Team(tmp_path, schema)


@pytest.fixture
def proxy(team, monkeypatch):
    monkeypatch.setenv("HELDOUT_STORE_TIMEOUT", "3")
    port = urlsplit(team.ledger).port
    with PostgresProxy(port) as proxy:
        team.ledger = team.ledger.replace(f":{port}/", f":{proxy.port}/")
        yield proxy


@pytest.fixture
def roles(team, schema):
    """The URL of each role in the manual, made with the manual's own statements."""
    [statements] = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.S)
    names = {role: f"{role}_{secrets.token_hex(4)}" for role in ("writer", "reader")}
    for role, name in names.items():
        statements = statements.replace(f"heldout_{role}", name)
    schema.sql(statements.replace("heldout", schema.name).replace("…", PASSWORD))
    return {role: schema.url.replace("//postgres:", f"//{name}:") for role, name in names.items()}


def once(fault, on):
    faults = [fault]
    return lambda sql: faults.pop() if faults and on in sql else None


def test_the_writer_role_runs_the_main_path_and_can_change_nothing(team, schema, roles):
    team.ledger = roles["writer"]
    team.reach("spent").ok("authorize", "p")
    with psycopg.connect(roles["writer"].partition("?")[0], autocommit=True) as connection:
        for table, column in (("commits", "note"), ("artifacts", "data"), ("home", "token")):
            for statement in ("DELETE FROM {}", "TRUNCATE {}", f"UPDATE {{}} SET {column} = ''"):
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(statement.format(f"{schema.name}.{table}"))


def test_the_reader_role_reads_and_cannot_write(team, roles, new_client):
    team.reach("spent")
    new_client("job")
    for command in (["head", "plan/p", "--after=1"], ["verify"], ["authorize", "p", "--trust", team.id]):
        ok(*command, "--ledger", roles["reader"])
    team.ledger = roles["reader"]
    team.refused("access_denied", "freeze", "b", samples.case_table("b.csv", "sample/b"), code=4)


@pytest.mark.parametrize("fault", [DROP_REQUEST, DROP_REPLY, SWALLOW_REPLY])
def test_a_connection_lost_during_the_commit_is_resolved_by_reading_back(team, proxy, fault):
    team.reach("admitted")
    proxy.fault = once(fault, "commits SELECT")
    assert team.ok("spend", "p")["committed"]
    assert team.types().count("population.spent") == 1
    assert sum("commits SELECT" in sql for sql in proxy.requests[-40:]) >= 3


def test_a_repeated_reply_acknowledges_nothing(team, proxy):
    team.reach("frozen")
    attempts = []

    def decide(writing):
        attempts.append(writing.view.checkpoint.size)
        if len(attempts) == 1:
            proxy.fault = None
            team.influence("sample/other,influenced,a rival")
        return [heldout.PopulationOpened("pop", 9, "why")]

    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        heldout.status(ledger)
        proxy.fault = once(REPEAT_REPLY, "always")
        assert get_connection(ledger).commit_ledger_events(decide).position == 11
    assert attempts == [9, 10]


def test_when_the_server_never_answers_again_the_outcome_is_unknown(team, proxy):
    table, sent = samples.case_table(), []

    def cut_off(sql):
        sent.extend([sql] * ("commits SELECT" in sql))
        return DROP_REPLY if sent else None

    proxy.fault = cut_off
    command = "freeze", "pop", table, "--idempotency-key=1"
    refused("outcome_unknown", *command, *team.options(), code=4)
    proxy.fault = None
    assert team.ok(*command)["repeated"]


def test_a_head_read_is_one_query_whatever_the_length_of_the_log(team, proxy):
    for population in ("pop", "second", "third"):
        team.reach("spent", population, population).ok("head", "population/pop")
        proxy.requests.clear()
        team.ok("head", "population/pop")
        assert len(proxy.requests) == 1


def test_a_row_that_was_taken_from_the_middle_is_missed(team, schema, new_client):
    team.reach("planned")
    schema.sql("DELETE FROM {s}.commits WHERE after = 7")
    new_client("fresh")
    assert team.refused("missing_event", "status", code=1)["position"] == 8


def test_a_commit_waits_for_the_disk_where_the_server_would_not(team, schema):
    schema.sql(
        """CREATE TABLE {s}.settings (value text);
        CREATE FUNCTION {s}.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO {s}.settings VALUES (current_setting('synchronous_commit'));
            RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER note AFTER INSERT ON {s}.commits INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION {s}.note()"""
    )
    team.ledger += "&options=-csynchronous_commit%3Doff"
    team.reach("frozen")
    assert schema.sql("SELECT value FROM {s}.settings") == [("on",), ("on",)]


def test_a_standby_is_a_mirror(tmp_path, place, own_server):
    primary = own_server(PostgreSQL)
    team = Team(tmp_path, place("postgresql", primary.url)).reach("spent")
    team.ledger = team.ledger.replace(f":{primary.port}/", f":{primary.standby().port}/")
    assert team.state() == "spent"
    team.refused("mirror", "authorize", "p", code=1)


def test_a_home_is_not_closed_for_a_store_that_takes_no_write(team, schema, roles, place):
    folder = place("folder").url
    team.ok("copy", folder, "--move")
    team.ledger = folder
    team.refused("access_denied", "copy", roles["reader"], "--move", code=4)
    team.reach("frozen")


def test_the_password_is_in_no_output_and_no_file(team, tmp_path):
    team.reach("spent")
    wrong = team.ledger.replace(PASSWORD, f"{PASSWORD}-x")
    refused("store_failed", "status", "--ledger", wrong, code=4)
    ran = [team.cli(*command) for command in (["copy", "mirror"], ["log", "--json"], ["probe"])]
    ran += [cli("status", "--ledger", where) for where in (wrong, "mirror")]
    assert not any(PASSWORD in each.out + each.err for each in ran)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding_holds_a_ledger(tmp_path, schema, place, encoding):
    schema.sql(f"CREATE DATABASE {schema.name} ENCODING '{encoding}' TEMPLATE template0")
    url = f"{schema.server.rpartition('/')[0]}/{schema.name}"
    team = Team(tmp_path, place("postgresql", url)).reach("spent")
    team.ok("population", "retire", "pop", "--reason", "naïve 日本")
    assert "naïve 日本" in team.cli("log").out
    assert team.ok("verify")["results"] == 1


def test_the_clients_own_encoding_changes_nothing(team, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "SQL_ASCII")
    team.reach("frozen")


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "psycopg_async", "asyncpg", "pg8000"])
def test_a_sqlalchemy_url_names_the_same_home(team, driver):
    team.ledger = team.ledger.replace("postgresql:", f"postgresql+{driver}:")
    team.reach("frozen")
    refused("bad_location", "status", "--ledger", f"postgresql+{driver}:/host/database", code=2)


class SmallPostgreSQL(PostgreSQL):
    connections = 8


@pytest.mark.exhaustive(keep="role")
@pytest.mark.parametrize("limit", ["role", "database", "server", "reserved slots"])
def test_too_many_connections_is_waited_out(tmp_path, place, own_server, monkeypatch, limit):
    server = own_server(SmallPostgreSQL)
    schema = place("postgresql", server.url)
    Team(tmp_path, schema)
    schema.sql(f"CREATE ROLE job LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    if limit == "role":
        schema.sql("ALTER ROLE job CONNECTION LIMIT 1")
    if limit == "database":
        schema.sql("ALTER DATABASE postgres CONNECTION LIMIT 1")
    url = schema.url if limit == "server" else schema.url.replace("//postgres:", "//job:")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "a job that has never met the server"))

    def leave_at_the_fifth_wait(work, *_):
        waits.append(work)
        if waits.count("Waiting for the store") == 5:
            others.close()

    waits = []
    with ExitStack() as others:
        # Twice, since a backend that was still ending may have held a slot.
        for _ in range(2):
            with suppress(psycopg.OperationalError):
                while True:
                    others.enter_context(psycopg.connect(url.partition("?")[0]))
        monkeypatch.setenv("HELDOUT_STORE_TIMEOUT", "0.3")
        assert "limit" in refused("store_failed", "status", "--ledger", url, code=4)["advice"]
        monkeypatch.delenv("HELDOUT_STORE_TIMEOUT")
        with on_progress(leave_at_the_fifth_wait):
            ok("status", "--ledger", url)
    assert waits.count("Waiting for the store") >= 5
