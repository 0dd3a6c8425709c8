"""The sealed parts of a ledger, and which roles may read each."""

from typing import Literal, NamedTuple, get_args

from heldout.custody.authority.actors import Role, holders
from heldout.ledger.state import State

PieceKind = Literal["candidates", "reviews", "opinion"]
_OfAPopulation = Literal["names", "manifest", "files", "labels", "identifiers", "dispute"]
PartKind = _OfAPopulation | Literal["observation", "raw", "result"] | PieceKind

READERS: dict[PartKind, tuple[Role, ...]] = {
    "names": ("custodian", "reviewer", "runner"),
    "identifiers": ("custodian", "reviewer"),
    "manifest": ("custodian", "runner"),
    "files": ("custodian", "runner"),
    "labels": ("custodian", "reviewer"),
    "observation": ("custodian",),
    "raw": ("custodian",),
    "result": ("custodian",),
    "dispute": ("custodian", "reviewer"),
    **dict.fromkeys(get_args(PieceKind), ("custodian", "reviewer")),
}


class SealedPart(NamedTuple):
    kind: PartKind
    owner: str
    """What the sealed part belongs to: a population's name, PLAN/ARM, or CURATION/ACTOR."""
    population: str | None

    @property
    def subject(self) -> str:
        return f"{self.kind}/{self.owner}"

    def readers(self, state: State, time: str | None) -> dict[int, str]:
        return self._keys(state, READERS[self.kind], time)

    @property
    def keeping_roles(self) -> tuple[Role, ...]:
        """The roles that may hold and pass on a copy of this part. Reviewers may keep manifests."""
        spare: tuple[Role, ...] = ("reviewer",) if self.kind == "manifest" else ()
        return (*READERS[self.kind], *spare)

    def keepers(self, state: State, time: str | None) -> dict[int, str]:
        return self._keys(state, self.keeping_roles, time)

    def first_readers(self, state: State, time: str | None) -> dict[int, str]:
        """Return the keys to seal a new part to, with a spare in case one key is lost."""
        readers = self.readers(state, time)
        return readers if len(readers) > 1 else self.keepers(state, time)

    def _keys(self, state: State, roles: tuple[Role, ...], time: str | None) -> dict[int, str]:
        actors = holders(state, roles, self.population, time)
        return {actor.keys[-1].id: actor.keys[-1].key for actor in actors}


def names_part(population: str | None) -> SealedPart:
    return SealedPart("names", population or "", population)


def piece_part(curation: str, kind: PieceKind, actor: str) -> SealedPart:
    return SealedPart(kind, f"{curation}/{actor}", curation)
