"""Published benchmarks give their published answers, through the command line."""

import csv
import json
import shutil
from collections import Counter

import pytest

from support.cli import cli, ok
from support.samples import write

OWASP_PLAN = """
name = "bandit-1.8"
population = "owasp"
scopes = ["weakrand/python", "cmdi/python"]
accept_public = true

[gates]
recall = { at_least = 0.60 }
false_alarm_rate = { at_most = 0.30 }

[arms.bandit]
version = "1.8.6"
"""


def spend_owasp(team, cases, ecosystem, output, *options):
    team.reviewed(
        *("freeze", "owasp", cases, "--format", "owasp", "--ecosystem", ecosystem),
        *("--repository", "OWASP-Benchmark/Benchmark"),
    )
    team.reviewed("plan", write("plan.toml", OWASP_PLAN.replace("python", ecosystem)))
    team.ok("seal", "bandit-1.8", "bandit", output, *options)
    team.reviewed("admit", "bandit-1.8")
    team.ok("spend", "bandit-1.8")
    return team.ok("score", "bandit-1.8", "--cases")


def assert_scorecard(arm, expected, ecosystem):
    assert arm["aggregate"]["counts"] == expected["totals"] | {"unlocated": 0}
    assert set(arm["scopes"]) == {f"{name}/{ecosystem}" for name in expected["categories"]}
    for name, card in expected["categories"].items():
        metrics = arm["scopes"][f"{name}/{ecosystem}"]["metrics"]
        for metric, hits, rest, bounds in [
            ("recall", "TP", "FN", "tpr_wilson95"),
            ("false_alarm_rate", "FP", "TN", "fpr_wilson95"),
        ]:
            low, high = card[bounds]
            of = card[hits] + card[rest]
            assert metrics[metric] == {"hits": card[hits], "of": of, "low": low, "high": high}


def test_owasp_python_with_bandit(team, data, monkeypatch):
    folder = data / "owasp-python-bandit"
    cases, report = folder / "expectedresults-0.1.csv", folder / "bandit.sarif.gz"
    score = spend_owasp(team, cases, "python", report)
    arm = score["arms"]["bandit"]
    assert_scorecard(arm, json.loads((folder / "expected.json").read_text()), "python")
    rows = csv.DictReader((folder / "expected-per-case.csv").read_text().splitlines())
    assert {row["case"]: row["outcome"] for row in arm["cases"]} == {row["case"]: row["outcome"] for row in rows}
    decisions = {name: row["decision"] for name, row in arm["scopes"].items() if "decision" in row}
    assert decisions == {"weakrand/python": "GO", "cmdi/python": "NO-GO"}
    assert score["labels"] == "public"
    team.ok("authorize", "bandit-1.8", "--arm", "bandit", "--scope", "weakrand/python")
    team.refused("no_go", "authorize", "bandit-1.8", "--arm", "bandit", code=1)

    team.ok("export", "bandit-1.8", "bundle.zip")
    printed = team.cli("score", "bandit-1.8").out
    for gone in (team.ledger, team.folder / "keys", team.folder / "state"):
        shutil.rmtree(gone)
    assert ok("replay", "bundle.zip", "--cases") == score
    assert cli("replay", "bundle.zip").out == printed
    assert not (team.folder / "state").exists()


def test_owasp_java_with_findsecbugs_verdicts(team, data):
    folder = data / "owasp-java-findsecbugs"
    columns = "--case-column", "test name", "--flagged-column", "identified by tool"
    cases = folder / "expectedresults-1.2.csv"
    score = spend_owasp(team, cases, "java", folder / "verdicts.csv", *columns)
    expected = json.loads((folder / "expected.json").read_text())
    assert_scorecard(score["arms"]["bandit"], expected, "java")


def test_the_151_ossf_cves_freeze(team, data):
    frozen = team.reviewed("freeze", "ossf", data / "ossf-cves" / "CVEs", "--format", "ossf")
    scopes = frozen["census"]["scopes"]
    classes = sum((Counter(scope["classes"]) for scope in scopes.values()), Counter())
    # CVE-2018-16480 and CVE-2018-3747 are one weakness with one fix.
    assert classes == {"vulnerable": 150, "fixed": 150}
    assert frozen["census"]["left_out"] == {"duplicate": 2}
    assert all("CVE-2018-3747" in row["where"] for row in frozen["left_out"])
    assert len(frozen["parts"][0]["repositories"]) == 129
    assert scopes["prototype-pollution/javascript"]["classes"]["vulnerable"] == 19
    assert scopes["unclassified/javascript"]["classes"] == {"vulnerable": 1, "fixed": 1}
    assert sum(scope["remarks"]["unlocated"] for scope in scopes.values()) == 150
    assert any("order decided" in caution for caution in frozen["cautions"])
    assert team.state("population/ossf") == "available"


def test_eslint_finds_the_same_seven_as_ossfs_scorer(data, tmp_path):
    expected = json.loads((data / "ossf-eslint" / "expected.json").read_text())["cves"]
    for name in expected:
        write(f"nine/{name}.json", (data / "ossf-cves" / "CVEs" / f"{name}.json").read_text())
    plan = write("plan.toml", '[match]\nany_family = true\n[arms.eslint]\nversion = "8.57.1"\n')
    arm = ok(
        *("rehearse", plan, "nine", "--format", "ossf", "--ecosystem", "javascript"),
        *("--root", "/checkout", "--arm", f"eslint={data / 'ossf-eslint'}", "--cases"),
    )["arms"]["eslint"]
    found = {row["case"] for row in arm["cases"] if row["outcome"] == "TP"}
    assert found == {f"{name}.prePatch" for name, row in expected.items() if row["detected"]}
    assert arm["aggregate"]["counts"] == {"TP": 7, "FN": 2, "FP": 0, "TN": 0, "unlocated": 9}
    assert not any("decision" in scope for scope in arm["scopes"].values())
    assert not (tmp_path / ".heldout").exists()


@pytest.mark.parametrize("scanner", ["semgrep", "snyk"])
def test_realvuln_as_a_case_table_gives_the_published_true_positives(data, scanner):
    expected = json.loads((data / "realvuln" / "expected.json").read_text())
    plan = write("plan.toml", '[match]\nlines = 10\nstated_cwes = true\n[arms.a]\nversion = "1"\n')
    for truth in sorted((data / "realvuln").glob("*/ground-truth.json")):
        rows = [
            f"{row['id']},{row['file']},{row['location']['start_line']},"
            f"{row['location']['end_line']},{row['primary_cwe']},"
            f"{' '.join(row['acceptable_cwes'])},{row['is_vulnerable']}\n"
            for row in json.loads(truth.read_text())["findings"]
        ]
        cases = write("cases.csv", "id,path,line,end_line,cwe,accepts,label\n" + "".join(rows))
        score = ok("rehearse", plan, cases, "--arm", f"a={truth.with_name(scanner + '.sarif')}")
        hits = score["arms"]["a"]["aggregate"]["counts"]["TP"]
        assert hits == expected[truth.parent.name][scanner]["tp"], truth.parent.name
