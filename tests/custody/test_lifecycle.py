"""Withdrawing, replacing, opening, retiring and splitting."""

from collections import Counter

import pytest

import heldout
from support import forge, samples
from support.cli import ok

WHY = "--reason", "a typo"


def withdraw(team, name="pop"):
    return team.reviewed("population", "withdraw", name, *WHY)


def replacement(name="mended", repository="sample/pop", lender="pop"):
    return "freeze", name, samples.case_table("m.csv", repository), "--replaces", lender


def test_a_population_withdrawn_unseen_lends_its_repositories_to_one_replacement(team):
    team.reach("planned")
    team.refused("cannot_lend", *replacement())
    withdraw(team)
    assert (team.state("plan/p"), team.census()["sample/pop"]["reserved"]) == ("void", True)
    team.refused("already_reserved", *replacement()[:3])
    team.reviewed(*replacement())
    assert team.census()["sample/pop"]["populations"] == ["pop", "mended"]
    team.refused("already_replaced", *replacement("again"))
    team.refused("population_lent", "population", "open", "pop")
    withdraw(team, "mended")
    team.reviewed(*replacement("again", lender="mended"))
    team.ok("population", "open", "again")
    assert not team.census()["sample/pop"]["reserved"]


def test_a_population_that_an_arm_could_have_seen_lends_nothing(team):
    assert "no replacement can have" in withdraw(team.reach("sealed"))["losses"][0]
    team.refused("cannot_lend", *replacement())
    team.refused("population_withdrawn", "admit", "p")


def test_a_replacement_borrows_only_what_is_still_clean(team):
    team.reach("frozen").reach("frozen", "other")
    withdraw(team)
    team.refused("already_reserved", *replacement(repository="sample/other"))
    team.reviewed(*replacement())
    withdraw(team, "mended")
    team.ok("population", "open", "pop")
    team.refused("cannot_lend", *replacement("again", lender="mended"))


def test_a_population_stays_shut_while_its_replacement_is_held_out_under_other_names(team):
    withdraw(team.reach("frozen"))
    assert "(a typo)" in team.reviewed(*replacement(repository="sample/pip"))["cautions"][-1]
    team.refused("population_lent", "population", "open", "pop")


def test_each_lifecycle_event_names_its_predecessor(team):
    withdraw(team.reach("frozen"))
    team.reviewed(*replacement(repository="sample/else"))
    team.ok("population", "open", "mended")
    team.ok("population", "open", "pop")
    team.reviewed("population", "retire", "pop", *WHY)
    events = team.ok("log", "--stream", "population/pop")["events"]
    assert [event["type"].partition(".")[2] for event in events] == [
        *("frozen", "withdrawn", "replacement_bound", "opened", "retired")
    ]
    assert [e["event"]["predecessor"] for e in events[1:]] == [e["position"] for e in events[:-1]]
    assert len(team.ok("population", "show", "pop")["events"]) == 5
    team.reach("frozen", "other")
    forge.breaks("wrong_predecessor", team, heldout.PopulationOpened("other", 1, "why"))


def test_an_opened_population_can_only_be_retired_and_that_is_final(team):
    team.reach("admitted").ok("population", "open", "pop")
    for command in (["population", "withdraw", "pop", *WHY], ["spend", "p"], ["plan", "p.toml"]):
        team.refused("population_opened", *command, code=1)
    team.reviewed("population", "retire", "pop", *WHY)
    for command in ("withdraw", "retire"):
        team.refused("population_retired", "population", command, "pop", *WHY)
    team.refused("already_reserved", "freeze", "b", "cases.csv")


def test_retirement_ends_what_a_spend_authorizes_and_keeps_its_repositories(team):
    team.reach("spent").reviewed("population", "retire", "pop", *WHY)
    team.refused("retired", "authorize", "p", code=1)
    team.refused("population_retired", "population", "open", "pop")
    assert team.census()["sample/pop"]["reserved"]


def test_opening_after_the_spend_hands_over_the_cases_and_leaves_the_result(team):
    team.reach("spent")
    assert team.census()["sample/pop"]["state"] == "spent"
    team.refused("not_opened", "population", "export", "pop", "out.csv", code=1)
    team.ok("population", "open", "pop")
    team.ok("authorize", "p")
    team.refused("role_missing", "population", "export", "pop", "out.csv", by="runner")
    team.refused("file_exists", "population", "export", "pop", "p.toml")
    team.ok("population", "export", "pop", "out.csv")
    rehearsed = team.ok("rehearse", "p.toml", "out.csv", "--arm=a=a.sarif", "--cases")["arms"]["a"]
    assert rehearsed["cases"] == team.ok("score", "p", "--cases")["arms"]["a"]["cases"]


