"""Influence, links between names, and the census."""

import csv
import json

import pytest
from msgspec.structs import replace

from heldout.custody.reservations.influence import RepositoryInfluenceRow
from heldout.custody.reservations.rosters import HashedAndNamedRepositoryList
from heldout.ledger.encoding import encode
from support import forge, samples
from support.cli import finish, ok, refused, start

DATED = "repository,disposition,reason,influenced,since"


def test_thousands_of_rows_are_one_proposal(team):
    rows = [f"https://GitHub.com/Sample/r{n}.git,Enumerated Only,in a list" for n in range(3000)]
    proposed = team.influence(*rows, "sample/r7,influenced,pasted into a prompt")
    assert len(proposed["dispositions"]) == 3001
    assert not team.census()
    team.approve(proposed)
    census = team.census()
    assert len(census) == 3000
    assert [census[name]["state"] for name in ("sample/r6", "sample/r7")] == ["enumerated_only", "influenced"]


def test_a_freeze_names_each_used_repository_or_leaves_it_out_with_the_reason(team):
    team.reach("frozen")
    rows = [f"sample/r{n},influenced,a rule came from it" for n in range(12)]
    team.approve(team.influence(*rows, "sample/listed,enumerated_only,in a list"))
    team.approve(team.influence("sample/r0,enumerated_only,this takes nothing back"))
    names = [f"sample/r{n}" for n in range(12)] + ["sample/pop", "sample/listed"]
    cases = samples.write("b.csv", "id,label,repository\n" + "".join(f"{n},safe,{n}\n" for n in names))
    error = team.refused("already_reserved", "freeze", "b", cases, code=1)
    assert all(f"{name} (" in error["message"] for name in names[:-1])
    frozen = team.reviewed("freeze", "b", cases, "--leave-out-used")
    assert frozen["census"]["left_out"] == {"influenced": 12, "already_reserved": 1}
    assert frozen["parts"][0]["repositories"] == ["sample/listed"]
    team.refused("already_reserved", "freeze", "c", cases, "--leave-out-used")


def test_a_freeze_cannot_be_approved_after_influence_on_it(team):
    proposal = team.ok("freeze", "pop", samples.case_table())["proposal"]
    team.approve(team.influence("sample/app,influenced,an example"))
    team.refused("influenced", "approve", proposal, "--conflicts=none", by="reviewer")


def test_influence_on_a_member_blocks_the_spend_and_then_opens_the_population(team):
    team.reach("admitted")
    proposed = team.influence("git@github.com:Sample/POP.git,influenced,seen in a fixture")
    first_line = team.cli("review", proposed["proposal"]).out.splitlines()[0]
    assert first_line.startswith("! Approving this opens pop")
    team.refused("influence_pending", "spend", "p", code=1)
    assert "spend" not in [step["command"].split()[1] for step in team.ok("status")["next"]]
    team.approve(proposed)
    assert team.state() == "opened"
    team.refused("population_opened", "spend", "p")


def test_other_influence_neither_blocks_nor_opens(team):
    team.reach("admitted")
    team.approve(team.influence("sample/pop,enumerated_only,a list", "sample/pop-core,influenced,x"))
    team.influence("sample/other,influenced,waits")
    rejected = team.influence("sample/pop,influenced,a mistake")
    team.ok("reject", rejected["proposal"], by="reviewer")
    team.ok("spend", "p")
    team.ok("authorize", "p")


@pytest.mark.exhaustive(keep="0")
@pytest.mark.parametrize("attempt", range(4))
def test_a_race_never_leaves_both_a_clean_spend_and_an_earlier_influence(team, attempt):
    team.reach("admitted")
    table = samples.write("i.csv", "repository,disposition,reason\nsample/pop,influenced,seen")
    racers = [start("spend", "p", *team.options()), start("influence", table, *team.options("both"))]
    proposal = None
    while not proposal:
        proposal = next(iter(team.ok("review")["proposals"]), None)
    team.approve(proposal)
    for racer in racers:
        finish(racer)
    types = team.types()
    if "population.spent" in types:
        last_proposal = len(types) - 1 - types[::-1].index("proposal.made")
        assert types.index("population.spent") < last_proposal
    assert team.cli("authorize", "p").code == 1
    team.ok("verify")


