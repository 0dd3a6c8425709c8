"""The public Python API. Import these names from `heldout` itself."""

from heldout.auditing.explain import Difference, diff, projection, why
from heldout.auditing.export_replay import Exported, export, replay
from heldout.auditing.follow import LedgerApplication, follow
from heldout.auditing.prove import Proved, check_receipt, prove
from heldout.auditing.receipts import Receipt
from heldout.auditing.verify import SignedCheckpoint, Verified, checkpoint, verify
from heldout.client.connection import Connection as Ledger
from heldout.client.proposing import Proposed, Recorded
from heldout.curation.add_candidates import (
    Added,
    Preview,
    Rederived,
    add_candidates,
    check_candidates,
    preview_sites,
)
from heldout.curation.attest import (
    Attested,
    Candidates,
    SheetWritten,
    attach_opinion,
    attest,
    candidates,
    write_sheet,
)
from heldout.curation.curation_status import CurationStatus, curation_status
from heldout.curation.dispute import dispute, read_dispute
from heldout.curation.freeze_curation import freeze_curation
from heldout.curation.review_answers import Answers
from heldout.custody.authority.founding import LedgerCreated
from heldout.custody.authority.grants import (
    RoleDelegated,
    RoleGranted,
    RoleResumed,
    RoleRevoked,
    RoleSuspended,
)
from heldout.custody.authority.key_changes import KeyCompromised, KeyReplaced, KeyRotated
from heldout.custody.plans.amendments import PlanAmended
from heldout.custody.plans.criteria import CriterionReviewed, EvidencePolicySet, EvidenceQueried
from heldout.custody.plans.decisions import PlanDecided
from heldout.custody.plans.readiness import StageRehearsed
from heldout.custody.plans.registration import PlanRegistered, PopulationPlanned, PopulationSeen
from heldout.custody.populations.candidates import (
    CandidatesReviewed,
    CandidatesSealed,
    OpinionAttached,
)
from heldout.custody.populations.disputes import PopulationDisputed
from heldout.custody.populations.freeze import PartsFrozen, PopulationFrozen
from heldout.custody.populations.lifecycle import (
    PlanEnded,
    PopulationContaminated,
    PopulationOpened,
    PopulationRetired,
    PopulationWithdrawn,
    ReplacementBound,
)
from heldout.custody.populations.spend import PlanReleased, PopulationSpent
from heldout.custody.reservations.guard_allowlist import FilesExcepted
from heldout.custody.reservations.influence import InfluenceRecorded, RecordsInfluenced
from heldout.custody.reservations.links import RepositoriesLinked
from heldout.custody.reviews.approvals import ProposalApproved, ProposalRejected
from heldout.custody.reviews.proposals import ProposalMade, ProposalWithdrawn
from heldout.custody.reviews.review_policy import PolicySet
from heldout.custody.runs.discards import AdmissionAnnulled, ObservationDiscarded
from heldout.custody.runs.leases import InputsHandedOut, RunEnded, RunLeased, RunRenewed
from heldout.custody.runs.observations import ObservationReplaced, ObservationSealed, PlanAdmitted
from heldout.custody.storage.home_changes import HomeBound, HomeClaimed, LedgerMoved, StoreProbed
from heldout.custody.storage.recovery import LedgerRecovered, ResultConfirmed
from heldout.custody.storage.resealing import PartsResealed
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
from heldout.guarding.guard import Discovered, Guarded, allow, discover, guard
from heldout.kinds.freeze_proposal import Frozen
from heldout.kinds.records.training_sets import influence_records
from heldout.kinds.sources import Cases, Output
from heldout.ledger.events import Entry, Event
from heldout.ledger.home import Home
from heldout.ledger.state import Head
from heldout.mirrors.copy_ledger import Copied, copy
from heldout.mirrors.probe import Probed, probe
from heldout.mirrors.recover import (
    Accepted,
    Recovered,
    accept_recovery,
    claim_home,
    confirm_result,
    recover,
)
from heldout.operations.freezing import freeze
from heldout.operations.planning import PlanCheck, amend_plan, check_plan, plan
from heldout.operations.populations import (
    CasesExported,
    PopulationShown,
    export_cases,
    open_population,
    population,
    retire_population,
    withdraw_population,
)
from heldout.operations.queries import head, log, status, wait
from heldout.operations.reviewing import Closed, approve, reject, review, reviews, withdraw
from heldout.operations.score_plan import score
from heldout.operations.sealing import SealCheck, SealedObservation, admit, check_seal, seal
from heldout.operations.sizing import Sized, size
from heldout.operations.spending import Opened, Spent, open_observation, spend
from heldout.progress import on_progress
from heldout.projections.heads import Logged
from heldout.projections.proposal_review import Review
from heldout.projections.repository_census import RepositoryCensus
from heldout.projections.results import to_json
from heldout.projections.role_status import Authority
from heldout.projections.status import Status
from heldout.projections.why import Why
from heldout.rehearsal.inspect_output import (
    EvidenceCheck,
    Report,
    check_evidence,
    findings,
    write_sarif,
)
from heldout.rehearsal.rehearse import Rehearsal, budget, rehearse
from heldout.rehearsal.stages import StageResult, rehearse_stage
from heldout.reporting.report import Reported, report
from heldout.repositories.repository_operations import (
    CensusExported,
    Suggested,
    census,
    census_csv,
    export_census,
    influence,
    link,
    suggest_links,
)
from heldout.running.blind_runs import HandedOut, RunResult, hand_out, run
from heldout.running.failures import Failures, failures
from heldout.running.open_runs import Budgets, Trial, check_run
from heldout.scoring.authorization import Authorization
from heldout.scoring.score import Score
from heldout.shipping.authorize import authorize
from heldout.shipping.decide import (
    Decision,
    current_evidence_policy,
    decide,
    review_criterion,
    set_evidence_policy,
)
from heldout.team.key_operations import declare_compromised, replace_key, reseal, rotate_key
from heldout.team.new_ledger import Forgotten, Founded, KeyPair, forget, init, keygen
from heldout.team.role_operations import (
    Holder,
    delegate,
    grant,
    resume,
    revoke,
    roles,
    set_policy,
    suspend,
)

