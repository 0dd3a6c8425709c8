"""From advisories and clones to candidates, their repositories' facts, and exclusions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from heldout.clones.clone import Clone
from heldout.clones.diffs import changed_files
from heldout.curation.advisories.advisory import Advisory
from heldout.curation.derivation.fixes import Fix, fix_of
from heldout.curation.derivation.ordinary_changes import Touched, draw
from heldout.curation.derivation.patches import patch_of
from heldout.curation.derivation.sites import Site
from heldout.curation.derivation.source_files import changed_source, ecosystem_of, ecosystems_of
from heldout.curation.licences.repository_licence import is_licence_file, licence_of
from heldout.curation.licences.spdx import NOASSERTION
from heldout.curation.sealed_records import Candidate, FixSite, OrdinaryChange, Repository
from heldout.errors import BadInput
from heldout.files.repository_paths import file_path
from heldout.kinds.detection.case_labels import Place
from heldout.kinds.detection.families import Families
from heldout.ledger.encoding import LONGEST_TEXT


def candidate_of(clone: Clone, advisory: Advisory, families: Families) -> Candidate:
    fix = _likeliest(clone, advisory)
    suggested = [advisory.family] if advisory.family else families.find_families(advisory.cwes)
    return Candidate(
        advisory=advisory.id,
        repository=advisory.repository,
        summary=advisory.summary[:LONGEST_TEXT],
        families=tuple(suggested),
        given_before=bool(advisory.before),
        **_shown(clone, fix),
    )


def derived_again(clone: Clone, candidate: Candidate) -> Candidate:
    fix = fix_of(clone, candidate.commits, candidate.before if candidate.given_before else None)
    return replace(candidate, **_shown(clone, fix))


def repository_of(
    clone: Clone,
    candidates: Sequence[Candidate],
    left_out: Sequence[str],
    key: bytes,
    per_fix: int,
    skips_python_2: bool,
    tip: str | None = None,
) -> Repository:
    """The draw has a key of its own for each repository, so that forks do not share an order."""
    name, tip = candidates[0].repository, tip or clone.tip()
    fixes = [_as_fix(candidate) for candidate in candidates]
    drawn, every = {}, [*fixes, *_others(clone, fixes, left_out)]
    for ecosystem in sorted({site.ecosystem for each in candidates for site in each.vulnerable}):
        count, own_key = per_fix * len(fixes), key + name.encode()
        drawn[ecosystem] = tuple(
            OrdinaryChange(change.commit, change.parent, tuple(map(as_place, change.touched)))
            for change in draw(
                clone, own_key, count, every, left_out, ecosystem, tip, skips_python_2
            )
        )
    licence = _licence(clone, [tip, *(fix.after for fix in fixes)])
    files = ecosystems_of(clone, tip)
    return Repository(name, licence, files, tip, tuple(left_out), drawn, skips_python_2)


def as_place(span: Touched | FixSite) -> Place:
    return Place(
        file_path(span.path), span.line, span.end_line if span.end_line > span.line else None
    )


def _others(clone: Clone, fixes: Sequence[Fix], named: Sequence[str]) -> Iterator[Fix]:
    """The fix of an excluded record is no candidate, but what it mended was still a defect."""
    own = [commit for fix in fixes for commit in fix.commits]
    for name in named:
        if not any(commit.startswith(name) for commit in own):
            with suppress(BadInput):
                yield fix_of(clone, [name])


def _likeliest(clone: Clone, advisory: Advisory) -> Fix:
    """Alternatives on one line of history are parts of one fix. The others are backports."""
    known, faults = [], []
    for alternative in advisory.commits:
        try:
            known.append([clone.resolve(commit) for commit in alternative])
        except BadInput as fault:
            faults.append(fault)
    for first in known:
        related = [c for other in known if _are_related(clone, first[-1], other[-1]) for c in other]
        for commits in dict.fromkeys([tuple(related), tuple(first)]):
            try:
                return fix_of(clone, commits, advisory.before)
            except BadInput as fault:
                faults.append(fault)
    raise faults[-1]


def _are_related(clone: Clone, one: str, other: str) -> bool:
    return one == other or clone.is_ancestor(one, other) or clone.is_ancestor(other, one)


def _shown(clone: Clone, fix: Fix) -> dict[str, Any]:
    sources = (changed_source(clone, file) for file in changed_files(clone, fix.before, fix.after))
    sides = [side for source in sources if not isinstance(source, str) for side in source]
    ecosystems = {side.path: ecosystem_of(side.language) for side in sides}

    def sites(found: Sequence[Site]) -> tuple[FixSite, ...]:
        return tuple(FixSite(*site, ecosystems[site.path]) for site in found)

    return {
        "commits": fix.commits,
        "before": fix.before,
        "after": fix.after,
        "vulnerable": sites(fix.vulnerable),
        "fixed": sites(fix.fixed),
        "patch": patch_of(clone, fix),
        "unparsed": fix.unparsed,
    }


def _as_fix(candidate: Candidate) -> Fix:
    vulnerable, fixed = (
        tuple(Site(s.path, s.function, s.line, s.end_line) for s in side)
        for side in (candidate.vulnerable, candidate.fixed)
    )
    return Fix(candidate.before, candidate.after, candidate.commits, vulnerable, fixed)


def _licence(clone: Clone, commits: Sequence[str]) -> str:
    """A repository that changed its licence is held to each."""
    found = set()
    for commit in commits:
        names = filter(is_licence_file, clone.top_files(commit))
        found.add(licence_of({name: clone.read(commit, name) or b"" for name in names}))
    if NOASSERTION in found:
        return NOASSERTION
    if len(found) == 1:
        return found.pop()
    return " AND ".join(f"({each})" if " " in each else each for each in sorted(found))
