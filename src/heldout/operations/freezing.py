"""Putting labelled cases into custody."""

from collections.abc import Sequence
from functools import cache

import msgspec
from msgspec.structs import asdict, replace

from heldout.custody.authority import grant_for
from heldout.custody.freeze import PartsFrozen, PopulationFrozen, freezes_in, require_lender
from heldout.custody.identities import identity_named, repository_key
from heldout.custody.model import POPULATIONS, Population, Visibility
from heldout.custody.proposals import pending
from heldout.custody.resealing import READERS, Part
from heldout.custody.reservations import obstacle
from heldout.custody.rosters import listing
from heldout.errors import BadInput, Refused, counted
from heldout.formats import spelling
from heldout.formats.listing import Listing, Omission
from heldout.intake.listed import read_listing, without
from heldout.intake.manifest import Manifest
from heldout.intake.parts import split
from heldout.intake.population import Assembled, assemble
from heldout.intake.sources import Cases
from heldout.ledger.events import Event
from heldout.ledger.records import digest, encode
from heldout.operations.access import Ledger
from heldout.operations.repositories import refuse_lookalikes
from heldout.operations.reviewing import Proposed, proposed
from heldout.operations.writing import Writing
from heldout.scoring.cases import census_of
from heldout.scoring.openings import decoded

_MOST_PARTS = 1000


class Frozen(Proposed, frozen=True):
    left_out: list[Omission]


def freeze(
    ledger: Ledger,
    name: str,
    cases: Cases,
    *,
    labels: Visibility | None = None,
    parts: int = 1,
    replaces: Sequence[str] = (),
    leave_out_used: bool = False,
    idempotency_key: str | None = None,
) -> Frozen:
    """Propose a population, or with `parts`, the populations NAME-1, NAME-2 and so on.

    `labels` is "public" by default for the published benchmarks. `replaces` names withdrawn
    populations that lend their repositories. `leave_out_used` leaves out, with that reason, the
    cases of repositories that were frozen or influenced, where the default is to refuse.
    """
    if not 1 <= parts <= _MOST_PARTS:
        raise BadInput("bad_value", f"There cannot be {parts} parts.", f"Give 1 to {_MOST_PARTS}.")
    names = [f"{name}-{number}" for number in range(1, parts + 1)] if parts > 1 else [name]
    spelling.name(names[-1], "a population")
    listed, lenders = read_listing(cases), tuple(sorted(set(replaces)))
    visibility = labels or listed.visibility
    omissions: list[Omission] = []

    @cache
    def assembled(used: tuple[tuple[str, tuple[str, str]], ...]) -> Assembled:
        return assemble(without(listed, dict(used)))

    def decide(writing: Writing) -> list[Event]:
        writing.require(PopulationFrozen.proposed_by, name if parts == 1 else None, "freeze cases")
        for lender in lenders:
            require_lender(writing.state, lender, names[0])
        # The rule has a better word for a name that is taken.
        taken = writing.state.get(POPULATIONS, names[0])
        used = {} if taken else _used(writing, listed, lenders, leave_out_used)
        whole = assembled(tuple(used.items()))
        omissions[:] = whole.omissions
        if not taken:
            refuse_lookalikes(writing.view, [r for r in whole.repositories() if r.count("/") > 2])
            _refuse_a_copy(writing, whole, names, lenders)
        pieces = (
            split(whole, parts, lambda r: identity_named(writing.view, r)[0])
            if parts > 1
            else [whole]
        )
        freezes = [
            _frozen(writing, own, piece, visibility, lenders)
            for own, piece in zip(names, pieces, strict=True)
        ]
        return [writing.propose(PartsFrozen(name, tuple(freezes)) if parts > 1 else freezes[0])]

    def request() -> object:
        return "freeze", names, visibility, lenders, leave_out_used, _as_listed(listed)

    commit = ledger.commit(decide, idempotency_key, request)
    return Frozen(**asdict(proposed(ledger, commit)), left_out=omissions)


def manifest_of(writing: Writing, population: Population | PopulationFrozen) -> Manifest:
    name = population.name if isinstance(population, Population) else population.population
    opening = writing.unseal(population.manifest, Part("manifest", name, name))
    return decoded(opening, msgspec.json.Decoder(Manifest), f"manifest/{name}")


def _frozen(
    writing: Writing, name: str, built: Assembled, visibility: Visibility, lenders: tuple[str, ...]
) -> PopulationFrozen:
    repositories = built.repositories()
    return PopulationFrozen(
        name,
        built.kind,
        visibility,
        census_of(built.labels, built.kind),
        manifest=writing.seal(encode(built.manifest), Part("manifest", name, name)),
        labels=writing.seal(encode(built.labels), Part("labels", name, name)),
        keys=writing.put(listing(repository_key(writing.ledger, r) for r in repositories)),
        names=writing.put(listing(repositories)),
        replaces=lenders,
    )


def _as_listed(listed: Listing) -> str:
    """The same wherever the file lies, and in whatever order it lists the cases."""
    rows = sorted(encode(replace(case, where="")) for case in listed.cases)
    return digest(b"".join(rows) + encode(listed.families))


def _used(
    writing: Writing, listed: Listing, lenders: tuple[str, ...], leave_out: bool
) -> dict[str, tuple[str, str]]:
    """Each repository that cannot be held out, and why. The rule knows only their digests."""
    repositories = sorted({case.repository for case in listed.cases if case.repository})
    keys = {name: repository_key(writing.ledger, name) for name in repositories}
    used = {name: why for name in keys if (why := obstacle(writing.state, keys[name], lenders))}
    if used and (not leave_out or len(used) == len(keys)):
        advice = "Remove their cases, or give --leave-out-used."
        raise Refused(
            next(iter(used.values()))[0],
            f"{counted(len(used), 'repository')} cannot be held out: "
            + "; ".join(f"{name} ({why})" for name, (_, why) in used.items())
            + ".",
            advice if len(used) < len(keys) else "That leaves no case. Find new repositories.",
            repositories={name: why for name, (_, why) in used.items()},
        )
    return used


def _refuse_a_copy(
    writing: Writing, built: Assembled, names: list[str], lenders: tuple[str, ...]
) -> None:
    """Cases with no repository reserve no key, so only their ids can show that they are back."""
    named = bool(built.repositories())
    ids = {name for case in built.manifest.cases for name in case.names}
    frozen = writing.state.all(POPULATIONS).values()
    earlier: dict[str, Population | PopulationFrozen] = {
        **{f.population: f for row in pending(writing.state) for f in freezes_in(row.action)},
        **{row.name: row for row in frozen if row.used_at or not row.replacements},
    }
    for name, population in earlier.items():
        if name in (*names, *lenders) or (named and population.keys != digest(b"")):
            continue
        # Another custodian's population may be beyond this one's grant.
        if not grant_for(writing.state, writing.actor, READERS["manifest"], name, writing.time):
            continue
        theirs = {own for case in manifest_of(writing, population).cases for own in case.names}
        if ids == theirs or (not named and ids <= theirs):
            raise Refused(
                "already_frozen",
                f"Every one of these ids is in the freeze of {name}, "
                "and no repository tells the two apart.",
                "Cases are held out once. If these are others, give them ids of their own.",
            )
