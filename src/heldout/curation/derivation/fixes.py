"""Finding a fix's sites: the functions that its commits changed, before and after."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from heldout.clones.clone import Clone
from heldout.clones.commit_history import GitCommitRange, order_fix_commits
from heldout.clones.diffs import ChangedFile, list_changed_files
from heldout.curation.derivation.sites import BeforeAfterCodeLocations, FunctionLocation, SourceFileVersionComparison
from heldout.curation.derivation.source_files import (
    SourceFileSkipReason,
    find_reason_to_skip_path,
    read_source_before_and_after,
)
from heldout.errors import BadInput, format_list

MAX_SOURCE_FILES_PER_SECURITY_FIX = 300
"""The most source files that a fix may change. More is a release or rewrite, too big to review."""


class SecurityFixChanges(NamedTuple):
    before: str
    after: str
    commits: tuple[str, ...]
    vulnerable: tuple[FunctionLocation, ...]
    fixed: tuple[FunctionLocation, ...]
    """The changed functions after the fix. Empty if it only deletes whole functions or files."""
    left_out: tuple[tuple[str, SourceFileSkipReason], ...] = ()
    unparsed: tuple[str, ...] = ()
    """Files with syntax errors, where a site may be narrower or wider than its function."""


def find_functions_changed_by_fix(
    clone: Clone, commits: Sequence[str], before: str | None = None
) -> SecurityFixChanges:
    """Find the functions that a fix's commits changed. With `before`, start from that commit."""
    ordered, steps = order_fix_commits(clone, commits, before)
    whole = GitCommitRange(steps[0].before, steps[-1].after)
    if all(one.after == following.before for one, following in pairwise(steps)):
        steps = [whole]
    parts = [_compare_changed_source_files(clone, list_changed_files(clone, *step)) for step in steps]
    left_out = sorted({file for _, files in parts for file in files})
    compared = [file for files, _ in parts for file in files]
    if steps == [whole]:
        pairs = _add_locations_of_missing_code(
            [pair for file in compared for pair in file.list_changed_code_locations()], compared
        )
    else:
        pairs = _keep_changes_made_by_fix_commits(
            clone, whole, {s: part[0] for s, part in zip(steps, parts, strict=True)}
        )
    vulnerable, fixed = (
        _sort_unique_code_locations(pair.old for pair in pairs),
        _sort_unique_code_locations(pair.new for pair in pairs),
    )
    if not vulnerable:
        raise _make_no_vulnerable_code_error(whole.after, bool(compared), bool(fixed), left_out)
    unparsed = sorted({o.path for file in compared for o in (file.old, file.new) if o.has_errors})
    return SecurityFixChanges(*whole, tuple(ordered), vulnerable, fixed, tuple(left_out), tuple(unparsed))


def _compare_changed_source_files(
    clone: Clone, files: Iterable[ChangedFile]
) -> tuple[list[SourceFileVersionComparison], list[tuple[str, SourceFileSkipReason]]]:
    sources, left_out = [], []
    for file in files:
        source = read_source_before_and_after(clone, file)
        if isinstance(source, str):
            is_odd = find_reason_to_skip_path(file.changed_file_path) == "odd_path"
            left_out.append((ascii(file.changed_file_path)[1:-1] if is_odd else file.changed_file_path, source))
        else:
            sources.append(source)
        if len(sources) > MAX_SOURCE_FILES_PER_SECURITY_FIX:
            message = f"The fix changes more than {MAX_SOURCE_FILES_PER_SECURITY_FIX} source files."
            raise BadInput("fix_too_large", message, "Give the commit that holds the fix alone.")
    return [SourceFileVersionComparison(clone, source) for source in sources], left_out


def _add_locations_of_missing_code(
    pairs: list[BeforeAfterCodeLocations], files: list[SourceFileVersionComparison]
) -> list[BeforeAfterCodeLocations]:
    """If one side of a fix has no site, add the places where whole units were added or removed."""
    # Otherwise the gap for a new import, say, would count as a place to look for the defect.
    if any(pair.old for pair in pairs) and any(pair.new for pair in pairs):
        return pairs
    alone = set(pairs)
    gaps = (gap for file in files for gap in file.locate_added_and_deleted_code())
    return pairs + [
        g
        for g in gaps
        if BeforeAfterCodeLocations(g.old, None) in alone or BeforeAfterCodeLocations(None, g.new) in alone
    ]


def _keep_changes_made_by_fix_commits(
    clone: Clone, whole: GitCommitRange, steps: dict[GitCommitRange, list[SourceFileVersionComparison]]
) -> list[BeforeAfterCodeLocations]:
    """Return the changes between a fix's first and last commits that its own commits made."""
    old: set[FunctionLocation] = set()
    new: set[FunctionLocation] = set()
    for step, files in steps.items():
        pairs = [pair for file in files for pair in file.list_changed_code_locations()]
        old |= _trace_functions_to_other_commit(
            clone, GitCommitRange(step.before, whole.before), {p.old for p in pairs if p.old}
        )
        new |= _trace_functions_to_other_commit(
            clone, GitCommitRange(step.after, whole.after), {p.new for p in pairs if p.new}
        )
    old_paths, new_paths = {site.path for site in old}, {site.path for site in new}
    touched = [
        file
        for file in list_changed_files(clone, *whole)
        if (file.old and file.old.path in old_paths) or (file.new and file.new.path in new_paths)
    ]
    files, _ = _compare_changed_source_files(clone, touched)
    by_fix = [p for file in files for p in file.list_changed_code_locations() if p.old in old or p.new in new]
    return _add_locations_of_missing_code(by_fix, files)


def _trace_functions_to_other_commit(
    clone: Clone, step: GitCommitRange, sites: set[FunctionLocation]
) -> set[FunctionLocation]:
    """Return where the same code units lie in another commit, omitting those that are gone."""
    paths = {site.path for site in sites}
    moved = {f.old.path: f for f in list_changed_files(clone, *step) if f.old and f.old.path in paths}
    files, _ = _compare_changed_source_files(clone, moved.values())
    found = {
        pair.new for file in files for pair in file.list_old_and_new_code_locations() if pair.new and pair.old in sites
    }
    return found | {site for site in sites if site.path not in moved}


def _sort_unique_code_locations(sites: Iterable[FunctionLocation | None]) -> tuple[FunctionLocation, ...]:
    found = set(filter(None, sites))
    return tuple(sorted(found, key=lambda s: (s.path, s.line, s.end_line, s.function)))


def _make_no_vulnerable_code_error(
    commit: str, has_source: bool, adds: bool, left_out: list[tuple[str, SourceFileSkipReason]]
) -> BadInput:
    advice = "Check the fix's hash, or give its places in a case table."
    if not has_source:
        counts = Counter(why for _, why in left_out)
        kinds = format_list(f"{count:,} {why}" for why, count in counts.most_common())
        message = f"{commit[:12]} changes no Python, JavaScript or TypeScript source"
        return BadInput("no_source_change", f"{message} (files left out: {kinds}).", advice)
    what = "only adds functions or files" if adds else "changes only comments, layout or file names"
    return BadInput("no_vulnerable_site", f"{commit[:12]} {what}.", advice)
