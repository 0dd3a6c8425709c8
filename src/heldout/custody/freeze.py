"""A population enters custody once, under a name and with keys that nothing had before."""

from heldout.custody.authority import ReviewedEvent
from heldout.custody.census import Census, Detection
from heldout.custody.model import POPULATIONS, Population, Visibility
from heldout.custody.reservations import read_keys, reserve
from heldout.errors import Refused, counted
from heldout.ledger.events import Step
from heldout.ledger.records import Digest, Name
from heldout.ledger.sealed import Sealed


class PopulationFrozen(ReviewedEvent, frozen=True, tag="population.frozen/1"):
    population: Name
    kind: Detection
    visibility: Visibility
    census: Census
    manifest: Sealed
    labels: Sealed
    keys: Digest
    names: Digest

    @property
    def stream(self) -> str:
        return f"population/{self.population}"

    def apply(self, step: Step) -> str:
        if step.state.get(POPULATIONS, self.population):
            raise Refused(
                "population_exists",
                f"There is already a population {self.population}.",
                "A frozen population never changes. Give new cases a new name.",
            )
        reserve(step, read_keys(step, self.keys), self.population)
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
        )
        step.state.put(POPULATIONS, self.population, population)
        return population.state

    def describe(self) -> str:
        return (
            f"freeze {self.population}: {counted(self.census.cases, 'case')} "
            f"in {counted(len(self.census.scopes), 'scope')}, with {self.visibility} labels"
        )

    def artifacts(self) -> tuple[str, ...]:
        return self.manifest.artifact, self.labels.artifact, self.keys, self.names
