"""The events that approve or reject a proposal.

A review is by someone else with the role, of exact content, and as often as the policy asks.
"""

from msgspec.structs import replace

from heldout.custody.authority.actors import (
    find_actor_and_delegators,
    find_event_signer_and_delegators,
    keep_one_event_per_person,
)
from heldout.custody.base_events import DirectlyRecordedEvent
from heldout.custody.model import get_or_refuse
from heldout.custody.reviews.proposals import (
    PROPOSALS_TABLE,
    Proposal,
    ProposalApproval,
    ProposalEvent,
    ProposalState,
    list_valid_approvals,
    require_approvable_proposal,
)
from heldout.custody.reviews.review_policy import count_approvals_needed, require_no_conflict_of_interest
from heldout.errors import Refused
from heldout.ledger.encoding import Digest, Text
from heldout.ledger.events import Step
from heldout.ledger.state import State


class _ProposalReviewEvent(ProposalEvent, DirectlyRecordedEvent, frozen=True):
    recorded_by = ("reviewer",)

    def find_event_population(self, state: State) -> str | None:
        return get_or_refuse(state, PROPOSALS_TABLE, self.proposal).action.find_event_population(state)

    def _require_actor_may_review_proposal(self, step: Step) -> Proposal:
        proposal = self._require_pending_proposal(step)
        reviewers = find_actor_and_delegators(step.state, step.actor, step.grant)
        if shared := reviewers & find_event_signer_and_delegators(step.state, proposal.position):
            raise Refused(
                "own_proposal",
                f"{min(shared)} is behind the proposal {proposal.id}, and cannot review it, "
                "in person or by a delegate.",
                f"Ask another reviewer, or run `heldout withdraw {proposal.id}`.",
            )
        if shared := reviewers & proposal.action.find_barred_reviewers(step.state):
            raise Refused(
                "own_grant",
                f"The proposal {proposal.id} concerns {min(shared)}, who cannot review it.",
                "Ask another reviewer.",
            )
        return proposal


class ProposalApproved(_ProposalReviewEvent, frozen=True, tag="proposal.approved/1"):
    content: Digest
    conflicts: Text

    def apply_event_to_state(self, step: Step) -> str:
        proposal = self._require_actor_may_review_proposal(step)
        if self.content != proposal.compute_proposed_event_digest():
            raise Refused(
                "wrong_content",
                f"The approval is not of what {proposal.id} proposes.",
                f"Read it again with `heldout review {proposal.id}`.",
            )
        require_approvable_proposal(step.state, proposal)
        state, action = step.state, proposal.action
        people = find_actor_and_delegators(state, step.actor, step.grant)
        require_no_conflict_of_interest(state, self.conflicts)
        earlier = list_valid_approvals(state, proposal)
        counted = [step.position, *keep_one_event_per_person(state, earlier, people)]
        is_enough = len(counted) >= count_approvals_needed(state, action, proposal.producer)
        if len(counted) <= len(earlier) and not is_enough:
            raise Refused(
                "already_approved",
                f"{step.actor} has approved {proposal.id} already, in person or by a delegate.",
                "It needs another reviewer.",
            )
        if is_enough:
            causes = [*counted, proposal.position] if action.rests_on_producer else counted
            step.queue_follow_up_event(action, tuple(causes))
        approvals = (*proposal.approvals, ProposalApproval(step.position, self.conflicts != "none"))
        outcome: ProposalState = "approved" if is_enough else "pending"
        return self._save_proposal(step, replace(proposal, approvals=approvals), outcome)

    def describe(self) -> str:
        return f"approve {self.proposal} (conflicts: {self.conflicts})"


class ProposalRejected(_ProposalReviewEvent, frozen=True, tag="proposal.rejected/1"):
    reason: Text | None = None

    def apply_event_to_state(self, step: Step) -> str:
        return self._save_proposal(step, self._require_actor_may_review_proposal(step), "rejected")

    def describe(self) -> str:
        return f"reject {self.proposal} ({self.reason or 'no reason given'})"
