"""What would waste a spend is refused at the seal, with nothing recorded and no finding quoted."""

import json

import pytest

from support.samples import plan_file, result, sarif, write

LINE = 987654
FOUND = result("secret/v0.py", LINE)
VERDICTS = "case,flagged\n" + "".join(f"{side}{n},1\n" for side in "vs" for n in range(10))


def planned(team, header="cwe", cell="89", repositories=("one",), path="secret/", **plan):
    """Cases v0..v9 and s0..s9, dealt out among the repositories."""
    rows = [
        f"{side}{n},{side == 'v'},sample/{repositories[n % len(repositories)]},"
        f"{path and f'{path}{side}{n}.py'},{cell}\n"
        for side in "vs"
        for n in range(10)
    ]
    cases = write("cases.csv", f"id,label,repository,path,{header}\n" + "".join(rows))
    team.reviewed("freeze", "pop", cases, "--ecosystem", "python")
    gates, family = plan.pop("gates", ""), cell if header == "family" else "sqli"
    text = plan_file(**plan).read_text().replace("[gates]\n", f"[gates]\n{gates}\n")
    team.reviewed("plan", write("p.toml", text.replace("sqli/", f"{family}/")))


def refuse(team, reason, *output, code=1):
    """Both `seal` and `seal --check` say the same, and `team.refused` sees that nothing changed."""
    error = team.refused(reason, "seal", "p", "a", *output, code=code)
    assert team.refused(reason, "seal", "p", "a", *output, "--check", code=code) == error
    told = json.dumps([error, team.refused(reason, "seal", "p", "a", *output, by="runner")])
    assert "secret" not in told and str(LINE) not in told
    return error["message"]


def accept(team, *output):
    before = team.files()
    checked = team.ok("seal", "p", "a", *output, "--check", by="runner")
    assert team.files() == before
    sealed = team.ok("seal", "p", "a", *output, by="runner")
    assert team.files() != before and sealed["totals"] == checked["totals"]
    assert "secret" not in json.dumps([checked, sealed])
    return sealed["totals"]


def notified(level):
    note = {"level": level, "message": {"text": "secret/v0.py does not parse"}}
    return [{"executionSuccessful": True, "toolConfigurationNotifications": [note]}]


@pytest.mark.parametrize(
    ("results", "run", "reason"),
    [
        ([FOUND], {"invocations": [{"executionSuccessful": False}]}, "execution_failed"),
        ([FOUND], {"invocations": notified("error")}, "execution_failed"),
        (None, {}, "execution_failed"),
        ([], {"externalPropertyFileReferences": {"results": [{}]}}, "execution_failed"),
        ([FOUND, result("/secret/v1.py", LINE)], {}, "path_outside_root"),
        ([result("../secret/v1.py", LINE)], {}, "path_outside_root"),
        ([FOUND], {"version": "1.0.1"}, "version_contradicted"),
        ([result("secret/v0.py", LINE, cwe=None)], {}, "no_family"),
    ],
)
def test_a_report_that_would_waste_the_spend(team, results, run, reason):
    planned(team)
    assert refuse(team, reason, sarif("a.sarif", results, **run))


def test_a_file_that_is_no_report(team):
    planned(team)
    whole = sarif("a.sarif", [FOUND]).read_text()
    for text, reason, code in [
        ("", "empty_file", 2),
        (whole[:-9], "bad_json", 2),
        (whole.replace(str(LINE), f'"{LINE}"'), "bad_shape", 2),
        ('{"version": "2.1.0", "runs": []}', "execution_failed", 1),
    ]:
        assert refuse(team, reason, write("a.sarif", text), code=code).startswith("a.sarif")
    assert "gone.sarif" in refuse(team, "unusable_file", "gone.sarif", code=2)
    assert "out" in refuse(team, "empty_folder", write("out/log.txt", "x").parent, code=2)


def test_absolute_paths_need_their_root(team):
    planned(team)
    report = sarif("a.sarif", [result("file:///checkout/secret/v0.py", LINE)])
    assert "results[0]" in refuse(team, "path_outside_root", report, "--root", "/check")
    assert accept(team, report, "--root", "/checkout")["form"] == "findings"


