"""Cases are recognised by what they are, and a name that may be a known one is unclear."""

import re
from pathlib import Path

import pytest

from support import arms, samples
from support.cli import ok, refused

KNOWN = "sample-org/app0"
RESPELT = "app0", "sample-org__app0", "Sample_Org/App0"


def known_cases(repository=KNOWN, ids="v"):
    """The same places and labels, whatever their repository and ids are called."""
    text = samples.case_table("same.csv", KNOWN).read_text().replace(f",{KNOWN},", f",{repository},")
    return samples.write("same.csv", re.sub("^v", ids, text, flags=re.M))


@pytest.fixture
def frozen(team):
    team.reviewed("freeze", "pop", known_cases())
    return team


@pytest.mark.parametrize("name", RESPELT)
def test_a_respelt_name_is_unclear_until_someone_says_which_it_is(frozen, name):
    others = samples.case_table("others.csv", name)
    assert KNOWN in frozen.refused("name_unclear", "freeze", "again", others, code=1)["message"]
    proposed = frozen.ok("freeze", "again", others, "--distinct-from=pop")
    assert "pop" in " ".join(proposed["cautions"])
    frozen.approve(proposed)


def test_another_owners_repository_is_another(frozen):
    frozen.reviewed("freeze", "again", samples.case_table("others.csv", "someone-else/app0"))


@pytest.mark.parametrize("name", ["unrelated/name", ""])
def test_the_same_places_are_refused_under_any_name_or_none(frozen, name):
    error = frozen.refused("already_frozen", "freeze", "again", known_cases(name, "renamed"))
    assert "the places of 80 cases" in error["message"]


def test_the_same_commits_are_refused_with_other_places(team):
    table = arms.cases(2, "sample/first").read_text()
    team.reviewed("freeze", "pop", samples.write("first.csv", table))
    moved = table.replace("sample/first", "unrelated/name").replace(".py", "-moved.py")
    error = team.refused("already_frozen", "freeze", "again", samples.write("again.csv", moved))
    assert "commit" in error["message"]


def test_the_reviewer_checks_again(team):
    first = team.ok("freeze", "pop", known_cases())
    second = team.ok("freeze", "again", known_cases("unrelated/name"))
    team.approve(first)
    team.refused("already_frozen", "approve", second["proposal"], "--conflicts=none", by="reviewer")


@pytest.mark.parametrize("name", RESPELT)
def test_an_influence_under_a_respelt_name_is_not_recorded_in_silence(frozen, name):
    table = samples.write("i.csv", f"repository,disposition,reason\n{name},influenced,a prompt")
    frozen.refused("name_unclear", "influence", table, code=1)
    frozen.approve(frozen.link(KNOWN, name))
    frozen.reviewed("influence", table)
    assert frozen.state() == "opened"


def test_a_respelling_of_an_influenced_name_is_not_frozen(team):
    team.approve(team.influence("app0,influenced,a prompt"))
    error = team.refused("name_unclear", "freeze", "pop", known_cases())
    assert "--distinct-from influence" in error["advice"]


class TestRehearsals:
    @staticmethod
    def command(name):
        files = samples.plan_file(), known_cases(name), samples.report()
        plan, cases, report = (path.absolute() for path in files)
        return "rehearse", plan, cases, f"--arm=a={report}"

    @pytest.mark.parametrize("name", RESPELT)
    def test_a_respelt_name_is_refused_with_no_key(self, frozen, name):
        error = refused("name_unclear", *self.command(name), "--ledger", frozen.ledger, code=1)
        assert KNOWN not in error["message"].replace(name, "")

    def test_the_ledger_is_found_from_a_subfolder(self, frozen, monkeypatch):
        frozen.ledger.rename(".heldout")
        command = self.command(KNOWN)
        Path("deep/down").mkdir(parents=True)
        monkeypatch.chdir("deep/down")
        refused("held_out", *command, code=1)

    def test_a_ledger_that_does_not_exist_is_an_error(self):
        refused("no_ledger", *self.command(KNOWN), "--ledger=misspelt", code=2)
        assert not ok(*self.command(KNOWN)).get("checked")
