"""Drawing ordinary changes: a keyed sample of commits that are unrelated to any known defect."""

import hmac
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from heldout.clones.clone import GIT_HASH_PATTERN, Clone
from heldout.clones.commit_history import FirstParentHistory
from heldout.clones.diffs import ChangedFile, DiffHunk, compute_diff_hunks, list_changed_files
from heldout.curation.derivation.fixes import SecurityFixChanges
from heldout.curation.derivation.source_files import (
    SourceFileBeforeAndAfter,
    get_ecosystem_of_language,
    read_source_before_and_after,
)
from heldout.curation.derivation.syntax import has_python_2_only_syntax
from heldout.curation.sealed_records import CandidateSecurityFix, SampledNonSecurityCommit, make_file_line_range
from heldout.kinds.detection.case_labels import FileLineRange

_SourceFilesWithDiffHunks = list[tuple[SourceFileBeforeAndAfter, list[DiffHunk]]]
_PatchFingerprint = frozenset[tuple[bytes, bytes]]


def sample_non_security_commits(
    clone: Clone,
    key: bytes,
    count: int,
    fixes: Sequence[SecurityFixChanges | CandidateSecurityFix] = (),
    leave_out: Collection[str] = (),
    ecosystem: str | None = None,
    tip: str | None = None,
    skips_python_2: bool = False,
) -> list[SampledNonSecurityCommit]:
    """Return up to `count` ordinary commits, in the order of HMAC-SHA256(key, commit id in hex).

    `leave_out` may hold short hashes, hashes that the clone lacks, and text that is not a hash.
    `skips_python_2` leaves out each change that touches a file which is then in Python 2.
    """
    mainline = FirstParentHistory(
        clone, clone.find_default_branch_tip() if tip is None else clone.resolve_git_commit_id(tip)
    )
    known = _expand_short_commit_hashes(clone, leave_out) | {
        c for fix in fixes for c in _list_security_fix_commit_hashes(clone, fix)
    }
    related = known | {commit for fix in fixes for commit in _git_blame_vulnerable_lines(clone, fix)}
    excluded = {mainline.brought_by[commit] for commit in related if commit in mainline.brought_by}
    order = sorted(mainline.parent.keys() - excluded, key=lambda commit: hmac.digest(key, commit.encode(), "sha256"))
    copies = _fingerprint_known_fix_patches(clone, known, fixes, ecosystem)

    def generate_changes() -> Iterator[SampledNonSecurityCommit]:
        for commit in order:
            parent = mainline.parent[commit]
            edits = _diff_changed_source_files(clone, list_changed_files(clone, parent, commit), ecosystem)
            if skips_python_2 and any(has_python_2_only_syntax(file.new) for file, lines in edits if lines):
                continue
            if (touched := _list_edited_line_ranges(edits)) and _fingerprint_patch(edits) not in copies:
                yield SampledNonSecurityCommit(commit, parent, touched)

    return list(islice(generate_changes(), max(count, 0)))


def _expand_short_commit_hashes(clone: Clone, names: Collection[str]) -> set[str]:
    """Return every commit that the given hashes could mean. Excluding too many costs little."""
    options = [f"--disambiguate={name.lower()}" for name in sorted(names) if GIT_HASH_PATTERN.fullmatch(name)]
    found = []
    for start in range(0, len(options), 300):
        found += clone.scratch.run_git("rev-parse", *options[start : start + 300]).decode().split()
    return set(filter(None, map(clone.peel_tag_to_commit, found)))


def _list_security_fix_commit_hashes(clone: Clone, fix: SecurityFixChanges | CandidateSecurityFix) -> list[str]:
    """Return a fix's commits, and any between the stated vulnerable commit and the fix."""
    span = f"{clone.resolve_git_commit_id(fix.before)}..{clone.resolve_git_commit_id(fix.commits[0])}"
    return [*fix.commits, *clone.scratch.run_git("rev-list", span, "--").decode().split()]


def _git_blame_vulnerable_lines(clone: Clone, fix: SecurityFixChanges | CandidateSecurityFix) -> Iterator[str]:
    """Yield the commits that wrote the lines that a fix changed, or those around an insertion."""
    paths = {site.path for site in fix.vulnerable}
    files = [f for f in list_changed_files(clone, fix.before, fix.after) if f.old and f.old.path in paths]
    for file, changes in _diff_changed_source_files(clone, files, None):
        changed = {i + 1 for h in changes for i in h.old or (h.old.start - 1, h.old.start)}
        sites = [site for site in fix.vulnerable if site.path == file.old.path]
        spans = [
            f"-L{a},{b}" for a, b in _group_changed_lines_into_ranges(changed, [(s.line, s.end_line) for s in sites])
        ]
        # Without -w, blame stops at whoever last indented a line. With it, it misses them.
        for spacing in ((), ("-w",)) if spans else ():
            blame = ("blame", "--first-parent", "--incremental", *spacing, *spans)
            out = clone.scratch.run_git(*blame, fix.before, "--", file.old.path)
            yield from map(bytes.decode, re.findall(rb"(?m)^([0-9a-f]{40,64}) \d+ \d+ \d+$", out))


def _group_changed_lines_into_ranges(lines: set[int], sites: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    inside = {line for first, last in sites for line in range(first, last + 1) if line in lines}
    firsts = sorted(line for line in inside if line - 1 not in inside)
    return zip(firsts, sorted(line for line in inside if line + 1 not in inside), strict=True)


def _fingerprint_known_fix_patches(
    clone: Clone, known: set[str], fixes: Sequence[SecurityFixChanges | CandidateSecurityFix], ecosystem: str | None
) -> set[_PatchFingerprint]:
    """Return the fingerprints that a cherry-pick, squash or revert of a known commit would have."""
    steps = {(fix.before, fix.after) for fix in fixes}
    steps |= {(parent, c) for c in known for parent in clone.read_commit_parents(c)[:1] if clone.has_git_object(parent)}
    patches = {
        _fingerprint_patch(_diff_changed_source_files(clone, list_changed_files(clone, *step), ecosystem))
        for step in steps
    }
    reverts = {frozenset((new, old) for old, new in patch) for patch in patches}
    return (patches | reverts) - {frozenset()}


def _diff_changed_source_files(
    clone: Clone, files: list[ChangedFile], ecosystem: str | None
) -> _SourceFilesWithDiffHunks:
    sources = (read_source_before_and_after(clone, file) for file in files)
    return [
        (source, compute_diff_hunks(clone, source.old.lines, source.new.lines))
        for source in sources
        if not isinstance(source, str) and ecosystem in (None, get_ecosystem_of_language(source.new.language))
    ]


def _fingerprint_patch(edits: _SourceFilesWithDiffHunks) -> _PatchFingerprint:
    """Fingerprint a change as git-patch-id(1) does, ignoring paths, context and non-source."""
    sides = (
        (
            b"".join(word for h in changes for i in h.old for word in file.old.lines[i].split()),
            b"".join(word for h in changes for i in h.new for word in file.new.lines[i].split()),
        )
        for file, changes in edits
    )
    return frozenset((old, new) for old, new in sides if old != new)


def _list_edited_line_ranges(edits: _SourceFilesWithDiffHunks) -> tuple[FileLineRange, ...]:
    # A pure deletion touches the line before its gap, or the first line if there is none.
    spans = {
        (file.new.path, h.new.start + 1 if h.new else h.new.start or 1, h.new.stop or 1)
        for file, changes in edits
        if file.new.lines
        for h in changes
    }
    return tuple(make_file_line_range(*span) for span in sorted(spans))
