"""What a newcomer reads at the terminal is short and plain."""

import re

import pytest
from write_reference import commands_page

from heldout.terminal.text import format_percentage_points
from support.cli import cli
from support.samples import write

PLAN = """
name = "p"
population = "pop"
unit = "case"
[gates]
accuracy = { at_least = 0.6 }
[compare]
candidate = "new"
baseline = "old"
margin = 0.25
[arms.new]
version = "2"
[arms.old]
version = "1"
"""


def write_records(*, grouped=False):
    rows = [["id", "label", "text", "group"]]
    # The last few records repeat the first.
    rows += ([f"r{n}", "ab"[n % 2], f"text {n % 56}", f"g{n % 56 // 4}"] for n in range(60))
    return write("records.csv", "\n".join(",".join(row if grouped else row[:3]) for row in rows))


@pytest.mark.parametrize("command", ["", "freeze", "prove", "demo", "role", "role grant"])
def test_help_names_no_python_type(command):
    assert not re.search(r"<\w|{\w", cli(*command.split(), "--help").out)


def test_help_still_shows_choices_and_placeholders():
    assert "custodian|reviewer|runner" in cli("role", "grant", "--help").out
    assert re.search(r"--type\S* +\S*TYPE", cli("log", "--help").out)


def test_the_command_reference_is_grouped_like_the_help():
    titles = [line for line in commands_page() if line.startswith("#")]
    assert titles[1:3] == ["## The main path, in order", "### heldout demo FOLDER"]
    assert titles[titles.index("## Manage keys") + 1] == "### heldout key rotate FILE"


@pytest.mark.parametrize(
    ("share", "words"), [("0", "0 points"), ("0.01", "1 point"), ("0.1", "10 points"), ("0.025", "2.5 points")]
)
def test_a_share_is_spoken_in_points(share, words):
    assert format_percentage_points(share) == words


def test_a_freeze_in_parts_is_one_table_and_its_review_has_everything(team):
    rows = [
        f"r{r}-{cwe}-{label},sample/r{r},{cwe},python,{label}\n"
        for r in range(30)
        for cwe in (79, 89)
        for label in ("safe", "vulnerable")
    ]
    table = write("many.csv", "id,repository,cwe,ecosystem,label\n" + "".join(rows))
    shown = team.cli("freeze", "set", table, "--parts=3").out
    assert len(shown.splitlines()) < 16
    assert shown.count("! set-1, set-2, set-3: This is a pilot") == shown.count("pilot") == 1
    assert re.findall(r"(?m)^set-(\d) +40 +20 +2 +10$", shown) == ["1", "2", "3"]
    [proposal] = re.findall(r"`heldout review (\w+)` shows each part", shown)
    review = team.cli("review", proposal, by="reviewer").out
    assert len(set(re.findall(r"sample/r\d+", review))) == 30
    assert review.count("sqli/python") == 3


def test_parts_of_records_have_no_repositories(team):
    shown = team.cli("freeze", "set", write_records(), "--format=records", "--parts=2").out
    assert "part   cases  classes\n" in shown


@pytest.mark.parametrize("grouped", [False, True])
def test_a_score_of_records_has_no_scope_and_only_real_groups(team, grouped):
    team.reviewed("freeze", "pop", write_records(grouped=grouped), "--format=records")
    proposal = team.reviewed("plan", write("p.toml", PLAN))["proposal"]
    assert "new may be at most 25 points worse than old." in team.cli("review", proposal).out
    answers = "case,prediction\n" + "".join(f"r{n},{'ab'[n % 2]}\n" for n in range(60))
    for arm in ("new", "old"):
        team.ok("seal", "p", arm, write("answers.csv", answers))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    shown = team.cli("score", "p").out
    assert "Arm new 2: GO\n" in shown and "\nthe whole set " in shown
    assert ("groups" in shown) == grouped
    assert "new 2 is GO on the whole set" in team.cli("authorize", "p").out
