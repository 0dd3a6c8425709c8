"""The guard, `discover` and suggested links, on real git."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from heldout.custody.reservations.repository_names import canonicalize_repository_name
from support import samples
from support.cli import cli, finish, ok, start
from support.manual import ROOT, blocks
from support.samples import write

GITLAB = "gitlab.com/group/sub/tool"
SPELLINGS = {
    "acme/widget": [
        "acme/widget",
        "ACME/Widget",
        "https://github.com/acme/widget",
        "http://www.github.com/acme/widget/",
        "https://user:token@github.com/acme/widget.git",
        "git://github.com/acme/widget.git",
        "git+ssh://git@github.com/acme/widget.git@v1#egg=widget",
        "ssh://git@ssh.github.com:443/acme/widget.git",
        "git@github.com:acme/widget.git",
        "github:acme/widget#main",
        "github.com/acme/widget/v2/pkg",
        "https://github.com/acme/widget/blob/main/src/a.py#L3",
        "https://github.com/acme/widget?tab=readme",
        "https://raw.githubusercontent.com/acme/widget/main/a.py",
        "https://api.github.com/repos/acme/widget/commits/abc",
        "git@github.com-work:acme/widget.git",
        "pkg:github/acme/widget@1",
        "https://codeload.github.com/acme/widget/zip/main",
    ],
    GITLAB: [
        "https://gitlab.com/Group/Sub/Tool",
        "git@gitlab.com:group/sub/tool.git",
        "https://gitlab.com/group/sub/tool/-/raw/main/a.py",
        "https://gitlab.com/api/v4/projects/group%2Fsub%2Ftool/repository/files",
    ],
    "git.example.org/team/thing": ["ssh://git@git.example.org:2222/team/thing.git"],
}
IN_TEXT = [
    *("See acme/widget.", "(acme/widget)", "'acme/widget',", "-acme/widget", "uses: acme/widget@v1"),
    *("acme/widget#12", r'"https:\/\/github.com\/acme\/widget"', r'"line\nacme/widget"', "acme%2fwidget"),
    *("?q=x%20acme%2Fwidget", "https://img.shields.io/github/stars/acme/widget", "vendor/acme/widget/a"),
    *("https://pkg.go.dev/github.com/acme/widget", "见acme/widget的", "group/sub/tool", "team/thing"),
    "https://github.com/x/y,acme/widget",
    *("https://travis-ci.org/acme/widget.svg?branch=main", r"C:\src\acme\widget\a.py", "_acme/widget_"),
    *(r'"\u201cacme\u002Fwidget"', "acme&#x2F;widget", "\x1b[32macme/widget", "acme/widget...and"),
    *("docs/gitlab.md:acme/widget", "src/github.com/me/mine/vendor/acme/widget/a.go"),
]
NEAR_MISSES = [
    *("acme/widget-core", "acme/widgets", "acme/widget_2", "acme/widget.js", "acme/widget.github.io"),
    *("notacme/widget", "not-acme/widget", "x.acme/widget", "acme widget", "acme/other", "widget"),
    *("acme/sub/widget", "https://gitlab.com/acme/widget", "https://github.com/other/acme/widget"),
    *("https://github.com/acme/widget-core.git", "sub/tool", "https://gitlab.com/other/group/sub/tool"),
]


def git(folder, *arguments, check=True):
    command = ["git", "-C", folder, "-c", "user.name=Sample", "-c", "user.email=sample@example.org"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, check=check)


@pytest.fixture
def team(team, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    rows = "".join(f"c{n},safe,{name}\n" for n, name in enumerate(SPELLINGS))
    team.reviewed("freeze", "pop", write("cases.csv", "id,label,repository\n" + rows))
    write("tree/clean.txt", "nothing here\n")
    git("tree", "init", "-q")
    return team


@pytest.fixture(params=["ledger", "export"])
def guard(request, team):
    def run(*options, folder="tree"):
        source = "--ledger", team.ledger
        if request.param == "export":
            team.ok("census", "--export", "census.json")
            source = "--census", "census.json"
        ran = cli("guard", folder, "--json", *source, *options)
        assert ran.code == (0 if ran.json["passed"] else 1)
        return ran.json

    return run


def places(result):
    return [(row["path"], row["line"]) for row in result["references"]]


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_is_one_name(name):
    assert {canonicalize_repository_name(spelling) for spelling in SPELLINGS[name]} == {name}


@given(st.text("ab./:@-%2F~", max_size=14), st.sampled_from(["", "https://", "git@github.com:"]))
def test_a_canonical_name_is_its_own(text, scheme):
    name = canonicalize_repository_name(scheme + text)
    assert name is None or canonicalize_repository_name(name) == name


def test_every_spelling_is_found_and_near_misses_are_not(guard):
    hits = [*(each for own in SPELLINGS.values() for each in own), *IN_TEXT]
    write("tree/notes.md", "\r\n".join(hits + NEAR_MISSES))
    result = guard()
    assert [(hits + NEAR_MISSES)[line - 1] for _, line in places(result)] == hits
    assert result["references"][0] == {"path": "notes.md", "line": 1, "kind": "repository"} | {
        "repository": "acme/widget",
        "identifier": None,
        "population": None,
    }
    assert (result["files"], result["names"]) == (2, 3)
    assert result["bytes"] == sum(path.stat().st_size for path in Path("tree").glob("*.*[td]") if path.is_file())


def test_paths_links_binary_and_wide_files_are_read(guard, tmp_path):
    for path in ("fixtures/Acme/Widget/a.py", "acme__widget.sarif", "acme/widget-core/a.py"):
        write(f"tree/{path}", "x")
    (tmp_path / "tree/link").symlink_to("/elsewhere/acme/widget")
    (tmp_path / "tree/blob.bin").write_bytes(b"\0\xff\xfeacme/widget\0")
    (tmp_path / "tree/wide.txt").write_text("one\nacme/widget", encoding="utf-16")
    (tmp_path / "tree" / os.fsdecode(b"odd\xff\n.txt")).write_text("acme/widget")
    assert places(guard()) == [
        ("acme__widget.sarif", None),
        ("blob.bin", 1),
        ("fixtures/Acme/Widget/a.py", None),
        ("link", 1),
        ("odd\\xff\n.txt", 1),
        ("wide.txt", 2),
    ]


def test_folders_and_files_are_found_as_benchmarks_name_them(team, guard):
    hits = [
        "acme__widget_CVE-2030-0001_1.2.3/src/A.java",
        "1_Acme__Widget_CVE-2030-0001_11.0.0.Final.yml",
        "bench__acme__widget_GHSA-2222-3333-4444.sarif",
        "logs/acme__widget-1234/patch.diff",
        "acme__widget-12.traj.json",
        "acme__widget-1234-attempt.patch",
        "007-acme__widget-v1.2.3.tar.gz",
        "sweb.eval.x86_64.acme_1776_widget-1234/Dockerfile",
        "sweb.eval.x86_64.acme_s_widget-1234.tar",
        "acme__widget.0a1b2c3d.func_basic__x/a.py",
        "acme__widget_pr-7/a.py",
        "acme--widget/a.py",
        "acme_widget_cve_2030_0001/a.py",
        "acme/widget-CVE-2030-0001/a.py",
        "group__sub__tool_CVE-2030-0001/a.py",
    ]
    longer_names = [
        "acme__widget-tools/a.py",
        "acme__widget-tools-1234/a.py",
        "acme__widget_tools_CVE-2030-0001_1.2.3/a.py",
        "acme__widget-2/a.py",
        "acme__widget-v2/a.py",
        "acme__widget-2fa-1234/a.py",
        "acme__widget-360-1234/a.py",
        "acme__widget-360_CVE-2030-0001/a.py",
        "acme__widget-defaced/a.py",
        "acme__widget2-1234/a.py",
        "acme__widget.js-1234/a.py",
        "not-acme__widget-1234/a.py",
        "not-acme_widget_CVE-2030-0001/a.py",
        "acme/widget-tools_CVE-2030-0001/a.py",
        "acme/widget-1234/a.py",
    ]
    for path in hits + longer_names:
        write(f"tree/{path}", "x")
    assert places(guard()) == [(path, None) for path in sorted(hits)]
    assert places(team.cli("guard", "tree", "--json").json) == places(guard())


@pytest.mark.parametrize("shift", range(0, 13, 3))
def test_a_name_that_lies_across_two_reads_is_found_whole(guard, monkeypatch, shift):
    monkeypatch.setattr("heldout.guarding.work_tree.FILE_READ_BLOCK_BYTES", 64)
    write("tree/big.txt", "\n" * (52 + shift) + "acme/widget\n" + "\n" * 52 + "acme/widget-core")
    assert places(guard()) == [("big.txt", 53 + shift)]


def test_linked_and_one_word_names_are_guarded(team, guard):
    team.approve(team.link("acme/widget", "former/name", "widgetry"))
    write("tree/a.txt", "former/name\nWidgetry.\nwidgetry-two")
    assert places(guard()) == [("a.txt", 1), ("a.txt", 2)]


@pytest.mark.parametrize("is_clone", [True, False])
def test_gits_ignore_rules_are_honoured(guard, is_clone):
    folder = "tree" if is_clone else "plain"
    for path in ("build/a.txt", "tracked.log", "other.log", ".hidden/a", "nested/a", "nested/b.log"):
        write(f"{folder}/{path}", "acme/widget")
    write(f"{folder}/.gitignore", "build/\n*.log\n")
    git(f"{folder}/nested", "init", "-q")
    if is_clone:
        git(folder, "add", "-f", "tracked.log")
    found = [path for path, _ in places(guard(folder=folder))]
    assert found == [".hidden/a", "nested/a", "nested/b.log", *["tracked.log"] * is_clone]


def test_a_nested_clone_and_a_sparse_checkout_do_not_pass_unread(guard):
    write("tree/hidden/a.txt", "x")
    git("tree", "add", ".")
    git("tree", "commit", "-m", "Root")
    git("tree", "sparse-checkout", "set", "other")
    git(".", "init", "-q", "tree/clone")
    git("tree/clone", "remote", "add", "origin", "git@github.com:acme/widget.git")
    result = guard()
    assert (places(result), list(result["unreadable"])) == ([("clone", 1)], ["hidden/a.txt"])


def test_a_ledger_and_an_export_inside_the_tree_are_no_references(team):
    team.ledger = team.ledger.rename("tree/.heldout")
    team.ok("census", "--export", "tree/census.json")
    assert team.ok("guard", "tree")["files"] == 2
    assert not any(word in Path("tree/census.json").read_text() for word in ("acme", "widget"))


def test_nothing_read_or_an_unreadable_file_is_never_a_pass(guard, tmp_path):
    (tmp_path / "empty").mkdir()
    assert guard(folder="empty")["reason"] == "nothing_read"
    write("tree/pipe", "x")
    git("tree", "add", "pipe")
    (tmp_path / "tree/pipe").unlink()
    assert guard()["passed"]
    os.mkfifo("tree/pipe")
    assert guard()["unreadable"] == {"pipe": "Not a regular file"}


def test_a_file_or_folder_without_permission_fails(team):
    write("tree/closed/a.txt", "x").parent.chmod(0)
    write("tree/closed.txt", "x").chmod(0)
    # Root reads anything, unless it gives up that right.
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    ran = finish(start("guard", "tree", "--json", *team.options(), before=drop))
    Path("tree/closed").chmod(0o700)
    assert (ran.code, ran.json["reason"]) == (1, "unreadable_file")
    assert ran.json["unreadable"].keys() == {"closed/", "closed.txt"}


def test_only_opening_stops_the_guard_objecting(team, guard):
    write("tree/a.txt", "acme/widget")
    team.reviewed("population", "withdraw", "pop", "--reason=a typo")
    assert not guard()["passed"]
    team.ok("population", "open", "pop")
    assert guard()["passed"]


@pytest.mark.parametrize("how", ["allow", "inventory"])
def test_an_exception_is_one_exact_file_at_one_exact_path(team, guard, how):
    file = write("tree/docs/list.txt", "acme/widget\nlater/one\n")
    command = {
        "allow": ("repository", "allow", file, "--tree=tree"),
        "inventory": ("population", "withdraw", "pop", "--inventory=tree"),
    }[how]
    proposed = team.ok(*command, "--reason=a list")
    assert [row["path"] for row in proposed["files"]] == ["docs/list.txt"]
    assert not guard()["passed"]
    team.approve(proposed)
    assert guard()["passed"] and guard(folder="tree/docs")["excepted"]
    moved = file.rename("tree/list.txt")
    assert places(guard()) == [("list.txt", 1)]
    moved.rename(file).write_text("acme/widget\nlater/one\n\n")
    assert not guard()["passed"]
    file.write_text("acme/widget\nlater/one\n")
    team.reviewed("freeze", "later", samples.case_table(repository="later/one"))
    assert places(guard()) == [("docs/list.txt", 2)]


def test_no_exception_covers_a_folder(team):
    team.refused("unusable_file", "repository", "allow", "tree", "--reason=all", code=2)
    team.refused("nothing_to_allow", "repository", "allow", "tree/clean.txt", "--reason=x")


def test_staged_content_is_what_is_read(guard):
    write("tree/a.txt", "\nacme/widget")
    git("tree", "add", ".")
    write("tree/a.txt", "mended, but not staged")
    write("tree/b.txt", "acme/widget, not staged")
    assert places(guard("--staged")) == [("a.txt", 2)]
    git("tree", "add", "a.txt")
    assert guard("--staged")["passed"]


def test_as_a_pre_commit_hook(team):
    team.ok("census", "--export", "tree/census.json")
    hook = f"#!/bin/sh\nexec {sys.executable} -m heldout guard --staged --census census.json\n"
    write("tree/.git/hooks/pre-commit", hook).chmod(0o755)
    git("tree", "add", ".")
    git("tree", "commit", "-m", "Clean")
    write("tree/clean.txt", "acme/widget")
    refusal = git("tree", "commit", "-am", "Not clean", check=False)
    assert refusal.returncode
    assert "clean.txt:1: acme/widget" in refusal.stderr


def test_the_manuals_pre_commit_settings_name_hooks_that_guard(team, monkeypatch):
    [settings] = map(yaml.safe_load, blocks("docs/guides/guard-a-repository.md", "yaml"))
    offered = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    team.ok("census", "--export", "tree/heldout-census.json")
    monkeypatch.chdir("tree")
    for used, hook in zip(settings["repos"][0]["hooks"], offered, strict=True):
        assert used["id"] == hook["id"]
        assert hook["stages"][0] in settings["default_install_hook_types"]
        files = ["notes.txt"] if hook.get("pass_filenames", True) else []
        for text, code in (("nothing", 0), ("acme/widget", 1)):
            git(".", "add", write("notes.txt", text))
            assert cli(*hook["entry"].split()[1:], *used["args"], *files).code == code


def test_as_a_pytest_plugin(team):
    team.ok("census", "--export", "tree/census.json")
    write("tree/pytest.ini", "[pytest]\nheldout_census = census.json\n")
    write("tree/test_a.py", "def test_a():\n    assert 1 + 1 == 2\n")
    command = [sys.executable, "-m", "pytest", "-q", "-k", "test_a"]
    assert "2 passed" in subprocess.run(command, cwd="tree", capture_output=True, text=True).stdout
    write("tree/fixture.txt", "acme/widget")
    failed = subprocess.run(command, cwd="tree", capture_output=True, text=True)
    assert failed.returncode == 1
    assert "fixture.txt:1: acme/widget" in failed.stdout


def test_sarif_for_code_scanning(guard):
    write("tree/src/a b.py", "\n\n# acme/widget")
    guard("--sarif", "guard.sarif", folder="tree/src")
    assert ok("findings", "guard.sarif")["findings"] == [
        {"path": "src/a b.py", "line": 3, "rule": "reserved-repository", "cwes": []}
        | {"rung": "suspicion", "ground": "not_deterministic"}
    ]
    assert "widget" not in Path("guard.sarif").read_text()


def test_discover_lists_what_has_no_disposition_as_a_table_for_influence(team):
    team.approve(team.influence("known/one,enumerated_only,a list"))
    mentions = [
        "https://github.com/Known/One https://github.com/new/one/issues/3, and github.com/new/one.",
        "git@gitlab.com:new/sub/two.git https://git.example.org/new/three.git",
        "  - uses: new/action/sub@v4",
        "https://pkg.go.dev/github.com/new/four https://api.github.com/repos/new/five",
        "https://github.com/sponsors/someone https://example.org/a/b src/main https://github.com/new",
        "acme/widget",
    ]
    write("tree/notes.md", "\n".join(mentions))
    table = team.cli("discover", "tree").out
    rows = {row["repository"]: row for row in csv.DictReader(table.splitlines())}
    assert set(rows) == {
        *("new/one", "gitlab.com/new/sub/two", "git.example.org/new/three"),
        *("new/action", "new/four", "new/five", "acme/widget"),
    }
    assert (rows["new/action"]["reason"], rows["acme/widget"]["state"]) == ("mentioned in notes.md:3", "reserved")
    assert team.reviewed("influence", write("found.csv", table))["losses"]
    assert team.ok("discover", "tree")["repositories"] == []


def test_links_are_suggested_from_clones_and_saved_replies(team):
    git("tree", "add", ".")
    git("tree", "commit", "-m", "Root")
    for name in ("acme/widget", "forker/widget"):
        git(".", "clone", "-q", "tree", f"clones/{name}")
    git("clones/acme/widget", "remote", "set-url", "origin", "git@github.com:acme/widget.git")
    git("clones/acme/widget", "remote", "add", "mirror", f"https://token@{GITLAB}2.git")
    git(".", "init", "-q", "clones/alone/repo")
    replies = {
        "old__name": {"id": 1, "full_name": "New/Name", "parent": {"full_name": "up/stream"}},
        "earlier": {"items": [{"id": 1, "full_name": "first/name"}, {"id": 2, "full_name": "x/y"}]},
        "missing": {"message": "Not Found"},
    }
    for name, reply in replies.items():
        write(f"replies/{name}.json", json.dumps(reply))
    table = team.cli("repository", "suggest", "clones", "replies").out
    team.reviewed("repository", "link", write("links.csv", table))
    assert [set(row["names"]) for row in team.census().values() if row["names"][1:]] == [
        {"acme/widget", "forker/widget", f"{GITLAB}2"},
        {"new/name", "old/name", "first/name", "up/stream"},
    ]
    assert team.ok("repository", "suggest", "clones", "replies") == {"links": []}


def test_a_large_tree_gives_the_same_on_several_cores_as_on_one(team):
    for n in range(2100):
        write(f"tree/d{n % 30}/{n}.txt", "acme/widget" if n % 700 == 1 else "clean")
    git("tree", "add", ".")
    spread = finish(start("guard", "tree", "--json", *team.options())).json
    assert len(spread["references"]) == 3
    assert spread == team.cli("guard", "tree", "--staged", "--json").json


@pytest.fixture
def in_lfs(team, needs):
    """Stages big.bin through Git LFS, and returns the file in the store that has its content."""
    needs("git-lfs")

    def stage(*settings):
        git("tree", "lfs", "install", "--local")
        git("tree", "lfs", "track", "*.bin")
        for setting in settings:
            git("tree", "config", *setting)
        write("tree/data/big.bin", "\0\nacme/widget\n")
        git("tree", "add", ".")
        pointer = git("tree", "show", ":data/big.bin").stdout
        return next(Path().rglob(pointer.split("sha256:")[1][:64]))

    return stage


@pytest.mark.parametrize("settings", [[], [("lfs.storage", "../../elsewhere")]])
def test_a_staged_lfs_file_is_read_from_the_store(in_lfs, guard, settings):
    in_lfs(*settings)
    write("tree/data/big.bin", "mended, but not staged")
    assert places(guard("--staged")) == [("data/big.bin", 2)]
    assert places(guard("--staged", folder="tree/data")) == [("big.bin", 2)]
    git("tree", "add", ".")
    assert guard("--staged")["passed"]


def test_lfs_content_must_match_its_pointer_or_the_guard_refuses(in_lfs, guard):
    kept = in_lfs()
    kept.unlink()
    kept.write_text("damaged")
    ran = Path("ran").absolute()
    for name in ("clean", "smudge", "process"):
        git("tree", "config", f"filter.lfs.{name}", f"touch {ran}")
    assert places(guard("--staged")) == [("data/big.bin", 2)]
    write("tree/data/big.bin", "something else")
    result = guard("--staged")
    assert (result["reason"], list(result["unreadable"])) == ("unreadable_file", ["data/big.bin"])
    assert not ran.exists()


def test_a_pointer_in_the_work_tree_does_not_pass_for_its_content(in_lfs, guard):
    kept = in_lfs()
    write("tree/data/big.bin", git("tree", "show", ":data/big.bin").stdout)
    assert places(guard()) == [("data/big.bin", 2)]
    kept.unlink()
    assert "git lfs pull" in guard()["unreadable"]["data/big.bin"]
    write("tree/.gitattributes", "big.bin -filter\n")
    assert guard()["passed"] and guard("--staged")["passed"]


def test_an_exception_for_an_lfs_file_holds_for_the_index_too(team, in_lfs, guard):
    in_lfs()
    team.reviewed("repository", "allow", "tree/data/big.bin", "--tree=tree", "--reason=a list")
    result = guard("--staged")
    assert result["passed"] and result["excepted"]


@pytest.fixture
def commit(team, monkeypatch):
    """Commits under the manual's commit-msg hook. `typed` is what an editor puts at the top."""
    team.ok("census", "--export", "tree/heldout-census.json")
    [hook] = (each for each in blocks("docs/guides/guard-a-repository.md", "bash") if "--message" in each)
    hook = hook.replace("exec heldout", f"exec {sys.executable} -m heldout")
    write("tree/.git/hooks/commit-msg", hook).chmod(0o755)
    editor = write("editor", '#!/bin/sh\nprintf "%s\\n%s\\n" "$TYPED" "$(cat "$1")" > "$1"\n')
    editor.chmod(0o755)
    monkeypatch.setenv("GIT_EDITOR", str(editor.absolute()))

    def run(*options, typed=""):
        monkeypatch.setenv("TYPED", typed)
        return git("tree", "commit", "--allow-empty", *options, check=False)

    return run


