"""The base classes of custody events: those recorded directly, and those that need review."""

from collections.abc import Iterable
from typing import ClassVar

from heldout.custody.authority.actors import Role, require_role
from heldout.custody.authority.part_readers import SealedPart, names_part
from heldout.custody.reservations.name_lists import NameList
from heldout.ledger.chain import View
from heldout.ledger.encoding import Name
from heldout.ledger.events import Event, ReadArtifact, Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State


class Scoped(Event, frozen=True):
    def concerns(self, state: State) -> str | None:
        """The one population that it is about. With none, it needs a grant for the whole ledger."""
        return None

    def describe_loss(self, state: State) -> str | None:
        """Return a warning if recording this event ends a population or a result for good."""
        return None


class OnPopulation(Scoped, frozen=True):
    population: Name

    @property
    def stream(self) -> str:
        return f"population/{self.population}"

    def concerns(self, state: State) -> str | None:
        return self.population


class DirectEvent(Scoped, frozen=True):
    """An event that needs no review."""

    recorded_by: ClassVar[tuple[Role, ...]]

    def permit(self, step: Step) -> None:
        to = f"record {self.topic()}"
        step.grant = require_role(step, self.recorded_by, self.concerns(step.state), to).id


class ReviewedEvent(Scoped, frozen=True):
    """An event that only the approval of its proposal can bring about."""

    proposed_by: ClassVar[tuple[Role, ...]] = ("custodian",)
    rests_on_producer: ClassVar[bool] = True
    keeps_sealed_parts: ClassVar[bool] = True
    """Whether its sealed parts must still be resealed for new keys after its approval."""

    def rests_on(self) -> tuple[str, ...]:
        """The streams whose movement makes a proposal of this event stale."""
        return (self.stream,)

    def barred(self, state: State) -> set[str]:
        """Those who may neither approve nor reject it, whoever proposed it."""
        return set()

    def when_proposed(self, step: Step) -> None:
        """Change the state as soon as it is proposed."""

    def new_key(self) -> str | None:
        return None

    def sealed_parts(self, state: State) -> Iterable[tuple[SealedPart, Sealed]]:
        """Return each sealed part that it holds, so that new keys get a copy of it."""
        lists = self.name_lists()
        return [(names_part(one.population), one.sealing.sealed) for one in lists if one.sealing]

    def list_cautions(self, view: View) -> Iterable[str]:
        """Return what its reviewer must check before approving it."""
        return ()

    def name_lists(self) -> tuple[NameList, ...]:
        """The lists of repositories' names that it holds."""
        return ()

    def digests(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        """What each of its lists of digests must hold, worked out from its lists of names."""
        return {}

    def puts_in_doubt(self) -> str | None:
        """The population that must not be spent while this waits for review."""
        return None

    def keys_at_stake(self, read: ReadArtifact) -> list[str]:
        """The keys whose populations must not be spent while this waits for review."""
        return []
