"""A ledger has one home. Mirrors are for reading."""

import shutil
from pathlib import Path

import pytest

import heldout
from heldout.custody.storage.home_changes import (
    OPTIONAL_STORE_PROBE_CHECKS,
    REQUIRED_STORE_PROBE_CHECKS,
    StoreProbeCheckResult,
)
from heldout.custody.storage.recovery import LedgerRecovered
from heldout.stores.folder import FolderLedgerStore
from support import forge, samples
from support.cli import cli, finish, ok, refused, start
from support.team import Team

BUCKET = heldout.Home("s3", "1" * 64, "s3://sample/ledger")
PASSED = dict.fromkeys(
    REQUIRED_STORE_PROBE_CHECKS + OPTIONAL_STORE_PROBE_CHECKS, StoreProbeCheckResult("passed", "a sample check")
)


def at(team, location):
    team.ledger = Path(location).absolute()
    return team


def test_a_mirror_has_the_same_root_and_takes_no_write(team):
    checkpoint = team.reach("admitted").ok("checkpoint")
    copied = ok("copy", "mirror", "--ledger", team.ledger)
    assert (copied["size"], copied["moved"]) == (checkpoint["size"], False)
    assert at(team, "mirror").ok("checkpoint") == checkpoint
    for command in (["spend", "p"], ["open", "p", "a", "--yes"], ["copy", "third", "--move"]):
        team.refused("mirror", *command, code=1)
    assert "is a mirror" in team.cli("status").err
    forge.sql(team, "DELETE FROM home")
    team.refused("mirror", "spend", "p", code=1)


def test_a_folder_can_be_renamed(team):
    team.reach("admitted").ledger.rename("renamed")
    assert at(team, "renamed").cli("status").err == ""
    team.ok("spend", "p")


def test_a_mirror_may_lag_for_reading_and_never_for_authorize(team, new_client):
    home = team.reach("spent").ledger
    team.ok("copy", "mirror")
    team.reviewed("population", "retire", "pop", "--reason=a test")
    for client in ("state", "fresh"):
        new_client(client)
        assert at(team, "mirror").state() == team.state() == "spent"
        team.ok("score", "p")
        team.refused("mirror", "authorize", "p", code=1)
        assert at(team, home).state() == "retired"
    added = team.ok("copy", "mirror")
    assert (added["events_added"], added["artifacts_added"]) == (3, 0)
    assert at(team, "mirror").state() == "retired"


def test_a_mirror_may_not_go_back(team):
    team.reach("frozen").ok("copy", "mirror")
    shutil.copytree("mirror", "older")
    team.ok("plan", samples.plan_file())
    team.ok("copy", "mirror")
    shutil.rmtree("mirror")
    shutil.copytree("older", "mirror")
    at(team, "mirror").refused("rolled_back", "status", code=1)
    at(team, "older").ok("status")


def test_a_mirror_of_a_fork_is_not_taken_for_one_that_lags(team, new_client):
    home = team.reach("frozen").ledger
    shutil.copytree(home, "earlier")
    team.reviewed("plan", samples.plan_file())
    shutil.copytree(home, "later")
    forge.restore_in_place(team, "earlier")
    new_client("forger")
    team.ok("population", "open", "pop", "--reason=a fork")
    team.ok("copy", "mirror")
    forge.restore_in_place(team, "later")
    new_client("state")
    at(team, "mirror").refused("forked", "status", code=1)
    at(team, home).refused("destination_differs", "copy", "mirror", code=1)


def test_a_copy_never_writes_over_anything(team, tmp_path):
    home = team.ledger
    other = Team(tmp_path / "other")
    before = other.files()
    team.refused("destination_differs", "copy", other.ledger, code=1)
    team.refused("same_store", "copy", home, code=2)
    assert other.files() == before
    team.ok("copy", "older")
    team.reach("frozen").ok("copy", "newer")
    at(team, "older").refused("destination_differs", "copy", "newer", code=1)


@pytest.mark.parametrize("harm", ["event", "artifact"])
def test_damage_is_not_copied(team, harm):
    team.reach("planned")
    if harm == "event":
        forge.sql(team, "UPDATE events SET body = replace(body, 'none', 'nine')")
    else:
        labels = team.ok("log", "--type=population.frozen")["events"][0]["event"]["labels"]
        (team.ledger / "artifacts" / labels["artifact"]).write_text("spoilt")
    team.refused(f"bad_{harm}", "copy", "mirror", code=1)
    refused("no_ledger", "status", "--ledger=mirror")


def test_a_move_that_was_cut_short_is_finished_by_the_same_command(team, monkeypatch):
    home, append = team.reach("admitted").ledger, FolderLedgerStore.try_append_commits

    def fail_at_the_move(store, after, commits):
        if store.location != str(home) and commits[-1].filing[-1][2] == "ledger.moved":
            raise heldout.StoreFailed("store_failed", "The disk is full.", "Free some space.")
        return append(store, after, commits)

    with monkeypatch.context() as patch:
        patch.setattr(FolderLedgerStore, "try_append_commits", fail_at_the_move)
        assert team.cli("copy", "new", "--move").code == 4
    team.refused("ledger_moved", "spend", "p")
    team.refused("ledger_moved", "copy", "elsewhere", "--move")
    at(team, "new").refused("mirror", "spend", "p")
    assert at(team, home).ok("copy", "new", "--move")["moved"]
    at(team, "new").ok("spend", "p")
    assert team.types().count("ledger.moved") == 1


def test_a_ledger_can_move_back(team):
    home = team.reach("admitted").ledger
    team.ok("copy", "away", "--move")
    at(team, "away").ok("spend", "p")
    team.ok("copy", home, "--move")
    team.refused("ledger_moved", "authorize", "p")
    at(team, home).ok("authorize", "p")


