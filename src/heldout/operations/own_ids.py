"""Translating the opaque case ids in a score back to the user's own ids."""

from heldout.client.connection import Connection
from heldout.client.unsealing import unseal_population_manifest
from heldout.custody.authority.actors import find_grant
from heldout.custody.model import POPULATIONS
from heldout.errors import Refused


def map_opaque_to_original_case_ids(ledger: Connection, population: str) -> dict[str, str]:
    """Return the user's id for each opaque case id. Only a custodian's key gets any."""
    reader = ledger.begin_transaction_if_signer_valid()
    if not reader:
        return {}
    if not find_grant(reader.state, reader.actor, ("custodian",), population, reader.time):
        return {}
    try:
        manifest = unseal_population_manifest(reader, reader.state.get_existing(POPULATIONS, population))
    except Refused:
        # A score needs no sealed part, so one that this key cannot open must not stop it.
        return {}
    return {case.id: case.names[0] for case in manifest.cases}
