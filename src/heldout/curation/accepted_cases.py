"""A curation's accepted fixes, and their ordinary changes, as the cases of a freeze."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, cast

from heldout.curation.derivation.derive import as_place
from heldout.curation.licences.repository_licence import is_permissive
from heldout.curation.review_state import Docket, Standing
from heldout.curation.sealed_records import Candidate, OrdinaryChange
from heldout.kinds.detection.case_labels import Label
from heldout.kinds.detection.cases.listing import Listed, Listing
from heldout.kinds.sources import Omission
from heldout.projections.results import Result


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
    skipped = [Omission(row.advisory, row.reason, row.detail) for row in docket.exclusions.values()]
    changes: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for name, candidate, standing in _distinct(docket):
        if standing.state == "accepted":
            cases += _pairs(name, candidate, standing)
            changes[candidate.repository, standing.ecosystem].add(
                (candidate.before, candidate.after)
            )
        else:
            skipped.append(Omission(name, standing.reason, standing.detail))
    fixes, taken = _Known(docket.named), set[str]()
    for (repository, ecosystem), own in sorted(changes.items()):
        wanted = docket.settings.per_fix * len(own)
        pool = docket.repositories[repository].drawn.get(ecosystem, ())
        # Forks share commits, and each counts once.
        drawn = [c for c in pool if c.commit not in fixes and c.commit not in taken][:wanted]
        taken.update(change.commit for change in drawn)
        cases += (_ordinary(repository, ecosystem, change) for change in drawn)
        if len(drawn) < wanted:
            shortfalls.append(Shortfall(repository, len(drawn), wanted))
    licences = {repository: docket.licence(repository) for repository, _ in changes}
    listing = Listing(
        cases,
        "public" if docket.is_public else "private",
        docket.settings.kind,
        tuple((row.where, row) for row in sorted(skipped, key=lambda r: (r.where, r.reason))),
        ids_name_inputs=True,
        licences=licences,
        opaque=frozenset(name for name, licence in licences.items() if not is_permissive(licence)),
        # What is left out here may be in another population one day.
        unnamed=frozenset(row.where for row in skipped),
    )
    return Curation(listing, shortfalls)


def _distinct(docket: Docket) -> Iterator[tuple[str, Candidate, Standing]]:
    """Two advisories on one fix, by its commits or by its lines, are one case in each family."""
    advisories = Counter(candidate.advisory for candidate in docket.candidates.values())
    first: dict[tuple[object, str], str] = {}
    for key, candidate in docket.in_order().items():
        standing, name = docket.standing(key), candidate.advisory
        name += f"@{candidate.repository}" * (advisories[name] > 1)
        lines = tuple(line for line in candidate.patch.split("\n") if line[:1] in ("+", "-"))
        marks = [*candidate.commits, (candidate.repository, lines)]
        earlier = {f: first[m, f] for f in standing.families for m in marks if (m, f) in first}
        new = tuple(family for family in standing.families if family not in earlier)
        first.update({(mark, family): name for family in new for mark in marks})
        if earlier and not new:
            standing = Standing(
                "excluded", "duplicate", f"it is the fix of {min(earlier.values())}"
            )
        yield name, candidate, standing._replace(families=new)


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
                places=tuple(map(as_place, sites)),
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
    name = f"{repository.replace('/', '__')}@{change.commit[:12]}.ordinary"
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
