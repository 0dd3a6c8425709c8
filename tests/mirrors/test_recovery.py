"""Recovery is explicit and recorded, and neither undoes a spend nor revives a GO."""

import shutil
from contextlib import contextmanager

import pytest

import heldout
from support import forge, samples

RECOVER = "store", "recover", "--reason=the disk failed", "--yes"


@pytest.fixture
def elsewhere(monkeypatch, tmp_path):
    @contextmanager
    def client(name="elsewhere"):
        with monkeypatch.context() as patch:
            patch.setenv("XDG_STATE_HOME", str(tmp_path / name))
            yield

    return client


def damage(team, position):
    forge.sql(team, "UPDATE events SET body = body || ' ' WHERE position = ?", position)


def restore(team):
    forge.restore_in_place(team, "backup")


def test_a_bad_commit_stops_every_client_at_its_position(team, elsewhere):
    position = forge.forge(team.reach("admitted"), heldout.PopulationSeen("pop"), by="runner")
    for command in (["status"], ["head", "ledger"], ["spend", "p"], ["census"], ["why", 2], ["log"]):
        assert team.refused("broken_rule", *command)["position"] == position
    with elsewhere():
        assert team.refused("broken_rule", "status")["position"] == position


def test_a_client_that_has_seen_old_damage_stops_at_it(team):
    damage(team.reach("frozen"), 7)
    team.refused("bad_event", "verify")
    team.refused("bad_event", "head", "population/pop")


def test_a_sound_ledger_needs_no_recovery(team):
    team.reach("admitted").refused("nothing_to_recover", *RECOVER, code=1)
    team.refused("nothing_to_accept", "store", "accept")


def test_without_the_lost_commits_recovery_assumes_the_worst(team, elsewhere):
    team.reach("spent", "old", "o").reach("admitted")
    cut = team.position()
    team.ok("spend", "p")
    team.reviewed("population", "retire", "old", "--reason=a bad label")
    team.reach("frozen", "later")
    team.approve(team.influence("sample/used,influenced,a prompt", "sample/listed,enumerated_only,x"))
    damage(team, cut + 1)
    with elsewhere():
        team.refused("role_missing", *RECOVER, by="reviewer")
        team.refused("commits_lost", *RECOVER[:-1], code=1)
        assert not team.ok(*RECOVER, "--check")["recorded"]
        recovered = team.ok(*RECOVER)
        assert (recovered["kept"], recovered["commits_lost"]) == (cut, True)
        assert team.types()[cut:] == ["ledger.recovered", "population.opened", "plan.ended"]
        team.refused("population_opened", "spend", "p")
        for name in ("later", "used"):
            team.refused("burnt", "freeze", "new", samples.case_table("n.csv", f"sample/{name}"))
        team.ok("freeze", "new", samples.case_table("n.csv", "sample/listed"))
        assert [row["state"] for row in team.census().values()].count("burnt") == 2
        team.refused("unconfirmed", "authorize", "o", code=1)
        assert "recover the ledger" in team.ok("verify")["cautions"][0]
    assert forge.sql(team, "SELECT min(position) FROM set_aside") == [(cut + 1,)]
    team.refused("rolled_back", "status")
    team.ok("store", "accept")
    assert team.state() == "opened"


def test_an_earlier_result_authorizes_once_another_reviewer_confirms_it(team):
    team.reach("spent")
    confirm = "population", "confirm", "pop", "--reason=checked with the team"
    team.refused("nothing_to_confirm", *confirm)
    team.ok(*RECOVER, "--restored", by="both")
    assert team.ok("status")["next"][0]["command"].startswith("heldout population confirm pop")
    proposed = team.ok(*confirm)
    team.refused("own_grant", "approve", proposed["proposal"], "--conflicts=none", by="both")
    team.approve(proposed)
    team.ok("authorize", "p")
    team.reach("spent", "new", "q").ok("authorize", "q")
    team.ok(*RECOVER, "--restored")
    team.refused("unconfirmed", "authorize", "p")


def test_a_restore_burns_what_this_client_remembers_and_ends_all_lending(team):
    team.reach("frozen").reviewed("population", "withdraw", "pop", "--reason=a typo")
    shutil.copytree(team.ledger, "backup")
    team.reach("spent", "later")
    restore(team)
    assert team.ok(*RECOVER)["commits_lost"]
    assert "--replaces" not in team.cli("status").out
    team.refused("burnt", "freeze", "again", "cases.csv")
    team.refused("cannot_lend", "freeze", "b", samples.case_table("b.csv", "sample/pop"), "--replaces=pop")


