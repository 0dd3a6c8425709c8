"""A population enters custody once, under a name and with keys that nothing had before."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from msgspec import Meta

from heldout.custody.authority.part_readers import PartKind, SealedPart
from heldout.custody.base_events import OnPopulation, ReviewedEvent
from heldout.custody.model import (
    FILE_LISTS,
    IDENTIFIERS,
    POPULATIONS,
    LifecycleStep,
    Population,
    Visibility,
    get_or_refuse,
)
from heldout.custody.populations.candidates import Curated, freeze_from
from heldout.custody.populations.census import FEWEST_UNITS, Census
from heldout.custody.populations.census_cautions import population_cautions
from heldout.custody.populations.kinds import Kind
from heldout.custody.populations.lifecycle import ReplacementBound
from heldout.custody.reservations.column_layouts import (
    SKETCHES,
    Sketched,
    barring,
    file_sketch,
)
from heldout.custody.reservations.name_lists import NameList, NameSealing, keep_name_lists
from heldout.custody.reservations.rosters import checked_key, listing, read_keys, read_names
from heldout.errors import Refused, format_count, format_list
from heldout.ledger.chain import View
from heldout.ledger.encoding import Count, Digest, Name, Text
from heldout.ledger.events import ReadArtifact, Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State


class PopulationFrozen(OnPopulation, ReviewedEvent, frozen=True, tag="population.frozen/1"):
    kind: Kind
    visibility: Visibility
    census: Census
    manifest: Sealed
    labels: Sealed
    keys: Digest
    names: Digest
    replaces: tuple[Name, ...] = ()
    curated: Curated | None = None
    compared_with: tuple[Text, ...] = ()
    """Sets of records with other columns, in which the producer's client looked for these."""
    distinct_from: tuple[Text, ...] = ()
    """Those in which it could not, or populations that its producer says hold other cases."""
    files: Sealed | None = None
    """The paths of each input's files, if the clones were at hand."""
    sealing: NameSealing | None = None
    identifiers: Sealed | None = None
    """What its cases can be recognised by, besides their places."""
    sketch: Sketched | None = None
    units: Count | None = None
    """How many repositories or groups its cases come in. None where each case is a unit."""

    def rests_on(self) -> tuple[str, ...]:
        return self.stream, *(f"population/{name}" for name in self.replaces)

    def apply(self, step: Step) -> str:
        if step.state.get(POPULATIONS, self.population):
            raise Refused(
                "population_exists",
                f"There is already a population {self.population}.",
                "A frozen population never changes. Give new cases a new name.",
            )
        step.relies_on = tuple(
            get_or_refuse(step.state, POPULATIONS, n).predecessor for n in self.replaces
        )
        if self.curated:
            freeze_from(step, self.curated)
        _borrow(step, self.replaces, (self.population,))
        self.kind.rules.reserve(step, self, read_keys(step.read_artifact(self.keys)))
        if self.sketch:
            due = barring(step.state, step.state.all(SKETCHES), self.replaces)
            file_sketch(step.state, self.population, self.sketch, due)
        population = Population(
            name=self.population,
            state="available",
            kind=self.kind,
            visibility=self.visibility,
            census=self.census,
            manifest=self.manifest,
            labels=self.labels,
            keys=self.keys,
            names=self.names,
            turns=(LifecycleStep(step.position, self.topic()),),
            curation=self.curated.curation if self.curated else None,
            units=self.units,
        )
        step.state.put(POPULATIONS, self.population, population)
        keep_name_lists(step.state, self.name_lists())
        for table, part in ((FILE_LISTS, self.files), (IDENTIFIERS, self.identifiers)):
            if part:
                step.state.put(table, self.population, part)
        return population.state

    def describe(self) -> str:
        return (
            f"freeze {self.population}: {format_count(self.census.cases, 'case')} "
            f"in {format_count(len(self.census.scopes), 'scope')}, with {self.visibility} labels"
            + (f", as curated in {self.curated.curation}" if self.curated else "")
            + f", in place of {format_list(self.replaces)}" * bool(self.replaces)
        )

    def artifacts(self) -> tuple[str, ...]:
        sealed = (part.artifact for part in self._own_parts().values())
        sketch, names = (self.sketch.artifact,) if self.sketch else (), self.name_lists()[0]
        return *sealed, self.keys, *names.artifacts(), *sketch

    def sealed_parts(self, state: State) -> Iterator[tuple[SealedPart, Sealed]]:
        for kind, sealed in self._own_parts().items():
            yield SealedPart(kind, self.population, self.population), sealed
        yield from super().sealed_parts(state)

    def _own_parts(self) -> dict[PartKind, Sealed]:
        parts: dict[PartKind, Sealed | None] = {
            "manifest": self.manifest,
            "labels": self.labels,
            "files": self.files,
            "identifiers": self.identifiers,
        }
        return {kind: sealed for kind, sealed in parts.items() if sealed}

    def count_repositories(self, view: View) -> int:
        has_repositories = self.kind.rules.has_repositories
        return len(read_keys(view.read_artifact(self.keys))) if has_repositories else 0

    def list_cautions(self, view: View) -> Iterator[str]:
        return _list_freeze_cautions(view, (self,))

    def name_lists(self) -> tuple[NameList, ...]:
        return (NameList(self.names, self.sealing, self.population),)

    def digests(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        # A record has no name. Its key is checked against the labels.
        if not self.kind.rules.has_repositories:
            return {self.names: b""}
        names = read_names(read(self.names))
        traces = self.name_lists()[0].traced(ledger, names)
        return {self.keys: listing(checked_key(ledger, name) for name in names)} | traces


class PartsFrozen(ReviewedEvent, frozen=True, tag="parts.frozen/1"):
    """One set of cases as several populations, all frozen or none."""

    name: Name
    parts: Annotated[tuple[PopulationFrozen, ...], Meta(min_length=2)]

    @property
    def stream(self) -> str:
        return f"parts/{self.name}"

    def rests_on(self) -> tuple[str, ...]:
        return tuple(stream for part in self.parts for stream in part.rests_on())

    def apply(self, step: Step) -> str:
        lenders = tuple(name for part in self.parts for name in part.replaces)
        _borrow(step, lenders, tuple(part.population for part in self.parts))
        for part in self.parts:
            step.then(part)
        return "frozen"

    def describe(self) -> str:
        cases = format_count(sum(part.census.cases for part in self.parts), "case")
        return f"freeze {cases} in parts: {format_list(part.population for part in self.parts)}"

    def artifacts(self) -> tuple[str, ...]:
        return tuple(address for part in self.parts for address in part.artifacts())

    def sealed_parts(self, state: State) -> Iterable[tuple[SealedPart, Sealed]]:
        return [sealed for part in self.parts for sealed in part.sealed_parts(state)]

    def list_cautions(self, view: View) -> Iterator[str]:
        return _list_freeze_cautions(view, self.parts)

    def name_lists(self) -> tuple[NameList, ...]:
        return tuple(each for part in self.parts for each in part.name_lists())

    def digests(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        return {a: b for part in self.parts for a, b in part.digests(ledger, read).items()}


def freezes_in(action: object) -> tuple[PopulationFrozen, ...]:
    if isinstance(action, PartsFrozen):
        return action.parts
    return (action,) if isinstance(action, PopulationFrozen) else ()


def require_lender(state: State, name: str, borrower: str) -> Population:
    lender = get_or_refuse(state, POPULATIONS, name)
    if lender.state != "withdrawn" or lender.used_at:
        was = "withdrawn, but its cases may have been seen"
        raise Refused(
            "cannot_lend",
            f"{name} is {was if lender.state == 'withdrawn' else lender.state}.",
            "Only a population withdrawn before any arm could have seen it can be replaced.",
        )
    if lender.replacements and borrower not in lender.replacements:
        raise Refused(
            "already_replaced",
            f"{name} was already replaced by {format_list(lender.replacements)}.",
            "Withdraw that, and replace it in turn.",
        )
    return lender


def _borrow(step: Step, lenders: tuple[str, ...], borrowers: tuple[str, ...]) -> None:
    for name in sorted(set(lenders)):
        lender = require_lender(step.state, name, borrowers[0])
        if not lender.replacements:
            step.then(ReplacementBound(name, lender.predecessor, borrowers))


def _list_freeze_cautions(view: View, freezes: tuple[PopulationFrozen, ...]) -> Iterator[str]:
    for freeze in freezes:
        prefix = f"{freeze.population}: " if len(freezes) > 1 else ""
        for caution in population_cautions(freeze.census, freeze.count_repositories(view)):
            yield prefix + caution
        if freeze.units is not None and freeze.units < FEWEST_UNITS:
            units = format_count(freeze.units, freeze.kind.rules.unit)
            yield (
                f"{prefix}It has {units}, and a claim about others needs {FEWEST_UNITS}. A plan "
                'on it must say unit = "case", and then holds only for those that it has.'
            )
    yield from freezes[0].kind.rules.list_freeze_cautions(freezes[0])
    for name in sorted({lender for freeze in freezes for lender in freeze.replaces}):
        why = view.state.existing(POPULATIONS, name).withdrawal
        yield f"Check that {name} is still fit to lend. It was approved to {why}."
