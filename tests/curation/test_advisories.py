"""Fixes are read from OSV records, OSSF's files and tables. A broken one stops nothing else."""

import json
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from heldout.curation.advisories.advisory_files import read_advisories
from heldout.errors import BadInput
from heldout.files.commit_links import derive_clone_url, parse_commit_url
from support.samples import write

A, B, C = "a" * 40, "b" * 40, "c" * 40
APP = "https://github.com/sample/app"


def record(*events, links=(), **fields):
    span = {"type": "GIT", "repo": APP, "events": [{"introduced": "0"}, *events]}
    return {
        "id": "SAMPLE-1",
        "affected": [{"package": {"ecosystem": "npm"}, "ranges": [span] * bool(events)}],
        "references": [{"type": kind, "url": f"{APP}/commit/{commit}"} for kind, commit in links],
    } | fields


def read(document):
    return read_advisories(write("sample.json", json.dumps(document)))


def table(text):
    return read_advisories(write("fixes.csv", text))


def test_pypas_records(data):
    expected = json.loads((data / "osv-pypa" / "expected.json").read_text())
    fixes, broken = read_advisories(data / "osv-pypa")
    malformed = {name for name, row in expected.items() if row["shape"] == "malformed-hash"}
    assert {row.id: row.reason for row in broken} == {
        **dict.fromkeys(malformed, "bad_commit"),
        **dict.fromkeys(("SOURCE.txt", "expected.json"), "not_an_advisory"),
    }
    for name, row in expected.items():
        if name in malformed:
            [own] = [each for each in broken if each.id == name]
            assert own.commits == (row["fixed"][0][:40],)
            assert own.repository and f"{name}.json" in own.message
            continue
        own = [fix for fix in fixes if fix.id == name]
        assert {commit for fix in own for commit in fix.all_fix_commit_hashes} == set(row["fixed"])
        assert {fix.url for fix in own} == {url.lower().partition("#")[0] for url in row["repos"]}
        assert {(fix.aliases, fix.ecosystem) for fix in own} == {(tuple(row["aliases"]), "python")}


def test_yaml_gives_what_json_gives(data):
    for file in (data / "osv-pypa").glob("PYSEC-*"):
        write(f"yaml/{file.stem}.yaml", yaml.safe_dump(json.loads(file.read_text())))
    ours, theirs = (read_advisories(path).fixes for path in ("yaml", data / "osv-pypa"))
    assert len(ours) == 19
    assert [replace(fix, source="") for fix in ours] == [replace(fix, source="") for fix in theirs]


def test_ossfs_files(data):
    fixes, broken = read_advisories(data / "ossf-cves", "ossf")
    assert (len(fixes), broken) == (151, [])
    assert read_advisories(data / "ossf-cves").fixes == fixes
    [fix] = [fix for fix in fixes if fix.id == "CVE-2019-5413"]
    assert (fix.repository, fix.cwes) == ("expressjs/morgan", (79, 94, 116))
    assert (fix.before[:10], fix.commits[0][0][:10]) == ("eb1968ac69", "e329663836")


@pytest.mark.parametrize(
    ("document", "commits", "introduced"),
    [
        (record({"fixed": A}, {"fixed": B.upper()}), ((A,), (B,)), ()),
        (record({"fixed": A}, links=[("FIX", B), ("WEB", C)]), ((B,), (A,)), ()),
        (record({"fixed": A}, {"introduced": C}, links=[("FIX", A[:8])]), ((A,),), (C,)),
        (record(links=[("WEB", A), ("INTRODUCED", B), ("WEB", B), ("EVIDENCE", C)]), ((A,),), (B,)),
        ({"vulns": [record({"fixed": A}, aliases=None)]}, ((A,),), ()),
    ],
)
def test_which_commits_are_fixes(document, commits, introduced):
    [fix] = read(document).fixes
    assert (fix.commits, fix.introduced, fix.ecosystem) == (commits, introduced, "javascript")


@pytest.mark.parametrize(
    "specific", [{"cwe_ids": ["CWE-79", "other"]}, {"CWE": {"id": "CWE-79"}}, {"cwes": [79, None]}]
)
def test_cwes_as_databases_write_them(specific):
    assert read(record({"fixed": A}, database_specific=specific)).fixes[0].cwes == (79,)


@pytest.mark.parametrize(
    ("document", "reason", "commits"),
    [
        (record({"fixed": A}, withdrawn="2024-01-01T00:00:00Z"), "withdrawn", (A,)),
        (record({"last_affected": A}), "no_fix", ()),
        (record({"fixed": A}, {"fixed": "1.2.3"}), "bad_commit", (A,)),
        (record({"fixed": A}, aliases=3), "bad_shape", (A,)),
        (record({"fixed": A}, id="SAMPLE-2"), "duplicate_id", (A,)),
        ({"CVE": "SAMPLE-1", "state": "DRAFT", "postPatch": {"commit": A}}, "unpublished", (A,)),
        ({"CVE": "SAMPLE-1", "repository": APP}, "no_fix", ()),
        (7, "not_an_advisory", ()),
    ],
)
def test_a_broken_record_stops_nothing_else(document, reason, commits):
    [fix], [broken] = read([record({"fixed": B}, id="SAMPLE-2"), document])
    assert (fix.commits, broken.reason, broken.commits) == (((B,),), reason, commits)
    assert broken.message.startswith("sample.json, record 2: ")