@pytest.mark.parametrize("mark", ["#", ";", "auto"])
def test_comments_and_the_diff_of_a_verbose_commit_are_not_the_message(commit, mark):
    git("tree", "config", "core.commentChar", mark)
    write("tree/acme/widget/a.txt", "acme/widget")
    git("tree", "add", ".")
    refusal = commit("-v", typed="Tune a rule\n\nIt missed acme__widget-1234.")
    assert refusal.returncode
    assert re.findall(r"EDITMSG:.*", refusal.stderr) == ["EDITMSG:3: acme/widget"]
    assert commit("-v", typed="Tune a rule").returncode == 0


def test_a_line_that_only_looks_like_a_comment_is_part_of_the_message(commit):
    assert "EDITMSG:1: acme/widget" in commit("-m", "#12 is like acme/widget").stderr
    assert commit("--allow-empty-message", "-m", "").returncode == 0


def test_the_messages_of_a_range_of_commits(guard):
    for text in ("Old: acme/widget", "Clean", "Tune\n\n# As in github.com/acme/widget", "Clean"):
        git("tree", "commit", "--allow-empty", "-m", text)
    write("tree/a.txt", "acme/widget")
    named = git("tree", "rev-parse", "HEAD~").stdout.strip()
    result = guard("--commits", "HEAD~3..HEAD", "--sarif", "guard.sarif")
    assert (places(result), result["messages"], result["files"]) == ([(named, 3)], 3, 0)
    assert named in Path("guard.sarif").read_text()
    assert guard("--commits", "HEAD~..HEAD")["passed"]
    assert guard("--commits", "HEAD..HEAD~")["reason"] == "nothing_read"
    git(".", "clone", "-q", "--depth=1", Path("tree").absolute().as_uri(), "shallow")
    assert guard("--commits", "HEAD", folder="shallow")["reason"] == "unreadable_file"


@pytest.mark.parametrize(
    ("reason", "arguments"),
    [
        ("bad_commit", ["tree", "--commits=nowhere..HEAD"]),
        ("bad_commit", ["tree", "--commits="]),
        ("bad_commit", ["tree", "--commits=--all"]),
        ("not_a_clone", ["keys", "--commits=HEAD"]),
        ("usage", ["--message"]),
        ("usage", ["tree", "--staged", "--commits=HEAD"]),
        ("unusable_file", ["--message", "missing.txt"]),
    ],
)
def test_messages_that_cannot_be_had_are_bad_input(team, reason, arguments):
    assert team.refused(reason, "guard", *arguments, code=2)["message"]
