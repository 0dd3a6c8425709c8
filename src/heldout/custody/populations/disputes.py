"""An ordinary change that was in fact vulnerable ends the claim. No label is ever edited."""

from collections.abc import Iterable

from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.base_events import OnPopulation, ReviewedEvent
from heldout.custody.model import POPULATIONS, get_or_refuse
from heldout.custody.populations.lifecycle import PopulationRetired
from heldout.errors import Refused
from heldout.ledger.events import Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State


class PopulationDisputed(OnPopulation, ReviewedEvent, frozen=True, tag="population.disputed/1"):
    proposed_by = ("custodian", "reviewer")
    keeps_sealed_parts = False

    finding: Sealed
    """Sealed, since it names a case, and the proposal may be rejected."""

    def rests_on(self) -> tuple[str, ...]:
        # It is as true after a spend as before.
        return ()

    def puts_in_doubt(self) -> str | None:
        return self.population

    def apply(self, step: Step) -> str:
        population = get_or_refuse(step.state, POPULATIONS, self.population)
        if not population.census.ordinary:
            raise Refused(
                "no_ordinary_changes",
                f"{self.population} has no ordinary changes.",
                "For any other mistake in its labels, use `heldout population retire`.",
            )
        reason = "one of its ordinary changes was in fact vulnerable"
        step.then(PopulationRetired(self.population, population.predecessor, reason))
        return population.state

    def describe(self) -> str:
        return f"find that an ordinary change of {self.population} was in fact vulnerable"

    def artifacts(self) -> tuple[str, ...]:
        return (self.finding.artifact,)

    def sealed_parts(self, state: State) -> Iterable[tuple[SealedPart, Sealed]]:
        return [(SealedPart("dispute", self.population, self.population), self.finding)]