@pytest.mark.parametrize("copy", ["current", "bundle.zip"])
def test_with_the_lost_commits_supplied_nothing_is_given_up(team, elsewhere, copy):
    team.reach("frozen", "other").reach("admitted")
    shutil.copytree(team.ledger, "backup")
    team.ok("spend", "p")
    team.ok("export", "p", "bundle.zip")
    shutil.copytree(team.ledger, "current")
    with elsewhere():
        team.ok("status")
    restore(team)
    recovered = team.ok(*RECOVER, "--from", copy)
    assert (recovered["supplied"], recovered["commits_lost"]) == (2, False)
    with elsewhere():
        assert (team.state(), team.state("population/other")) == ("spent", "available")
        team.ok("authorize", "p")
        team.ok("verify")


def test_a_copy_that_stops_short_or_that_nothing_attests_is_not_enough(team, elsewhere):
    shutil.copytree(team.reach("frozen").ledger, "backup")
    shutil.copytree(team.reach("admitted", "second").ledger, "newer")
    team.ok("spend", "p")
    for client in ("state", "elsewhere"):
        restore(team)
        with elsewhere(client):
            assert team.ok(*RECOVER, "--from=newer")["commits_lost"]
            team.refused("population_opened", "spend", "p")


def test_an_old_backup_bridges_damage_in_the_middle(team):
    shutil.copytree(team.reach("frozen").ledger, "backup")
    end = team.reach("admitted", "second").position()
    damage(team, 8)
    forge.sql(team, "UPDATE events SET topic = 'misfiled' WHERE position = 2")
    assert not team.ok(*RECOVER, "--from=backup")["commits_lost"]
    assert team.ok("verify")["events"] == end + 1
    team.ok("spend", "p")


def test_a_damaged_artifact_is_restored_or_given_up_on_the_record(team):
    sealed = team.reach("spent").ok("log", "--type=observation.sealed")["events"][0]["event"]
    shutil.copytree(team.ledger, "backup")
    raw, findings = (sealed[part]["artifact"] for part in ("raw", "findings"))
    (team.folder / "backup/artifacts" / raw).unlink()
    for address in (raw, findings):
        (team.ledger / "artifacts" / address).write_bytes(b"damaged")
    recovered = team.ok(*RECOVER, "--from=backup")
    assert (recovered["lost_artifacts"], recovered["commits_lost"]) == ([raw], False)
    assert raw in team.ok("verify")["cautions"][-1]
    team.ok("authorize", "p")


def test_a_client_accepts_only_a_recovery_that_admits_to_what_it_lost(team):
    team.ok(*RECOVER, "--restored")
    shutil.copytree(team.reach("admitted").ledger, "backup")
    team.ok("spend", "p")
    team.ok(*RECOVER, "--restored")
    restore(team)
    assert "No recovery records" in team.refused("rolled_back", "store", "accept")["advice"]


@pytest.mark.parametrize("harm", ["events", "fork", "note"])
def test_a_recovery_is_whole_only_if_it_reaches_the_stores_own_last_commit(team, elsewhere, harm):
    cut = team.reach("admitted").position()
    shutil.copytree(team.ledger, "backup")
    end = team.ok("spend", "p")["position"] + 1
    if harm == "events":
        forge.sql(team, "DELETE FROM events WHERE position > ?", cut)
    elif harm == "note":
        shutil.copytree(team.ledger, "backup", dirs_exist_ok=True)
        forge.sql(team, "UPDATE commits SET note = x'00' WHERE size = ?", end)
    else:
        shutil.copytree(team.ledger, "spent")
        restore(team)
        with elsewhere("fork"):
            for name in "abc":
                team.ok("freeze", name, samples.case_table("f.csv", f"sample/{name}"), by="both")
        shutil.copytree(team.ledger, "backup", dirs_exist_ok=True)
        forge.restore_in_place(team, "spent")
        damage(team, cut + 1)
    with elsewhere():
        assert team.ok(*RECOVER, "--from=backup")["commits_lost"] == (harm != "note")
        assert team.state() == ("spent" if harm == "note" else "opened")
