"""Reviewed means someone else, on exact content, against heads that have not moved."""

from typing import Annotated, Literal

from msgspec.structs import replace

from heldout.custody.authority import DirectEvent, require_role
from heldout.custody.exceptions import FilesExcepted
from heldout.custody.freeze import PartsFrozen, PopulationFrozen
from heldout.custody.influence import InfluenceRecorded
from heldout.custody.lifecycle import PopulationRetired, PopulationWithdrawn
from heldout.custody.links import RepositoriesLinked
from heldout.custody.model import named
from heldout.custody.observations import ObservationReplaced, PlanAdmitted
from heldout.custody.plans import PlanRegistered
from heldout.errors import HeadMoved, Refused, some
from heldout.ledger.events import Event, Step
from heldout.ledger.records import Count, Digest, Record, Text, digest, encode, whole
from heldout.ledger.state import State, Table, version_of

Action = (
    FilesExcepted
    | InfluenceRecorded
    | PartsFrozen
    | PopulationRetired
    | PopulationWithdrawn
    | RepositoriesLinked
    | PopulationFrozen
    | PlanRegistered
    | ObservationReplaced
    | PlanAdmitted
)
ProposalId = Annotated[str, whole("[0-9a-f]{12}")]
Heads = dict[Annotated[str, whole("[!-~]+")], Count]
Outcome = Literal["pending", "approved", "rejected", "withdrawn"]


class Proposal(Record, frozen=True):
    id: str
    state: Outcome
    producer: str
    position: int
    action: Action
    heads: dict[str, int]

    def content(self) -> str:
        """The digest that an approval signs."""
        return digest(encode(self.action))


PROPOSALS = Table("proposal", Proposal)
_WAITING = Table("waiting", bool)


def pending(state: State) -> list[Proposal]:
    """Oldest first. The index spares reading every proposal that was ever made."""
    rows = [state.existing(PROPOSALS, name) for name, waits in state.all(_WAITING).items() if waits]
    return sorted(rows, key=lambda proposal: proposal.position)


def proposal_of(action: Action, state: State, position: int) -> "ProposalMade":
    """The proposal of `action`, as the event at `position`."""
    heads = {stream: version_of(state, stream) for stream in action.rests_on()}
    return ProposalMade(digest(encode((position, action)))[:12], action, heads)


def moved_heads(state: State, proposal: Proposal) -> list[str]:
    return sorted(name for name, at in proposal.heads.items() if version_of(state, name) != at)


class _OnProposal(Event, frozen=True):
    proposal: ProposalId

    @property
    def stream(self) -> str:
        return f"proposal/{self.proposal}"

    def _close(self, step: Step, outcome: Outcome) -> Proposal:
        proposal = named(step.state, PROPOSALS, self.proposal)
        if proposal.state != "pending":
            raise Refused(
                "proposal_closed",
                f"The proposal {proposal.id} is already {proposal.state}.",
                "`heldout review` lists those that wait.",
            )
        step.state.put(PROPOSALS, proposal.id, replace(proposal, state=outcome))
        step.state.put(_WAITING, proposal.id, False)
        return proposal


class ProposalMade(_OnProposal, frozen=True, tag="proposal.made/1"):
    action: Action
    heads: Heads

    def permit(self, step: Step) -> None:
        action = self.action
        require_role(step.state, step.actor, action.proposed_by, f"propose {action.topic()}")

    def apply(self, step: Step) -> str:
        taken = step.state.get(PROPOSALS, self.proposal)
        if taken or self != proposal_of(self.action, step.state, step.position):
            raise HeadMoved(
                "proposal_misplaced",
                "The proposal's id or heads do not fit its position.",
                "Propose it again.",
            )
        step.preview(self.action)
        proposal = Proposal(
            self.proposal, "pending", step.actor, step.position, self.action, self.heads
        )
        step.state.put(PROPOSALS, self.proposal, proposal)
        step.state.put(_WAITING, self.proposal, True)
        return "pending"

    def describe(self) -> str:
        return f"propose to {self.action.describe()}"

    def artifacts(self) -> tuple[str, ...]:
        return self.action.artifacts()


class _Review(_OnProposal, DirectEvent, frozen=True):
    recorded_by = ("reviewer",)

    def _review(self, step: Step, outcome: Outcome) -> Proposal:
        proposal = self._close(step, outcome)
        if step.actor == proposal.producer:
            raise Refused(
                "own_proposal",
                f"{step.actor} made the proposal {proposal.id}, and cannot review it.",
                f"Ask another reviewer, or run `heldout withdraw {proposal.id}`.",
            )
        return proposal


class ProposalApproved(_Review, frozen=True, tag="proposal.approved/1"):
    content: Digest
    conflicts: Text

    def apply(self, step: Step) -> str:
        proposal = self._review(step, "approved")
        if self.content != proposal.content():
            raise Refused(
                "wrong_content",
                f"The approval is not of what {proposal.id} proposes.",
                f"Read it again with `heldout review {proposal.id}`.",
            )
        if moved := moved_heads(step.state, proposal):
            raise HeadMoved(
                "proposal_stale",
                f"The proposal {proposal.id} is stale: {some(moved)} moved after it was made.",
                f"{proposal.producer} can withdraw it and propose again.",
            )
        step.then(proposal.action)
        return "approved"

    def describe(self) -> str:
        return f"approve {self.proposal} (conflicts: {self.conflicts})"


class ProposalRejected(_Review, frozen=True, tag="proposal.rejected/1"):
    reason: Text | None = None

    def apply(self, step: Step) -> str:
        self._review(step, "rejected")
        return "rejected"

    def describe(self) -> str:
        return f"reject {self.proposal} ({self.reason or 'no reason given'})"


class ProposalWithdrawn(_OnProposal, frozen=True, tag="proposal.withdrawn/1"):
    reason: Text | None = None

    def permit(self, step: Step) -> None:
        producer = named(step.state, PROPOSALS, self.proposal).producer
        if step.actor != producer:
            raise Refused(
                "not_producer",
                f"Only {producer}, who made the proposal {self.proposal}, may withdraw it.",
                f"A reviewer can run `heldout reject {self.proposal}`.",
            )

    def apply(self, step: Step) -> str:
        self._close(step, "withdrawn")
        return "withdrawn"

    def describe(self) -> str:
        return f"withdraw {self.proposal} ({self.reason or 'no reason given'})"
