"""Decrypting the manifest and the labels of a population that is frozen or only proposed."""

import msgspec

from heldout.client.manifest import Manifest
from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import Population
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.scoring.kind_scoring import PopulationLabels
from heldout.scoring.openings import decode_opening, read_labels


def unseal_manifest(
    transaction: Transaction, population: Population | PopulationFrozen
) -> Manifest:
    name = _get_population_name(population)
    opening = transaction.unseal(population.manifest, SealedPart("manifest", name, name))
    return decode_opening(opening, msgspec.json.Decoder(Manifest), f"manifest/{name}")


def unseal_labels(
    transaction: Transaction, population: Population | PopulationFrozen
) -> PopulationLabels:
    name = _get_population_name(population)
    opening = transaction.unseal(population.labels, SealedPart("labels", name, name))
    return read_labels(opening, name, population.kind, population.census)


def _get_population_name(population: Population | PopulationFrozen) -> str:
    return population.name if isinstance(population, Population) else population.population
