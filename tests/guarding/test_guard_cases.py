"""With a key, the guard finds a held-out case's advisory, commit and file."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import heldout
from support import fixes
from support.cli import cli, ok
from support.fixes import FIXED, VULNERABLE
from support.repositories import Repository, git
from support.samples import write

OTHER = VULNERABLE.replace("users", "orders")
HEADER = "id,label,repository,commit,path,line,cwe,ecosystem,pair"


@pytest.fixture
def commits(team):
    """Freezes a pair whose fix has no place, and two safe cases. Returns the pair's commits."""
    files = {"db.py": VULNERABLE, "tiny.py": "x = 1\n", "other.py": OTHER}
    files["win/dos.py"] = (OTHER + "# DOS\n").replace("\n", "\r\n")
    before, after = Repository("clones/acme/widget").commits([files, {"db.py": FIXED}])
    rows = [
        f"one,vulnerable,acme/widget,{before},db.py,6,89,python,CVE-2030-0001",
        f"two,fixed,acme/widget,{after[:10]},,,89,python,CVE-2030-0001",
        f"GHSA-2222-3333-cccc,safe,acme/widget,{before},tiny.py,1,89,python,",
        f"GO-2030-0002,safe,acme/widget,{before},win/dos.py,1,89,python,",
    ]
    table = write("cases.csv", "\n".join([HEADER, *rows]))
    team.reviewed("freeze", "pop", table, "--clones=clones")
    write("tree/clean.txt", "nothing here\n")
    git("tree", "init", "-q")
    return before, after


def guard(team, *options, by="custodian"):
    return team.cli("guard", "tree", "--json", *options, by=by).json


def found(result):
    return [(row["path"], row["kind"]) for row in result["references"]]


def test_advisories_and_commits_are_found_as_developers_write_them(team, commits):
    before, after = commits
    hits = [
        *("CVE-2030-0001", "see cve-2030-0001.", "def test_cve_2030_0001():", "testCVE_2030_0001"),
        *("/advisories/GHSA-2222-3333-CCCC", "go-2030-0002", before, after, before[:7]),
        *(f"({before[:12].upper()})", f"v1.2-3-g{before[:7]}", rf'"a\n{before[:7]}"'),
        f"v0.0.0-20300101000000-{after[:12]}",
    ]
    wrong = "0" if before[7] != "0" else "1"
    misses = [
        *("CVE-2030-00012", "CVE-2030-0002", "django-2030-0002", before[:6], before[:7] + wrong),
        *(f"ab{before}", f"x{before[:7]}", f"{before[:7]}x", f"{before[:8]}-1111-2222-3333-444"),
    ]
    write("tree/notes.md", "\n".join(hits + misses))
    write("tree/CVE-2030-0001/a.py", "x")
    path, *rows = guard(team, by="reviewer")["references"]
    assert (path["line"], path["identifier"], path["population"]) == (None, "CVE-2030-0001", "pop")
    assert [(hits + misses)[row["line"] - 1] for row in rows] == hits


def test_the_digits_of_a_fraction_are_no_commit(team):
    team.reviewed("freeze", "pop", write("c.csv", "id,label,repository,commit\n1,safe,a/b,1234567"))
    write("tree/a.txt", "0.1234567\n1234567.5\nFixed in 1234567.")
    assert [row["line"] for row in guard(team)["references"]] == [3]


@pytest.mark.parametrize("options", [[], ["--staged"]])
def test_a_copied_file_is_found_with_either_line_end(team, commits, options, monkeypatch):
    monkeypatch.setattr("heldout.guarding.work_tree.FILE_READ_BLOCK_BYTES", 64)
    copies = {"a.py": VULNERABLE, "b.py": FIXED.replace("\n", "\r\n"), "c.py": OTHER + "# DOS\n"}
    others = {"edited.py": VULNERABLE + "#", "no_case.py": OTHER, "tiny.py": "x = 1\n", "empty": ""}
    for path, text in (copies | others).items():
        Path("tree", path).write_bytes(text.encode())
    git("tree", "add", ".")
    assert found(guard(team, *options)) == [(path, "file") for path in copies]


def test_a_vulnerable_a_fixed_and_an_ordinary_change_look_alike(team):
    made = fixes.repository("sample/one")
    team.ok("curate", "add", "pop", fixes.table([made]), "--clones=clones")
    team.ok(*fixes.fill_in(team), by="reviewer")
    team.reviewed("curate", "freeze", "pop", "--clones=clones")
    write("tree/a.txt", "\n".join(made.ordinary))
    drawn = [row["identifier"] for row in guard(team)["references"]]
    assert len(drawn) >= 20
    values = made.repository.git("show", f"{drawn[-1]}:secret/values.py") + "\n"
    shown = set()
    for commit, text in ((made.before, VULNERABLE), (made.fix, FIXED), (drawn[-1], values)):
        write("tree/a.txt", commit[:7])
        write("tree/b.py", text)
        result = guard(team, "--sarif=guard.sarif")
        assert found(result) == [("a.txt", "commit"), ("b.py", "file")]
        said = json.dumps(result | {"bytes": 0}) + Path("guard.sarif").read_text()
        shown.add(said.replace(commit[:7], ""))
    assert len(shown) == 1


