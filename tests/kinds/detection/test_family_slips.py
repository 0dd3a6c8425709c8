"""A flaw that is found under another family is caught before the spend, and shown after it."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from support import arms, samples
from support.arms import arm, planned, run, scored
from support.cli import ok, refused

pytestmark = pytest.mark.usefixtures("sandbox")

# It finds every flaw, and every query in a sample, and calls each CWE-20.
MISLABELLING = """
results = [
    {"ruleId": "r", "properties": {"tags": TAGS}, "locations": [{"physicalLocation": {
        "artifactLocation": {"uri": str(file)}, "region": {"startLine": number}}}]}
    for file in tree.rglob("*.py")
    for number, line in enumerate(file.read_text().splitlines(), 1)
    if "defect" in line or "SELECT" in line
]
run = {"tool": {"driver": {"name": "sample"}}, "results": results}
output.write_text(json.dumps({"version": "2.1.0", "runs": [run]}))
"""


def mislabelling(settings="", tags='["CWE-20"]', name="a"):
    return arm(MISLABELLING.replace("TAGS", tags), name, settings)


@pytest.mark.parametrize("tags", ['["CWE-20"]', "[]"])
def test_a_run_stops_at_a_sample_of_another_family_and_gives_the_line_that_mends_it(team, tags):
    planned(team, mislabelling(tags=tags))
    refusal = team.refused("other_family", "run", "p", "--clones=clones", by="runner")
    assert refusal["rules"] == 'rules = { "r" = "sqli" }' and refusal["rules"] in refusal["advice"]
    assert refused("other_family", "run", "p.toml", "--check") == refusal
    team.reviewed("plan", arms.plan(mislabelling(refusal["rules"], tags)))
    assert run(team).code == 0
    assert scored(team)["a"]["aggregate"]["counts"]["TP"] == 2


def test_running_one_arm_tries_the_others_too_since_it_fixes_their_plan(team):
    planned(team, arm(), mislabelling(name="b"))
    assert team.refused("other_family", "run", "p", "--clones=clones", "--arm=a")["arm"] == "b"


def test_a_plan_can_say_that_a_rule_is_about_something_else(team):
    assert run(planned(team, mislabelling('rules = { r = "none" }'))).code == 0
    slips = scored(team)["a"]["slips"]
    assert slips["other_family"] == [{"scope": "sqli/python", "rule": "r", "cwes": [20], "misses": 2}]
    assert "At 2 misses there is a finding of another family: r (CWE-20)" in team.cli("score", "p").out


def test_a_run_stops_at_a_version_that_no_amendment_could_mend(team):
    planned(team, arm("report(version='2.0')"))
    assert '"2.0"' in team.refused("run_not_completed", "run", "p", "--clones=clones")["message"]


@pytest.mark.parametrize("tool", ["bandit", "ruff"])
def test_a_real_tool_passes_on_the_samples_with_no_rules_in_its_plan(tool, needs):
    program = str(Path(sys.executable).with_name(tool))
    needs(program)
    options = {
        "bandit": ["-qr", "{input}", "-f", "sarif", "-o", "{output}"],
        "ruff": ["check", "--no-cache", "--select=S", "--output-format=sarif", "{input}"],
    }
    text = f'[arms.a]\nversion = "{version(tool)}"\nexit_codes = [0, 1]\n'
    path = arms.plan(f"{text}command = {json.dumps([program, *options[tool]])}\n")
    families = "sqli", "deserialization", "codeinj", "cmdi", "xxe", "xss", "hash"
    scopes = json.dumps([f"{family}/python" for family in families])
    path.write_text(path.read_text().replace('["sqli/python"]', scopes))
    found = ok("run", path, "--check")["arms"]["a"]["findings"]
    assert [row["cwes"] for row in found if row["path"] == "load_yaml.py"] == [[502]]


def test_a_seal_counts_each_claimed_family_and_so_does_the_review_of_its_admission(team):
    team.reach("planned")
    results = [samples.result(f"secret/v{n}.py", cwe=cwe) for n, cwe in enumerate([89, 564, 79])]
    sealed = team.ok("seal", "p", "a", samples.sarif("a.sarif", results))
    assert (sealed["totals"]["findings"], sealed["totals"]["families"]) == (3, {"sqli": 2})
    proposal = team.ok("admit", "p")["proposal"]
    assert team.ok("review", proposal)["observations"] == {"a": sealed["totals"]}
    assert "among them 2 of sqli" in team.cli("review", proposal).out


def test_findings_that_all_lie_outside_the_claimed_families_must_be_confirmed(team):
    team.reach("planned")
    report = samples.sarif("a.sarif", [samples.result("secret/v0.py", cwe=20)])
    for check in ([], ["--check"]):
        refusal = team.refused("no_claimed_family", "seal", "p", "a", report, *check, code=1)
        assert not samples.tells(str(refusal))
    team.ok("seal", "p", "a", report, "--yes")
    assert any("No finding of a is of sqli" in each for each in team.ok("admit", "p")["cautions"])
