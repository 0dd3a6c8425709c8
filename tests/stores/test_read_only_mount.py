"""A reader on a read-only mount sees every commit that is made through another mount."""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import heldout
from heldout.ledger.database import ReadOnlySqliteDatabase, ThreadSafeSqliteConnection
from support.cli import finish, start
from support.traffic import chatter

# Answers each line of its input with one Ledger that it never closes.
SERVICE = """
import sys, heldout
with heldout.Ledger(sys.argv[1]) as ledger:
    for question in sys.stdin:
        try:
            if question.strip() == "authorize":
                heldout.authorize(ledger, "p", trust=sys.argv[2])
                print("authorized", flush=True)
            else:
                print(heldout.status(ledger).position, flush=True)
        except heldout.HeldoutError as error:
            print(error.reason, flush=True)
"""
# Retires the population and dies, so that the commits stay in the WAL.
CRASHING_WRITER = """
import os, sqlite3, sys
from heldout.cli.main import run_command_line as run
held = sqlite3.connect("ledger/ledger.sqlite3")
held.execute("SELECT * FROM home").fetchall()
os._exit(run(sys.argv[1:]))
"""
WAL = Path("ledger/ledger.sqlite3-wal")


@pytest.fixture
def mount(team, needs, tmp_path):
    """The start of a command that sees the ledger read-only, as a client of its own."""
    needs("bwrap")
    state = "--setenv", "XDG_STATE_HOME", tmp_path / "job"
    return "bwrap", "--dev-bind", "/", "/", "--ro-bind", team.ledger, team.ledger, *state


@contextmanager
def service(team, mount):
    command = [*mount, sys.executable, "-c", SERVICE, team.ledger, team.id]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def ask(question):
            print(question, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask


def authorize(team, mount):
    options = "--ledger", team.ledger, "--trust", team.id, "--json"
    return finish(start("authorize", "p", *options, before=mount))


def propose_retirement(team):
    return team.ok("population", "retire", "pop", "--reason=a test")


def approve_and_crash(team, proposed):
    approval = "approve", proposed["proposal"], "--conflicts=none", *team.options("reviewer")
    subprocess.run([sys.executable, "-c", CRASHING_WRITER, *approval], check=True)
    assert WAL.stat().st_size


@pytest.mark.parametrize("writer", ["closes", "stays open", "crashes"])
def test_a_retirement_ends_the_go_for_running_and_new_readers(team, mount, writer):
    team.reach("spent")
    with service(team, mount) as ask, heldout.Ledger(team.ledger) as other:
        assert not WAL.exists()
        assert (ask("authorize"), ask("position")) == ("authorized", str(team.position()))
        if writer == "stays open":
            heldout.status(other)
        if writer == "crashes":
            approve_and_crash(team, propose_retirement(team))
        else:
            team.approve(propose_retirement(team))
        assert WAL.exists() == (writer != "closes")
        answers = authorize(team, mount).json["error"]["reason"], ask("authorize"), ask("position")
    reason = team.cli("authorize", "p", "--json").json["error"]["reason"]
    assert answers == (reason, reason, str(team.position()))


def test_a_wal_that_cannot_be_read_is_refused_until_a_writer_has_been(team, mount):
    approve_and_crash(team, propose_retirement(team.reach("spent")))
    Path("ledger/ledger.sqlite3-shm").unlink()
    ran = authorize(team, mount)
    assert ran.code == 4
    assert "may be only in ledger.sqlite3-wal" in ran.json["error"]["message"]
    team.ok("status")
    assert authorize(team, mount).code == 1


def test_a_reader_keeps_up_with_writers_that_come_and_go(team, mount):
    with service(team, mount) as ask:
        for number in range(20):
            with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
                position = chatter(ledger, f"commit {number}").position
                if number % 3 == 0:
                    assert ask("position") == str(position)
            assert ask("position") == str(position)


def test_a_write_says_that_the_folder_is_read_only(team, mount):
    ran = finish(start("repository", "link", "a/b", "a/c", "--reason=a fork", *team.options(), before=mount))
    assert ran.code == 4
    assert "read-only" in ran.err.lower()


def test_an_answer_that_a_writer_may_have_torn_is_read_again(tmp_path, monkeypatch):
    def write(statement):
        with closing(sqlite3.connect("file", isolation_level=None)) as connection:
            connection.executescript(statement)

    write("PRAGMA journal_mode=WAL; CREATE TABLE notes (note)")
    read, writes = (ThreadSafeSqliteConnection.run_sql_query, ["INSERT INTO notes VALUES (zeroblob(10000))"])

    def read_while_a_writer_passes(database, query):
        rows = read(database, query)
        if "notes" in query and writes:
            write(writes.pop())
        return rows

    monkeypatch.setattr(ThreadSafeSqliteConnection, "run_sql_query", read_while_a_writer_passes)
    assert ReadOnlySqliteDatabase(tmp_path / "file", "").run_sql_query("SELECT count(*) FROM notes") == [(1,)]