def test_the_guard_says_what_it_could_not_look_for(team, commits):
    write("tree/a.py", VULNERABLE)
    write("tree/b.txt", commits[0])
    team.ok("census", "--export", "census.json")
    team.new_key("stranger")
    for why, options in {
        "No key was given": ["--ledger", team.ledger],
        "The key cannot be used (No actor": team.options("stranger"),
        "The key cannot be used (": team.options("missing"),
        "A census": ["--census", "census.json", *team.options()],
    }.items():
        ran = cli("guard", "tree", *options)
        assert ran.code == 0
        assert f"! {why}" in ran.out and "looked only for names" in ran.out
    runner, custodian = guard(team, by="runner"), guard(team)
    assert found(runner) == [("b.txt", "commit")]
    assert "did not look for copied files of pop" in runner["cautions"][0]
    assert custodian["looked_for"] == ["repository", "advisory", "commit", "file"]
    assert custodian["cautions"] == []


def test_a_key_for_another_population_finds_only_names(team, commits):
    team.reviewed("freeze", "other", write("c.csv", "id,label,repository\n1,safe,a/b"))
    team.grant("narrow", "reviewer", "--population=other")
    team.ok("key", "reseal")
    write("tree/a.txt", f"acme/widget {commits[0]}")
    result = guard(team, by="narrow")
    assert found(result) == [("a.txt", "repository")]
    assert "may not read the cases of pop" in result["cautions"][0]


def test_only_opening_releases_the_cases(team, commits):
    write("tree/a.txt", "CVE-2030-0001")
    team.reviewed("population", "withdraw", "pop", "--reason=a typo")
    assert not guard(team)["passed"]
    team.reviewed("freeze", "again", "cases.csv", "--replaces=pop")
    assert [row["population"] for row in guard(team)["references"]] == ["again"]
    team.reviewed("population", "withdraw", "again", "--reason=a typo")
    team.ok("population", "open", "again")
    assert guard(team)["passed"]


def test_an_exception_covers_them_and_stores_no_id(team, commits):
    files = write("tree/a.py", VULNERABLE), write("tree/b.txt", f"CVE-2030-0001 {commits[0]}")
    proposed = team.reviewed("repository", "allow", *files, "--tree=tree", "--reason=a survey")
    subjects = sorted(row["repository"] for row in proposed["files"])
    assert subjects == ["advisory of pop", "commit of pop", "file of pop"]
    result = guard(team)
    assert (result["passed"], len(result["excepted"])) == (True, 3)
    files[0].rename("tree/moved.py")
    assert found(guard(team)) == [("moved.py", "file")]


def test_sarif_has_a_rule_for_each_kind_and_quotes_nothing(team, commits):
    write("tree/a.py", VULNERABLE)
    write("tree/b.txt", f"CVE-2030-0001\n{commits[0]}")
    guard(team, "--sarif=guard.sarif")
    assert [(row["rule"], row["line"]) for row in ok("findings", "guard.sarif")["findings"]] == [
        ("reserved-file", 1),
        ("reserved-advisory", 1),
        ("reserved-commit", 2),
    ]
    assert not any(word in Path("guard.sarif").read_text() for word in ("2030", commits[0][:7]))


def test_the_api_finds_them_in_a_message(team, commits):
    message = write("message.txt", f"Catch cve-2030-0001\n\nSee {commits[0][:8]}.")
    with heldout.Ledger(team.ledger, team.key("reviewer")) as ledger:
        result = heldout.guard(ledger, message=message)
    assert result.looked_for == ["repository", "advisory", "commit"]
    assert [(row.line, row.identifier) for row in result.references] == [(1, "CVE-2030-0001"), (3, commits[0][:8])]


def test_the_pytest_plugin_uses_the_key_or_says_that_it_has_none(team, commits, monkeypatch):
    write("tree/fixture.py", VULNERABLE)
    monkeypatch.setenv("HELDOUT_LEDGER", str(team.ledger))
    command = [sys.executable, "-m", "pytest", "-q", "--heldout-guard"]
    passed = subprocess.run(command, cwd="tree", capture_output=True, text=True)
    assert passed.returncode == 0
    assert "looked only for names" in passed.stdout
    monkeypatch.setenv("HELDOUT_KEY", str(team.key("reviewer")))
    failed = subprocess.run(command, cwd="tree", capture_output=True, text=True)
    assert failed.returncode == 1
    assert "fixture.py: a copy of a file that is held out in pop" in failed.stdout


def test_a_withdrawals_inventory_covers_advisories_and_commits(team, commits):
    write("tree/notes.md", f"CVE-2030-0001 was fixed after {commits[0]}.")
    assert len(found(guard(team))) == 2
    team.reviewed("population", "withdraw", "pop", "--reason=it leaked", "--inventory=tree")
    assert guard(team)["passed"]
