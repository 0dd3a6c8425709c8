"""Deriving candidates from a clone, with its repository's licence and ordinary changes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from heldout.clones.clone import Clone
from heldout.clones.diffs import list_changed_files
from heldout.curation.advisories.advisory import SecurityAdvisory
from heldout.curation.derivation.fixes import SecurityFixChanges, find_functions_changed_by_fix
from heldout.curation.derivation.ordinary_changes import sample_non_security_commits
from heldout.curation.derivation.patches import format_fix_as_unified_diff
from heldout.curation.derivation.sites import FunctionLocation
from heldout.curation.derivation.source_files import (
    count_source_files_by_ecosystem,
    get_ecosystem_of_language,
    read_source_before_and_after,
)
from heldout.curation.licences.repository_licence import detect_licence, is_licence_file
from heldout.curation.licences.spdx import SPDX_NOASSERTION
from heldout.curation.sealed_records import CandidateSecurityFix, PatchedFunctionLocation, RepoLicenceAndSampledCommits
from heldout.errors import BadInput
from heldout.kinds.detection.families import CweFamilyTable
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS


def derive_candidate_from_advisory(
    clone: Clone, advisory: SecurityAdvisory, families: CweFamilyTable
) -> CandidateSecurityFix:
    fix = _derive_advisorys_likeliest_fix(clone, advisory)
    suggested = [advisory.family] if advisory.family else families.find_families_of_cwes(advisory.cwes)
    return CandidateSecurityFix(
        advisory=advisory.id,
        repository=advisory.repository,
        summary=advisory.summary[:MAX_TEXT_FIELD_CHARS],
        families=tuple(suggested),
        given_before=bool(advisory.before),
        **_derive_candidate_diff_fields(clone, fix),
    )


def rederive_candidate_from_clone(clone: Clone, candidate: CandidateSecurityFix) -> CandidateSecurityFix:
    fix = find_functions_changed_by_fix(clone, candidate.commits, candidate.before if candidate.given_before else None)
    return replace(candidate, **_derive_candidate_diff_fields(clone, fix))


def derive_repo_licence_and_sample(
    clone: Clone,
    candidates: Sequence[CandidateSecurityFix],
    left_out: Sequence[str],
    key: bytes,
    per_fix: int,
    skips_python_2: bool,
    tip: str | None = None,
) -> RepoLicenceAndSampledCommits:
    name, tip = candidates[0].repository, tip or clone.find_default_branch_tip()
    fixes: list[SecurityFixChanges | CandidateSecurityFix] = [
        *candidates,
        *_load_excluded_advisories_fixes(clone, candidates, left_out),
    ]
    # Each repository has its own key, so that forks do not share an order.
    key, count = key + name.encode(), per_fix * len(candidates)
    drawn = {}
    for ecosystem in sorted({site.ecosystem for fix in candidates for site in fix.vulnerable}):
        changes = sample_non_security_commits(clone, key, count, fixes, left_out, ecosystem, tip, skips_python_2)
        drawn[ecosystem] = tuple(changes)
    licence = _detect_licence_across_commits(clone, [tip, *(fix.after for fix in candidates)])
    files = count_source_files_by_ecosystem(clone, tip)
    return RepoLicenceAndSampledCommits(name, licence, files, tip, tuple(left_out), drawn, skips_python_2)


def _load_excluded_advisories_fixes(
    clone: Clone, fixes: Sequence[CandidateSecurityFix], named: Sequence[str]
) -> Iterator[SecurityFixChanges]:
    # The fix of an excluded record is not a candidate, but what it repaired was still a defect.
    known = [commit for fix in fixes for commit in fix.commits]
    for name in named:
        if not any(commit.startswith(name) for commit in known):
            with suppress(BadInput):
                yield find_functions_changed_by_fix(clone, [name])


def _derive_advisorys_likeliest_fix(clone: Clone, advisory: SecurityAdvisory) -> SecurityFixChanges:
    # Alternatives on one line of history are parts of one fix. The others are backports.
    known, faults = [], []
    for alternative in advisory.commits:
        try:
            known.append([clone.resolve_git_commit_id(commit) for commit in alternative])
        except BadInput as fault:
            faults.append(fault)
    for first in known:
        related = [c for other in known if _is_either_commit_an_ancestor(clone, first[-1], other[-1]) for c in other]
        for commits in dict.fromkeys([tuple(related), tuple(first)]):
            try:
                return find_functions_changed_by_fix(clone, commits, advisory.before)
            except BadInput as fault:
                faults.append(fault)
    raise faults[-1]


def _is_either_commit_an_ancestor(clone: Clone, one: str, other: str) -> bool:
    return one == other or clone.is_ancestor_commit(one, other) or clone.is_ancestor_commit(other, one)


def _derive_candidate_diff_fields(clone: Clone, fix: SecurityFixChanges) -> dict[str, Any]:
    sources = (read_source_before_and_after(clone, file) for file in list_changed_files(clone, fix.before, fix.after))
    sides = [side for source in sources if not isinstance(source, str) for side in source]
    ecosystems = {side.path: get_ecosystem_of_language(side.language) for side in sides}

    def add_ecosystems(found: Sequence[FunctionLocation]) -> tuple[PatchedFunctionLocation, ...]:
        return tuple(PatchedFunctionLocation(*site, ecosystems[site.path]) for site in found)

    return {
        "commits": fix.commits,
        "before": fix.before,
        "after": fix.after,
        "vulnerable": add_ecosystems(fix.vulnerable),
        "fixed": add_ecosystems(fix.fixed),
        "patch": format_fix_as_unified_diff(clone, fix),
        "unparsed": fix.unparsed,
    }


def _detect_licence_across_commits(clone: Clone, commits: Sequence[str]) -> str:
    # A repository that changed its licence is held to each of them.
    found = set()
    for commit in commits:
        names = filter(is_licence_file, clone.list_commit_top_level_files(commit))
        found.add(detect_licence({name: clone.read_file_at_commit(commit, name) or b"" for name in names}))
    if SPDX_NOASSERTION in found:
        return SPDX_NOASSERTION
    if len(found) == 1:
        return found.pop()
    return " AND ".join(f"({licence})" if " " in licence else licence for licence in sorted(found))
