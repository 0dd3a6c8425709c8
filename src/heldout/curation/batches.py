"""What one file of advisories adds to a curation. A broken record stops nothing else."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from heldout import progress
from heldout.curation.clones import Clone
from heldout.curation.deriving import candidate_of, clone_of, repository_of
from heldout.curation.docket import Docket
from heldout.curation.records import Batch, Candidate, Exclusion, Repository
from heldout.errors import BadInput
from heldout.formats.advisory import Advisories, Advisory
from heldout.formats.spelling import NOASSERTION
from heldout.scoring.families import Families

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
    candidates, repositories = list[Candidate](), list[Repository]()
    for done, (name, own) in enumerate(sorted(by_repository.items())):
        progress.report("Reading repositories", done, len(by_repository))
        failed: list[Exclusion] = []
        try:
            if why := obstacle(name):
                raise BadInput(why[0], f"{name} was {why[1]}.", "")
            with clone_of(clones, name, own[0].url if fetch else None) as clone:
                found = _candidates(clone, own, Families(start.kind), failed)
                new = [each for each in found if each not in docket.candidates.values()]
                if new:
                    left_out = named[name] | named[""]
                    repositories.append(_repository(clone, own, new, left_out, start, docket))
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
    new: list[Candidate],
    left_out: set[str],
    start: Batch,
    docket: Docket,
) -> Repository:
    name = new[0].repository
    earlier = docket.repositories.get(name)
    left_out = left_out.union(earlier.left_out if earlier else ())
    own = {each.advisory: each for each in (*docket.in_repository(name).values(), *new)}
    facts = repository_of(
        clone, [*own.values()], sorted(left_out), bytes.fromhex(start.key), start.per_fix
    )
    stated = {each.licence for each in advisories if each.licence}
    # The repository's own files come first. The reviewer sees the result, and can correct it.
    if facts.licence == NOASSERTION and len(stated) == 1:
        return replace(facts, licence=stated.pop())
    return facts
