"""Deriving the batch of candidates and exclusions that a file of advisories adds to a curation."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from heldout import progress
from heldout.clones.clone import Clone
from heldout.clones.clone_folder import open_git_clone
from heldout.curation.advisories.advisory import ParsedAdvisories, SecurityAdvisory
from heldout.curation.derivation.derive import derive_candidate_from_advisory, derive_repo_licence_and_sample
from heldout.curation.licences.repository_licence import is_permissive_licence
from heldout.curation.licences.spdx import SPDX_NOASSERTION
from heldout.curation.review_state import CurationCandidatesAndReviews
from heldout.curation.sealed_records import (
    CandidateCaseBatch,
    CandidateSecurityFix,
    ExcludedAdvisory,
    RepoLicenceAndSampledCommits,
)
from heldout.errors import BadInput
from heldout.kinds.detection.families import CweFamilyTable


def derive_candidates_from_advisories(
    advisories: ParsedAdvisories,
    start: CandidateCaseBatch,
    curation: CurationCandidatesAndReviews,
    clones: Path,
    find_obstacle: Callable[[str], tuple[str, str] | None],
    *,
    fetch: bool,
) -> CandidateCaseBatch:
    """Return the empty batch `start`, filled with what the advisories add to the curation."""
    exclusions = [ExcludedAdvisory(b.id, b.repository, b.reason, b.message) for b in advisories.broken]
    by_repository, named = defaultdict(list), defaultdict[str, set[str]](set)
    for advisory in advisories.fixes:
        by_repository[advisory.repository].append(advisory)
        named[advisory.repository].update(advisory.all_fix_commit_hashes, advisory.introduced)
    for broken in advisories.broken:
        named[broken.repository or ""].update(broken.commits)
        if broken.repository in curation.repositories:
            by_repository.setdefault(broken.repository, [])
    withdrawn = {(row.advisory, row.repository) for row in exclusions if row.reason == "withdrawn"}
    candidates, repositories = list[CandidateSecurityFix](), list[RepoLicenceAndSampledCommits]()
    families = CweFamilyTable(start.kind)
    for done, (name, fixes) in enumerate(sorted(by_repository.items())):
        progress.report("Reading repositories", done, len(by_repository))
        derived, failed = [], []
        try:
            if obstacle := find_obstacle(name):
                reason, phrase = obstacle
                raise BadInput(reason, f"{name} was {phrase}.", "")
            with open_git_clone(clones, name, fixes[0].url if fetch and fixes else None) as clone:
                for advisory in fixes:
                    try:
                        derived.append(derive_candidate_from_advisory(clone, advisory, families))
                    except BadInput as error:
                        failed.append(ExcludedAdvisory(advisory.id, name, error.reason, error.message))
                new = [fix for fix in derived if curation.compute_candidate_id(fix) not in curation.candidates]
                latest = {c.advisory: c for c in (*curation.list_candidates_in_repository(name).values(), *new)}
                kept = [c for c in latest.values() if (c.advisory, name) not in withdrawn]
                # Draw again even with nothing new: there may be more to leave out, or more history.
                if kept:
                    left_out = named[name] | named[""]
                    facts = _refresh_repo_licence_and_sample(clone, fixes, kept, left_out, start, curation)
                    if facts != curation.repositories.get(name):
                        repositories.append(facts)
                    candidates += new
        except BadInput as error:
            if error.reason == "no_git":
                raise
            failed = [ExcludedAdvisory(fix.id, name, error.reason, error.message) for fix in fixes]
        exclusions += failed
    return replace(
        start,
        candidates=tuple(candidates),
        repositories=tuple(repositories),
        exclusions=tuple(exclusions),
        named=tuple(sorted(set[str]().union(*named.values()))),
    )


def _refresh_repo_licence_and_sample(
    clone: Clone,
    advisories: list[SecurityAdvisory],
    candidates: list[CandidateSecurityFix],
    left_out: set[str],
    start: CandidateCaseBatch,
    curation: CurationCandidatesAndReviews,
) -> RepoLicenceAndSampledCommits:
    earlier = curation.repositories.get(candidates[0].repository)
    left_out = left_out.union(earlier.left_out if earlier else ())
    key = bytes.fromhex(start.key)
    skips_python_2 = earlier.skips_python_2 if earlier else True
    facts = derive_repo_licence_and_sample(clone, candidates, sorted(left_out), key, start.per_fix, skips_python_2)
    # Use the stricter of the table's licence and the repository's. The reviewer can correct it.
    stated = sorted({advisory.licence for advisory in advisories if advisory.licence}, key=is_permissive_licence)
    if stated and (facts.licence == SPDX_NOASSERTION or not is_permissive_licence(stated[0])):
        return replace(facts, licence=stated[0])
    if earlier and not stated:
        return replace(facts, licence=min(facts.licence, earlier.licence, key=is_permissive_licence))
    return facts
