"""A clone is read as data: nothing in it runs, and no setting changes an answer."""

import hashlib
from itertools import count
from pathlib import Path

import pytest

from heldout.clones.clone import Clone
from heldout.clones.clone_folder import create_or_update_bare_clone, find_git_clone_path
from heldout.curation.derivation.fixes import find_functions_changed_by_fix
from heldout.curation.derivation.ordinary_changes import sample_non_security_commits
from heldout.curation.derivation.patches import format_fix_as_unified_diff
from heldout.curation.derivation.source_files import count_source_files_by_ecosystem
from heldout.errors import BadInput
from support.repositories import AUTHOR, Link, Repository, git

BAD, GOOD = "def run(x):\n    return eval(x)\n", "def run(x):\n    return int(x)\n"
PROGRAMS = (
    *("core.fsmonitor", "core.pager", "core.askPass", "core.alternateRefsCommand", "gpg.program"),
    *("diff.external", "diff.own.textconv", "diff.own.command", "credential.helper"),
    *("filter.own.smudge", "filter.own.clean", "uploadpack.packObjectsHook", "pager.blame"),
)
SETTINGS = {
    "log.showSignature": "true",
    "diff.renames": "false",
    "diff.interHunkContext": "50",
    "diff.orderFile": "absent",
    "blame.ignoreRevsFile": "absent",
    "color.ui": "always",
    "core.bigFileThreshold": "1",
    "protocol.file.allow": "always",
}


@pytest.fixture
def repository():
    return Repository("sample")


def reason(function, *arguments, **options):
    with pytest.raises(BadInput) as caught:
        function(*arguments, **options)
    return caught.value.reason


def everything(folder, commit):
    with Clone(folder) as clone:
        fix = find_functions_changed_by_fix(clone, [commit[:10]])
        changes = sample_non_security_commits(clone, b"sample key", 20, [fix])
        return (
            fix,
            changes,
            format_fix_as_unified_diff(clone, fix),
            count_source_files_by_ecosystem(clone, commit),
            clone.list_commit_tree_entries(commit),
        )


def marking(file):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\ntouch '{Path('marker').absolute()}'\n")
    file.chmod(0o755)
    return str(file.absolute())


def test_nothing_of_a_repository_or_of_the_users_settings_has_any_effect(repository, monkeypatch):
    attributes = "* filter=own diff=own\nb.py -diff\n"
    root, _, plain, commit = repository.commits(
        [{".gitattributes": attributes}, {"a.py": BAD}, {"b.py": "a = 1\n"}, {"a.py": GOOD}]
    )
    expected = everything(repository.folder, commit)
    assert [change.commit for change in expected[1]] == [plain]

    own, user = repository.folder / ".git", Path("user").absolute()
    repository.git("checkout", "-q", "main", "--", ".")
    repository.git("replace", plain, root)
    program = marking(Path("program"))
    for hook in ("reference-transaction", "post-checkout", "post-index-change", "pre-auto-gc"):
        marking(own / "hooks" / hook)
    for folder in (own / "info", user / "git"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "attributes").write_text(attributes)
    (own / "info" / "grafts").write_text(f"{commit} {root}\n")
    for name, value in (SETTINGS | dict.fromkeys(PROGRAMS, program)).items():
        for file in (own / "config", user / "git" / "config"):
            git(".", "config", f"--file={file}", name, value)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(user))
    monkeypatch.setenv("GIT_EXTERNAL_DIFF", program)
    monkeypatch.setenv("GIT_DIFF_OPTS", "--unified=9")

    assert everything(repository.folder, commit) == expected
    # Git itself cannot serve a history that a graft hides a part of.
    (own / "info" / "grafts").unlink()
    for _ in range(2):
        create_or_update_bare_clone(repository.url, Path("cached"))
    assert everything(Path("cached"), commit) == expected
    assert not Path("marker").exists()
    repository.git("diff", "-O/dev/null", root, commit)
    assert Path("marker").exists()


def test_a_clone_still_answers_after_git_has_stopped(repository):
    nested = [{"src/a.py": BAD}, {"src/a.py": GOOD}, {"b.py": BAD}, {"b.py": GOOD}]
    _, inside, _, outside = repository.commits(nested)
    lost = repository.git("rev-parse", f"{inside}~:src")
    (repository.folder / ".git" / "objects" / lost[:2] / lost[2:]).unlink()
    with Clone(repository.folder) as clone:
        assert reason(find_functions_changed_by_fix, clone, [inside]) == "missing_object"
        assert find_functions_changed_by_fix(clone, [outside]).vulnerable == (("b.py", "run", 1, 2),)


def test_a_partial_clone_does_not_run_its_remotes_program(repository):
    _, commit = repository.commits([{"a.py": BAD}, {"a.py": GOOD}])
    part = repository.clone("part", "--filter=tree:0")
    git(part, "config", "remote.origin.uploadpack", marking(Path("program")))
    git(part, "config", "protocol.file.allow", "always")
    assert reason(everything, part, commit) == "missing_object"
    assert reason(create_or_update_bare_clone, part.as_uri(), Path("cached")) == "fetch_failed"
    assert not Path("marker").exists()


@pytest.mark.parametrize("path", ["a b.py", '"a".py', "é/ü.py", "-a.py", ":(top)*.py", "a'.py"])
def test_odd_paths_work(path):
    repository = Repository('a "b": é')
    _, _, commit = repository.commits([{"README": ""}, {path: BAD}, {path: GOOD}])
    fix, changes, patch, _, _ = everything(repository.folder, commit)
    assert (fix.vulnerable, changes) == (((path, "run", 1, 2),), [])
    assert f"+++ b/{path}\n" in patch


