"""Insufficient, NO-GO and GO, and what a GO authorizes."""

import shutil
from decimal import Decimal

import pytest

from heldout.statistics.intervals import wilson_interval
from support import samples


def test_a_plan_shows_what_each_gate_allows(team):
    team.reach("frozen")
    before = team.types()
    gates = team.ok("plan", samples.plan_file(), "--check")["gates"]
    assert team.types() == before
    assert {gate["metric"]: gate["mistakes"] for gate in gates} == {"recall": 9, "false_alarm_rate": 9}
    assert wilson_interval(31, 40, "0.95")[0] >= Decimal("0.6") > wilson_interval(30, 40, "0.95")[0]
    assert "9 misses" in team.cli("plan", "p.toml").out


@pytest.mark.parametrize(("found", "decision"), [(31, "GO"), (30, "NO-GO")])
def test_the_allowance_is_exactly_what_passes(team, found, decision):
    team.reach("planned")
    team.ok("seal", "p", "a", samples.report(found=found, false_alarms=9))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    arm = team.ok("score", "p")["arms"]["a"]
    assert arm["scopes"]["sqli/python"]["decision"] == decision
    assert "decision" not in arm["aggregate"]
    assert team.cli("authorize", "p").code == (decision != "GO")


@pytest.mark.parametrize(
    ("recall", "more", "words"), [("0.95", 33, "needs 33 more vulnerable cases"), ("1", None, "no number of cases")]
)
def test_a_gate_that_perfect_results_would_fail_leaves_the_population_unspent(team, recall, more, words):
    team.reach("frozen")
    error = team.refused("insufficient", "plan", samples.plan_file(recall=recall), code=1)
    assert error["gates"][0]["more_cases"] == more
    assert words in error["message"]
    assert team.state() == "available"


def test_a_claim_on_a_scope_that_is_not_there_is_insufficient(team):
    team.reach("frozen")
    plan = samples.write("p.toml", samples.plan_file().read_text().replace("sqli/", "xss/"))
    assert "no such scope, only sqli/python" in team.refused("insufficient", "plan", plan)["message"]


def test_a_zero_denominator_is_never_a_zero_and_passes_no_gate(team):
    team.reach("frozen", each=39)
    gate = "[gates]\nprecision = { at_least = 0, count_unmatched = false }\n"
    text = samples.plan_file(recall="0").read_text().replace("[gates]\n", gate)
    team.reviewed("plan", samples.write("p.toml", text))
    team.ok("seal", "p", "a", samples.sarif("silent.sarif", []))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    scope = team.ok("score", "p")["arms"]["a"]["scopes"]["sqli/python"]
    assert scope["metrics"]["precision"] == {"hits": 0, "of": 0, "low": None, "high": None}
    assert [name for name, gate in scope["gates"].items() if not gate["passed"]] == ["precision"]
    assert scope["decision"] == "NO-GO"


@pytest.mark.parametrize(("count", "decision"), [("false", "GO"), ("true", "NO-GO")])
def test_the_plan_says_whether_findings_on_no_case_count_as_false(team, count, decision):
    team.reach("frozen")
    gate = f"[gates]\nprecision = {{ at_least = 0.8, count_unmatched = {count} }}\n"
    text = samples.plan_file().read_text().replace("[gates]\n", gate)
    team.reviewed("plan", samples.write("p.toml", text))
    if count == "true":
        team.refused("findings_needed", "seal", "p", "a", samples.write("a.csv", "case,flagged\n"))
    paths = [f"secret/v{n}.py" for n in range(40)] + ["elsewhere.py"] * 60
    team.ok("seal", "p", "a", samples.sarif("a.sarif", [samples.result(path) for path in paths]))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    scope = team.ok("score", "p")["arms"]["a"]["scopes"]["sqli/python"]
    assert (scope["decision"], scope["unmatched_findings"]) == (decision, 60)
    assert scope["metrics"]["precision"]["of"] == 40


def test_the_confidence_level_is_the_plans(team):
    team.reach("spent", top="confidence = 0.99")
    recall = team.ok("score", "p")["arms"]["a"]["scopes"]["sqli/python"]["metrics"]["recall"]
    assert recall["low"] == round(float(wilson_interval(38, 40, "0.99")[0]), 6) < 0.8


def test_a_pilot_is_scored_and_never_authorizes(team):
    team.reach("spent", each=39)
    score = team.ok("score", "p")
    assert (score["pilot"], score["arms"]["a"]["scopes"]["sqli/python"]["decision"]) == (True, "GO")
    team.refused("pilot", "authorize", "p", code=1)


@pytest.mark.parametrize("accepted", ["true", "false"])
def test_public_labels_authorize_only_if_the_plan_accepted_them(team, accepted):
    team.reviewed("freeze", "pop", samples.case_table(), "--labels", "public")
    team.reviewed("plan", samples.plan_file(top=f"accept_public = {accepted}"))
    team.ok("seal", "p", "a", samples.report())
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    assert "labels are public" in team.cli("score", "p").out
    if accepted == "true":
        assert team.ok("authorize", "p")["labels"] == "public"
    else:
        team.refused("public_labels", "authorize", "p", code=1)


def test_only_a_claimed_scope_of_a_planned_arm_is_authorized(team):
    team.reach("spent", arms=("a", "b"))
    assert team.ok("authorize", "p", "--arm=b", "--scope=SQLi/Python")["scopes"] == ["sqli/python"]
    team.refused("scope_not_claimed", "authorize", "p", "--arm=a", "--scope=xss/python", code=1)
    team.refused("no_such_arm", "authorize", "p", "--arm=c")
    team.refused("arm_needed", "authorize", "p")


def test_a_version_that_was_not_measured_is_refused(team):
    team.reach("spent")
    team.ok("authorize", "p", "--version", "1.0")
    for version in ("1.0.1", ""):
        team.refused("wrong_version", "authorize", "p", "--version", version, code=1)
    team.refused("no_files_planned", "authorize", "p", "--files", "p.toml", code=1)


@pytest.mark.parametrize("change", ["model.bin", "rules/one.yml", "rules/added.yml"])
def test_files_that_were_not_measured_are_refused(team, tmp_path, change):
    samples.write("model.bin", "weights")
    samples.write("rules/one.yml", "rule")
    team.reach("spent", arm='files = ["model.bin", "rules"]')
    shutil.copytree("rules", "build/rules")
    shutil.copy("model.bin", "build")
    ways = ["--files=build"], ["--files=build/rules", "--files=build/model.bin"]
    for files in ways:
        team.ok("authorize", "p", *files)
    team.refused("wrong_files", "authorize", "p", "--files=build/model.bin")
    samples.write(tmp_path / "build" / change, "changed")
    for files in ways:
        team.refused("wrong_files", "authorize", "p", *files, code=1)
