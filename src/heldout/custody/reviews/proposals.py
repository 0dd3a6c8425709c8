"""The events that make and withdraw a proposal.

A proposal holds an event that would be admitted now, and names the stream heads that it rests on.
"""

from typing import Annotated, Literal

from msgspec.structs import replace

from heldout.custody.authority.actors import require_role, still_counts
from heldout.custody.authority.grants import RoleGranted, RoleResumed, RoleRevoked, RoleSuspended
from heldout.custody.authority.key_changes import PROPOSED_KEYS, KeyCompromised, KeyReplaced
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
from heldout.custody.reviews.review_policy import PolicySet, policy_of
from heldout.custody.runs.observations import ObservationReplaced, PlanAdmitted
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import ResultConfirmed
from heldout.errors import HeadMoved, Refused, format_list
from heldout.ledger.encoding import Count, Record, Text, digest, encode, whole
from heldout.ledger.events import Event, Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State, Table, version_of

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
ProposalId = Annotated[str, whole("[0-9a-f]{12}")]
Heads = dict[Annotated[str, whole("[!-~]+")], Count]
Outcome = Literal["pending", "approved", "rejected", "withdrawn", "unreviewed"]


class Approval(Record, frozen=True):
    position: int
    conflicted: bool


class Proposal(Record, frozen=True):
    id: str
    state: Outcome
    producer: str
    position: int
    action: Action
    heads: dict[str, int]
    approvals: tuple[Approval, ...] = ()

    def content(self) -> str:
        """Return the digest of the proposed event, which an approval signs."""
        return digest(encode(self.action))


PROPOSALS = Table("proposal", Proposal)
_WAITING = Table("waiting", frozenset[str])
"""The ids of pending proposals, grouped by their first two digits to keep rows few and small."""

APPROVED_PARTS = Table("approved parts", tuple[tuple[SealedPart, Sealed], ...])
"""The sealed parts that approved events declared, by the position of their proposal."""


def pending(state: State) -> list[Proposal]:
    """Return the proposals that wait for review, oldest first, without reading closed ones."""
    rows = [state.existing(PROPOSALS, name) for ids in state.all(_WAITING).values() for name in ids]
    return sorted(rows, key=lambda proposal: proposal.position)


def proposal_of(action: Action, state: State, position: int) -> "ProposalMade":
    heads = {stream: version_of(state, stream) for stream in action.rests_on()}
    return ProposalMade(digest(encode((position, action)))[:12], action, heads)


def counting_approvals(state: State, proposal: Proposal) -> list[int]:
    strict = policy_of(state).conflicts_disqualify
    eligible = [row.position for row in proposal.approvals if not (strict and row.conflicted)]
    return [position for position in eligible if still_counts(state, position)]


def require_approvable(state: State, proposal: Proposal) -> None:
    if moved := moved_heads(state, proposal):
        raise HeadMoved(
            "proposal_stale",
            f"The proposal {proposal.id} is stale: {format_list(moved)} moved after it was made.",
            f"{proposal.producer} can withdraw it and propose again.",
        )
    if proposal.action.rests_on_producer and not still_counts(state, proposal.position):
        raise Refused(
            "producer_unauthorized",
            f"The grant or the key with which {proposal.producer} proposed this is no longer good.",
            "Reject it, and have it proposed again.",
        )


def moved_heads(state: State, proposal: Proposal) -> list[str]:
    return sorted(
        name for name, version in proposal.heads.items() if version_of(state, name) != version
    )


class OnProposal(Event, frozen=True):
    proposal: ProposalId

    @property
    def stream(self) -> str:
        return f"proposal/{self.proposal}"

    def _waiting(self, step: Step) -> Proposal:
        proposal = get_or_refuse(step.state, PROPOSALS, self.proposal)
        if proposal.state != "pending":
            raise Refused(
                "proposal_closed",
                f"The proposal {proposal.id} is already {proposal.state}.",
                "`heldout review` lists those that wait.",
            )
        return proposal

    def _keep(self, step: Step, proposal: Proposal, outcome: Outcome) -> str:
        state, name = step.state, proposal.id
        state.put(PROPOSALS, name, replace(proposal, state=outcome))
        ids = state.get(_WAITING, name[:2]) or frozenset()
        state.put(_WAITING, name[:2], ids | {name} if outcome == "pending" else ids - {name})
        is_recorded = outcome in ("approved", "unreviewed") and proposal.action.keeps_sealed_parts
        if is_recorded and (parts := tuple(proposal.action.sealed_parts(state))):
            state.put(APPROVED_PARTS, str(proposal.position), parts)
        return outcome


class ProposalMade(OnProposal, frozen=True, tag="proposal.made/1"):
    action: Action
    heads: Heads

    def permit(self, step: Step) -> None:
        action = self.action
        purpose = f"propose {action.topic()}"
        step.grant = require_role(step, action.proposed_by, action.concerns(step.state), purpose).id

    def apply(self, step: Step) -> str:
        is_id_taken = version_of(step.state, self.stream)
        if is_id_taken or self != proposal_of(self.action, step.state, step.position):
            raise HeadMoved(
                "proposal_misplaced",
                "The proposal's id or heads do not fit its position.",
                "Propose it again.",
            )
        step.preview(self.action)
        self.action.when_proposed(step)
        if key := self.action.new_key():
            step.state.put(PROPOSED_KEYS, key, True)
        proposal = Proposal(
            self.proposal, "pending", step.actor, step.position, self.action, self.heads
        )
        if policy_of(step.state).solo:
            step.then(self.action)
            return self._keep(step, proposal, "unreviewed")
        return self._keep(step, proposal, "pending")

    def describe(self) -> str:
        return f"propose to {self.action.describe()}"

    def artifacts(self) -> tuple[str, ...]:
        return self.action.artifacts()


class ProposalWithdrawn(OnProposal, frozen=True, tag="proposal.withdrawn/1"):
    reason: Text | None = None

    def permit(self, step: Step) -> None:
        producer = get_or_refuse(step.state, PROPOSALS, self.proposal).producer
        if step.actor != producer:
            raise Refused(
                "not_producer",
                f"Only {producer}, who made the proposal {self.proposal}, may withdraw it.",
                f"A reviewer can run `heldout reject {self.proposal}`.",
            )

    def apply(self, step: Step) -> str:
        return self._keep(step, self._waiting(step), "withdrawn")

    def describe(self) -> str:
        return f"withdraw {self.proposal} ({self.reason or 'no reason given'})"
