"""A copy of the home is a mirror, however it was made. Only people can make it the home."""

import shutil
import subprocess
from pathlib import Path

import pytest

import heldout
from heldout.custody.storage.home_changes import HomeBound
from support import forge, samples
from support.cli import ok, refused
from support.team import Team

CLAIM = "store", "claim", "--reason=the laptop died"
RECOVER = "store", "recover", "--reason=the disk failed", "--yes"
RETIRE = "population", "retire", "pop", "--reason=a bad label"
CONFIRM = "population", "confirm", "pop", "--reason=we asked everyone"


@pytest.fixture
def housed(tmp_path, anywhere):
    """A team whose ledger is in each kind of store."""
    team = Team(tmp_path, anywhere)
    if anywhere.kind == "s3":
        team.ok("probe")
    return team


def at(team, location):
    team.ledger = location if "://" in str(location) else Path(location).absolute()
    return team


def approval(proposed):
    return "approve", proposed["proposal"], "--conflicts=none"


def lose_home(team, copy):
    shutil.rmtree(team.ledger)
    return at(team, copy)


class TestOnEveryStore:
    @pytest.mark.exhaustive(keep="folder")
    def test_a_fresh_client_cannot_spend_a_copy(self, housed, anywhere, new_client):
        housed.reach("admitted")
        copy = anywhere.plain_copy()
        housed.ok("spend", "p")
        new_client("fresh")
        at(housed, copy.url).refused("mirror", "spend", "p", code=1)
        assert housed.state() == "available"

    @pytest.mark.exhaustive(keep="folder|postgresql")
    def test_a_fresh_client_cannot_spend_a_restored_backup(self, housed, anywhere, new_client):
        housed.reach("admitted")
        backup = anywhere.back_up()
        housed.ok("spend", "p")
        anywhere.restore(backup)
        new_client("fresh")
        assert "was restored" in housed.refused("mirror", "spend", "p", code=1)["message"]

    @pytest.mark.exhaustive(keep="folder")
    def test_a_copy_from_before_a_retirement_never_authorizes(self, housed, anywhere, new_client):
        housed.reach("spent")
        copy, backup = anywhere.plain_copy(), anywhere.back_up()
        housed.reviewed(*RETIRE)
        anywhere.restore(backup)
        new_client("fresh")
        for url in (copy.url, anywhere.url):
            refused("mirror", "authorize", "p", "--ledger", url, "--trust", housed.id, code=1)

    @pytest.mark.exhaustive(keep="folder")
    def test_a_claimed_backup_opens_no_population_and_every_result_shows_it(self, housed, anywhere):
        housed.reach("spent", "old", "o").reach("admitted")
        anywhere.restore(anywhere.back_up())
        proposed = housed.ok(*CLAIM)
        housed.refused("mirror", "spend", "p")
        housed.refused("own_proposal", *approval(housed.ok(*CLAIM, by="both")), by="both")
        assert "is gone for good" in " ".join(housed.ok("review", proposed["proposal"])["cautions"])
        housed.approve(proposed)
        if anywhere.kind == "s3":
            housed.ok("probe")
        housed.ok("spend", "p")
        housed.ok("export", "p", "bundle.zip")
        housed.ok("report", "p", "--output=report.html")
        commands = ["authorize", "o"], ["score", "p"], ["replay", "bundle.zip"], ["verify"]
        texts = [housed.cli(*command).out for command in commands]
        for text in (*texts, Path("report.html").read_text()):
            assert "the laptop died" in text

    @pytest.mark.exhaustive(keep="folder")
    def test_a_recovery_at_a_copy_never_says_that_nothing_was_lost(self, housed, anywhere, new_client):
        housed.reach("admitted")
        older = anywhere.plain_copy()
        housed.influence("sample/other,influenced,a prompt")
        housed.ok("copy", "newer")
        samples.write("checkpoint.txt", housed.cli("checkpoint").out)
        housed.ok("spend", "p")
        new_client("fresh")
        recovered = at(housed, older.url).ok(*RECOVER, "--from=newer", "--trust=checkpoint.txt")
        assert (recovered["commits_lost"], housed.state()) == (True, "opened")

    @pytest.mark.exhaustive(keep="folder")
    def test_released_labels_show_a_lost_spend(self, housed, anywhere, new_client):
        housed.reach("spent")
        for _ in ("the release", "the spend"):
            anywhere.delete_tail()
        new_client("fresh")
        for command in (["spend", "p"], ["verify"]):
            housed.refused("spend_lost", *command, code=1)
        assert "the spend is lost" in housed.ok(*RECOVER)["found"]
        assert housed.state() == "opened"

    @pytest.mark.exhaustive(keep="folder")
    def test_a_drill_at_a_mirror_does_not_lock_the_client_out(self, housed, anywhere):
        housed.reach("admitted").ok("copy", "drill")
        at(housed, "drill").ok(*RECOVER)
        assert housed.state() == "opened"
        at(housed, anywhere.url).ok("spend", "p")
        housed.ok("authorize", "p")


