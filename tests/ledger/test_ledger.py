"""Positions, heads, retries and races."""

import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import heldout
from support import samples
from support.cli import cli, finish, ok, refused, start
from support.connections import get_connection


def test_a_projection_at_a_position_is_what_it_was_then(team):
    then = {}
    for step in (
        lambda: team.reach("frozen"),
        lambda: team.ok("plan", samples.plan_file()),
        lambda: team.reach("spent", "second", "q"),
        lambda: team.reach("sealed", "third", "r"),
    ):
        step()
        readers = ["status"], ["review"], ["log"], ["head", "population/pop"], ["score", "q"]
        position = team.ok("status")["position"]
        then |= {(position, *reader): team.cli(*reader, "--json") for reader in readers}
    for (position, *reader), ran in then.items():
        assert team.cli(*reader, "--json", "--at", position) == ran


def test_every_position_has_a_head_even_inside_a_commit(team):
    team.reach("spent")
    events = team.ok("log")["events"]
    assert [event["position"] for event in events] == list(range(1, len(events) + 1))
    for event in events:
        head = team.ok("head", event["stream"], "--at", event["position"])
        assert (head["version"], head["digest"]) == (event["version"], event["digest"])
    assert events[0]["digest"] == team.id
    for position in (0, len(events) + 1):
        team.refused("no_such_position", "status", "--at", position, code=2)


def test_a_retried_command_appends_once_and_answers_the_same(team):
    def twice(*arguments, by="custodian"):
        first, again = (team.ok(*arguments, f"--idempotency-key={arguments}", by=by) for _ in "12")
        assert (first["repeated"], again) == (False, first | {"repeated": True})
        return first

    for command in [
        ("freeze", "pop", samples.case_table()),
        ("plan", samples.plan_file()),
        ("seal", "p", "a", samples.report()),
        ("admit", "p"),
    ]:
        if proposal := twice(*command).get("proposal"):
            twice("approve", proposal, "--conflicts=none", by="reviewer")
    assert team.types().count("proposal.made") == 3


def test_an_idempotency_key_cannot_stand_for_another_request(team):
    team.ok("freeze", "pop", samples.case_table(), "--idempotency-key=1")
    changed = samples.case_table(each=41)
    team.refused("idempotency_key_reused", "freeze", "pop", changed, "--idempotency-key=1", code=2)
    team.ok("freeze", "pop", changed, "--idempotency-key=1", by="both")


def test_racing_writers_each_append_once_with_no_gap(team):
    tables = [samples.case_table(f"{n}.csv", f"sample/{n}") for n in range(6)]
    racers = [
        start("freeze", table.stem, table, f"--idempotency-key={table}", "--json", *team.options())
        for table in tables * 2
    ]
    proposals = [finish(racer).json["proposal"] for racer in racers]
    assert proposals[:6] == proposals[6:]
    assert len(set(proposals)) == team.types().count("proposal.made") == 6
    team.ok("verify")


def test_a_writer_that_loses_a_race_decides_again(team):
    team.reach("frozen")
    attempts = []

    def decide(writing):
        attempts.append(writing.view.checkpoint.size)
        if len(attempts) == 1:
            with heldout.Ledger(team.ledger, team.key("both")) as rival:
                get_connection(rival).commit_ledger_events(lambda _: [heldout.PopulationOpened("pop", 9, "first")])
        return [heldout.PopulationOpened("pop", 9, "second")]

    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        with pytest.raises(heldout.Refused, match="is opened"):
            get_connection(ledger).commit_ledger_events(decide)
        assert attempts == [9, 10]
        assert heldout.verify(ledger).events == 10


def test_an_event_that_could_not_be_read_back_is_never_written(team):
    team.reach("frozen")
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        with pytest.raises(heldout.BadInput, match="cannot be recorded"):
            get_connection(ledger).commit_ledger_events(lambda _: [heldout.PopulationOpened("pop", 9, "")])
        assert heldout.head(ledger, "population/pop").state == "available"


def test_changing_a_result_does_not_change_the_state(team):
    team.reach("frozen")
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        proposed = heldout.plan(ledger, samples.plan_file())
        proposed.action.terms.gates.clear()
    team.approve({"proposal": proposed.proposal})
    team.ok("verify")


def test_a_damaged_cache_is_dropped_and_built_again(team):
    status = team.reach("frozen").ok("status")
    with closing(sqlite3.connect("state/heldout/client.sqlite3")) as memory, memory:
        memory.execute("UPDATE rows SET value = x'c1'")
    team.refused("cache_damaged", "status", code=4)
    assert team.ok("status") == team.ok("status") == status


def test_threads_can_share_a_ledger(team):
    tables = [samples.case_table(f"{n}.csv", f"sample/{n}", 3) for n in range(8)]
    together = threading.Barrier(8)

    def freeze(table):
        together.wait()
        heldout.status(ledger)
        return heldout.freeze(ledger, table.stem, heldout.Cases(table)).proposal

    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger, ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(freeze, tables))) == len(heldout.reviews(ledger)) == 8


def test_reading_needs_no_key_and_creates_nothing(team, monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_KEY", "no-such-file")
    refused("no_ledger", "status", code=2)
    assert not (tmp_path / ".heldout").exists()
    monkeypatch.setenv("HELDOUT_LEDGER", str(team.ledger))
    assert ok("status")["ledger"] == team.id


def test_a_store_that_fails_exits_4(team):
    (team.ledger / "ledger.sqlite3").write_text("not a database" * 100)
    team.refused("store_failed", "status", code=4)


def test_no_password_in_a_url_is_shown():
    ran = cli("status", "--json", "--ledger", "ftp://me:hunter2@localhost/ledger")
    assert ran.code == 2
    assert "hunter2" not in ran.out + ran.err


def test_an_ssh_key_with_a_passphrase_signs_and_unseals(tmp_path, monkeypatch, needs):
    heldout.keygen("custodian")
    needs("ssh-keygen")
    subprocess.run(["ssh-keygen", "-qted25519", "-a1", "-Nopen up", "-freviewer"], check=True)
    ok("init", "--as=c", "--reviewer=r=reviewer.pub", "--key=custodian")
    proposal = ok("freeze", "pop", samples.case_table(), "--key=custodian")["proposal"]
    approve = "approve", proposal, "--conflicts=none", "--key=reviewer"
    monkeypatch.setenv("HELDOUT_PASSPHRASE", "wrong")
    refused("bad_passphrase", *approve, code=2)
    monkeypatch.setenv("HELDOUT_PASSPHRASE", "open up")
    assert ok(*approve)["state"] == "approved"
    public = subprocess.run(["ssh-keygen", "-y", "-f", "custodian"], capture_output=True, text=True)
    assert public.stdout == (tmp_path / "custodian.pub").read_text()


def test_keygen_never_replaces_a_key(tmp_path):
    ok("keygen", "mine")
    key = (tmp_path / "mine").read_bytes()
    refused("file_exists", "keygen", "mine", code=2)
    assert (tmp_path / "mine").read_bytes() == key
    assert (tmp_path / "mine").stat().st_mode & 0o077 == 0
