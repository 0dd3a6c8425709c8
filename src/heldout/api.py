"""The public Python API. Import these names from `heldout` itself."""

from heldout.custody.authority import ActorEnrolled, LedgerCreated, RoleGranted
from heldout.custody.freeze import PopulationFrozen
from heldout.custody.observations import ObservationReplaced, ObservationSealed, PlanAdmitted
from heldout.custody.opening import PlanEnded, PopulationOpened
from heldout.custody.plans import PlanRegistered, PopulationPlanned, PopulationSeen
from heldout.custody.reviews import (
    ProposalApproved,
    ProposalMade,
    ProposalRejected,
    ProposalWithdrawn,
)
from heldout.custody.spend import PlanReleased, PopulationSpent
from heldout.errors import (
    BadInput,
    HeadMoved,
    HeldoutError,
    Insufficient,
    Invalid,
    Refused,
    StoreFailed,
    Untrusted,
)
from heldout.intake.sources import Cases, Output
from heldout.ledger.events import Entry, Event
from heldout.ledger.state import Head
from heldout.operations.auditing import SignedCheckpoint, Verified, checkpoint, verify
from heldout.operations.bundling import Exported, export, replay
from heldout.operations.deciding import authorize, score
from heldout.operations.following import LedgerApplication
from heldout.operations.founding import Forgotten, Founded, KeyPair, forget, init, keygen
from heldout.operations.freezing import Frozen, freeze
from heldout.operations.planning import PlanCheck, check_plan, plan
from heldout.operations.reading import head, log, status
from heldout.operations.rehearsing import Rehearsal, Report, findings, rehearse
from heldout.operations.reviewing import (
    Closed,
    Proposed,
    approve,
    reject,
    review,
    reviews,
    withdraw,
)
from heldout.operations.sealing import SealCheck, SealedObservation, admit, check_seal, seal
from heldout.operations.session import Ledger
from heldout.operations.spending import Opened, Spent, open_observation, spend
from heldout.progress import on_progress
from heldout.projections.base import to_json
from heldout.projections.heads import Logged
from heldout.projections.reviews import Review
from heldout.projections.status import Status
from heldout.scoring.authorization import Authorization
from heldout.scoring.score import Score

__all__ = [
    "ActorEnrolled",
    "Authorization",
    "BadInput",
    "Cases",
    "Closed",
    "Entry",
    "Event",
    "Exported",
    "Forgotten",
    "Founded",
    "Frozen",
    "Head",
    "HeadMoved",
    "HeldoutError",
    "Insufficient",
    "Invalid",
    "KeyPair",
    "Ledger",
    "LedgerApplication",
    "LedgerCreated",
    "Logged",
    "ObservationReplaced",
    "ObservationSealed",
    "Opened",
    "Output",
    "PlanAdmitted",
    "PlanCheck",
    "PlanEnded",
    "PlanRegistered",
    "PlanReleased",
    "PopulationFrozen",
    "PopulationOpened",
    "PopulationPlanned",
    "PopulationSeen",
    "PopulationSpent",
    "ProposalApproved",
    "ProposalMade",
    "ProposalRejected",
    "ProposalWithdrawn",
    "Proposed",
    "Refused",
    "Rehearsal",
    "Report",
    "Review",
    "RoleGranted",
    "Score",
    "SealCheck",
    "SealedObservation",
    "SignedCheckpoint",
    "Spent",
    "Status",
    "StoreFailed",
    "Untrusted",
    "Verified",
    "admit",
    "approve",
    "authorize",
    "check_plan",
    "check_seal",
    "checkpoint",
    "export",
    "findings",
    "forget",
    "freeze",
    "head",
    "init",
    "keygen",
    "log",
    "on_progress",
    "open_observation",
    "plan",
    "rehearse",
    "reject",
    "replay",
    "review",
    "reviews",
    "score",
    "seal",
    "spend",
    "status",
    "to_json",
    "verify",
    "withdraw",
]