def test_a_git_checkout_is_a_mirror(team, new_client):
    def git(*arguments):
        identity = "-c", "user.name=sample", "-c", "user.email=sample@example.org"
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    team.reach("admitted")
    git("init")
    for step in ("before", "after"):
        git("add", "--force", "ledger")
        git("commit", "--message", step)
        git("branch", step)
        team.ok("spend", "p")
    git("clone", "--branch=before", ".", "clone")
    git("checkout", "before")
    new_client("fresh")
    for folder in ("ledger", "clone/ledger"):
        at(team, folder).refused("mirror", "spend", "p", code=1)


class TestClaims:
    def test_it_is_refused_while_the_old_folder_is_there(self, team):
        shutil.copytree(team.reach("admitted").ledger, "copy")
        at(team, "copy").refused("home_alive", *CLAIM, code=1)

    def test_the_home_needs_none(self, team):
        team.refused("already_home", *CLAIM, code=1)

    def test_the_reviewer_must_have_seen_the_old_home(self, team, new_client):
        proposed = lose_home(team, shutil.copytree(team.reach("admitted").ledger, "copy")).ok(*CLAIM)
        new_client("fresh")
        team.refused("home_never_seen", *approval(proposed), by="reviewer")

    def test_a_client_that_saw_more_neither_proposes_nor_approves_it(self, team, new_client):
        shutil.copytree(team.reach("admitted").ledger, "copy")
        team.ok("spend", "p")
        lose_home(team, "copy").refused("commits_missing", *CLAIM)
        new_client("fresh")
        proposed = team.ok(*CLAIM)
        new_client("state")
        assert team.cli(*approval(proposed), by="reviewer").code == 1
        new_client("another")
        team.refused("mirror", "spend", "p")

    def test_a_copy_of_a_claimed_copy_is_not_approved(self, team):
        proposed = lose_home(team, shutil.copytree(team.reach("admitted").ledger, "copy")).ok(*CLAIM)
        at(team, shutil.copytree("copy", "another"))
        team.refused("claimed_elsewhere", *approval(proposed), by="reviewer")

    def test_a_home_that_was_closed_by_a_move_cannot_claim_it_back(self, team):
        team.reach("admitted").ok("copy", "new", "--move")
        shutil.rmtree("new")
        team.refused("ledger_moved", *CLAIM)

    def test_a_client_goes_back_to_the_home_that_turns_up_again(self, team):
        home = team.reach("admitted").ledger
        shutil.copytree(home, "copy")
        home.rename("unplugged")
        at(team, "copy").ok(*CLAIM)
        Path("unplugged").rename(home)
        at(team, home).ok("spend", "p")

    @pytest.mark.parametrize("later", ["mirror", "bundle.zip"])
    def test_a_backup_is_first_given_the_commits_that_it_lacks(self, team, later):
        shutil.copytree(team.reach("frozen", "other").reach("admitted").ledger, "backup")
        team.ok("spend", "p")
        team.ok("export", "p", "bundle.zip")
        team.ok("copy", "mirror")
        shutil.rmtree(team.ledger)
        shutil.copytree("backup", team.ledger)
        team.refused("rolled_back", *CLAIM)
        team.reviewed(*CLAIM, "--from", later)
        assert (team.state(), team.state("population/other")) == ("spent", "available")
        team.ok("authorize", "p")
        team.ok("verify")

    def test_a_home_that_went_back_in_place_is_not_filled_in_silence(self, team, new_client):
        shutil.copytree(team.reach("frozen").ledger, "backup")
        team.reach("frozen", "other").ok("copy", "mirror")
        forge.restore_in_place(team, "backup")
        new_client("fresh")
        team.refused("already_home", *CLAIM, "--from=mirror")

    def test_a_claim_names_another_store(self, team):
        home = heldout.Home(**team.ok("log")["events"][0]["event"]["home"])
        forge.breaks("already_home", team, forge.proposal(team, heldout.HomeClaimed(home, "why")))

    def test_a_home_is_bound_once(self, team):
        forge.breaks("already_bound", team, HomeBound("1" * 64))

    def test_only_an_actor_with_a_role_binds_it(self, team):
        team.reviewed("role", "revoke", team.grant("gone", "runner"), "--reason=a test")
        forge.breaks("role_missing", team, HomeBound("1" * 64), by="gone")


