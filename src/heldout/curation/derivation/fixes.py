"""Finding a fix's sites: the functions that its commits changed, before and after."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from heldout.clones.clone import Clone
from heldout.clones.commit_history import CommitRange, order_fix_commits
from heldout.clones.diffs import ChangedFile, list_changed_files
from heldout.curation.derivation.sites import CodeSite, FileComparison, SitePair
from heldout.curation.derivation.source_files import SkipReason, classify_path, read_changed_source
from heldout.errors import BadInput, format_list

MAX_FIX_SOURCE_FILES = 300
"""The most source files that a fix may change. More is a release or rewrite, too big to review."""


class Fix(NamedTuple):
    before: str
    after: str
    commits: tuple[str, ...]
    vulnerable: tuple[CodeSite, ...]
    fixed: tuple[CodeSite, ...]
    """The changed functions after the fix. Empty if it only deletes whole functions or files."""
    left_out: tuple[tuple[str, SkipReason], ...] = ()
    unparsed: tuple[str, ...] = ()
    """Files with syntax errors, where a site may be narrower or wider than its function."""


def derive_fix(clone: Clone, commits: Sequence[str], before: str | None = None) -> Fix:
    """Find the functions that a fix's commits changed. With `before`, start from that commit."""
    ordered, steps = order_fix_commits(clone, commits, before)
    whole = CommitRange(steps[0].before, steps[-1].after)
    if all(one.after == following.before for one, following in pairwise(steps)):
        steps = [whole]
    parts = [_compare_files(clone, list_changed_files(clone, *step)) for step in steps]
    left_out = sorted({file for _, files in parts for file in files})
    compared = [file for files, _ in parts for file in files]
    if steps == [whole]:
        pairs = _add_gap_sites(
            [pair for file in compared for pair in file.list_changes()], compared
        )
    else:
        pairs = _isolate_fix_changes(
            clone, whole, {s: part[0] for s, part in zip(steps, parts, strict=True)}
        )
    vulnerable, fixed = (
        _sort_sites(pair.old for pair in pairs),
        _sort_sites(pair.new for pair in pairs),
    )
    if not vulnerable:
        raise _no_vulnerable_site_error(whole.after, bool(compared), bool(fixed), left_out)
    unparsed = sorted({o.path for file in compared for o in (file.old, file.new) if o.has_errors})
    return Fix(*whole, tuple(ordered), vulnerable, fixed, tuple(left_out), tuple(unparsed))


def _compare_files(
    clone: Clone, files: Iterable[ChangedFile]
) -> tuple[list[FileComparison], list[tuple[str, SkipReason]]]:
    sources, left_out = [], []
    for file in files:
        source = read_changed_source(clone, file)
        if isinstance(source, str):
            is_odd = classify_path(file.path) == "odd_path"
            left_out.append((ascii(file.path)[1:-1] if is_odd else file.path, source))
        else:
            sources.append(source)
        if len(sources) > MAX_FIX_SOURCE_FILES:
            message = f"The fix changes more than {MAX_FIX_SOURCE_FILES} source files."
            raise BadInput("fix_too_large", message, "Give the commit that holds the fix alone.")
    return [FileComparison(clone, source) for source in sources], left_out


def _add_gap_sites(pairs: list[SitePair], files: list[FileComparison]) -> list[SitePair]:
    """If one side of a fix has no site, add the places where whole units were added or removed."""
    # Otherwise the gap for a new import, say, would count as a place to look for the defect.
    if any(pair.old for pair in pairs) and any(pair.new for pair in pairs):
        return pairs
    alone = set(pairs)
    gaps = (gap for file in files for gap in file.list_gaps())
    return pairs + [
        g for g in gaps if SitePair(g.old, None) in alone or SitePair(None, g.new) in alone
    ]


def _isolate_fix_changes(
    clone: Clone, whole: CommitRange, steps: dict[CommitRange, list[FileComparison]]
) -> list[SitePair]:
    """Return the changes between a fix's first and last commits that its own commits made."""
    old: set[CodeSite] = set()
    new: set[CodeSite] = set()
    for step, files in steps.items():
        pairs = [pair for file in files for pair in file.list_changes()]
        old |= _trace_sites(
            clone, CommitRange(step.before, whole.before), {p.old for p in pairs if p.old}
        )
        new |= _trace_sites(
            clone, CommitRange(step.after, whole.after), {p.new for p in pairs if p.new}
        )
    old_paths, new_paths = {site.path for site in old}, {site.path for site in new}
    touched = [
        file
        for file in list_changed_files(clone, *whole)
        if (file.old and file.old.path in old_paths) or (file.new and file.new.path in new_paths)
    ]
    files, _ = _compare_files(clone, touched)
    by_fix = [p for file in files for p in file.list_changes() if p.old in old or p.new in new]
    return _add_gap_sites(by_fix, files)


def _trace_sites(clone: Clone, step: CommitRange, sites: set[CodeSite]) -> set[CodeSite]:
    """Return where the same code units lie in another commit, omitting those that are gone."""
    paths = {site.path for site in sites}
    moved = {
        f.old.path: f for f in list_changed_files(clone, *step) if f.old and f.old.path in paths
    }
    files, _ = _compare_files(clone, moved.values())
    found = {
        pair.new
        for file in files
        for pair in file.list_unit_pairs()
        if pair.new and pair.old in sites
    }
    return found | {site for site in sites if site.path not in moved}


def _sort_sites(sites: Iterable[CodeSite | None]) -> tuple[CodeSite, ...]:
    found = set(filter(None, sites))
    return tuple(sorted(found, key=lambda s: (s.path, s.line, s.end_line, s.function)))


def _no_vulnerable_site_error(
    commit: str, has_source: bool, adds: bool, left_out: list[tuple[str, SkipReason]]
) -> BadInput:
    advice = "Check the fix's hash, or give its places in a case table."
    if not has_source:
        counts = Counter(why for _, why in left_out)
        kinds = format_list(f"{count:,} {why}" for why, count in counts.most_common())
        message = f"{commit[:12]} changes no Python, JavaScript or TypeScript source"
        return BadInput("no_source_change", f"{message} (files left out: {kinds}).", advice)
    what = "only adds functions or files" if adds else "changes only comments, layout or file names"
    return BadInput("no_vulnerable_site", f"{commit[:12]} {what}.", advice)
