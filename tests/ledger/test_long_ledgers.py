"""What makes a long or busy ledger quick changes no answer and skips no check."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

import heldout
from heldout.auditing.explain import LEDGER_PROJECTIONS_BY_NAME
from support.cli import ok
from support.connections import get_connection
from support.sample_ledger import NAMES, take_every_step, write_key
from support.team import Team
from support.traffic import chatter, grow


@pytest.mark.exhaustive
def test_state_that_left_memory_gives_the_same_answers(new_client, monkeypatch):
    def answers(at=None):
        with heldout.Ledger("ledger") as ledger:
            return [heldout.projection(ledger, name, at=at) for name in LEDGER_PROJECTIONS_BY_NAME]

    with monkeypatch.context() as patch, ExitStack() as stack:
        patch.setattr("heldout.ledger.chain.SPILL_THRESHOLD_BYTES", 3000)
        for name in NAMES:
            write_key(name)
        take_every_step({n: stack.enter_context(heldout.Ledger("ledger", n)) for n in NAMES})
        new_client("short of memory")
        spilled = answers(), answers(at=70)
        with heldout.Ledger("ledger") as ledger:
            assert get_connection(ledger).replay_ledger_from_start().state.base
            assert heldout.verify(ledger).results == 5
    from_its_cache = answers()
    new_client("roomy")
    assert spilled == (answers(), answers(at=70)) == (from_its_cache, spilled[1])


def test_a_copy_in_many_batches_is_whole(team, anywhere, monkeypatch):
    monkeypatch.setattr("heldout.mirrors.copy_ledger._COMMIT_BATCH_BYTES", 1000)
    checkpoint = team.reach("spent").ok("checkpoint")
    team.ok("copy", anywhere.url)
    assert ok("checkpoint", "--ledger", anywhere.url) == checkpoint


def test_a_history_that_left_memory_is_exported_and_recovered_alike(team, new_client, monkeypatch):
    team.reach("spent").ok("export", "p", "held.zip")
    monkeypatch.setattr("heldout.ledger.chain.SPILL_THRESHOLD_BYTES", 1000)
    monkeypatch.setattr("heldout.auditing.bundle._MAX_IN_MEMORY_SPOOL_BYTES", 100)
    team.ok("export", "p", "spooled.zip")
    assert Path("spooled.zip").read_bytes() == Path("held.zip").read_bytes()
    assert "absent" in team.refused("unusable_file", "export", "p", "absent/b.zip")["message"]
    team.ok("store", "recover", "--restored", "--reason=a test", "--yes")
    as_cached = team.ok("census"), team.ok("role", "list")
    new_client("new")
    assert (team.ok("census"), team.ok("role", "list")) == as_cached


def test_an_open_ledger_sees_each_commit_of_another_client(team, new_client):
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        size = chatter(ledger, "its own").position
        assert get_connection(ledger).view().checkpoint.size == size
        new_client("other")
        for _ in range(2):
            assert grow(team, 1) == [get_connection(ledger).view().checkpoint.size]


@pytest.mark.parametrize("kind", ["postgresql", "s3"])
@pytest.mark.parametrize("harm", ["deleted", "replaced"])
def test_a_writer_in_a_streak_stores_nothing_past_a_lost_tail(tmp_path, place, kind, harm, monkeypatch):
    # With this clock, no time passes between one commit and the next.
    monkeypatch.setattr("heldout.ledger.pacing.time", SimpleNamespace(monotonic=lambda: 1.0))
    team = Team(tmp_path, where := place(kind))
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        chatter(ledger, "the tail")
        where.delete_tail() if harm == "deleted" else where.edit("the tail", "the tale")
        # S3 would accept the next object even though the one before it is gone.
        list_stored = where.keys if kind == "s3" else team.files
        before = list_stored()
        with pytest.raises(heldout.Untrusted):
            chatter(ledger, "more")
        assert list_stored() == before


@pytest.mark.exhaustive
def test_the_benchmark_runs_every_row(server):
    server("TEST_POSTGRESQL_URL"), server("TEST_S3_ENDPOINT")
    script = Path(__file__).parents[2] / "benchmarks" / "ledger.py"
    table = subprocess.check_output([sys.executable, script, "--events=30", "--million"], text=True)
    assert table.count("x |\n") == 11
    assert "`heldout verify` of 300 events" in table
