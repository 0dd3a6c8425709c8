"""A curation's accepted fixes, and their ordinary changes, as the cases of a freeze."""

from collections import defaultdict
from typing import NamedTuple, cast

from heldout.curation.deriving import place_of
from heldout.curation.docket import Docket, Standing
from heldout.curation.licences import is_permissive
from heldout.curation.records import Candidate, OrdinaryChange
from heldout.custody.repositories import without_host
from heldout.formats.listing import Listed, Listing, Omission
from heldout.projections.base import Result
from heldout.scoring.cases import Label


class Shortfall(Result, frozen=True):
    """A repository whose history has too few ordinary changes."""

    repository: str
    drawn: int
    wanted: int


class Curation(NamedTuple):
    listing: Listing
    shortfalls: list[Shortfall]


def listing_of(docket: Docket) -> Curation:
    assert docket.settings
    cases, shortfalls = list[Listed](), list[Shortfall]()
    skipped = [
        (row.advisory, Omission(row.advisory, row.reason, row.detail))
        for row in docket.exclusions.values()
    ]
    # An exclusion's id is released only if its repository is known to be permissive.
    opaque = {row.advisory for row in docket.exclusions.values()}
    changes: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    advisories = [candidate.advisory for candidate in docket.candidates.values()]
    repeated = {name for name in advisories if advisories.count(name) > 1}
    for key, candidate in docket.candidates.items():
        standing, name = docket.standing(key), candidate.advisory
        name += f"@{candidate.repository}" * (name in repeated)
        if standing.state == "accepted":
            cases += _pairs(name, candidate, standing)
            changes[candidate.repository, standing.ecosystem].add(
                (candidate.before, candidate.after)
            )
        else:
            skipped.append((name, Omission(name, standing.reason, standing.detail)))
            opaque.update([name] * (not is_permissive(docket.licence(candidate.repository))))
    fixes = _Known(docket.named)
    for (repository, ecosystem), own in sorted(changes.items()):
        wanted = docket.settings.per_fix * len(own)
        pool = docket.repositories[repository].drawn.get(ecosystem, ())
        drawn = [change for change in pool if change.commit not in fixes][:wanted]
        cases += (_ordinary(repository, ecosystem, change) for change in drawn)
        shortfalls += [Shortfall(repository, len(drawn), wanted)] * (len(drawn) < wanted)
    licences = {repository: docket.licence(repository) for repository, _ in changes}
    listing = Listing(
        cases,
        "public" if docket.is_public else "private",
        docket.settings.kind,
        tuple(sorted(skipped, key=lambda row: (row[0], row[1].reason))),
        ids_name_inputs=True,
        licences=licences,
        opaque=frozenset(name for name, licence in licences.items() if not is_permissive(licence)),
        unnamed=frozenset(opaque),
    )
    return Curation(listing, shortfalls)


class _Known:
    """Commits that a later batch named as fixes, perhaps by short hashes, after the draw."""

    def __init__(self, names: set[str]) -> None:
        self._names, self._lengths = names, {len(name) for name in names}

    def __contains__(self, commit: str) -> bool:
        return any(commit[:length] in self._names for length in self._lengths)


def _pairs(name: str, candidate: Candidate, standing: Standing) -> list[Listed]:
    """The fixed case is the change from before to after, and the vulnerable case its reverse."""
    cases = []
    for family in standing.families:
        own = f".{family}" * (len(standing.families) > 1)
        for label, side, sites, base, head in (
            ("vulnerable", "prePatch", standing.vulnerable, candidate.after, candidate.before),
            ("fixed", "postPatch", standing.fixed, candidate.before, candidate.after),
        ):
            case = Listed(
                where=f"{name}, {side}",
                name=f"{name}.{side}{own}",
                label=cast(Label, label),
                places=tuple(map(place_of, sites)),
                repository=candidate.repository,
                commit=head,
                base=base,
                ecosystem=standing.ecosystem,
                family=family,
                pair=f"{name}{own}",
                input_name=f"{name}.{side}",
            )
            cases.append(case)
    return cases


def _ordinary(repository: str, ecosystem: str, change: OrdinaryChange) -> Listed:
    name = f"{without_host(repository).replace('/', '__')}@{change.commit[:12]}.ordinary"
    return Listed(
        where=name,
        name=name,
        label="ordinary",
        places=change.touched,
        repository=repository,
        commit=change.commit,
        base=change.parent,
        ecosystem=ecosystem,
    )
