"""Ordinary changes: a keyed draw of commits that have nothing to do with a known defect."""

import hmac
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from heldout.clones.clone import HASH, Clone
from heldout.clones.commit_history import Mainline
from heldout.clones.diffs import ChangedFile, Hunk, changed_files, hunks
from heldout.curation.derivation.fixes import Fix
from heldout.curation.derivation.source_files import ChangedSource, changed_source, ecosystem_of
from heldout.curation.derivation.syntax import is_python_2

_Edits = list[tuple[ChangedSource, list[Hunk]]]
_Patch = frozenset[tuple[bytes, bytes]]


class Touched(NamedTuple):
    path: str
    line: int
    end_line: int


class Change(NamedTuple):
    commit: str
    parent: str
    touched: tuple[Touched, ...]


def draw(
    clone: Clone,
    key: bytes,
    count: int,
    fixes: Sequence[Fix] = (),
    leave_out: Collection[str] = (),
    ecosystem: str | None = None,
    tip: str | None = None,
    skips_python_2: bool = False,
) -> list[Change]:
    """The first `count` in the order of HMAC-SHA256(key, the commit's id in hex), or all there are.

    `leave_out` may hold short hashes, hashes that the clone lacks, and text that is no hash.
    `skips_python_2` leaves out each change that touches a file which is then in Python 2.
    """
    line = Mainline(clone, clone.tip() if tip is None else clone.resolve(tip))
    known = _named(clone, leave_out) | {c for fix in fixes for c in _commits_of(clone, fix)}
    related = known | {commit for fix in fixes for commit in _blamed(clone, fix)}
    barred = {line.brought_by[commit] for commit in related if commit in line.brought_by}
    order = sorted(
        line.parent.keys() - barred, key=lambda commit: hmac.digest(key, commit.encode(), "sha256")
    )
    copies = _patches(clone, known, fixes, ecosystem)

    def changes() -> Iterator[Change]:
        for commit in order:
            parent = line.parent[commit]
            edits = _edits(clone, changed_files(clone, parent, commit), ecosystem)
            if skips_python_2 and any(is_python_2(file.new) for file, lines in edits if lines):
                continue
            if (touched := _touched(edits)) and _patch(edits) not in copies:
                yield Change(commit, parent, touched)

    return list(islice(changes(), max(count, 0)))


def _named(clone: Clone, names: Collection[str]) -> set[str]:
    """Every commit that a name could mean: to leave out one too many costs little."""
    asked = [f"--disambiguate={name.lower()}" for name in sorted(names) if HASH.fullmatch(name)]
    found = []
    for at in range(0, len(asked), 300):
        found += clone.scratch.run("rev-parse", *asked[at : at + 300]).decode().split()
    return set(filter(None, map(clone.commit_of, found)))


def _commits_of(clone: Clone, fix: Fix) -> list[str]:
    """Its own, and those between a `before` that was given and the first of them."""
    span = f"{clone.resolve(fix.before)}..{clone.resolve(fix.commits[0])}"
    return [*fix.commits, *clone.scratch.run("rev-list", span, "--").decode().split()]


def _blamed(clone: Clone, fix: Fix) -> Iterator[str]:
    """The commits that wrote what the fix changed in its sites, or the lines around a gap."""
    paths = {site.path for site in fix.vulnerable}
    files = [
        f for f in changed_files(clone, fix.before, fix.after) if f.old and f.old.path in paths
    ]
    for file, changes in _edits(clone, files, None):
        changed = {at + 1 for h in changes for at in h.old or (h.old.start - 1, h.old.start)}
        sites = [site for site in fix.vulnerable if site.path == file.old.path]
        spans = [f"-L{a},{b}" for a, b in _runs(changed, [(s.line, s.end_line) for s in sites])]
        # Without -w, blame stops at whoever last indented a line. With it, it misses them.
        for spacing in ((), ("-w",)) if spans else ():
            blame = ("blame", "--first-parent", "--incremental", *spacing, *spans)
            out = clone.scratch.run(*blame, fix.before, "--", file.old.path)
            yield from map(bytes.decode, re.findall(rb"(?m)^([0-9a-f]{40,64}) \d+ \d+ \d+$", out))


def _runs(lines: set[int], sites: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    inside = {line for first, last in sites for line in range(first, last + 1) if line in lines}
    firsts = sorted(line for line in inside if line - 1 not in inside)
    return zip(firsts, sorted(line for line in inside if line + 1 not in inside), strict=True)


def _patches(
    clone: Clone, known: set[str], fixes: Sequence[Fix], ecosystem: str | None
) -> set[_Patch]:
    """What a cherry-pick, a squash or a revert of a known commit would look like."""
    steps = {(fix.before, fix.after) for fix in fixes}
    steps |= {(parent, c) for c in known for parent in clone.parents(c)[:1] if clone.has(parent)}
    patches = {_patch(_edits(clone, changed_files(clone, *step), ecosystem)) for step in steps}
    reverts = {frozenset((new, old) for old, new in patch) for patch in patches}
    return (patches | reverts) - {frozenset()}


def _edits(clone: Clone, files: list[ChangedFile], ecosystem: str | None) -> _Edits:
    sources = (changed_source(clone, file) for file in files)
    return [
        (source, hunks(clone, source.old.lines, source.new.lines))
        for source in sources
        if not isinstance(source, str) and ecosystem in (None, ecosystem_of(source.new.language))
    ]


def _patch(edits: _Edits) -> _Patch:
    """Like git-patch-id(1), but blind to paths, context and all that is not source."""
    sides = (
        (
            b"".join(word for h in changes for at in h.old for word in file.old.lines[at].split()),
            b"".join(word for h in changes for at in h.new for word in file.new.lines[at].split()),
        )
        for file, changes in edits
    )
    return frozenset((old, new) for old, new in sides if old != new)


def _touched(edits: _Edits) -> tuple[Touched, ...]:
    """A pure deletion touches the line before its gap, or the first line if there is none."""
    found = {
        Touched(file.new.path, h.new.start + 1 if h.new else h.new.start or 1, h.new.stop or 1)
        for file, changes in edits
        if file.new.lines
        for h in changes
    }
    return tuple(sorted(found))
