"""Every class that a result or an event can hold. tests/write_reference.py writes this file."""

# mypy: implicit-reexport
# ruff: noqa
# fmt: off
from heldout.analysis.coverage import CoverageFunnel
from heldout.auditing.explain import Difference, ProjectionChange
from heldout.auditing.export_replay import Exported
from heldout.auditing.prove import Proved
from heldout.auditing.receipts import ConsistencyProof, InclusionProof, Receipt
from heldout.auditing.verify import SignedCheckpoint, Verified
from heldout.client.proposing import Proposed, Recorded
from heldout.curation.accepted_cases import DrawShortfall
from heldout.curation.add_candidates import Added, Preview, PreviewSite, Rederived
from heldout.curation.attest import Attested, CandidateDetails, Candidates, SheetWritten
from heldout.curation.curation_status import CurationStatus, ScopeProgress
from heldout.curation.sealed_records import Attestation, Candidate, Dispute, Exclusion, FixSite, ModelOpinion
from heldout.custody.authority.compromises import SuspectSignature
from heldout.custody.authority.founding import Founder, LedgerCreated
from heldout.custody.authority.grants import RoleDelegated, RoleGranted, RoleResumed, RoleRevoked, RoleSuspended
from heldout.custody.authority.key_changes import KeyCompromised, KeyReplaced, KeyRotated
from heldout.custody.model import Amendment, LifecycleStep, ObservationTotals
from heldout.custody.plans.amendments import PlanAmended
from heldout.custody.plans.arms import Arm, ArmCommand, ArmFile, CombinedArm, DeterministicRules, DevelopmentResult, LanguageModel, ReadinessStage, RuleFamily
from heldout.custody.plans.contracts import Contract, ContractDecision, ContractField, ResidualQuestion
from heldout.custody.plans.criteria import Criterion, CriterionReviewed, EvidenceJudge, EvidencePolicy, EvidencePolicySet, EvidenceQueried, RequiredEvidence
from heldout.custody.plans.decisions import FailedCheck, JudgeOpinion, PlanDecided, ScreenedEvidence
from heldout.custody.plans.gates import GateAllowance
from heldout.custody.plans.plan_cautions import AuthorizationBlocker
from heldout.custody.plans.readiness import StageBasis, StageMeasurement, StageReadiness, StageRehearsed
from heldout.custody.plans.registration import PlanRegistered, PopulationPlanned, PopulationSeen
from heldout.custody.plans.terms import ClassGate, ComparisonTerms, MatchingRule, MinimumCases, RungGate, Terms
from heldout.custody.populations.candidates import CandidatesReviewed, CandidatesSealed, CurationSnapshot, OpinionAttached
from heldout.custody.populations.census import Census, ScopeCensus
from heldout.custody.populations.disputes import PopulationDisputed
from heldout.custody.populations.freeze import PartsFrozen, PopulationFrozen
from heldout.custody.populations.kinds import ClassificationKind, CweFamily, DetectionKind
from heldout.custody.populations.lifecycle import PlanEnded, PopulationContaminated, PopulationOpened, PopulationRetired, PopulationWithdrawn, ReplacementBound
from heldout.custody.populations.spend import PlanReleased, PopulationSpent
from heldout.custody.reservations.column_layouts import SketchReference
from heldout.custody.reservations.guard_allowlist import AllowedReference, FilesExcepted
from heldout.custody.reservations.influence import InfluenceRecorded, InfluenceRow, RecordsInfluenced
from heldout.custody.reservations.links import RepositoriesLinked, RepositoryLink
from heldout.custody.reservations.name_lists import SealedNames
from heldout.custody.reservations.rosters import Roster
from heldout.custody.reviews.approvals import ProposalApproved, ProposalRejected
from heldout.custody.reviews.proposals import ProposalMade, ProposalWithdrawn
from heldout.custody.reviews.review_policy import PolicySet
from heldout.custody.runs.discards import AdmissionAnnulled, ObservationDiscarded
from heldout.custody.runs.leases import InputResult, InputsHandedOut, Lease, RunEnded, RunLeased, RunRenewed
from heldout.custody.runs.observations import ObservationReplaced, ObservationSealed, PlanAdmitted
from heldout.custody.storage.home_changes import HomeBound, HomeClaim, HomeClaimed, LedgerMoved, ProbeCheck, StoreProbed
from heldout.custody.storage.recovery import LedgerRecovered, ResultConfirmed
from heldout.custody.storage.resealing import PartsResealed
from heldout.guarding.guard import Discovered, GuardReference, Guarded, RepositoryMention
from heldout.kinds.detection.output.evidence_file import EvidenceFault
from heldout.kinds.freeze_proposal import Frozen
from heldout.kinds.sources import Omission
from heldout.ledger.events import Entry, Event, Request
from heldout.ledger.home import Home
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import Head
from heldout.mirrors.copy_ledger import Copied
from heldout.mirrors.probe import Probed
from heldout.mirrors.recover import Accepted, Recovered
from heldout.operations.planning import PlanCheck
from heldout.operations.populations import CasesExported, PopulationShown
from heldout.operations.reviewing import Closed
from heldout.operations.sealing import SealCheck, SealedObservation
from heldout.operations.sizing import Sized
from heldout.operations.spending import Opened, Spent
from heldout.projections.arm_history import EarlierResult
from heldout.projections.claims import ArmClaim
from heldout.projections.heads import Logged
from heldout.projections.next_steps import NextStep
from heldout.projections.proposal_review import ProposedPopulation, Review
from heldout.projections.repository_census import RepositoryCensus, RepositoryEvent, RepositoryStatus
from heldout.projections.role_status import Authority, GrantStatus, KeyStatus
from heldout.projections.signers import Provenance, Signer
from heldout.projections.status import PlanStatus, PopulationStatus, ProposalStatus, Status
from heldout.projections.why import AuthorityLink, AuthorityNow, AuthorityProblem, AuthorityWhenRecorded, Why
from heldout.rehearsal.inspect_output import EvidenceCheck, Report
from heldout.rehearsal.rehearse import Rehearsal
from heldout.rehearsal.stages import StageResult
from heldout.reporting.report import Reported
from heldout.repositories.repository_operations import CensusExported, Suggested
from heldout.running.blind_runs import ArmRun, HandedOut, RunResult
from heldout.running.failures import FailedInput, Failures
from heldout.running.open_runs import ArmBudget, ArmTrial, Budgets, ClassBudget, Trial
from heldout.scoring.authorization import Authorization
from heldout.scoring.calibration import Calibration, CalibrationBin, RiskCoveragePoint
from heldout.scoring.comparison import ArmComparison, ComparisonTest, CostComparison
from heldout.scoring.figures import CaseOutcome, Figures, GateResult, RateEstimate, ScopeScore, UnitCount
from heldout.scoring.finding_details import FindingAnalysis, FindingsPerRung, NearMissSummary, PathPrefixChange, RankedFinding, ScoredFinding, UnresolvedPair, WrongFamilyRule
from heldout.scoring.measurement import ArmFigures
from heldout.scoring.observed import Cost
from heldout.scoring.score import ArmScore, Score
from heldout.shipping.decide import Decision, PolicyShown
from heldout.team.new_ledger import Forgotten, Founded, KeyPair
