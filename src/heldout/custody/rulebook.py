"""Every event type that a custody ledger may hold. Any other is refused."""

import msgspec

from heldout.custody.authority import ACTORS, ActorEnrolled, LedgerCreated, RoleGranted
from heldout.custody.lifecycle import (
    PlanEnded,
    PopulationContaminated,
    PopulationOpened,
    ReplacementBound,
)
from heldout.custody.observations import ObservationSealed
from heldout.custody.plans import PopulationPlanned, PopulationSeen
from heldout.custody.reviews import (
    Action,
    ProposalApproved,
    ProposalMade,
    ProposalRejected,
    ProposalWithdrawn,
)
from heldout.custody.spend import PlanReleased, PopulationSpent
from heldout.ledger.chain import Rulebook
from heldout.ledger.events import Entry, Event
from heldout.ledger.keys import PublicKey
from heldout.ledger.state import State

CustodyEvent = (
    Action
    | ActorEnrolled
    | LedgerCreated
    | ObservationSealed
    | PlanEnded
    | PlanReleased
    | PopulationContaminated
    | PopulationOpened
    | PopulationPlanned
    | PopulationSeen
    | PopulationSpent
    | ProposalApproved
    | ProposalMade
    | ProposalRejected
    | ProposalWithdrawn
    | ReplacementBound
    | RoleGranted
)


def _signer(state: State, entry: Entry[Event]) -> PublicKey | None:
    if entry.position == 1 and isinstance(entry.event, LedgerCreated):
        return next((actor.key for actor in entry.event.actors if actor.name == entry.actor), None)
    actor = state.get(ACTORS, entry.actor)
    return actor.key if actor else None


RULEBOOK = Rulebook(msgspec.json.Decoder(Entry[CustodyEvent]).decode, _signer)
