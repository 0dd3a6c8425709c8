"""The public Python API. Import these names from `heldout` itself."""

from heldout.custody.authority import ActorEnrolled, LedgerCreated, RoleGranted
from heldout.custody.exceptions import FilesExcepted
from heldout.custody.freeze import PartsFrozen, PopulationFrozen
from heldout.custody.influence import InfluenceRecorded
from heldout.custody.lifecycle import (
    PlanEnded,
    PopulationContaminated,
    PopulationOpened,
    PopulationRetired,
    PopulationWithdrawn,
    ReplacementBound,
)
from heldout.custody.links import RepositoriesLinked
from heldout.custody.observations import ObservationReplaced, ObservationSealed, PlanAdmitted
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
from heldout.operations.guarding import Discovered, Guarded, allow, discover, guard
from heldout.operations.planning import PlanCheck, check_plan, plan
from heldout.operations.populations import (
    CasesExported,
    PopulationShown,
    export_cases,
    open_population,
    population,
    retire_population,
    withdraw_population,
)
from heldout.operations.reading import head, log, status
from heldout.operations.rehearsing import Rehearsal, Report, findings, rehearse
from heldout.operations.repositories import (
    CensusExported,
    Suggested,
    census,
    census_csv,
    export_census,
    influence,
    link,
    suggest_links,
)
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
from heldout.projections.repositories import RepositoryCensus
from heldout.projections.reviews import Review
from heldout.projections.status import Status
from heldout.scoring.authorization import Authorization
from heldout.scoring.score import Score

__all__ = [
    "ActorEnrolled",
    "Authorization",
    "BadInput",
    "Cases",
    "CasesExported",
    "CensusExported",
    "Closed",
    "Discovered",
    "Entry",
    "Event",
    "Exported",
    "FilesExcepted",
    "Forgotten",
    "Founded",
    "Frozen",
    "Guarded",
    "Head",
    "HeadMoved",
    "HeldoutError",
    "InfluenceRecorded",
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
    "PartsFrozen",
    "PlanAdmitted",
    "PlanCheck",
    "PlanEnded",
    "PlanRegistered",
    "PlanReleased",
    "PopulationContaminated",
    "PopulationFrozen",
    "PopulationOpened",
    "PopulationPlanned",
    "PopulationRetired",
    "PopulationSeen",
    "PopulationShown",
    "PopulationSpent",
    "PopulationWithdrawn",
    "ProposalApproved",
    "ProposalMade",
    "ProposalRejected",
    "ProposalWithdrawn",
    "Proposed",
    "Refused",
    "Rehearsal",
    "ReplacementBound",
    "Report",
    "RepositoriesLinked",
    "RepositoryCensus",
    "Review",
    "RoleGranted",
    "Score",
    "SealCheck",
    "SealedObservation",
    "SignedCheckpoint",
    "Spent",
    "Status",
    "StoreFailed",
    "Suggested",
    "Untrusted",
    "Verified",
    "admit",
    "allow",
    "approve",
    "authorize",
    "census",
    "census_csv",
    "check_plan",
    "check_seal",
    "checkpoint",
    "discover",
    "export",
    "export_cases",
    "export_census",
    "findings",
    "forget",
    "freeze",
    "guard",
    "head",
    "influence",
    "init",
    "keygen",
    "link",
    "log",
    "on_progress",
    "open_observation",
    "open_population",
    "plan",
    "population",
    "rehearse",
    "reject",
    "replay",
    "retire_population",
    "review",
    "reviews",
    "score",
    "seal",
    "spend",
    "status",
    "suggest_links",
    "to_json",
    "verify",
    "withdraw",
    "withdraw_population",
]