__all__ = [
    "Accepted",
    "Added",
    "AdmissionAnnulled",
    "Answers",
    "Attested",
    "Authority",
    "Authorization",
    "BadInput",
    "Budgets",
    "Candidates",
    "CandidatesReviewed",
    "CandidatesSealed",
    "Cases",
    "CasesExported",
    "CensusExported",
    "Closed",
    "Copied",
    "CriterionReviewed",
    "CurationStatus",
    "Decision",
    "Difference",
    "Discovered",
    "Entry",
    "Event",
    "EvidenceCheck",
    "EvidencePolicySet",
    "EvidenceQueried",
    "Exported",
    "Failures",
    "FilesExcepted",
    "Forgotten",
    "Founded",
    "Frozen",
    "Guarded",
    "HandedOut",
    "Head",
    "HeadMoved",
    "HeldoutError",
    "Holder",
    "Home",
    "HomeBound",
    "HomeClaimed",
    "InfluenceRecorded",
    "InputsHandedOut",
    "Insufficient",
    "Invalid",
    "KeyCompromised",
    "KeyPair",
    "KeyReplaced",
    "KeyRotated",
    "Ledger",
    "LedgerApplication",
    "LedgerCreated",
    "LedgerMoved",
    "LedgerRecovered",
    "Logged",
    "ObservationDiscarded",
    "ObservationReplaced",
    "ObservationSealed",
    "Opened",
    "OpinionAttached",
    "Output",
    "PartsFrozen",
    "PartsResealed",
    "PlanAdmitted",
    "PlanAmended",
    "PlanCheck",
    "PlanDecided",
    "PlanEnded",
    "PlanRegistered",
    "PlanReleased",
    "PolicySet",
    "PopulationContaminated",
    "PopulationDisputed",
    "PopulationFrozen",
    "PopulationOpened",
    "PopulationPlanned",
    "PopulationRetired",
    "PopulationSeen",
    "PopulationShown",
    "PopulationSpent",
    "PopulationWithdrawn",
    "Preview",
    "Probed",
    "ProposalApproved",
    "ProposalMade",
    "ProposalRejected",
    "ProposalWithdrawn",
    "Proposed",
    "Proved",
    "Receipt",
    "Recorded",
    "RecordsInfluenced",
    "Recovered",
    "Rederived",
    "Refused",
    "Rehearsal",
    "ReplacementBound",
    "Report",
    "Reported",
    "RepositoriesLinked",
    "RepositoryCensus",
    "ResultConfirmed",
    "Review",
    "RoleDelegated",
    "RoleGranted",
    "RoleResumed",
    "RoleRevoked",
    "RoleSuspended",
    "RunEnded",
    "RunLeased",
    "RunRenewed",
    "RunResult",
    "Score",
    "SealCheck",
    "SealedObservation",
    "SheetWritten",
    "SignedCheckpoint",
    "Sized",
    "Spent",
    "StageRehearsed",
    "StageResult",
    "Status",
    "StoreFailed",
    "StoreProbed",
    "Suggested",
    "Trial",
    "Untrusted",
    "Verified",
    "Why",
    "accept_recovery",
    "add_candidates",
    "admit",
    "allow",
    "amend_plan",
    "approve",
    "attach_opinion",
    "attest",
    "authorize",
    "budget",
    "candidates",
    "census",
    "census_csv",
    "check_candidates",
    "check_evidence",
    "check_plan",
    "check_receipt",
    "check_run",
    "check_seal",
    "checkpoint",
    "claim_home",
    "confirm_result",
    "copy",
    "curation_status",
    "current_evidence_policy",
    "decide",
    "declare_compromised",
    "delegate",
    "diff",
    "discover",
    "dispute",
    "export",
    "export_cases",
    "export_census",
    "failures",
    "findings",
    "follow",
    "forget",
    "freeze",
    "freeze_curation",
    "grant",
    "guard",
    "hand_out",
    "head",
    "influence",
    "influence_records",
    "init",
    "keygen",
    "link",
    "log",
    "on_progress",
    "open_observation",
    "open_population",
    "plan",
    "population",
    "preview_sites",
    "probe",
    "projection",
    "prove",
    "read_dispute",
    "recover",
    "rehearse",
    "rehearse_stage",
    "reject",
    "replace_key",
    "replay",
    "report",
    "reseal",
    "resume",
    "retire_population",
    "review",
    "review_criterion",
    "reviews",
    "revoke",
    "roles",
    "rotate_key",
    "run",
    "score",
    "seal",
    "set_evidence_policy",
    "set_policy",
    "size",
    "spend",
    "status",
    "suggest_links",
    "suspend",
    "to_json",
    "verify",
    "wait",
    "why",
    "withdraw",
    "withdraw_population",
    "write_sarif",
    "write_sheet",
]