@pytest.mark.parametrize("since", ["", "2001-02-03", "3 Feb 2001", "2001-02-03T04:05:06+01:00"])
def test_contamination_from_before_the_spend_ends_what_it_authorizes(team, since):
    team.reach("spent").ok("export", "p", "old.zip")
    before = team.ok("score", "p")
    proposed = team.influence(f"sample/pop,influenced,found late,Prompts,{since}", header=DATED)
    assert "makes `authorize` refuse" in proposed["losses"][0]
    assert proposed["proposal"] in team.refused("review_pending", "authorize", "p")["advice"]
    team.approve(proposed)
    team.refused("contaminated", "authorize", "p", code=1)
    assert ok("replay", "old.zip") == before
    team.ok("export", "p", "new.zip")
    assert [bar["reason"] for bar in ok("replay", "new.zip")["bars"]] == ["contaminated"]


def test_influence_that_began_after_the_spend_leaves_it_standing(team, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("heldout.ledger.log.format_current_utc_time", lambda: "2020-06-15T12:00:00Z")
        team.reach("spent")
    team.approve(team.influence("sample/pop,influenced,tuned on it,rule,2020-06-17", header=DATED))
    team.ok("authorize", "p")
    # With no zone, the next day may have begun before the spend.
    team.approve(team.influence("sample/pop,influenced,tuned on it,rule,2020-06-16", header=DATED))
    team.refused("contaminated", "authorize", "p")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("sample/a,seen,why,,", "is not a disposition"),
        ("sample/a,influenced,,,", "the reason is empty"),
        ("not a name,influenced,why,,", "names no repository"),
        ("N/A,influenced,why,,", "names no repository"),
        ("sample/a,influenced,why,weather,", "is not what a repository can influence"),
        ("sample/a,enumerated_only,why,rule,", "yet influenced"),
        ("sample/a,influenced,why,,01/02/2024", "not an unambiguous date"),
        ("sample/a,influenced,why,,March 2024", "not an unambiguous date"),
        ("sample/a,influenced,why,,2999-01-01", "in the future"),
    ],
)
def test_a_bad_row_is_named(team, row, cause):
    table = samples.write("t.csv", f"{DATED}\nsample/b,influenced,why,,\n{row}\n")
    message = team.refused("bad_value", "influence", table, code=2)["message"]
    assert message.startswith("t.csv, row 3:")
    assert cause in message


@pytest.mark.parametrize(("reason", "name"), [("keys_contradicted", "sample/other"), ("bad_keys", "Sample/App")])
def test_the_reviewer_signs_the_names_that_they_see(team, reason, name):
    _, action = forge.approval(team, team.influence("sample/app,influenced,why"))
    rows = encode([RepositoryInfluenceRow(name, "influenced", reason="why")])
    sealing = replace(action.roster.sealing, sealed=forge.sealed(team, rows, "names/", "reviewer"))
    roster = replace(action.roster, names=sealing.sealed.commitment, sealing=sealing)
    lying = forge.proposal(team, replace(action, roster=roster))
    forge.forge(team, lying)
    team.refused(reason, "approve", lying.proposal, "--conflicts=none", by="reviewer")


def test_a_roster_must_hold_rows(team):
    _, action = forge.approval(team, team.influence("sample/app,influenced,why"))
    junk = forge.put(team, b"[1]")
    forge.breaks(
        "bad_keys", team, forge.proposal(team, replace(action, roster=HashedAndNamedRepositoryList(junk, junk, 1)))
    )


