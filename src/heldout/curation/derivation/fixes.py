"""Finding a fix's sites: the functions that its commits changed, before and after."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from heldout.clones.clone import Clone
from heldout.clones.commit_history import Step, steps_of
from heldout.clones.diffs import ChangedFile, changed_files
from heldout.curation.derivation.sites import Comparison, Pair, Site
from heldout.curation.derivation.source_files import Why, changed_source, why_not_source
from heldout.errors import BadInput, format_list

MOST_FILES = 300
"""The most source files that a fix may change. More is a release or rewrite, too big to review."""


class Fix(NamedTuple):
    before: str
    after: str
    commits: tuple[str, ...]
    vulnerable: tuple[Site, ...]
    fixed: tuple[Site, ...]
    """The changed functions after the fix. Empty if it only deletes whole functions or files."""
    left_out: tuple[tuple[str, Why], ...] = ()
    unparsed: tuple[str, ...] = ()
    """Files with syntax errors, where a site may be narrower or wider than its function."""


def fix_of(clone: Clone, commits: Sequence[str], before: str | None = None) -> Fix:
    """Find the functions that a fix's commits changed. With `before`, start from that commit."""
    ordered, steps = steps_of(clone, commits, before)
    whole = Step(steps[0].before, steps[-1].after)
    if all(one.after == following.before for one, following in pairwise(steps)):
        steps = [whole]
    parts = [_compared(clone, changed_files(clone, *step)) for step in steps]
    left_out = sorted({file for _, files in parts for file in files})
    compared = [file for files, _ in parts for file in files]
    if steps == [whole]:
        pairs = _with_gaps([pair for file in compared for pair in file.changed()], compared)
    else:
        pairs = _own_part(clone, whole, {s: part[0] for s, part in zip(steps, parts, strict=True)})
    vulnerable, fixed = _sorted(pair.old for pair in pairs), _sorted(pair.new for pair in pairs)
    if not vulnerable:
        raise _no_site(whole.after, bool(compared), bool(fixed), left_out)
    unparsed = sorted({o.path for file in compared for o in (file.old, file.new) if o.has_errors})
    return Fix(*whole, tuple(ordered), vulnerable, fixed, tuple(left_out), tuple(unparsed))


def _compared(
    clone: Clone, files: Iterable[ChangedFile]
) -> tuple[list[Comparison], list[tuple[str, Why]]]:
    sources, left_out = [], []
    for file in files:
        source = changed_source(clone, file)
        if isinstance(source, str):
            is_odd = why_not_source(file.path) == "odd_path"
            left_out.append((ascii(file.path)[1:-1] if is_odd else file.path, source))
        else:
            sources.append(source)
        if len(sources) > MOST_FILES:
            message = f"The fix changes more than {MOST_FILES} source files."
            raise BadInput("fix_too_large", message, "Give the commit that holds the fix alone.")
    return [Comparison(clone, source) for source in sources], left_out


def _with_gaps(pairs: list[Pair], files: list[Comparison]) -> list[Pair]:
    """If one side of a fix has no site, add the places where whole units were added or removed."""
    # Otherwise the gap for a new import, say, would count as a place to look for the defect.
    if any(pair.old for pair in pairs) and any(pair.new for pair in pairs):
        return pairs
    alone = set(pairs)
    gaps = (gap for file in files for gap in file.gaps())
    return pairs + [g for g in gaps if Pair(g.old, None) in alone or Pair(None, g.new) in alone]


def _own_part(clone: Clone, whole: Step, steps: dict[Step, list[Comparison]]) -> list[Pair]:
    """Return the changes between a fix's first and last commits that its own commits made."""
    old: set[Site] = set()
    new: set[Site] = set()
    for step, files in steps.items():
        pairs = [pair for file in files for pair in file.changed()]
        old |= _carried(clone, Step(step.before, whole.before), {p.old for p in pairs if p.old})
        new |= _carried(clone, Step(step.after, whole.after), {p.new for p in pairs if p.new})
    old_paths, new_paths = {site.path for site in old}, {site.path for site in new}
    touched = [
        file
        for file in changed_files(clone, *whole)
        if (file.old and file.old.path in old_paths) or (file.new and file.new.path in new_paths)
    ]
    files, _ = _compared(clone, touched)
    by_fix = [p for file in files for p in file.changed() if p.old in old or p.new in new]
    return _with_gaps(by_fix, files)


def _carried(clone: Clone, step: Step, sites: set[Site]) -> set[Site]:
    """Return where the same code units lie in another commit, omitting those that are gone."""
    paths = {site.path for site in sites}
    moved = {f.old.path: f for f in changed_files(clone, *step) if f.old and f.old.path in paths}
    files, _ = _compared(clone, moved.values())
    found = {pair.new for file in files for pair in file.pairs() if pair.new and pair.old in sites}
    return found | {site for site in sites if site.path not in moved}


def _sorted(sites: Iterable[Site | None]) -> tuple[Site, ...]:
    found = set(filter(None, sites))
    return tuple(sorted(found, key=lambda s: (s.path, s.line, s.end_line, s.function)))


def _no_site(
    commit: str, has_source: bool, adds: bool, left_out: list[tuple[str, Why]]
) -> BadInput:
    advice = "Check the fix's hash, or give its places in a case table."
    if not has_source:
        counts = Counter(why for _, why in left_out)
        kinds = format_list(f"{count:,} {why}" for why, count in counts.most_common())
        message = f"{commit[:12]} changes no Python, JavaScript or TypeScript source"
        return BadInput("no_source_change", f"{message} (files left out: {kinds}).", advice)
    what = "only adds functions or files" if adds else "changes only comments, layout or file names"
    return BadInput("no_vulnerable_site", f"{commit[:12]} {what}.", advice)