@pytest.mark.parametrize(
    ("results", "run", "plan"),
    [
        ([], {}, {}),
        ([FOUND], {"invocations": notified("warning")}, {}),
        ([FOUND], {"version": "v1.0"}, {}),
        ([FOUND], {"version": None}, {}),
        ([FOUND], {"version": "9.1"}, {"arm": 'tool_version = "9.1"'}),
        ([result("a.py", cwe=None)], {}, {"arm": 'rules = { secret-rule = "sqli" }'}),
        ([result("a.py", cwe=None)], {}, {"top": "[match]\nany_family = true"}),
    ],
)
def test_a_valid_scan_is_sealed_even_with_no_findings(team, results, run, plan):
    planned(team, **plan)
    assert accept(team, sarif("a.sarif", results, **run))["form"] == "findings"


@pytest.mark.parametrize(
    ("names", "reason", "cause"),
    [
        (["one"], "missing_input", "sample__two"),
        (["one", "two", "three"], "unknown_input", "three.sarif"),
        (["one", "two", "v0"], "duplicate_input", "v0.sarif"),
    ],
)
def test_a_folder_needs_exactly_one_report_for_each_input(team, names, reason, cause):
    planned(team, repositories=("one", "two"))
    for name in names:
        sarif(f"out/{name}.sarif", [FOUND])
    assert cause in refuse(team, reason, "out")


def test_one_file_does_not_cover_two_inputs(team):
    planned(team, repositories=("one", "two"))
    assert "2 inputs" in refuse(team, "missing_input", sarif("all.sarif", [FOUND]))


def test_a_name_that_fits_two_inputs_is_refused(team):
    planned(team, header="cwe,commit", cell="89,abc123", repositories=("one", "two"))
    sarif("out/abc123.sarif", [FOUND])
    assert "several inputs" in refuse(team, "ambiguous_input", "out")


def test_the_ways_to_name_a_report(team):
    planned(team, repositories=("a", "b", "c", "d", "e"))
    for name in ("sample__a.sarif", "sample/b.sarif.json", "C.json", "d/scan.sarif", "v4.sarif"):
        sarif(f"out/{name}", [FOUND])
    for other in ("log.txt", "settings.json", ".hidden.sarif"):
        write(f"out/{other}", "not a report")
    assert accept(team, "out")["inputs"] == 5


def test_the_root_may_name_the_input(team):
    planned(team, repositories=("one", "two"))
    for name in ("one", "two"):
        sarif(f"out/{name}.sarif", [result(f"/src/{name}/secret/v0.py", LINE)])
    assert "two.sarif" in refuse(team, "path_outside_root", "out", "--root", "/src/one")
    assert accept(team, "out", "--root", "/src/{input}")["inputs"] == 2


@pytest.mark.parametrize(
    ("old", "new", "reason", "code", "cause"),
    [
        ("v3,1\n", "", "missing_case", 1, "1 case: v3"),
        ("v3,1\n", "v3,1\nv3,1\n", "duplicate_case", 1, "row 6"),
        ("v3,1\n", "v3,1\nV3,0\n", "duplicate_case", 1, "row 6"),
        ("v3,1\n", "v3,1\nv33,1\n", "unknown_case", 1, "row 6"),
        ("v3,1\n", "v3,\n", "bad_value", 2, "row 5"),
        ("v3,1\n", "v3,secret/v3.py\n", "bad_value", 2, "row 5"),
        ("case,flagged", "secret-rule,secret/v0.py", "missing_column", 2, '"flagged"'),
    ],
)
def test_a_table_needs_exactly_one_verdict_on_each_case(team, old, new, reason, code, cause):
    planned(team)
    assert cause in refuse(team, reason, write("a.csv", VERDICTS.replace(old, new)), code=code)


def test_options_pick_a_tables_columns(team):
    planned(team)
    table = write("a.csv", VERDICTS.replace("case,flagged", "Test,Hit").replace("\n", ",secret\n"))
    totals = accept(team, table, "--case-column", "test", "--flagged-column", "hit")
    assert totals["form"] == "verdicts"


@pytest.mark.parametrize(
    ("population", "reason"),
    [({"path": ""}, "cases_without_place"), ({"header": "family", "cell": "home-made"}, "family_without_cwe")],
)
def test_cases_that_no_finding_could_answer_need_verdicts(team, population, reason):
    planned(team, **population)
    assert refuse(team, reason, sarif("a.sarif", [FOUND]))
    assert accept(team, write("a.csv", VERDICTS))["form"] == "verdicts"


def test_verdicts_cannot_count_findings_that_answer_no_case(team):
    planned(team, gates="precision = { at_least = 0.5, count_unmatched = true }")
    assert "only verdicts" in refuse(team, "findings_needed", write("a.csv", VERDICTS))
