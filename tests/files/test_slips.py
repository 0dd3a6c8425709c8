"""What spreadsheets and hands do to a table, where it would change a result in silence."""

import gzip
from pathlib import Path

import pytest

from support.cli import ok, refused
from support.samples import sarif, write


def rehearsal(table, *options):
    plan, cases = write("plan.toml", '[arms.a]\nversion = "1.0"\n'), write("cases.csv", table)
    return "rehearse", plan, cases, f"--arm=a={sarif('a.sarif', [])}", *options


@pytest.mark.parametrize("first", ["repository", "\ufeffrepository", '\ufeff"repository"'])
def test_the_header_of_a_table_that_was_joined_on_is_no_row(team, first):
    header = f"{first},same_as,reason\n"
    table = write("links.csv", f"{header}a/one,b/one,a fork\n{header}a/two,b/two,a fork\n")
    team.reviewed("repository", "link", table)
    names = {name for row in team.census().values() for name in row["names"]}
    assert names == {"a/one", "b/one", "a/two", "b/two"}


@pytest.mark.parametrize("between", [" ", ", ", ",", ";", "|", "\n"])
def test_a_second_repository_in_a_cell_is_not_lost(team, between):
    cell = between.join(["github.com/a/one/", "https://github.com/a/two"])
    table = write("used.csv", f'repository,disposition,reason\n"{cell}",influenced,read\n')
    assert "row 2" in team.refused("bad_value", "influence", table, code=2)["message"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('"a.py\nb.py",', "line break"),
        ("a.py\0,", "control character"),
        ("\x1b[35ma.py\x1b[0m,", "control character"),
        ("a.py,1.23457E+11", "spreadsheet"),
        ('a.py,"1,23E+59"', "spreadsheet"),
    ],
)
def test_a_path_or_a_commit_that_could_match_nothing_is_refused(row, cause):
    table = f"id,label,repository,path,commit\nv,vulnerable,a/b,{row}\n"
    assert cause in refused("bad_value", *rehearsal(table), code=2)["message"]


@pytest.mark.parametrize(("form", "text"), [("toml", "own = [89]"), ("JSON", '{"own": [89]}')])
def test_a_gzipped_family_table_is_told_by_its_inner_extension(form, text):
    Path(f"f.{form}.gz").write_bytes(gzip.compress(text.encode()))
    score = ok(*rehearsal("id,label,path,cwe\nv,1,a.py,89\n", f"--families=f.{form}.gz"))
    assert list(score["census"]["scopes"]) == ["own/unspecified"]