class TestWhatAClientKnows:
    def test_a_missing_ledger_is_to_be_restored(self, team, new_client):
        shutil.rmtree(team.reach("frozen").ledger)
        for command in (["status"], ["authorize", "p"], ["verify"], RECOVER):
            advice = team.refused("ledger_missing", *command)["advice"]
            assert "estore it" in advice and "heldout init" not in advice
        new_client("fresh")
        assert "heldout init" in team.refused("no_ledger", "status")["advice"]

    def test_a_longer_drill_is_given_up_by_accepting_the_home(self, team):
        home = team.reach("admitted").ledger
        team.ok("copy", "drill")
        at(team, "drill").ok(*RECOVER)
        team.reach("frozen", "other")
        assert at(team, home).cli("status").code == 1
        assert team.ok("store", "accept")["recovery"] is None
        team.ok("spend", "p")

    def test_drills_at_mirrors_from_before_a_move_leave_the_way_home_open(self, team):
        for mirror in ("first", "second"):
            team.reach("frozen", mirror).ok("copy", mirror)
        team.ok("copy", "new", "--move")
        at(team, "new").reach("admitted")
        for mirror in ("second", "first"):
            at(team, mirror).ok(*RECOVER)
        assert "store accept" in at(team, "new").refused("forked", "status")["advice"]
        team.ok("store", "accept")
        team.ok("spend", "p")

    def test_a_drill_does_not_excuse_a_home_that_went_back(self, team):
        home = team.reach("admitted").ledger
        shutil.copytree(home, "backup")
        team.ok("spend", "p")
        team.ok("copy", "drill")
        at(team, "drill").ok(*RECOVER)
        forge.restore_in_place(at(team, home), "backup")
        team.refused("rolled_back", "spend", "p")

    def test_a_result_that_it_saw_end_is_not_confirmed(self, team, new_client):
        shutil.copytree(team.reach("spent").ledger, "backup")
        team.reviewed(*RETIRE)
        forge.restore_in_place(team, "backup")
        new_client("fresh")
        team.ok(*RECOVER, "--restored")
        proposed = team.ok(*CONFIRM)
        assert "saw none of the commits" in " ".join(proposed["cautions"])
        new_client("state")
        team.ok("store", "accept")
        told = team.ok("review", proposed["proposal"], by="reviewer")["cautions"]
        assert "In that history, pop was retired." in told
        team.refused("result_ended", *approval(proposed), by="reviewer")
        team.refused("result_ended", *CONFIRM)

    def test_it_tells_of_a_proposal_that_was_lost(self, team):
        shutil.copytree(team.reach("spent").ledger, "backup")
        team.ok(*RETIRE)
        forge.restore_in_place(team, "backup")
        team.ok(*RECOVER)
        told = " ".join(ok(*CONFIRM, *team.options())["cautions"])
        assert "saw 1 event" in told and "a proposal waited, to retire pop" in told
