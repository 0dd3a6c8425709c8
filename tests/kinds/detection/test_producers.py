"""What real tools write in their SARIF: unread files, several locations and wrong CWEs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import missing

from support.cli import cli, ok, refused
from support.samples import result, sarif, write

REPORTED = Path(__file__).parents[2] / "reported"
CASES = (
    "id,label,path,line,cwe,ecosystem\n"
    "found,vulnerable,ok.py,2,502,python\nlost,vulnerable,bad.py,1,502,python\n"
    "blamed,safe,bad.py,2,502,python\nquiet,safe,ok.py,1,502,python\n"
)


def plan(settings="", version="1"):
    return write("plan.toml", f'[arms.t]\nversion = "{version}"\n{settings}')


def outcomes(plan_file, cases, report, *options):
    arm = ok("rehearse", plan_file, cases, f"--arm=t={report}", "--cases", *options)["arms"]["t"]
    return {row["case"]: row["outcome"] for row in arm["cases"]}


def from_tool(name, results, **run):
    return sarif("a.sarif", results, tool={"driver": {"name": name}}, **run)


def notifying(*notes, tool="t", successful=True, kind="toolExecutionNotifications", **call):
    return from_tool(tool, [], invocations=[{"executionSuccessful": successful, kind: notes, **call}])


def error(path=None, name=None, text="", level="error"):
    note = {"level": level, "message": {"text": text}}
    if path:
        note["locations"] = [{"physicalLocation": {"artifactLocation": {"uri": path}}}]
    return note | ({"descriptor": {"id": name}} if name else {})


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("cppcheck-last-location", {"bug": "TP", "setup": "TN"}),
        ("one-result-many-files", {"a": "TP", "b": "TP"}),
        ("package-relative-path", {"bug": "TP"}),
    ],
)
def test_a_reported_scan_gives_its_right_value(name, right):
    assert outcomes(*(REPORTED / name / f for f in ("plan.toml", "cases.csv", "scan.sarif"))) == right


def test_codeql_names_an_unread_file_only_in_its_message():
    report = ok("findings", REPORTED / "sarif/codeql-one-unread-file.sarif")
    assert (len(report["findings"]), report["unread"]) == (1, ["testdata/bad.go"])


def test_a_missing_class_fails_a_scan_unless_the_plan_accepts_that():
    cases = write("cases.csv", "id,label,path,line,cwe\nv,vulnerable,a/A.java,3,89\n")
    report = REPORTED / "sarif/spotbugs-missing-class.sarif"
    refusal = refused("execution_failed", "rehearse", plan(), cases, f"--arm=t={report}")
    assert "spotbugs-missing-classes" in refusal["message"]
    assert "accepted_notifications" in refusal["advice"]
    for accepted in ("spotbugs-missing-classes", "Classes needed for analysis"):
        accepting = plan(f'accepted_notifications = ["{accepted}"]')
        assert outcomes(accepting, cases, report) == {"v": "TP"}


def test_an_offset_gives_a_line_or_says_why_there_is_none():
    report = REPORTED / "sarif/char-offset.sarif"
    assert "offset" in refused("no_line", "findings", report)["message"]
    log = json.loads(report.read_text())
    text = "é" * 59 + "\r\n" + "x" * 40 + "\n" + "y" * 40
    log["runs"][0]["artifacts"] = [{"location": {"uri": "a.py"}, "contents": {"text": text}}]
    assert ok("findings", write("a.sarif", json.dumps(log)))["findings"][0]["line"] == 3
    in_bytes = write("a.sarif", json.dumps(log).replace("charOffset", "byteOffset"))
    assert ok("findings", in_bytes)["findings"][0]["line"] == 2


def test_a_rule_may_be_named_by_its_guid():
    [finding] = ok("findings", REPORTED / "sarif/rule-by-guid.sarif")["findings"]
    assert (finding["rule"], finding["cwes"]) == ("R", [89])


GUID = "11111111-1111-4111-8111-11111111111a"


@pytest.mark.parametrize(
    "reference",
    [
        {"ruleId": "R"},
        {"ruleId": "R/detail"},
        {"ruleId": "former"},
        {"rule": {"index": 0, "toolComponent": {"index": 0}}},
        {"rule": {"id": "R", "toolComponent": {"name": "pack"}}},
        {"rule": {"guid": GUID.upper(), "toolComponent": {"guid": GUID}}},
        {"taxa": [{"guid": GUID, "toolComponent": {"guid": GUID}}]},
        {"taxa": [{"index": 0, "toolComponent": {"index": 0}}]},
    ],
)
def test_every_way_to_name_a_rule_or_its_taxon_gives_its_cwe(reference):
    rule = {"id": "R", "guid": GUID, "deprecatedIds": ["former"], "properties": {"cwe": 89}}
    tool = {
        "driver": {"name": "t", "rules": [{"id": "other", "properties": {"cwe": 22}}]},
        "extensions": [{"name": "pack", "guid": GUID, "rules": [rule]}],
    }
    taxonomy = {"name": "CWE", "guid": GUID, "taxa": [{"id": "89", "guid": GUID}]}
    report = sarif("a.sarif", [reference], tool=tool, taxonomies=[taxonomy])
    assert ok("findings", report)["findings"][0]["cwes"] == [89]


def test_a_result_with_no_location_is_in_its_analysis_target():
    report = sarif("a.sarif", [{"analysisTarget": {"uri": "a.py"}}])
    assert ok("findings", report)["findings"][0]["path"] == "a.py"


def test_a_notification_takes_its_level_from_an_override_or_its_descriptor():
    report = REPORTED / "sarif/error-level-from-descriptor.sarif"
    assert cli("findings", report).code == 1
    log = json.loads(report.read_text())
    override = {"descriptor": {"index": 0}, "configuration": {"level": "note"}}
    log["runs"][0]["invocations"][0]["notificationConfigurationOverrides"] = [override]
    assert cli("findings", write("a.sarif", json.dumps(log))).code == 0


@pytest.mark.parametrize(("choice", "lines"), [("first", [4]), ("last", [9]), ("each", [4, 9])])
def test_the_plan_decides_what_an_unknown_tools_several_locations_mean(choice, lines):
    both = result("a.py", 4)
    both["locations"] += result("a.py", 9)["locations"]
    report = from_tool("t", [both])
    assert "locations =" in refused("several_locations", "findings", report)["advice"]
    found = ok("findings", report, "--plan", plan(f'locations = "{choice}"'))["findings"]
    assert [row["line"] for row in found] == lines


@pytest.mark.parametrize(
    ("note", "options", "unread"),
    [
        (error("a.py"), {}, ["a.py"]),
        (error("a.py"), {"kind": "toolConfigurationNotifications"}, ["a.py"]),
        (error("a.py", level="warning"), {}, []),
        (error("a.js"), {"tool": "ESLint", "successful": False}, ["a.js"]),
        (error("a.py", "py/diagnostics/extraction-warnings", level="warning"), {"tool": "CodeQL"}, ["a.py"]),
        (
            error(None, "Timeout", "Timeout when running a.rule on my dir/a.ts:\n ", "warning"),
            {"tool": "Semgrep OSS"},
            ["my dir/a.ts"],
        ),
        (
            error(None, "spotbugs-error-0", "Exception analyzing org.demo.Find$1 using detector X"),
            {"tool": "SpotBugs", "successful": False, "exitCode": 5},
            ["org/demo/Find.java"],
        ),
        (error(level="note"), {"tool": "SpotBugs", "successful": False, "exitCode": 1}, []),
    ],
)
def test_an_error_about_one_file_leaves_the_scan_standing(note, options, unread):
    assert ok("findings", notifying(note, **options))["unread"] == unread


@pytest.mark.parametrize(
    ("note", "options"),
    [
        (error(text="Out of memory."), {}),
        (error("a.py"), {"successful": False}),
        (error("rules.yaml"), {"kind": "toolConfigurationNotifications"}),
        (error("/elsewhere/a.py"), {}),
        (error(text="Extraction failed with error x"), {"tool": "CodeQL"}),
        (error(level="note"), {"tool": "SpotBugs", "successful": False, "exitCode": 4}),
    ],
)
def test_any_other_error_fails_the_scan(note, options):
    ran = cli("findings", notifying(note, **options), "--json")
    assert ran.code == 1 and ran.json["failure"]


def real_command(tool):
    beside = Path(sys.executable).with_name(tool)
    program = os.environ.get("TEST_SEMGREP") if tool == "semgrep" else str(beside)
    if not (program and Path(program).exists()):
        missing(f"{tool} is not installed")
    rule = {"id": "load", "pattern": "yaml.load(...)", "message": "m", "languages": ["python"]}
    rule |= {"severity": "ERROR", "metadata": {"cwe": ["CWE-502: Deserialization"]}}
    write("rules.yaml", json.dumps({"rules": [rule]}))
    options = {
        "bandit": "-qr app -f sarif",
        "ruff": "check --isolated --no-cache --select=S --output-format=sarif app",
        "semgrep": "scan -q --metrics=off --disable-version-check --config=rules.yaml --sarif app",
    }
    return [program, *options[tool].split()]


@pytest.mark.parametrize("tool", ["bandit", "ruff", "semgrep"])
def test_a_real_tool_finds_yaml_load_and_is_blamed_only_for_the_file_it_cannot_parse(tool):
    write("app/ok.py", "import yaml\nyaml.load(text)\n")
    write("app/bad.py", "yaml.load( ]]] }}} (((\nclass\n")
    environment = os.environ | {"HOME": str(Path.cwd())}
    said = subprocess.run(real_command(tool), capture_output=True, text=True, env=environment).stdout
    driver = json.loads(said)["runs"][0]["tool"]["driver"]
    planned = plan(version=driver.get("version") or driver["semanticVersion"])
    root = Path("app").resolve() if tool == "ruff" else "app"
    found = outcomes(planned, write("cases.csv", CASES), write("a.sarif", said), f"--root={root}")
    assert found == {"found": "TP", "lost": "FN", "blamed": "FP", "quiet": "TN"}


def test_a_known_correction_replaces_the_stated_cwe_and_a_plans_rule_replaces_both():
    cases = write("cases.csv", CASES)
    report = from_tool("Bandit", [result("ok.py", 2, "B506", 20)])
    shown = ok("findings", report)
    assert (shown["findings"][0]["cwes"], shown["corrections"]) == ([20], {"B506": [502]})
    assert outcomes(plan(), cases, report)["found"] == "TP"
    assert outcomes(plan('rules = { B506 = "none" }'), cases, report)["found"] == "FN"
