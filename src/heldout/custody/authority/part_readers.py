"""The sealed parts of a ledger, and which roles may read each."""

from typing import Literal, NamedTuple, get_args

from heldout.custody.authority.actors import Role, list_role_holders
from heldout.ledger.state import State

CurationPartKind = Literal["candidates", "reviews", "opinion"]
_PopulationPartKind = Literal["names", "manifest", "files", "labels", "identifiers", "dispute"]
PartKind = _PopulationPartKind | Literal["observation", "raw", "result"] | CurationPartKind

READER_ROLES: dict[PartKind, tuple[Role, ...]] = {
    "names": ("custodian", "reviewer", "runner"),
    "identifiers": ("custodian", "reviewer"),
    "manifest": ("custodian", "runner"),
    "files": ("custodian", "runner"),
    "labels": ("custodian", "reviewer"),
    "observation": ("custodian",),
    "raw": ("custodian",),
    "result": ("custodian",),
    "dispute": ("custodian", "reviewer"),
    **dict.fromkeys(get_args(CurationPartKind), ("custodian", "reviewer")),
}


class SealedPart(NamedTuple):
    kind: PartKind
    owner: str
    """What the sealed part belongs to: a population's name, PLAN/ARM, or CURATION/ACTOR."""
    population: str | None

    @property
    def subject(self) -> str:
        return f"{self.kind}/{self.owner}"

    def find_reader_keys(self, state: State, time: str | None) -> dict[int, str]:
        return self._find_role_keys(state, READER_ROLES[self.kind], time)

    @property
    def keeper_roles(self) -> tuple[Role, ...]:
        """The roles that may hold and pass on a copy of this part. Reviewers may keep manifests."""
        spare: tuple[Role, ...] = ("reviewer",) if self.kind == "manifest" else ()
        return (*READER_ROLES[self.kind], *spare)

    def find_keeper_keys(self, state: State, time: str | None) -> dict[int, str]:
        return self._find_role_keys(state, self.keeper_roles, time)

    def choose_recipient_keys(self, state: State, time: str | None) -> dict[int, str]:
        """Return the keys to seal a new part to, with a spare in case one key is lost."""
        readers = self.find_reader_keys(state, time)
        return readers if len(readers) > 1 else self.find_keeper_keys(state, time)

    def _find_role_keys(
        self, state: State, roles: tuple[Role, ...], time: str | None
    ) -> dict[int, str]:
        actors = list_role_holders(state, roles, self.population, time)
        return {actor.keys[-1].id: actor.keys[-1].key for actor in actors}


def make_names_part(population: str | None) -> SealedPart:
    return SealedPart("names", population or "", population)


def make_curation_part(curation: str, kind: CurationPartKind, actor: str) -> SealedPart:
    return SealedPart(kind, f"{curation}/{actor}", curation)
