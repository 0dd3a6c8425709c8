"""SARIF as its producers write it, through `heldout findings`."""

import gzip
import json
from pathlib import Path

import pytest

from support.cli import cli, ok, refused
from support.samples import result, sarif, write

# The indexes of the results that the samples mark as suppressed, or as not a failure.
DROPPED = {
    "flawfinder-kind-pass.sarif": {52},
    "tutorial-suppressions.sarif": {1, 2, 4, 6, 7},
    "semgrep.sarif": {1, 2},
    "eslint.sarif": {1},
}


def unranked(rows):
    """With no plan, each is a suspicion."""
    assert all((r.pop("rung"), r.pop("ground")) == ("suspicion", "not_deterministic") for r in rows)
    return rows


def findings(file, *options):
    return unranked(ok("findings", file, *options)["findings"])


def with_rules(results, rules, **run):
    return sarif("a.sarif", results, tool={"driver": {"name": "t", "rules": rules}}, **run)


@pytest.mark.parametrize("folder", ["sarif-producers", "sarif-paths"])
def test_real_reports_give_their_expected_findings(data, folder):
    expected = json.loads((data / folder / "expected.json").read_text())
    assert set(expected) == {file.name for file in (data / folder).glob("*.sarif*")}
    for name, facts in expected.items():
        ran = cli("findings", data / folder / name, "--json")
        assert ran.code == int(False in facts["executionSuccessful"]), name
        dropped = DROPPED.get(name, set())
        kept = [index for index in range(facts["results"]) if index not in dropped]
        rows = unranked(ran.json["findings"])
        if name == "njsscan.sarif":
            # Its last result has two locations, and each is a finding.
            assert rows.pop()["line"] == 239
        found = dict(zip(kept, rows, strict=True))
        assert ran.json["dropped"] == len(dropped), name
        with_cwe = facts["with_cwe"] and facts["with_cwe"] - len(dropped)
        assert sum(bool(row["cwes"]) for row in found.values()) == with_cwe, name
        for sample in (row for row in facts["samples"] if row["index"] in found):
            place = {key: sample[key] for key in ("path", "line", "cwes")}
            assert found[sample["index"]] == place | {"rule": sample["ruleId"]}, name


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"kind": "fail", "level": "note", "baselineState": "unchanged", "suppressions": []}, 1),
        ({"suppressions": [{"status": "rejected"}, {"status": "underReview"}]}, 1),
        ({"suppressions": [{"kind": "inSource"}]}, 0),
        ({"suppressions": [{"status": "accepted"}]}, 0),
        ({"baselineState": "absent"}, 0),
        ({"kind": "pass"}, 0),
        ({"kind": "review"}, 0),
    ],
)
def test_a_finding_is_what_the_tool_would_show_as_a_problem(fields, count):
    report = ok("findings", sarif("a.sarif", [result("a.py") | fields]))
    assert (len(report["findings"]), report["dropped"]) == (count, 1 - count)


@pytest.mark.parametrize(
    ("uri", "root", "path"),
    [
        ("./src//a%20b.py", None, "src/a b.py"),
        ("src\\cafe\u0301.py", None, "src/café.py"),
        ("file:///checkout/src/a.py", "/checkout/", "src/a.py"),
        ("file://localhost/my%20app/a.py", "file:///my%20app", "a.py"),
        ("file:///c:/work/src/a.py", "C:\\work", "src/a.py"),
        ("file://server/share/src/a.py", "\\\\server\\share", "src/a.py"),
        ("src/a.py", "/checkout", "src/a.py"),
        ("app/src/a.py", "./app", "src/a.py"),
    ],
)
def test_paths_become_relative_to_the_root(uri, root, path):
    [finding] = findings(sarif("a.sarif", [result(uri)]), *(("--root", root) if root else ()))
    assert finding["path"] == path