def test_exported_cases_keep_pairs_places_and_awkward_ids(team):
    rows = [
        "=1+1,vulnerable,a.py,1,3,89,c1,pair,",
        "=1+1,vulnerable,b.py,,,89,c1,pair,",
        "-fix,fixed,a.py,5,,,c2,pair,",
        "'=kept,safe,**/Test1.*,,,4242,c1,,@slice",
    ]
    header = "id,label,path,line,end_line,cwe,commit,pair,slice\n"
    cases = samples.write("c.csv", header + "\n".join(rows))
    frozen = team.reviewed("freeze", "pop", cases, "--repository=sample/pop")
    team.ok("population", "open", "pop")
    team.ok("population", "export", "pop", "out.csv")
    with open("out.csv") as file:  # noqa: PTH123
        assert not [line for line in file if line[0] in "=-" or ",@" in line]
    plan = samples.plan_file()
    verdicts = samples.write("v.csv", "case,flagged\n=1+1,yes\n-fix,no\n=kept,no")
    rehearsed = ok("rehearse", plan, "out.csv", f"--arm=a={verdicts}")
    assert rehearsed["census"] == frozen["census"]


def test_exported_owasp_cases_score_as_the_benchmark_does(team, data):
    folder = data / "owasp-python-bandit"
    options = "--format=owasp", "--ecosystem=python", "--repository=owasp/benchmark"
    team.reviewed("freeze", "pop", folder / "expectedresults-0.1.csv", *options)
    team.ok("population", "open", "pop")
    team.ok("population", "export", "pop", "out.csv")
    plan = samples.write("p.toml", '[match]\nstated_cwes = true\n[arms.a]\nversion = "1.8.6"')
    arm = team.ok("rehearse", plan, "out.csv", f"--arm=a={folder / 'bandit.sarif.gz'}")["arms"]["a"]
    assert arm["aggregate"]["counts"] == {"TP": 114, "FN": 343, "FP": 47, "TN": 739, "unlocated": 0}


def many_repositories():
    rows = [
        f"r{r}-{n},sample/r{r},{89 if (r + n) % 3 else 79},python,{['safe', 'vulnerable'][n % 2]}\n"
        for r in range(60)
        for n in range(2 + r % 7)
    ]
    return samples.write("many.csv", "id,repository,cwe,ecosystem,label\n" + "".join(rows))


def test_parts_keep_repositories_whole_and_scopes_balanced(team):
    team.approve(team.link("sample/r1", "sample/r2", "sample/r3"))
    draws = [team.ok("freeze", "set", many_repositories(), "--parts=3") for _ in range(2)]
    parts = draws[0]["parts"]
    assert [part["population"] for part in parts] == ["set-1", "set-2", "set-3"]
    assert parts != draws[1]["parts"]
    homes = Counter(name for part in parts for name in part["repositories"])
    assert (len(homes), set(homes.values())) == (60, {1})
    assert any({"sample/r1", "sample/r2", "sample/r3"} <= set(p["repositories"]) for p in parts)
    for scope in ("sqli/python", "xss/python"):
        for label in ("safe", "vulnerable"):
            counts = [part["census"]["scopes"][scope]["classes"][label] for part in parts]
            assert max(counts) - min(counts) <= 4
    team.approve(draws[0])
    assert team.ok("review", draws[1]["proposal"])["state"] == "stale"


def test_parts_are_spent_one_by_one(team):
    parts = team.reviewed("freeze", "set", many_repositories(), "--parts=2")["parts"]
    ids = [line.split(",")[:2] for line in many_repositories().read_text().splitlines()[1:]]
    own = [case for case, repository in ids if repository in parts[0]["repositories"]]
    team.reviewed("plan", samples.plan_file("p", "set-1"))
    team.ok("seal", "p", "a", samples.write("v.csv", "case,flagged\n" + ",no\n".join([*own, ""])))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    assert [row["case"] for row in team.ok("score", "p", "--cases")["arms"]["a"]["cases"]] == sorted(own)
    assert team.state("population/set-2") == "available"
    readable = b"".join(team.files().values())
    assert [case for case, _ in ids if f'"{case}"'.encode() in readable] == own


def test_parts_can_replace_withdrawn_parts(team):
    team.reviewed("freeze", "set", many_repositories(), "--parts=2")
    for name in ("set-1", "set-2"):
        withdraw(team, name)
    team.reviewed("freeze", "new", "many.csv", "--parts=3", "--replaces=set-1", "--replaces=set-2")
    assert team.ok("population", "show", "set-2")["replacements"] == ["new-1", "new-2", "new-3"]
    assert {row["state"] for row in team.census().values()} == {"reserved"}
    team.ok("verify")


@pytest.mark.parametrize(("parts", "reason"), [(2, "cannot_split"), (0, "bad_value")])
def test_there_are_no_more_parts_than_repositories(team, parts, reason):
    team.refused(reason, "freeze", "set", samples.case_table(), f"--parts={parts}", code=2)
