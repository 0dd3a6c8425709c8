"""Putting labelled cases into custody."""

import msgspec
from msgspec.structs import asdict, replace

from heldout.custody.authority import require_role
from heldout.custody.freeze import PopulationFrozen
from heldout.custody.model import POPULATIONS, Population, Visibility
from heldout.custody.reservations import RESERVATIONS, listing, repository_key
from heldout.errors import Refused, counted, some
from heldout.formats import spelling
from heldout.formats.listing import Listing, Omission
from heldout.intake.listed import read_listing
from heldout.intake.manifest import Manifest
from heldout.intake.population import Assembled, assemble
from heldout.intake.sources import Cases
from heldout.ledger.events import Event
from heldout.ledger.records import digest, encode
from heldout.operations.reviewing import Proposed, proposed
from heldout.operations.session import Ledger, Writing
from heldout.scoring.cases import census_of
from heldout.scoring.openings import decoded


class Frozen(Proposed, frozen=True):
    left_out: list[Omission]


def freeze(
    ledger: Ledger,
    name: str,
    cases: Cases,
    *,
    labels: Visibility | None = None,
    idempotency_key: str | None = None,
) -> Frozen:
    """Propose a population. `labels` is "public" by default for the published benchmarks."""
    spelling.name(name, "a population")
    listed = read_listing(cases)
    visibility = labels or listed.visibility
    # Before assembling, which fills the cases in.
    request = (name, visibility, _as_listed(listed)) if idempotency_key else None
    built = assemble(listed)
    census, repositories = census_of(built.labels, built.kind), built.repositories()
    manifest, sealed_labels = encode(built.manifest), encode(built.labels)

    def decide(writing: Writing) -> list[Event]:
        require_role(writing.state, writing.actor, PopulationFrozen.proposed_by, "freeze cases")
        keys = {repository_key(writing.view.checkpoint.ledger, r): r for r in repositories}
        if not writing.state.get(POPULATIONS, name):
            _name_those_reserved(writing, keys)
            _refuse_a_copy(writing, built)
        action = PopulationFrozen(
            name,
            built.kind,
            visibility,
            census,
            manifest=writing.seal(manifest, "manifest", name),
            labels=writing.seal(sealed_labels, "labels", name),
            keys=writing.put(listing(keys)),
            names=writing.put(listing(repositories)),
        )
        return [writing.propose(action)]

    receipt = ledger.commit(decide, idempotency_key, lambda: ("freeze", request))
    return Frozen(**asdict(proposed(ledger, receipt)), left_out=built.omissions)


def manifest_of(writing: Writing, population: Population) -> Manifest:
    opening = writing.unseal(population.manifest, "manifest", population.name)
    return decoded(opening, msgspec.json.Decoder(Manifest), f"manifest/{population.name}")


def _as_listed(listed: Listing) -> str:
    """The same wherever the file lies, and in whatever order it lists the cases."""
    rows = sorted(encode(replace(case, where="")) for case in listed.cases)
    return digest(b"".join(rows) + encode(listed.families))


def _name_those_reserved(writing: Writing, keys: dict[str, str]) -> None:
    """The rule knows only digests. Here the names are at hand."""
    held = {
        name: row for key, name in keys.items() if (row := writing.state.get(RESERVATIONS, key))
    }
    if held:
        raise Refused(
            "already_reserved",
            f"{counted(len(held), 'repository')} had been frozen before: "
            f"{some(f'{name} (in {row.population})' for name, row in held.items())}.",
            "A repository is held out once. Leave out its cases.",
            repositories={name: row.population for name, row in held.items()},
        )


def _refuse_a_copy(writing: Writing, built: Assembled) -> None:
    """Cases with no repository reserve no key, so only their ids can show that they are back."""
    named = bool(built.repositories())
    ids = {name for case in built.manifest.cases for name in case.names}
    for population in writing.state.all(POPULATIONS).values():
        if named and population.keys != digest(b""):
            continue
        earlier = {name for case in manifest_of(writing, population).cases for name in case.names}
        if ids <= earlier and (not named or ids == earlier):
            raise Refused(
                "already_frozen",
                f"Every one of these ids was frozen in {population.name}, "
                "and no repository tells the two apart.",
                "Cases are held out once. If these are others, give them ids of their own.",
            )