@pytest.mark.parametrize(("uri", "root"), [("/app2/a.py", "/app"), ("/app/../a.py", "/app"), ("lib/a.py", "app")])
def test_a_path_outside_the_root_is_refused(uri, root):
    report = sarif("a.sarif", [result(uri)])
    error = refused("path_outside_root", "findings", report, "--root", root, code=1)
    assert "runs[0].results[0]" in error["message"]


def test_semgrep_does_not_encode_its_paths():
    report = sarif("a.sarif", [result("a%20b.py")], tool={"driver": {"name": "Semgrep OSS"}})
    assert findings(report)[0]["path"] == "a%20b.py"


@pytest.mark.parametrize(("options", "path"), [((), "a.py"), (("--root", "/app"), "src/a.py")])
def test_an_artifact_index_and_an_absolute_base(options, path):
    place = {"physicalLocation": {"artifactLocation": {"index": 0}}}
    report = sarif(
        "a.sarif",
        [{"locations": [place]}],
        artifacts=[{"location": {"uri": "a.py", "uriBaseId": "SRC"}}],
        originalUriBaseIds={"SRC": {"uri": "file:///app/src/"}},
    )
    assert findings(report, *options) == [{"path": path, "line": None, "rule": "", "cwes": []}]


@pytest.mark.parametrize(
    ("rule", "cwes"),
    [
        ({"properties": {"tags": ["external/cwe/cwe-079", "CWE-89: SQL", "22"]}}, [79, 89]),
        ({"properties": {"cwe": ["CWE-22", 23, "24"]}}, [22, 23, 24]),
        ({"relationships": [{"target": {"id": "22", "toolComponent": {"name": "CWE"}}}]}, [22]),
        ({"relationships": [{"target": {"id": "22", "toolComponent": {"name": "CAPEC"}}}]}, []),
        ({"relationships": [{"target": {"id": "CWE-22"}, "kinds": ["disjoint"]}]}, []),
    ],
)
def test_cwes_come_from_the_rule(rule, cwes):
    assert findings(with_rules([{"ruleId": "r"}], [{"id": "r", **rule}]))[0]["cwes"] == cwes


def test_a_rule_index_that_contradicts_the_id_gives_way():
    rules = [{"id": f"r{cwe}", "properties": {"cwe": cwe}} for cwe in (22, 89)]
    report = with_rules([{"ruleId": "r89", "ruleIndex": 0}, {"ruleIndex": 0}], rules)
    assert [(f["rule"], f["cwes"]) for f in findings(report)] == [("r89", [89]), ("r22", [22])]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_byte_order_mark_or_gzip_changes_nothing(encoding, pack):
    plain = sarif("a.sarif", [result("a.py")])
    Path("b").write_bytes(pack(plain.read_text().encode(encoding)))
    assert findings("b") == [{"path": "a.py", "line": 10, "rule": "secret-rule", "cwes": [89]}]


@pytest.mark.parametrize(
    ("text", "reason", "place"),
    [
        ('{"version": "2.1.0",\n"runs": [', "bad_json", "line 2"),
        ('{"version": "2.0.0", "runs": []}', "bad_shape", "2.1.0"),
        ('{"results": [], "errors": []}', "bad_shape", "version"),
        ('{"version": "2.1.0", "runs": [{"results": []}]}', "bad_shape", "runs[0]"),
        pytest.param('{"x":' * 100_000, "too_deep", "nested", id="deep"),
    ],
)
def test_what_is_not_sarif_is_refused(text, reason, place):
    message = refused(reason, "findings", write("a.sarif", text), code=2)["message"]
    assert message.startswith("a.sarif") and place in message


@pytest.mark.parametrize("odd", [{"kind": "Fail"}, {"baselineState": "Absent"}, {"suppressions": [{"status": ""}]}])
def test_a_word_that_is_not_the_standards_never_decides_what_is_a_finding(odd):
    refused("bad_shape", "findings", sarif("a.sarif", [result("a.py") | odd]), code=2)
