"""The ledger under the eventsourcing library, unmodified."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from eventsourcing.persistence import NotSupportedError

import heldout
from support import forge

EXAMPLE = Path(__file__).parents[2] / "examples" / "follow.py"


@contextmanager
def following(team):
    command = [sys.executable, EXAMPLE, team.ledger, "view.sqlite3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        watchdog = threading.Timer(60, run.kill)
        watchdog.start()
        try:
            yield run
        finally:
            watchdog.cancel()
            run.kill()


def timeline():
    with closing(sqlite3.connect("view.sqlite3")) as view:
        return [what.split(":")[0] for (what,) in view.execute("SELECT what FROM timeline")]


def test_a_projection_follows_the_ledger_and_resumes_after_a_kill(team):
    team.reach("admitted")
    with following(team) as run:
        assert "freeze pop" in run.stdout.readline()
        team.ok("spend", "p")
        assert "spend pop" in run.stdout.readline()
    team.reach("frozen", "second")
    with following(team) as run:
        assert "freeze second" in run.stdout.readline()
    assert timeline() == ["freeze pop", "spend pop on p", "freeze second"]


def test_a_projection_stops_at_an_event_that_does_not_verify(team):
    team.reach("frozen")
    with following(team) as run:
        assert "freeze pop" in run.stdout.readline()
        forge.forge(team, heldout.PopulationOpened("pop", 9, "forged"), by="runner")
        assert run.wait() == 1
        assert "Event 10" in run.stderr.read()
    assert timeline() == ["freeze pop"]


def test_the_application_reads_streams_and_sections_and_cannot_write(team):
    team.reach("spent")
    with heldout.LedgerApplication({"HELDOUT_LEDGER": str(team.ledger)}) as app:
        entries = list(app.events.get("population/pop"))
        assert [entry.version for entry in entries] == [1, 2, 3, 4]
        assert isinstance(entries[-1].event, heldout.PopulationSpent)
        assert list(app.events.get("population/pop", gt=1, lte=3, desc=True, limit=1)) == [entries[2]]
        assert [row.topic for row in app.notification_log["1,999"].items] == team.types()
        with pytest.raises(NotSupportedError):
            app.recorder.insert_events([])
        forge.sql(team, "UPDATE events SET body = replace(body, 'pop', 'pip') WHERE position = 9")
        with pytest.raises(heldout.Untrusted, match="Event 9"):
            list(app.events.get("population/pop"))
