"""Who may read each sealed part, and sealing it again for new keys. No commitment changes."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta

from heldout.custody.authority import Role, holders, require_role
from heldout.custody.curations import CURATIONS, PieceKind
from heldout.custody.disputes import PopulationDisputed
from heldout.custody.freeze import PopulationFrozen, freezes_in
from heldout.custody.model import OBSERVATIONS, PLANS, POPULATIONS, Observation, Population
from heldout.custody.observations import ObservationReplaced
from heldout.custody.proposals import pending
from heldout.custody.runs import RUNS, results_of
from heldout.errors import Refused, counted
from heldout.ledger.events import Event, Step
from heldout.ledger.sealed import Sealed
from heldout.ledger.state import State, Table

Kind = Literal["manifest", "labels", "observation", "raw", "result", "dispute"] | PieceKind

READERS: dict[Kind, tuple[Role, ...]] = {
    "manifest": ("custodian", "runner"),
    "labels": ("custodian", "reviewer"),
    "observation": ("custodian",),
    "raw": ("custodian",),
    "result": ("custodian",),
    "dispute": ("custodian", "reviewer"),
    **dict.fromkeys(get_args(PieceKind), ("custodian", "reviewer")),
}


class Part(NamedTuple):
    kind: Kind
    of: str
    """A population's name, PLAN/ARM, or CURATION/ACTOR."""
    population: str

    @property
    def subject(self) -> str:
        return f"{self.kind}/{self.of}"

    def readers(self, state: State, time: str | None) -> dict[int, str]:
        """The keys, by id, of those who may read it."""
        actors = holders(state, READERS[self.kind], self.population, time)
        return {actor.keys[-1].id: actor.keys[-1].key for actor in actors}


def piece_part(curation: str, kind: PieceKind, actor: str) -> Part:
    return Part(kind, f"{curation}/{actor}", curation)


_COPIES = Table("copies", tuple[Sealed, ...])


def copies(state: State, sealed: Sealed) -> tuple[Sealed, ...]:
    return (sealed, *(state.get(_COPIES, sealed.commitment) or ()))


def served(state: State, sealed: Sealed) -> set[int]:
    """The keys that have a copy."""
    return {reader for copy in copies(state, sealed) for reader in copy.readers}


def sealed_parts(state: State) -> Iterator[tuple[Part, Sealed]]:
    """Every part that a population, an observation, a curation or a waiting proposal holds."""
    actions = [proposal.action for proposal in pending(state)]
    for name, pieces in state.all(CURATIONS).items():
        yield from ((piece_part(name, piece.kind, piece.actor), piece.sealed) for piece in pieces)
    for action in actions:
        if isinstance(action, PopulationDisputed):
            yield Part("dispute", action.population, action.population), action.finding
    frozen: list[tuple[str, Population | PopulationFrozen]] = [*state.all(POPULATIONS).items()]
    frozen += [(row.population, row) for action in actions for row in freezes_in(action)]
    for name, row in frozen:
        yield Part("manifest", name, name), row.manifest
        yield Part("labels", name, name), row.labels
    observed: list[tuple[str, Observation | ObservationReplaced]] = [
        *state.all(OBSERVATIONS).items()
    ]
    observed += [(f"{a.plan}/{a.arm}", a) for a in actions if isinstance(a, ObservationReplaced)]
    for of, seen in observed:
        population = state.existing(PLANS, of.partition("/")[0]).terms.population
        yield Part("observation", of, population), seen.findings
        if seen.raw:
            yield Part("raw", of, population), seen.raw
    # Once they are collected, nobody has cause to read a run's results again.
    for of in state.all(RUNS):
        terms = state.existing(PLANS, of.partition("/")[0]).terms
        if not state.get(OBSERVATIONS, of):
            part = Part("result", of, terms.population)
            yield from ((part, result.sealed) for result in results_of(state, of))


def lacking(state: State, part: Part, sealed: Sealed, time: str | None) -> dict[int, str]:
    """The keys that may read a part, and have no copy of it."""
    have = served(state, sealed)
    return {number: key for number, key in part.readers(state, time).items() if number not in have}


class PartsResealed(Event, frozen=True, tag="parts.resealed/1"):
    copies: Annotated[tuple[Sealed, ...], Meta(min_length=1)]

    @property
    def stream(self) -> str:
        return "resealing"

    def permit(self, step: Step) -> None:
        parts = {sealed.commitment: part for part, sealed in sealed_parts(step.state)}
        for copy in self.copies:
            part = parts.get(copy.commitment)
            if not part or not part.readers(step.state, None).keys() >= set(copy.readers):
                raise Refused(
                    "wrong_readers",
                    f"{copy.commitment} is no sealed part that all those keys may read.",
                    "Run `heldout key reseal` again.",
                )
            to = f"reseal {part.subject}"
            step.grant = require_role(step, READERS[part.kind], part.population, to).id

    def apply(self, step: Step) -> str:
        for copy in self.copies:
            earlier = step.state.get(_COPIES, copy.commitment) or ()
            step.state.put(_COPIES, copy.commitment, (*earlier, copy))
        return "recorded"

    def describe(self) -> str:
        return f"seal {counted(len(self.copies), 'part')} again, for keys that may read them"

    def artifacts(self) -> tuple[str, ...]:
        return tuple(copy.artifact for copy in self.copies)
