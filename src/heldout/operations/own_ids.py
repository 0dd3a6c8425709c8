"""The users' own ids of the cases that a score shows under opaque ones."""

from heldout.client.connection import Connection
from heldout.client.unsealing import manifest_of
from heldout.custody.authority.actors import grant_for
from heldout.custody.model import POPULATIONS
from heldout.errors import Refused


def find_own_ids(ledger: Connection, population: str) -> dict[str, str]:
    """Return each case's own id by its opaque one, or nothing for any key but a custodian's."""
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
