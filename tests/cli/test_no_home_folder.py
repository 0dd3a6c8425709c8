"""A job whose user has no home folder does what is safe, and is told what to set for the rest."""

from pathlib import Path

import pytest

import heldout
from support import samples
from support.cli import finish, start

_STRANGER = "--unshare-user", "--uid", "54321", "--gid", "54321"


@pytest.fixture(params=["unknown", "missing", "read-only"])
def job(request, needs, tmp_path):
    """Runs heldout as a user who is not in the password database, and can write only here."""
    needs("bwrap")
    (home := tmp_path / "home").mkdir()
    variable = {
        "unknown": ["--unsetenv", "HOME"],
        "missing": ["--setenv", "HOME", home / "absent"],
        "read-only": ["--setenv", "HOME", home],
    }[request.param]
    mounts = "--dev-bind", "/", "/", "--ro-bind", home, home
    unset = "--unsetenv", "XDG_STATE_HOME", "--unsetenv", "XDG_CACHE_HOME"

    def run(*arguments, state=None):
        chosen = ["--setenv", "XDG_STATE_HOME", state] if state else []
        before = ["bwrap", *_STRANGER, *mounts, *unset, *variable, *chosen]
        return finish(start(*arguments, "--json", before=before))

    return run


@pytest.mark.exhaustive(keep="unknown")
def test_a_pinned_question_is_answered(team, job):
    team.reach("spent")
    pinned = "--ledger", team.ledger, "--trust", team.id
    assert job("authorize", "p", *pinned).code == 0
    assert job("verify", *pinned).code == 0
    assert job("score", "p", *pinned).json == team.ok("score", "p", "--trust", team.id)
    assert job("authorize", "p", "--version=other", *pinned).code == 1
    other = job("authorize", "p", "--ledger", team.ledger, "--trust", "0" * 64)
    assert (other.code, other.json["error"]["reason"]) == (1, "wrong_ledger")


@pytest.mark.exhaustive(keep="missing")
def test_what_needs_no_ledger_works(team, job):
    team.reach("spent").ok("export", "p", "bundle.zip")
    assert job("replay", "bundle.zip").code == 0
    assert job("keygen", "new").code == 0


@pytest.mark.exhaustive(keep="read-only")
def test_what_needs_the_checkpoints_names_the_variable(team, job, tmp_path):
    team.reach("admitted")
    for command in (["authorize", "p"], ["spend", "p"]):
        ran = job(*command, *team.options())
        assert ran.code == 4
        assert "Set XDG_STATE_HOME" in ran.json["error"]["advice"]
    assert job("spend", "p", *team.options(), state=tmp_path / "chosen").code == 0


def test_a_fetch_with_nowhere_to_clone_is_bad_input(team, job, tmp_path):
    table = samples.write("fixes.csv", f"commit,repository\n{'a' * 40},own-name\n")
    ran = job("curate", "add", "pop", table, "--fetch", *team.options(), state=tmp_path / "state")
    assert ran.code == 2, ran.err
    assert "XDG_CACHE_HOME" in ran.json["error"]["advice"]


@pytest.mark.parametrize("job", ["read-only"], indirect=True)
def test_checkpoints_that_exist_are_never_passed_over(team, job, tmp_path):
    team.reach("spent")
    Path("home/.local").mkdir()
    Path("state").rename("home/.local/state")
    ran = job("authorize", "p", "--ledger", team.ledger, "--trust", team.id)
    assert ran.code == 4
    assert "XDG_STATE_HOME" in ran.err


def test_a_pinned_read_opens_no_way_to_write(team, monkeypatch):
    team.reach("spent")
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(samples.write("a-file", "").absolute()))
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        heldout.authorize(ledger, "p", trust=team.id)
        with pytest.raises(heldout.StoreFailed, match="XDG_STATE_HOME"):
            heldout.link(ledger, [("sample/a", "sample/b", "a fork")])
