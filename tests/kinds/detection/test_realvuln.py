"""RealVuln's label files give its published figures."""

import json
import shutil

import pytest

from support.cli import ok, refused
from support.samples import result, sarif, write

PLAN = """
name = "scan"
population = "realvuln"
scopes = ["sqli/python"]
unit = "case"

[match]
lines = 10

[gates]
recall = { at_least = 0.1 }
false_alarm_rate = { at_most = 0.9 }

[arms.a]
version = "1"
"""


@pytest.fixture
def published(data):
    return json.loads((data / "realvuln" / "expected.json").read_text())


def rehearsal(cases, output, *options):
    plan = write("plan.toml", PLAN)
    return "rehearse", plan, cases, "--format", "realvuln", "--arm", f"a={output}", *options


def counts(score):
    counts = score["arms"]["a"]["aggregate"]["counts"]
    return counts["TP"], counts["FN"]


def sample(top=None, **changes):
    entry = {
        "id": "sample-1",
        "is_vulnerable": True,
        "primary_cwe": "CWE-89",
        "acceptable_cwes": ["CWE-89", "CWE-20"],
        "file": "app.py",
        "location": {"start_line": 30, "end_line": 32},
    }
    truth = {"repo_url": "sample/app", "language": "Python", "findings": [entry | changes]}
    return write("ground-truth.json", json.dumps(truth | (top or {})))


@pytest.mark.parametrize("scanner", ["semgrep", "snyk"])
def test_every_scan_gives_its_published_figures(data, published, scanner):
    ours = {
        truth.parent.name: counts(ok(*rehearsal(truth, truth.with_name(f"{scanner}.sarif"))))
        for truth in (data / "realvuln").glob("*/ground-truth.json")
    }
    assert len(ours) == 18
    assert ours == {name: (s[scanner]["tp"], s[scanner]["fn"]) for name, s in published.items()}


def test_the_whole_folder_from_freeze_to_score(team, data, published):
    reports = team.folder / "reports"
    reports.mkdir()
    for truth in (data / "realvuln").glob("*/ground-truth.json"):
        name = json.loads(truth.read_text())["repo_url"].rpartition("/")[2].removesuffix(".git")
        shutil.copy(truth.with_name("semgrep.sarif"), reports / f"{name}.sarif")
    team.reviewed("freeze", "realvuln", data / "realvuln", "--format", "realvuln")
    team.reviewed("plan", write("plan.toml", PLAN))
    team.ok("seal", "scan", "a", reports)
    team.reviewed("admit", "scan")
    team.ok("spend", "scan")
    score = team.ok("score", "scan")
    scans = [row["semgrep"] for row in published.values()]
    assert counts(score) == (sum(s["tp"] for s in scans), sum(s["fn"] for s in scans))
    assert score["labels"] == "public"


@pytest.mark.parametrize(("line", "cwe", "found"), [(20, 89, 1), (42, 20, 1), (19, 89, 0), (43, 89, 0), (30, 564, 0)])
def test_the_lines_and_the_acceptable_cwes_decide(line, cwe, found):
    report = sarif("a.sarif", [result("app.py", line, cwe=cwe)], version="1")
    assert counts(ok(*rehearsal(sample(), report))) == (found, 1 - found)


@pytest.mark.parametrize(
    "changes",
    [
        {"location": None},
        {"location": {"start_line": "30", "end_line": None}},
        {"primary_cwe": 89, "acceptable_cwes": None},
        {"file": ".\\app.py"},
    ],
)
def test_other_ways_to_write_an_entry(changes):
    report = sarif("a.sarif", [result("app.py", 30)], version="1")
    assert counts(ok(*rehearsal(sample(**changes), report))) == (1, 0)


@pytest.mark.parametrize(
    ("changes", "reason", "place"),
    [
        ({"location": {"start_line": 9, "end_line": 3}}, "bad_value", "findings[0]"),
        ({"acceptable_cwes": ["injection"]}, "bad_value", "findings[0]"),
        ({"file": "../app.py"}, "bad_value", "findings[0]"),
        ({"is_vulnerable": None}, "bad_shape", "findings[0].is_vulnerable"),
        ({"top": {"language": None}}, "no_ecosystem", "ground-truth.json"),
        ({"top": {"findings": []}}, "no_cases", "ground-truth.json"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(changes, reason, place):
    assert place in refused(reason, *rehearsal(sample(**changes), "a.sarif"), code=2)["message"]


def test_two_defects_on_one_line_each_need_a_finding():
    [entry] = json.loads(sample().read_text())["findings"]
    cases = sample({"findings": [entry, entry | {"id": "sample-2"}]})
    report = sarif("a.sarif", [result("app.py", 30)], version="1")
    assert counts(ok(*rehearsal(cases, report))) == (1, 1)
