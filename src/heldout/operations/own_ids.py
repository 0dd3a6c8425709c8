"""Translating the opaque case ids in a score back to the user's own ids."""

from heldout.client.connection import Connection
from heldout.client.unsealing import manifest_of
from heldout.custody.authority.actors import grant_for
from heldout.custody.model import POPULATIONS
from heldout.errors import Refused


def find_own_ids(ledger: Connection, population: str) -> dict[str, str]:
    """Return the user's id for each opaque case id. Only a custodian's key gets any."""
    reader = ledger.key_holder()
    if not reader:
        return {}
    if not grant_for(reader.state, reader.actor, ("custodian",), population, reader.time):
        return {}
    try:
        manifest = manifest_of(reader, reader.state.existing(POPULATIONS, population))
    except Refused:
        # A score needs no sealed part, so one that this key cannot open must not stop it.
        return {}
    return {case.id: case.names[0] for case in manifest.cases}