@pytest.mark.parametrize("option", ["--bare", "--object-format=sha256"])
def test_other_kinds_of_repository(option):
    repository = Repository("sample", option)
    _, plain, commit = repository.commits([{"a.py": BAD}, {"b.py": "a = 1"}, {"a.py": GOOD}])
    fix, changes, *_ = everything(repository.folder, commit)
    assert (fix.before, [change.commit for change in changes]) == (plain, [plain])


def test_linked_work_trees_and_borrowed_objects(repository, tmp_path):
    _, commit = repository.commits([{"a.py": BAD}, {"a.py": GOOD}])
    repository.git("worktree", "add", "-q", "--detach", tmp_path / "linked")
    repository.git("clone", "-q", "--shared", ".", tmp_path / "shared")
    for name in ("linked", "shared"):
        assert everything(Path(name), commit) == everything(repository.folder, commit)


def test_a_folder_inside_a_repository_is_not_a_clone(repository):
    (repository.folder / "owner" / "name").mkdir(parents=True)
    assert reason(Clone, repository.folder / "owner" / "name") == "not_a_clone"
    assert reason(Clone, Path("absent")) == "not_a_clone"
    assert find_git_clone_path(repository.folder, "owner/name") is None


def test_a_revision_is_a_hash_and_nothing_else(repository):
    root, commit = repository.commits([{"a.py": BAD}, {"a.py": GOOD}])
    repository.git("branch", commit[:8], root)
    repository.git("tag", "-a", "-m", "Sample", "v1.0", root)
    with Clone(repository.folder) as clone:
        assert (
            clone.resolve_git_commit_id(commit[:8].upper())
            == clone.resolve_git_commit_id(commit[:8], refs=True)
            == commit
        )
        assert [clone.resolve_git_commit_id(name, refs=True) for name in ("HEAD", "v1.0")] == [commit, root]
        assert reason(clone.resolve_git_commit_id, "HEAD") == "bad_commit"
        for text in ("", "--all", "HEAD~1", "main..main", ":/Sample", f"{commit}\n", "@{0}"):
            assert reason(clone.resolve_git_commit_id, text, refs=True) == "bad_commit"
        assert reason(clone.resolve_git_commit_id, "f" * 40) == "missing_commit"
        assert reason(clone.resolve_git_commit_id, "absent", refs=True) == "missing_commit"
        assert reason(clone.resolve_git_commit_id, clone.read_commit_tree_id(commit)) == "not_a_commit"


def test_an_ambiguous_hash_is_refused(repository):
    tree, seen = repository.git("mktree"), {}
    for number in count():
        text = f"tree {tree}\nauthor {AUTHOR} 1 +0000\ncommitter {AUTHOR} 1 +0000\n\n{number}\n"
        short = hashlib.sha1(f"commit {len(text)}\0{text}".encode()).hexdigest()[:4]
        if seen.setdefault(short, text) != text:
            break
    for commit in (text, seen[short]):
        repository.git("hash-object", "-w", "-t", "commit", "--stdin", given=commit.encode())
    with Clone(repository.folder) as clone:
        assert reason(clone.resolve_git_commit_id, short) == "ambiguous_commit"


def test_a_commits_files(repository):
    commit = repository.commit({"LICENSE": "a", "src/\udce9\n": b"\xff", "link": Link("LICENSE")})
    unsafe = repository.commit({".GIT/config": ""})
    with Clone(repository.folder) as clone:
        assert [(e.path, e.mode, clone.read_git_object(e.id)) for e in clone.list_commit_tree_entries(commit)] == [
            ("LICENSE", "100644", b"a"),
            ("link", "120000", b"LICENSE"),
            ("src/\udce9\n", "100644", b"\xff"),
        ]
        assert clone.list_commit_top_level_files(commit) == ["LICENSE"]
        assert clone.read_file_at_commit(commit, "src/\udce9\n") == b"\xff"
        assert {clone.read_file_at_commit(commit, p) for p in ("src", "link", "none/a", "LICENSE/a")} == {None}
        assert reason(clone.list_commit_tree_entries, unsafe) == "unsafe_path"


def test_a_clone_is_found_in_any_letter_case(tmp_path):
    bare, work = Repository("Owner/Name.git", "--bare"), Repository("git.example.org/owner/name")
    assert find_git_clone_path(tmp_path, "owner/name") == bare.folder
    assert find_git_clone_path(tmp_path, "git.example.org/owner/name") == work.folder
    assert find_git_clone_path(tmp_path, "owner/other") is find_git_clone_path(tmp_path, "owner/../owner") is None


def test_a_cache_is_cloned_and_then_fetched(repository):
    target = Path("cache/owner/name")
    for text in (BAD, GOOD):
        commit = repository.commit({"a.py": text})
        create_or_update_bare_clone(repository.url, target)
        with Clone(target) as clone:
            assert clone.find_default_branch_tip() == commit
    assert list(target.parent.iterdir()) == [target]
    assert reason(create_or_update_bare_clone, repository.url + "-other", target) == "not_a_cache"
    git(target, "config", "core.alternateRefsCommand", "sample")
    assert reason(create_or_update_bare_clone, repository.url, target) == "not_a_cache"


def test_a_failed_clone_leaves_nothing(tmp_path):
    assert reason(create_or_update_bare_clone, (tmp_path / "absent").as_uri(), Path("cache/a")) == "fetch_failed"
    assert not list(Path("cache").iterdir())


@pytest.mark.parametrize("url", ["ext::sample", "--bare", "sample", "sample://a/b", ""])
def test_other_addresses_are_refused(url):
    assert reason(create_or_update_bare_clone, url, Path("cache/a")) == "bad_url"
