"""What one file of advisories adds to a curation. A broken record stops nothing else."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from heldout import progress
from heldout.clones.clone import Clone
from heldout.clones.clone_folder import clone_of
from heldout.curation.advisories.advisory import Advisories, Advisory
from heldout.curation.derivation.derive import candidate_of, repository_of
from heldout.curation.licences.repository_licence import is_permissive
from heldout.curation.licences.spdx import NOASSERTION
from heldout.curation.review_state import Docket
from heldout.curation.sealed_records import Batch, Candidate, Exclusion, Repository
from heldout.errors import BadInput
from heldout.kinds.detection.families import Families

Obstacle = Callable[[str], tuple[str, str] | None]
"""Why a repository cannot be held out: a reason code, and a phrase."""


def batch_of(
    advisories: Advisories,
    start: Batch,
    docket: Docket,
    clones: Path,
    obstacle: Obstacle,
    *,
    fetch: bool,
) -> Batch:
    """`start` is an empty batch with the settings. What `docket` has already is not added again."""
    exclusions = [Exclusion(b.id, b.repository, b.reason, b.message) for b in advisories.broken]
    by_repository, named = defaultdict(list), defaultdict[str, set[str]](set)
    for advisory in advisories.fixes:
        by_repository[advisory.repository].append(advisory)
        named[advisory.repository].update(advisory.all_commits, advisory.introduced)
    for broken in advisories.broken:
        named[broken.repository or ""].update(broken.commits)
        if broken.repository in docket.repositories:
            by_repository.setdefault(broken.repository, [])
    gone = {(row.advisory, row.repository) for row in exclusions if row.reason == "withdrawn"}
    candidates, repositories = list[Candidate](), list[Repository]()
    for done, (name, own) in enumerate(sorted(by_repository.items())):
        progress.report("Reading repositories", done, len(by_repository))
        failed: list[Exclusion] = []
        try:
            if why := obstacle(name):
                raise BadInput(why[0], f"{name} was {why[1]}.", "")
            with clone_of(clones, name, own[0].url if fetch and own else None) as clone:
                found = _candidates(clone, own, Families(start.kind), failed)
                new = [each for each in found if docket.id_of(each) not in docket.candidates]
                every = {
                    each.advisory: each for each in (*docket.in_repository(name).values(), *new)
                }
                kept = [each for each in every.values() if (each.advisory, name) not in gone]
                # Drawn again even so: there may be more to leave out, or more history.
                if kept:
                    facts = _repository(clone, own, kept, named[name] | named[""], start, docket)
                    if facts != docket.repositories.get(name):
                        repositories.append(facts)
                    candidates += new
        except BadInput as error:
            if error.reason == "no_git":
                raise
            failed = [Exclusion(each.id, name, error.reason, error.message) for each in own]
        exclusions += failed
    return replace(
        start,
        candidates=tuple(candidates),
        repositories=tuple(repositories),
        exclusions=tuple(exclusions),
        named=tuple(sorted(set[str]().union(*named.values()))),
    )


def _candidates(
    clone: Clone, advisories: list[Advisory], families: Families, failed: list[Exclusion]
) -> list[Candidate]:
    found = []
    for advisory in advisories:
        try:
            found.append(candidate_of(clone, advisory, families))
        except BadInput as error:
            failed.append(Exclusion(advisory.id, advisory.repository, error.reason, error.message))
    return found


def _repository(
    clone: Clone,
    advisories: list[Advisory],
    candidates: list[Candidate],
    left_out: set[str],
    start: Batch,
    docket: Docket,
) -> Repository:
    earlier = docket.repositories.get(candidates[0].repository)
    left_out = left_out.union(earlier.left_out if earlier else ())
    key = bytes.fromhex(start.key)
    skips_python_2 = earlier.skips_python_2 if earlier else True
    facts = repository_of(clone, candidates, sorted(left_out), key, start.per_fix, skips_python_2)
    # The stricter of the table's word and the repository's. The reviewer can correct it.
    stated = sorted({each.licence for each in advisories if each.licence}, key=is_permissive)
    if stated and (facts.licence == NOASSERTION or not is_permissive(stated[0])):
        return replace(facts, licence=stated[0])
    if earlier and not stated:
        return replace(facts, licence=min(facts.licence, earlier.licence, key=is_permissive))
    return facts
