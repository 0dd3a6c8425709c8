"""Opening a population's manifest and labels, frozen or only proposed."""

import msgspec

from heldout.client.manifest import Manifest
from heldout.client.transaction import Writing
from heldout.custody.authority.part_readers import Part
from heldout.custody.model import Population
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.scoring.kind_scoring import AnyLabels
from heldout.scoring.openings import decoded, read_labels


def manifest_of(writing: Writing, population: Population | PopulationFrozen) -> Manifest:
    name = _name_of(population)
    opening = writing.unseal(population.manifest, Part("manifest", name, name))
    return decoded(opening, msgspec.json.Decoder(Manifest), f"manifest/{name}")


def labels_of(writing: Writing, population: Population | PopulationFrozen) -> AnyLabels:
    name = _name_of(population)
    opening = writing.unseal(population.labels, Part("labels", name, name))
    return read_labels(opening, name, population.kind, population.census)


def _name_of(population: Population | PopulationFrozen) -> str:
    return population.name if isinstance(population, Population) else population.population