def test_an_alias_or_a_fork_cannot_bring_a_spent_repository_back(team):
    team.reach("spent")
    team.approve(team.link("sample/pop", "fork/pop"))
    team.approve(team.link("https://gitlab.com/group/sub/mirror/-/tree/main", "fork/pop"))
    for name in ("fork/pop", "git@gitlab.com:Group/Sub/Mirror.git"):
        team.refused("already_reserved", "freeze", "b", samples.case_table("b.csv", name))
    assert team.census()["sample/pop"]["names"] == ["sample/pop", "fork/pop", "gitlab.com/group/sub/mirror"]
    team.ok("authorize", "p")


def test_a_name_that_is_most_likely_a_known_one_is_refused(team):
    team.reviewed("freeze", "pop", samples.case_table(repository="example.org/team/app"))
    table = samples.write("i.csv", "repository,disposition,reason\nteam/app,influenced,a prompt")
    team.refused("name_unclear", "influence", table, code=1)
    deep = samples.case_table("b.csv", "https://example.org/team/app/pipelines")
    team.refused("name_unclear", "freeze", "b", deep, code=1)
    team.refused("bad_value", "freeze", "b", samples.case_table("b.csv", "team/app/lib"))


def test_a_fork_that_was_frozen_before_it_was_linked_is_opened(team):
    team.reach("spent").reach("admitted", "fork", "q")
    proposed = team.link("sample/pop", "sample/fork")
    team.refused("influence_pending", "spend", "q")
    team.approve(proposed)
    assert (team.state(), team.state("population/fork")) == ("spent", "opened")
    assert team.census()["sample/pop"]["reserved"]
    team.ok("authorize", "p")


def test_a_link_that_shows_a_second_spend_ends_the_second(team):
    team.reach("spent").reach("spent", "fork", "q")
    team.approve(team.link("sample/pop", "sample/fork"))
    team.ok("authorize", "p")
    team.refused("contaminated", "authorize", "q")


@pytest.mark.parametrize("names", [("old/name", "sample/pop"), ("sample/pop", "old/name")])
def test_a_link_carries_the_stricter_state_to_both(team, names):
    team.approve(team.influence("old/name,influenced,a fixture"))
    team.reach("frozen")
    proposed = team.link(*names)
    assert proposed["losses"]
    team.approve(proposed)
    assert team.state() == "opened"
    assert team.census()["old/name"]["disposition"] == "influenced"


def test_the_census_gives_each_state_and_its_events_at_any_position(team):
    team.reach("frozen")
    then, before = team.ok("status")["position"], team.cli("census", "--json")
    team.approve(team.influence('sample/pop,influenced,"=HYPERLINK(1), or so",rule,', header=DATED))
    assert team.cli("census", "--json", "--at", then) == before
    assert before.json["repositories"][0]["state"] == "reserved"
    row = team.census()["sample/pop"]
    assert [(event["type"], event["detail"]) for event in row["events"]] == [
        ("population.frozen", "pop"),
        ("influence.recorded", "influenced rule: =HYPERLINK(1), or so"),
        ("population.opened", "pop"),
    ]
    [cells] = csv.DictReader(team.cli("census", "--format=csv").out.splitlines())
    assert (cells["repository"], cells["state"], cells["reserved"]) == ("sample/pop", "opened", "false")
    assert json.loads(team.cli("census", "--format=json").out) == team.ok("census")
    assert "influence.recorded" in team.cli("census").out


def test_rehearse_refuses_cases_that_the_ledger_holds_out(team):
    team.reach("spent")
    team.approve(team.link("sample/pop", "fork/pop"))

    def rehearsal(repository, each=40):
        return ("rehearse", "p.toml", samples.case_table("d.csv", repository, each), "--arm=a=a.sarif")

    for repository in ("sample/pop", "https://github.com/FORK/pop", ""):
        refused("held_out", *rehearsal(repository), "--ledger", team.ledger, code=1)
    assert team.ok(*rehearsal("sample/dev"))["ledger"] == team.id
    assert team.ok(*rehearsal("", each=39))["ledger"] == team.id
    team.ok("population", "open", "pop")
    team.ok(*rehearsal("sample/pop"))
