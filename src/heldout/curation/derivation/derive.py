"""Deriving candidates from a clone, with its repository's licence and ordinary changes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from heldout.clones.clone import Clone
from heldout.clones.diffs import list_changed_files
from heldout.curation.advisories.advisory import Advisory
from heldout.curation.derivation.fixes import Fix, derive_fix
from heldout.curation.derivation.ordinary_changes import draw_ordinary_changes
from heldout.curation.derivation.patches import format_patch
from heldout.curation.derivation.sites import CodeSite
from heldout.curation.derivation.source_files import (
    count_source_files,
    get_ecosystem,
    read_changed_source,
)
from heldout.curation.licences.repository_licence import detect_licence, is_licence_file
from heldout.curation.licences.spdx import NOASSERTION
from heldout.curation.sealed_records import Candidate, FixSite, RepositoryFacts
from heldout.errors import BadInput
from heldout.kinds.detection.families import FamilyTable
from heldout.ledger.encoding import MAX_TEXT_CHARS


def derive_candidate(clone: Clone, advisory: Advisory, families: FamilyTable) -> Candidate:
    fix = _derive_likeliest_fix(clone, advisory)
    suggested = [advisory.family] if advisory.family else families.find_families(advisory.cwes)
    return Candidate(
        advisory=advisory.id,
        repository=advisory.repository,
        summary=advisory.summary[:MAX_TEXT_CHARS],
        families=tuple(suggested),
        given_before=bool(advisory.before),
        **_derive_candidate_fields(clone, fix),
    )


def rederive_candidate(clone: Clone, candidate: Candidate) -> Candidate:
    fix = derive_fix(clone, candidate.commits, candidate.before if candidate.given_before else None)
    return replace(candidate, **_derive_candidate_fields(clone, fix))


def derive_repository_facts(
    clone: Clone,
    candidates: Sequence[Candidate],
    left_out: Sequence[str],
    key: bytes,
    per_fix: int,
    skips_python_2: bool,
    tip: str | None = None,
) -> RepositoryFacts:
    name, tip = candidates[0].repository, tip or clone.find_default_tip()
    fixes: list[Fix | Candidate] = [*candidates, *_load_excluded_fixes(clone, candidates, left_out)]
    # Each repository has its own key, so that forks do not share an order.
    key, count = key + name.encode(), per_fix * len(candidates)
    drawn = {}
    for ecosystem in sorted({site.ecosystem for fix in candidates for site in fix.vulnerable}):
        changes = draw_ordinary_changes(
            clone, key, count, fixes, left_out, ecosystem, tip, skips_python_2
        )
        drawn[ecosystem] = tuple(changes)
    licence = _detect_combined_licence(clone, [tip, *(fix.after for fix in candidates)])
    files = count_source_files(clone, tip)
    return RepositoryFacts(name, licence, files, tip, tuple(left_out), drawn, skips_python_2)


def _load_excluded_fixes(
    clone: Clone, fixes: Sequence[Candidate], named: Sequence[str]
) -> Iterator[Fix]:
    # The fix of an excluded record is not a candidate, but what it repaired was still a defect.
    known = [commit for fix in fixes for commit in fix.commits]
    for name in named:
        if not any(commit.startswith(name) for commit in known):
            with suppress(BadInput):
                yield derive_fix(clone, [name])


def _derive_likeliest_fix(clone: Clone, advisory: Advisory) -> Fix:
    # Alternatives on one line of history are parts of one fix. The others are backports.
    known, faults = [], []
    for alternative in advisory.commits:
        try:
            known.append([clone.resolve_commit(commit) for commit in alternative])
        except BadInput as fault:
            faults.append(fault)
    for first in known:
        related = [
            c for other in known if _share_lineage(clone, first[-1], other[-1]) for c in other
        ]
        for commits in dict.fromkeys([tuple(related), tuple(first)]):
            try:
                return derive_fix(clone, commits, advisory.before)
            except BadInput as fault:
                faults.append(fault)
    raise faults[-1]


def _share_lineage(clone: Clone, one: str, other: str) -> bool:
    return one == other or clone.is_ancestor(one, other) or clone.is_ancestor(other, one)


def _derive_candidate_fields(clone: Clone, fix: Fix) -> dict[str, Any]:
    sources = (
        read_changed_source(clone, file)
        for file in list_changed_files(clone, fix.before, fix.after)
    )
    sides = [side for source in sources if not isinstance(source, str) for side in source]
    ecosystems = {side.path: get_ecosystem(side.language) for side in sides}

    def add_ecosystems(found: Sequence[CodeSite]) -> tuple[FixSite, ...]:
        return tuple(FixSite(*site, ecosystems[site.path]) for site in found)

    return {
        "commits": fix.commits,
        "before": fix.before,
        "after": fix.after,
        "vulnerable": add_ecosystems(fix.vulnerable),
        "fixed": add_ecosystems(fix.fixed),
        "patch": format_patch(clone, fix),
        "unparsed": fix.unparsed,
    }


def _detect_combined_licence(clone: Clone, commits: Sequence[str]) -> str:
    # A repository that changed its licence is held to each of them.
    found = set()
    for commit in commits:
        names = filter(is_licence_file, clone.list_top_files(commit))
        found.add(detect_licence({name: clone.read_file(commit, name) or b"" for name in names}))
    if NOASSERTION in found:
        return NOASSERTION
    if len(found) == 1:
        return found.pop()
    return " AND ".join(f"({licence})" if " " in licence else licence for licence in sorted(found))
