"""The events that make and withdraw a proposal.

A proposal holds an event that would be admitted now, and names the stream heads that it rests on.
"""

from typing import Annotated, Literal

from msgspec.structs import replace

from heldout.custody.authority.actors import is_event_signer_still_authorized, require_role
from heldout.custody.authority.grants import RoleGranted, RoleResumed, RoleRevoked, RoleSuspended
from heldout.custody.authority.key_changes import PROPOSED_PUBLIC_KEYS_TABLE, KeyCompromised, KeyReplaced
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import get_or_refuse
from heldout.custody.plans.amendments import PlanAmended
from heldout.custody.plans.criteria import EvidencePolicySet
from heldout.custody.plans.registration import PlanRegistered
from heldout.custody.populations.disputes import PopulationDisputed
from heldout.custody.populations.freeze import PartsFrozen, PopulationFrozen
from heldout.custody.populations.lifecycle import PopulationRetired, PopulationWithdrawn
from heldout.custody.reservations.guard_allowlist import FilesExcepted
from heldout.custody.reservations.influence import InfluenceRecorded, RecordsInfluenced
from heldout.custody.reservations.links import RepositoriesLinked
from heldout.custody.reviews.review_policy import PolicySet, get_review_policy
from heldout.custody.runs.observations import ObservationReplaced, PlanAdmitted
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import ResultConfirmed
from heldout.errors import HeadMoved, Refused, format_list
from heldout.ledger.encoding import Count, Record, Text, digest, encode, make_regex_constraint
from heldout.ledger.events import Event, Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State, Table, get_stream_version

Action = (
    EvidencePolicySet
    | FilesExcepted
    | HomeClaimed
    | InfluenceRecorded
    | PartsFrozen
    | PopulationDisputed
    | PopulationRetired
    | PopulationWithdrawn
    | RecordsInfluenced
    | RepositoriesLinked
    | PopulationFrozen
    | PlanRegistered
    | PlanAmended
    | ObservationReplaced
    | PlanAdmitted
    | KeyCompromised
    | KeyReplaced
    | PolicySet
    | ResultConfirmed
    | RoleGranted
    | RoleResumed
    | RoleRevoked
    | RoleSuspended
)
ProposalId = Annotated[str, make_regex_constraint("[0-9a-f]{12}")]
VersionByEventStream = dict[Annotated[str, make_regex_constraint("[!-~]+")], Count]
ProposalState = Literal["pending", "approved", "rejected", "withdrawn", "unreviewed"]


class ProposalApproval(Record, frozen=True):
    position: int
    conflicted: bool


class Proposal(Record, frozen=True):
    id: str
    state: ProposalState
    producer: str
    position: int
    action: Action
    heads: dict[str, int]
    approvals: tuple[ProposalApproval, ...] = ()

    def compute_proposed_event_digest(self) -> str:
        """Return the digest of the proposed event, which an approval signs."""
        return digest(encode(self.action))


PROPOSALS_TABLE = Table("proposal", Proposal)
_PENDING_PROPOSAL_IDS_TABLE = Table("waiting", frozenset[str])
"""The ids of pending proposals, grouped by their first two digits to keep rows few and small."""

APPROVED_SEALED_PARTS_TABLE = Table("approved parts", tuple[tuple[SealedPart, Sealed], ...])
"""The sealed parts that approved events declared, by the position of their proposal."""


def list_pending_proposals(state: State) -> list[Proposal]:
    """Return the proposals that wait for review, oldest first, without reading closed ones."""
    rows = [
        state.get_existing(PROPOSALS_TABLE, name)
        for ids in state.get_all(_PENDING_PROPOSAL_IDS_TABLE).values()
        for name in ids
    ]
    return sorted(rows, key=lambda proposal: proposal.position)


def make_proposal(action: Action, state: State, position: int) -> "ProposalMade":
    heads = {stream: get_stream_version(state, stream) for stream in action.list_streams_outdating_proposal()}
    return ProposalMade(digest(encode((position, action)))[:12], action, heads)


def list_valid_approvals(state: State, proposal: Proposal) -> list[int]:
    strict = get_review_policy(state).conflicts_disqualify
    eligible = [row.position for row in proposal.approvals if not (strict and row.conflicted)]
    return [position for position in eligible if is_event_signer_still_authorized(state, position)]


