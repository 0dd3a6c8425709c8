"""Ordering commits by a clone's history: the steps of a fix, and a branch's first-parent line."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from heldout.clones.clone import Clone
from heldout.errors import BadInput

MAX_COMMITS_PER_FIX = 30


class GitCommitRange(NamedTuple):
    before: str
    after: str


def order_fix_commits(
    clone: Clone, revisions: Sequence[str], before: str | None
) -> tuple[list[str], list[GitCommitRange]]:
    """Return a fix's commits, oldest first, and the changes that they make up."""
    commits = sorted({clone.resolve_git_commit_id(revision) for revision in revisions})
    if not commits:
        raise BadInput("no_commit", "The fix names no commit.", "Give at least one.")
    if len(commits) > MAX_COMMITS_PER_FIX:
        message = f"The fix names {len(commits):,} commits, but the limit is {MAX_COMMITS_PER_FIX}."
        raise BadInput("too_many_commits", message, "Give the merge that brought them in.")
    precedes = cache(lambda older, newer: older == newer or clone.is_ancestor_commit(older, newer))
    ordered = sorted(commits, key=lambda commit: sum(precedes(other, commit) for other in commits))
    # A merge stands for the commits that it brought in.
    merges = {c: parents[0] for c in ordered if len(parents := clone.read_commit_parents(c)) > 1}
    outer = [
        commit
        for commit in ordered
        if not any(
            commit != merge and precedes(commit, merge) and not precedes(commit, first)
            for merge, first in merges.items()
        )
    ]
    for older, newer in pairwise(outer):
        if not precedes(older, newer):
            raise _make_commit_not_ancestor_error(clone, "separate_histories", older, newer)
    start = _require_first_parent_commit(clone, outer[0]) if before is None else clone.resolve_git_commit_id(before)
    if before is not None and (start == outer[0] or not precedes(start, outer[0])):
        raise _make_commit_not_ancestor_error(clone, "not_before_fix", start, outer[0])
    later = [GitCommitRange(_require_first_parent_commit(clone, commit), commit) for commit in outer[1:]]
    return ordered, [GitCommitRange(start, outer[0]), *later]


class FirstParentHistory:
    """The chain of first parents from a commit back to the start of its history."""

    def __init__(self, clone: Clone, tip: str) -> None:
        rows = clone.scratch.run_git("rev-list", "--parents", tip, "--").decode().splitlines()
        graph = {commit: parents for commit, *parents in map(str.split, rows)}
        self.parent: dict[str, str] = {}
        """The first parent of each commit in the chain, except a root or a shallow edge."""
        while graph[tip]:
            self.parent[tip] = graph[tip][0]
            tip = graph[tip][0]
        self.brought_by = {tip: tip}
        """For every ancestor, the oldest commit on the first-parent chain that contains it."""
        for commit in reversed(self.parent):
            waiting = [commit]
            while waiting:
                if (ancestor := waiting.pop()) not in self.brought_by:
                    self.brought_by[ancestor] = commit
                    waiting += graph[ancestor]


def _require_first_parent_commit(clone: Clone, commit: str) -> str:
    parents = clone.read_commit_parents(commit)
    if not parents:
        message = f"{commit[:12]} is a first commit, so nothing before it was vulnerable."
        raise BadInput("root_commit", message, "Check the fix's hash.")
    if not clone.has_git_object(parents[0]):
        raise _make_shallow_clone_error(clone, f"the parent of {commit[:12]}")
    return parents[0]


def _make_commit_not_ancestor_error(clone: Clone, reason: str, older: str, newer: str) -> BadInput:
    if clone.is_shallow and not clone.scratch.run_yes_no_git_command("merge-base", older, newer):
        return _make_shallow_clone_error(clone, f"the history between {older[:12]} and {newer[:12]}")
    advice = {
        "separate_histories": "If one is a backport, give only the commits of one branch.",
        "not_before_fix": "Give a vulnerable commit that the fix follows, or none.",
    }
    return BadInput(reason, f"{older[:12]} is not an ancestor of {newer[:12]}.", advice[reason])


def _make_shallow_clone_error(clone: Clone, what: str) -> BadInput:
    advice = "Run `git fetch --unshallow` there."
    return BadInput("shallow_clone", f"{clone.folder} lacks {what}.", advice)
