"""No way in takes a repository name of more than 2,000 characters."""

import json

import pytest

from heldout.custody.reservations.repository_names import canonicalize_repository_name
from support import samples

LONGEST = "git.example.org" + "/a" * 991 + "/ab"
HUGE = "git.example.org" + "/a" * 65_000


def test_the_limit_is_on_the_name_and_not_on_its_spelling():
    assert len(LONGEST) == 2000
    assert canonicalize_repository_name(f"https://{LONGEST}.git?{'x' * 5000}") == LONGEST
    assert canonicalize_repository_name(LONGEST + "c") is None


def test_the_longest_name_can_be_frozen_linked_and_influenced(team):
    team.reviewed("freeze", "pop", samples.case_table("cases.csv", LONGEST))
    team.approve(team.link(LONGEST, "sample/fork"))
    team.approve(team.influence(f"{LONGEST},influenced,a slip"))
    assert team.state() == "opened"


@pytest.mark.parametrize("name", [LONGEST + "c", HUGE], ids=["just over", "130 KB"])
def test_a_longer_name_is_bad_input(team, name):
    bare = samples.write("bare.csv", "id,label,cwe,path,line\n1,vulnerable,89,a.py,1\n")
    influence = samples.write("i.csv", f"repository,disposition,reason\n{name},influenced,why\n")
    links = samples.write("l.csv", f"repository,same_as,reason\nsample/a,{name},a fork\n")
    for command in (
        ["freeze", "pop", samples.case_table("cases.csv", name, 1)],
        ["freeze", "pop", bare, "--ecosystem=python", "--repository", name],
        ["influence", influence],
        ["repository", "link", links],
        ["repository", "link", "sample/a", name, "--reason=a fork"],
    ):
        message = team.refused("bad_value", *command, code=2)["message"]
        assert "git.example.org/a/a" in message
        assert len(message) < 300


def test_an_advisory_with_a_longer_name_records_none(team, tmp_path):
    span = {"type": "GIT", "repo": f"https://{HUGE}", "events": [{"fixed": "a" * 40}]}
    osv = samples.write("osv.json", json.dumps({"id": "X-1", "affected": [{"ranges": [span]}]}))
    table = samples.write("fixes.csv", f"commit,repository\n{'b' * 40},{HUGE}\n")
    (tmp_path / "clones").mkdir()
    for file in (osv, table):
        team.ok("curate", "add", "pop", file, "--clones=clones")
    listed = team.cli("curate", "list", "pop", "--json").out
    assert listed.count("bad_value") == 2
    assert "/a" * 100 not in listed


def test_a_longer_name_that_is_already_frozen_stays_readable(team, monkeypatch, new_client):
    name = LONGEST + "/b" * 100
    with monkeypatch.context() as before_the_limit:
        before_the_limit.setattr("heldout.custody.reservations.repository_names.MAX_TEXT_FIELD_CHARS", 10_000)
        proposal = team.reviewed("freeze", "pop", samples.case_table("cases.csv", name))["proposal"]
    new_client("later")
    team.ok("review", proposal, by="reviewer")
    assert team.census()[name]["reserved"]
    samples.write("tree/notes.txt", "nothing")
    assert team.ok("guard", "tree")["names"] == 1
    team.reviewed("plan", samples.plan_file())
    team.ok("seal", "p", "a", samples.report(found=38))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    team.ok("export", "p", "bundle.zip")
    assert team.ok("verify")["results"] == 1
    assert team.ok("replay", "bundle.zip")["arms"] == team.ok("score", "p")["arms"]