def test_an_emptied_home_is_not_filled_again_from_a_mirror_or_the_home_before(team):
    old = team.reach("admitted").ledger
    team.ok("copy", "new", "--move")
    at(team, "new").ok("copy", "mirror")
    team.ok("spend", "p")
    for table in ("events", "commits"):
        forge.sql(team, f"DELETE FROM {table}")
    for source in (old, "mirror"):
        at(team, source).refused("destination_is_home", "copy", "new", code=1)


def test_a_new_home_that_was_rolled_back_is_not_revived_by_a_backup_job(team, new_client):
    old = team.reach("admitted").ledger
    team.ok("copy", "new")
    shutil.copytree("new", "backup")
    team.ok("copy", "new", "--move")
    at(team, "new").ok("spend", "p")
    assert at(team, old).ok("copy", "new", "--move")["events_added"] == 0
    forge.restore_in_place(at(team, "new"), "backup")
    new_client("job")
    at(team, old).refused("destination_is_home", "copy", "new", code=1)
    at(team, "new").refused("mirror", "spend", "p", code=1)


def test_a_former_home_is_not_filled_again_through_the_time_when_it_was_one(team):
    old = team.reach("spent").ledger
    team.ok("copy", "new", "--move")
    for table in ("events", "commits"):
        forge.sql(team, f"DELETE FROM {table}")
    at(team, "new").refused("destination_is_home", "copy", old, code=1)


def test_only_a_custodian_moves_a_ledger(team):
    team.refused("role_missing", "copy", "new", "--move", by="reviewer")
    assert not Path("new").exists()


def test_whoever_waits_at_the_old_home_is_told_of_the_move(team):
    waiting = start("head", "population/pop", "--after=0", "--json", "--ledger", team.ledger)
    team.ok("copy", "new", "--move")
    assert finish(waiting).json["error"]["reason"] == "ledger_moved"


def test_making_a_mirror_writable_is_a_recovery_that_assumes_the_worst(team, new_client):
    team.reach("admitted").ok("copy", "mirror")
    new_client("fresh")
    at(team, "mirror").refused("commits_lost", "store", "recover", "--reason=a fire")
    assert team.ok("store", "recover", "--reason=a fire", "--yes")["commits_lost"]
    assert team.state() == "opened"
    team.reach("spent", "second", "q").ok("authorize", "q")


def test_a_mirror_is_never_made_the_home_with_nothing_lost(team):
    forge.breaks("mirror_may_lag", team, LedgerRecovered("why", "a mirror", home=BUCKET))


def test_a_move_is_to_another_store(team):
    here = heldout.Home(**team.ok("log")["events"][0]["event"]["home"])
    forge.breaks("already_home", team, heldout.LedgerMoved(here))


def test_a_probe_is_of_the_home(team):
    forge.breaks("probed_elsewhere", team, heldout.StoreProbed(BUCKET.id, PASSED))


@pytest.mark.parametrize("doubt", [None, "race", "lifecycle", "moved"])
def test_a_spend_in_a_bucket_needs_its_latest_probe_to_have_passed(team, doubt):
    digest = team.reach("admitted").ok("status")["plans"]["p"]["digest"]
    forge.forge(team, heldout.LedgerMoved(BUCKET))
    if doubt:
        forge.forge(team, heldout.StoreProbed(BUCKET.id, PASSED))
    if doubt == "moved":
        forge.forge(team, heldout.LedgerMoved(heldout.Home("s3", "2" * 64, "s3://sample/other")))
    elif doubt:
        outcome = "untested" if doubt == "race" else "failed"
        forge.forge(team, heldout.StoreProbed(BUCKET.id, PASSED | {doubt: StoreProbeCheckResult(outcome, "so")}))
    forge.breaks("probe_needed", team, heldout.PopulationSpent("pop", "p", digest))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:9/db",
        "postgresql://me@127.0.0.1:9/db?password=hunter2",
        "postgresql://me:x@hunter2@127.0.0.1:9/db",
        "postgresql://me:hunter2/x@127.0.0.1:9/db",
        "postgresql://me:hunter2?x@127.0.0.1:9/db",
        "postgresql://me:hunter2%zz@127.0.0.1:9/db",
        "postgresql://me:x hunter2@127.0.0.1:9/db",
        "postgresql://me:hunter2@127.0.0.1:9/db?nonsense=1",
        "postgresql:/me:hunter2@127.0.0.1:9/db",
        "postgresql+psycopg://me:hunter2@127.0.0.1:9/db",
        "host=127.0.0.1 port=9 password=hunter2",
        "jdbc:postgresql://me:hunter2@127.0.0.1:9/db",
        "postgresql//me:hunter2@127.0.0.1:9/db",
        "postgresql:me:hunter2@127.0.0.1:9/db",
        "postgresql://me@team:hunter2@127.0.0.1:9/db",
        "s3://me:hunter2@sample/ledger",
        "ftp://me:hunter2@127.0.0.1:9/ledger",
    ],
)
def test_no_password_in_a_url_is_shown(team, url):
    for command in (
        ["status", "--ledger", url],
        ["init", "--as=me", "--solo", "--key", team.key("both"), "--ledger", url],
        ["copy", url, "--ledger", team.ledger],
        ["store", "recover", "--reason=why", "--from", url, *team.options()],
        ["status", url],
        ["replay", url],
        ["verify", "--trust", url, *team.options()],
    ):
        ran = cli(*command, "--json")
        assert ran.code
        assert "hunter2" not in ran.out + ran.err
    assert "hunter2" not in heldout.Ledger(url).location
