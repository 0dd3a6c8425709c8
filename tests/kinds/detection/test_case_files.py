"""Case tables, OWASP's CSV, OSSF's files and family tables."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.cli import ok, refused
from support.samples import case_table, result, sarif, write

OWASP = "# test name, category, real vulnerability, cwe, Benchmark version: 1.2, 2016-06-1\n"
PAIRED = "id,label,path,line,cwe,pair\n"


def rehearsal(cases, results, options):
    plan = write("plan.toml", '[arms.a]\nversion = "1.0"\n')
    return "rehearse", plan, cases, "--arm", f"a={sarif('a.sarif', results)}", "--cases", *options


def read(table, *options, results=()):
    return ok(*rehearsal(write("cases.csv", table), results, options))


def refusal(reason, table, *options):
    return refused(reason, *rehearsal(write("cases.csv", table), [], options), code=2)


def outcomes(score):
    return {row["case"]: row["outcome"] for row in score["arms"]["a"]["cases"]}


def scopes(score):
    return {name: scope["classes"] for name, scope in score["census"]["scopes"].items()}


def cve(name, cwes=("CWE-079",), lines=(3,), **fields):
    weaknesses = [{"location": {"file": "/lib/a.js", "line": line}} for line in lines]
    entry = {
        "CVE": name,
        "repository": f"https://github.com/sample/{name}.git",
        "prePatch": {"commit": "aa", "weaknesses": weaknesses},
        "postPatch": {"commit": "bb"},
        "CWEs": cwes,
    }
    return write(f"cves/{name}.json", json.dumps(entry | fields))


@pytest.mark.parametrize(
    "table",
    [
        "id,label,path,line,cwe\nv,vulnerable,src/é.py,10,89\ns,safe,b.py,1,89",
        "\ufeffMy cases\r\n\r\nID;Label;Path;Line;CWE;Note\r\nv;TRUE;src\\é.py;10,0;CWE-089;x\r\n"
        ";;;;;\r\ns;FALSE;b.py;1;cwe 89\r\n",
        'cwe\tline\tpath\tlabel\tid\n89.0\t10.0\t"./src/e\u0301.py"\t1\t v \n89\t1\tb.py\t0\ts\n',
        "id,label,path,line,cwe\nv,yes,src/é.py,10,CWE-89: SQL Injection\ns,no,b.py,1,89",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table):
    score = read(table, results=[result("src/é.py")])
    assert outcomes(score) == {"v": "TP", "s": "TN"}
    assert list(scopes(score)) == ["sqli/unspecified"]


@pytest.mark.parametrize("nothing", ["", "NA", "N/A", "NULL", "None", "nan", "-"])
def test_a_word_for_nothing_is_not_a_path(nothing):
    score = read(PAIRED + f"v,vulnerable,a.py,1,89,p\nf,fixed,{nothing},{nothing},{nothing},p\n")
    assert score["arms"]["a"]["scopes"]["sqli/unspecified"]["counts"]["unlocated"] == 1


@pytest.mark.parametrize(
    ("row", "reason", "cause"),
    [
        (",safe,b.py,1,89", "bad_value", "id is empty"),
        ("s,maybe,b.py,1,89", "bad_value", '"maybe" is not a label'),
        ("s,safe,b.py,1.200,89", "bad_value", "not a line number"),
        ("s,safe,b.py,0,89", "bad_value", "not a line number"),
        ("s,safe,,1,89", "bad_value", "line with no path"),
        ("s,safe,/b.py,1,89", "bad_value", "relative"),
        ("s,safe,b.py:1,,89", "bad_value", "relative"),
        ("s,safe,#N/A,,89", "bad_value", "spreadsheet's error"),
        ("s,safe,b.py,1,sqli", "bad_value", "not a list of CWEs"),
        ('s,safe,b.py,1,"1,321"', "bad_value", "one CWE or two"),
        ("s,safe,b.py,1,89,,extra", "bad_table", "7 cells"),
        ('s,safe,"b.py', "bad_table", "unexpected end"),
        ("v,safe,b.py,1,89", "duplicate_id", "row 2"),
        ("w,safe,a.py,1,564", "contradiction", "row 2"),
        ("s,fixed,b.py,1,89,nobody", "bad_pair", "exactly one other"),
        ("s,safe,b.py,1,89,v", "bad_pair", "one vulnerable and one fixed"),
        ("s,fixed,b.py,1,79,v", "bad_pair", "scope"),
    ],
)
def test_a_bad_row_is_named(row, reason, cause):
    message = refusal(reason, PAIRED + f"v,vulnerable,a.py,1,89\n{row}\n")["message"]
    assert message.startswith("cases.csv, row 3: ") and cause in message


@pytest.mark.parametrize(
    ("table", "reason", "cause"),
    [
        ("id,truth\nv,1\n", "missing_column", '"label"'),
        ("id,label,label\nv,1,0\n", "bad_table", "two columns"),
        ("id,label,file\nv,1,a.py\n", "bad_table", 'looks like "path"'),
        ("id,label,lines\nv,1,3\n", "bad_table", 'looks like "line"'),
        ("id,label,family\nv,1,sqli.\n", "bad_value", "cannot name a family"),
        ("id,label\n", "no_cases", "no case"),
        ("\n", "empty_file", "empty"),
        ("id,label,repository\nv,1,a/b\ns,0,\n", "no_repository", "row 3"),
        ("id,label,ecosystem\nv,1,go\ns,0,\n", "no_ecosystem", "row 3"),
        ("id,label,path,line,end_line\nv,1,a.py,5,4\n", "bad_value", "before its line"),
        ("id,label,path,slice\nv,1,a.py,one\nw,0,a.py,two\n", "contradiction", "row 3"),
    ],
)
def test_a_bad_table_is_refused(table, reason, cause):
    message = refusal(reason, table)["message"]
    assert message.startswith("cases.csv") and cause in message


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"id,label\ncaf\xe9,1\n", "not_utf8"), (b"PK\x03\x04", "not_text"), (b"\x1f\x8b", "bad_gzip")],
)
def test_what_is_not_text_is_refused(content, reason):
    Path("cases").write_bytes(content)
    assert refused(reason, *rehearsal("cases", [], ()), code=2)["message"].startswith("cases")


@pytest.mark.parametrize(("one", "other"), [("p", "p"), ("f", "v"), ("f", ""), ("", "v")])
def test_a_pair_is_a_shared_word_or_the_others_id(one, other):
    table = PAIRED + f"v,vulnerable,a.py,10,89,{one}\nf,fixed,b.py,10,,{other}\n"
    metrics = read(table, results=[result("a.py")])["arms"]["a"]["aggregate"]["metrics"]
    assert (metrics["pair_accuracy"]["hits"], metrics["pair_accuracy"]["of"]) == (1, 1)


@pytest.mark.parametrize(("column", "one", "other"), [("accepts", "89,20", "89,"), ("family", "20,sqli", ",sqli")])
def test_a_fix_accepts_what_its_pair_accepts(column, one, other):
    table = f"id,label,path,cwe,{column},pair\nv,1,a.py,{one},p\nf,fixed,b.py,{other},p\n"
    score = read(table, results=[result("a.py", cwe=20), result("b.py", cwe=20)])
    assert outcomes(score) == {"v": "TP", "f": "FP"}


def test_rows_with_one_id_are_one_case_with_several_places():
    score = read(PAIRED + "v,1,a.py,1,89\nv,1,b.py,10,89\n", results=[result("b.py")])
    assert outcomes(score) == {"v": "TP"}
    assert score["census"]["left_out"] == {"same_id": 1}


def test_a_duplicate_is_merged_with_a_reason():
    score = read(PAIRED + "w,1,a.py,1,89\nv,1,./a.py,1,564\n")
    assert outcomes(score) == {"v": "FN"}
    [row] = score["left_out"]
    assert (row["where"], row["reason"]) == ("cases.csv, row 2", "duplicate")
    assert "row 3" in row["detail"]


def test_options_fill_only_empty_cells_and_typescript_is_javascript():
    table = "id,label,path,cwe,ecosystem\na,1,a.ts,79,TypeScript\nb,1,b.py,,\nc,1,c.py,9999,\n"
    score = read(table, "--ecosystem", "Python", "--cwe", "89")
    assert set(scopes(score)) == {"xss/javascript", "sqli/python", "cwe-9999/python"}


@pytest.mark.parametrize(("registry", "language"), [("pip", "python"), ("NPM", "javascript")])
def test_a_registry_is_not_an_ecosystem(registry, language):
    for cell, options in [(registry, ()), ("", ("--ecosystem", registry))]:
        error = refusal("registry_as_ecosystem", f"id,label,ecosystem\nv,1,{cell}\n", *options)
        assert error["advice"] == f'Use "{language}".'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.toml", '[families]\nweb = [79, "CWE-80"]\ndb = [89]\n'),
        ("f.toml", "[web]\ncwes = [79, 80]\n[db]\ncwes = [89]\n"),
        ("f.json", '{"web": [79, 80], "db": 89}'),
        ("f.csv", "family,cwe\nWeb,79\ndb,89\nweb,CWE-80\n"),
    ],
)
def test_a_users_family_table_replaces_the_default_and_its_order_decides(name, text):
    table = PAIRED + "v,1,a.py,10,89 79\nw,1,b.py,10,78\n"
    score = read(table, "--families", write(name, text), results=[result("a.py", cwe=80)])
    assert outcomes(score) == {"v": "TP", "w": "FN"}
    assert set(scopes(score)) == {"web/unspecified", "cwe-78/unspecified"}
    assert score["census"]["scopes"]["web/unspecified"]["remarks"] == {"family_by_order": 1}


@pytest.mark.parametrize(
    ("name", "text", "reason", "place"),
    [
        ("f.toml", "web = []", "bad_value", 'f.toml, family "web"'),
        ("f.json", "{}", "no_families", "f.json"),
        ("f.json", "[79]", "bad_shape", "f.json"),
        ("f.csv", "family,cwe\nweb,xss\n", "bad_value", "f.csv, row 2"),
    ],
)
def test_a_bad_family_table_is_refused(name, text, reason, place):
    error = refusal(reason, "id,label\nv,1\n", "--families", write(name, text))
    assert error["message"].startswith(place)


@pytest.mark.parametrize("separator", ",;\t")
def test_an_owasp_case_is_a_base_name_with_exactly_its_cwe(separator):
    table = OWASP + "T1,cmdi,true,78\nT2,cmdi,true,78\nT3,cmdi,false,78\n"
    table = table.replace(",", separator)
    results = [result("x/T1.py", cwe=78), result("T2.py", cwe=77), result("T30.py", cwe=78)]
    score = read(table, "--format", "owasp", "--ecosystem", "python", results=results)
    assert outcomes(score) == {"T1": "TP", "T2": "FN", "T3": "TN"}


def test_owasp_needs_an_ecosystem_and_one_cwe_for_a_category():
    table = OWASP + "T1,cmdi,true,78\n"
    assert "--ecosystem" in refusal("no_ecosystem", table, "--format", "owasp")["advice"]
    error = refusal("bad_value", table + "T2,cmdi,true,77\n", "--format", "owasp")
    assert error["message"].startswith("cases.csv, row 3")


def test_an_ossf_file_is_a_vulnerable_case_and_its_unlocated_fix():
    cve("CVE-1", ("CWE-079", "CWE-915"), lines=(3, 10))
    for side in ("prePatch", "postPatch"):
        sarif(f"out/CVE-1.{side}.sarif", [result("lib/a.js", cwe=1321)])
    plan = write("plan.toml", '[arms.a]\nversion = "1.0"\n')
    score = ok("rehearse", plan, "cves", "--format", "ossf", "--arm", "a=out")
    counts = score["arms"]["a"]["scopes"]["prototype-pollution/javascript"]["counts"]
    assert counts == {"TP": 1, "FN": 0, "FP": 0, "TN": 0, "unlocated": 1}


def test_ossf_files_that_are_left_out_have_a_reason(team):
    cve("CVE-1", cwes=())
    cve("CVE-2", state="DRAFT")
    cve("CVE-3", lines=())
    write("cves/notes.json", "{}")
    frozen = team.ok("freeze", "pop", "cves", "--format", "ossf")
    assert scopes(frozen) == {"unclassified/javascript": {"vulnerable": 1, "fixed": 1}}
    assert frozen["census"]["left_out"] == {"unpublished": 2, "incomplete": 2, "not_a_cve": 1}
    cve("CVE-4", lines=(0,))
    error = team.refused("bad_shape", "freeze", "other", "cves", "--format", "ossf", code=2)
    assert "CVE-4.json" in error["message"] and "prePatch.weaknesses[0]" in error["message"]


@pytest.mark.parametrize(("each", "pilot"), [(39, True), (40, False)])
def test_a_freeze_points_out_a_pilot_and_a_scope_of_one_class(team, each, pilot):
    table = case_table(each=each).read_text() + "x,sample/app,x.py,1,1,79,python,safe\n"
    cautions = " ".join(team.ok("freeze", "pop", write("cases.csv", table))["cautions"])
    assert ("pilot" in cautions) == pilot
    assert "Every case of xss/python is safe" in cautions and "sqli/python" not in cautions


# Duplicates with fixes, a case in two rows, and cases that compete for one finding.
TANGLED = [
    *("v1,vulnerable,a.py,10,89,p", "v2,vulnerable,a.py,10,89,q", "f1,fixed,,,,p", "f2,fixed,,,,q"),
    *("v3,vulnerable,b.py,,89,", "v4,vulnerable,b.py,10,89,f4", "f4,fixed,c.py,10,,"),
    *("s1,safe,c.py,,89,", "m,vulnerable,d.py,1,79 89,", "m,vulnerable,e.py,10,79 89,"),
]


@settings(max_examples=20)
@given(st.permutations(TANGLED), st.permutations(["a.py", "b.py", "c.py", "e.py"]))
def test_the_order_of_rows_and_findings_changes_nothing(rows, paths):
    shuffled, ordered = (
        read(PAIRED + "\n".join(order(rows)), results=[result(path) for path in order(paths)])
        for order in (list, sorted)
    )
    assert shuffled["census"] == ordered["census"]
    assert shuffled["census"]["left_out"] == {"duplicate": 2, "same_id": 1}
    assert shuffled["arms"] == ordered["arms"]