def require_approvable_proposal(state: State, proposal: Proposal) -> None:
    if moved := list_streams_changed_since_proposal(state, proposal):
        raise HeadMoved(
            "proposal_stale",
            f"The proposal {proposal.id} is stale: {format_list(moved)} moved after it was made.",
            f"{proposal.producer} can withdraw it and propose again.",
        )
    if proposal.action.rests_on_producer and not is_event_signer_still_authorized(state, proposal.position):
        raise Refused(
            "producer_unauthorized",
            f"The grant or the key with which {proposal.producer} proposed this is no longer good.",
            "Reject it, and have it proposed again.",
        )


def list_streams_changed_since_proposal(state: State, proposal: Proposal) -> list[str]:
    return sorted(name for name, version in proposal.heads.items() if get_stream_version(state, name) != version)


class ProposalEvent(Event, frozen=True):
    proposal: ProposalId

    @property
    def stream(self) -> str:
        return f"proposal/{self.proposal}"

    def _require_pending_proposal(self, step: Step) -> Proposal:
        proposal = get_or_refuse(step.state, PROPOSALS_TABLE, self.proposal)
        if proposal.state != "pending":
            raise Refused(
                "proposal_closed",
                f"The proposal {proposal.id} is already {proposal.state}.",
                "`heldout review` lists those that wait.",
            )
        return proposal

    def _save_proposal(self, step: Step, proposal: Proposal, outcome: ProposalState) -> str:
        state, name = step.state, proposal.id
        state.put(PROPOSALS_TABLE, name, replace(proposal, state=outcome))
        ids = state.get(_PENDING_PROPOSAL_IDS_TABLE, name[:2]) or frozenset()
        state.put(_PENDING_PROPOSAL_IDS_TABLE, name[:2], ids | {name} if outcome == "pending" else ids - {name})
        is_recorded = outcome in ("approved", "unreviewed") and proposal.action.keeps_sealed_parts
        if is_recorded and (parts := tuple(proposal.action.list_event_sealed_parts(state))):
            state.put(APPROVED_SEALED_PARTS_TABLE, str(proposal.position), parts)
        return outcome


class ProposalMade(ProposalEvent, frozen=True, tag="proposal.made/1"):
    action: Action
    heads: VersionByEventStream

    def require_actor_permission(self, step: Step) -> None:
        action = self.action
        purpose = f"propose {action.topic()}"
        step.grant = require_role(step, action.proposed_by, action.find_event_population(step.state), purpose).id

    def apply_event_to_state(self, step: Step) -> str:
        is_id_taken = get_stream_version(step.state, self.stream)
        if is_id_taken or self != make_proposal(self.action, step.state, step.position):
            raise HeadMoved(
                "proposal_misplaced", "The proposal's id or heads do not fit its position.", "Propose it again."
            )
        step.preview_follow_up_events(self.action)
        self.action.update_state_when_proposed(step)
        if key := self.action.get_proposed_public_key():
            step.state.put(PROPOSED_PUBLIC_KEYS_TABLE, key, True)
        proposal = Proposal(self.proposal, "pending", step.actor, step.position, self.action, self.heads)
        if get_review_policy(step.state).solo:
            step.queue_follow_up_event(self.action)
            return self._save_proposal(step, proposal, "unreviewed")
        return self._save_proposal(step, proposal, "pending")

    def describe(self) -> str:
        return f"propose to {self.action.describe()}"

    def list_referenced_artifacts(self) -> tuple[str, ...]:
        return self.action.list_referenced_artifacts()


class ProposalWithdrawn(ProposalEvent, frozen=True, tag="proposal.withdrawn/1"):
    reason: Text | None = None

    def require_actor_permission(self, step: Step) -> None:
        producer = get_or_refuse(step.state, PROPOSALS_TABLE, self.proposal).producer
        if step.actor != producer:
            raise Refused(
                "not_producer",
                f"Only {producer}, who made the proposal {self.proposal}, may withdraw it.",
                f"A reviewer can run `heldout reject {self.proposal}`.",
            )

    def apply_event_to_state(self, step: Step) -> str:
        return self._save_proposal(step, self._require_pending_proposal(step), "withdrawn")

    def describe(self) -> str:
        return f"withdraw {self.proposal} ({self.reason or 'no reason given'})"
