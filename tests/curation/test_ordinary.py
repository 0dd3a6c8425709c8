"""Ordinary changes are drawn by key, and are unrelated to any known defect."""

import hmac

import pytest

from heldout.clones.clone import Clone
from heldout.curation.derivation import ordinary_changes
from heldout.curation.derivation.fixes import find_functions_changed_by_fix
from heldout.curation.derivation.ordinary_changes import sample_non_security_commits
from heldout.curation.sealed_records import SampledNonSecurityCommit, make_file_line_range
from support.repositories import Repository

KEY = b"sample key"
BAD, GOOD = "def run(x):\n    return eval(x)\n", "def run(x):\n    return int(x)\n"


@pytest.fixture
def repository():
    repository = Repository("sample")
    repository.commit({"a.py": BAD})
    return repository


def plain(count, start=0):
    return [{"plain.py": f"value = {n}\n"} for n in range(start, start + count)]


def drawn(folder, count=100, fixes=(), key=KEY, **options):
    with Clone(folder) as clone:
        found = [find_functions_changed_by_fix(clone, [commit]) for commit in fixes]
        return [change.commit for change in sample_non_security_commits(clone, key, count, found, **options)]


def test_the_key_orders_the_draw_and_a_greater_count_extends_it(repository):
    commits = repository.commits(plain(30))
    commits.sort(key=lambda commit: hmac.digest(KEY, commit.encode(), "sha256"))
    for count in (0, 5, 20, 100):
        assert drawn(repository.folder, count) == commits[:count]
    assert drawn(repository.folder, key=b"another") != commits


def test_a_pinned_tip_repeats_the_draw_after_the_branch_moves(repository):
    tip = repository.commits(plain(10))[-1]
    first = drawn(repository.folder)
    repository.commits(plain(10, 10))
    assert drawn(repository.folder, tip=tip) == first != drawn(repository.folder)


def test_a_work_tree_draws_from_the_default_branch_wherever_it_stands(repository, tmp_path):
    commits = repository.commits(plain(4))
    repository.git("clone", "-q", repository.url, tmp_path / "work")
    repository.git("-C", tmp_path / "work", "checkout", "-q", commits[0])
    assert set(drawn(tmp_path / "work")) == set(commits)


def test_only_changes_to_the_ecosystems_source_are_drawn(repository):
    others = [{"README.md": "a"}, {"tests/a.py": "a"}, {}, {"a.py": None, "b.py": BAD}]
    python, typed, *_ = repository.commits([{"c.py": "a"}, {"a.ts": "a"}, *others, {"c.py": None}])
    assert drawn(repository.folder, ecosystem="python") == [python]
    assert drawn(repository.folder, ecosystem="javascript") == [typed]
    assert set(drawn(repository.folder)) == {python, typed}


def test_touched_lines_are_on_the_head_side(repository):
    old, new = ("\n".join(letters) + "\n" for letters in ("abcdefgh", "bXYdeZfh"))
    parent, commit = repository.commits([{"b.py": old}, {"b.py": new, "test_b.py": new}])
    with Clone(repository.folder) as clone:
        changes = sample_non_security_commits(clone, KEY, 5, leave_out=[parent])
    spans = [(1, 1), (2, 3), (6, 6), (7, 7)]
    assert changes == [SampledNonSecurityCommit(commit, parent, tuple(make_file_line_range("b.py", *s) for s in spans))]


def test_a_fix_and_what_brought_it_or_its_defect_in_are_left_out(repository):
    (start,) = repository.commits(plain(1))
    defect = repository.commit({"b.py": BAD}, "feature", start=start)
    repository.commit({"b.py": BAD}, merge=defect)
    spaced = repository.commit({"b.py": BAD.replace("    ", "  ")})
    fixed = {"b.py": GOOD.replace("    ", "  ")}
    fix = repository.commit(fixed, "fix", start=spaced)
    repository.commit(fixed | {"c.py": "more = 1\n"}, merge=fix)
    feature = repository.commit({"d.py": "a = 1\n"}, "other", start=start)
    merge = repository.commit({"d.py": "a = 1\n"}, merge=feature)
    assert set(drawn(repository.folder, fixes=[fix])) == {start, merge}


def test_the_lines_around_an_inserted_check_are_blamed(repository):
    used = "def run(x):\n    a = 1\n    use(x)\n"
    checked = used.replace("    use", "    check(x)\n    use")
    _, other, fix = repository.commits([{"a.py": used}, *plain(1), {"a.py": checked}])
    assert drawn(repository.folder, fixes=[fix]) == [other]


def test_cherry_picks_and_reverts_of_a_fix_are_left_out(repository):
    backport = repository.commit({"a.py": GOOD}, "old", start=repository.tips["main"])
    top = "import os\n"
    other, _, _ = repository.commits([{"a.py": top + text} for text in (BAD, GOOD, BAD)])
    assert drawn(repository.folder, fixes=[backport]) == [other]
    assert drawn(repository.folder, leave_out=[backport[:9]]) == [other]


def test_what_is_left_out_may_be_short_missing_or_no_hash(repository):
    first, tagged, kept = repository.commits(plain(3))
    repository.git("tag", "-a", "-m", "Sample", "v1", tagged)
    names = [first[:7].upper(), repository.git("rev-parse", "v1"), "f" * 40, "0", "--all", "main"]
    assert drawn(repository.folder, leave_out=names) == [kept]


def test_a_shallow_clones_edge_is_not_drawn(repository):
    commits = repository.commits([*plain(5), {"a.py": GOOD}])
    shallow = repository.clone("shallow", "--depth=4")
    assert set(drawn(shallow, fixes=commits[-1:])) == set(commits[3:5])


def test_a_long_history_is_not_diffed_beyond_the_draw(repository, monkeypatch):
    repository.commits(plain(2000))
    diffed, real = [], ordinary_changes.list_changed_files
    monkeypatch.setattr(ordinary_changes, "list_changed_files", lambda *a: diffed.append(a) or real(*a))
    assert len(drawn(repository.folder, 20)) == len(diffed) == 20


PYTHON_2 = [
    *('print "a"', "print a, b", "exec code in names", 'raise Error, "a"', "a = 0755", "a = 10L"),
    *("a = `b`", 'a = ur"b"', "try:\n    a()\nexcept Error, error:\n    pass"),
]
PYTHON_3 = [
    *('print("a") % b', "print(a), b", "print >>file, a", "print -1", "exec(code)", "a = 00"),
    *("raise (One, Other)", "a = 0o755", "a = 'print \"b\"'", "type Pair[T] = tuple[T, T]"),
    "try:\n    a()\nexcept OneError, Another:\n    pass",
]


def test_a_change_to_a_python_2_file_is_not_drawn(repository):
    old = repository.commits([{f"old{n}.py": f"{code}\n"} for n, code in enumerate(PYTHON_2)])
    new = repository.commits([{f"new{n}.py": f"{code}\n"} for n, code in enumerate(PYTHON_3)])
    ported = repository.commit({"old0.py": 'print("a")\n'})
    assert set(drawn(repository.folder, skips_python_2=True)) == {*new, ported}
    assert set(drawn(repository.folder)) == {*old, *new, ported}