def test_yaml_keeps_digits_as_text_and_follows_aliases():
    text = f"""id: 2024
withdrawn: null
aliases:
affected:
- ranges:
  - &range {{type: GIT, repo: "{APP}", events: [{{fixed: 0012345}}, {{fixed: 1234e56}}]}}
  - *range
summary: !!python/name:builtins.print plain
"""
    [fix] = read_advisories(write("record", text)).fixes
    assert (fix.id, fix.all_fix_commit_hashes, fix.summary) == ("2024", ("0012345", "1234e56"), "plain")


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.yaml", "id: " + "[" * 65 + "]" * 65, "too_deep"),
        ("a.yaml", "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "too_large"),
        ("a.yaml", "id: &a [*a]", "bad_yaml"),
        ("a.yaml", "- " * 100_000, "too_deep"),
        ("a.yaml", "id: 'x", "bad_yaml"),
        ("a.yaml", "id: \0", "bad_yaml"),
        ("a.yaml", "? [x]\n: y", "bad_yaml"),
        ("a.json", '{"id": ', "bad_json"),
        ("a.json", '{"id": ' + "[" * 100_000, "too_deep"),
        ("a.json", "", "empty_file"),
        ("a.csv", "repository,sha\n", "missing_column"),
        ("README.md", "Each record names a commit.", "not_an_advisory"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused_alone_and_passed_over_in_a_folder(name, text, reason):
    write("folder/good.json", json.dumps(record({"fixed": A})))
    with pytest.raises(BadInput) as error:
        read_advisories(write(f"folder/{name}", text))
    fixes, [broken] = read_advisories("folder")
    assert (len(fixes), broken.id, broken.reason, error.value.reason) == (1, name, reason, reason)


def test_an_empty_folder_is_refused():
    Path("folder").mkdir()
    with pytest.raises(BadInput, match="lists no fix"):
        read_advisories("folder")


@pytest.mark.parametrize(
    "text",
    [
        f'repository,commit\nsample/app,"{A}, {B}"',
        f"Fixes\n\nID;Repository;Commit\n1;{APP}.git;{A.upper()}\n\n1;Sample/App;{B}",
        f"commit\n{APP}/commit/{A} {APP}/pull/3/commits/{B}#diff-1",
        f"id,repository,commit\n1,{APP}/commit/{A},\n1,N/A,{APP}/commit/{B}.patch",
    ],
)
def test_ways_to_list_one_fix_of_two_commits(text):
    [fix], broken = read_advisories(write("fixes.txt", text))
    assert (fix.repository, fix.url, fix.commits, broken) == ("sample/app", APP, ((A, B),), [])


def test_the_rows_of_a_fix_fill_each_other_in():
    head = "id,repository,commit,cwe,family,ecosystem,license\n"
    [fix] = table(f"{head}1,sample/app,{A},79,XSS,,\n1,sample/app,{B},CWE-80,,ts,mit").fixes
    assert (fix.cwes, fix.family, fix.ecosystem, fix.licence) == ((79, 80), "xss", "javascript", "MIT")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("sample/app,1.23E+06", "bad_commit"),
        ("sample/app,", "no_fix"),
        (f",{A}", "no_repository"),
        (f"sample/other,{APP}/commit/{A}", "contradiction"),
        (f"#REF!,{A}", "bad_value"),
        (f"sample/app,{A},Apache 2", "bad_licence"),
        (f"sample/app,{A},MIT,more", "bad_table"),
    ],
)
def test_a_bad_row_is_named(row, reason):
    [fix], [broken] = table(f"repository,commit,licence\n{row}\nsample/app,{B}")
    assert (fix.id, broken.reason) == (f"sample/app@{B[:12]}", reason)
    assert broken.message.startswith("fixes.csv, row 2: ")
    assert broken.commits == (A,) * (A in row)


@pytest.mark.parametrize(
    ("second", "reasons"), [("main,", ["bad_commit", "incomplete"]), (f"{B},sqli", ["contradiction"])]
)
def test_a_fix_is_never_read_in_part(second, reasons):
    fixes, broken = table(f"id,repository,commit,family\n1,sample/app,{A},xss\n1,sample/app,{second}")
    assert (fixes, [row.reason for row in broken]) == ([], reasons)


@pytest.mark.parametrize(
    ("link", "url"),
    [
        (f"http://user:word@github.com/Sample/App/commit/{A}", APP),
        (f"https://gitlab.com/sample/sub/app/-/commit/{A}", "https://gitlab.com/sample/sub/app"),
        (f"https://bitbucket.org/sample/app/commits/{A}/", "https://bitbucket.org/sample/app"),
        (f"https://u:w@example.org:8443/App.git/commit/?id={A}", "https://example.org:8443/App.git"),
        (f"https://example.org/~sample/app/+/{A}", "https://example.org/~sample/app"),
    ],
)
def test_links_to_commits(link, url):
    repository, commit = parse_commit_url(link)
    assert (derive_clone_url(repository), commit) == (url, A)
