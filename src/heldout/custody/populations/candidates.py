"""The events of a curation, which seal candidate cases and their reviews.

Both are labels, and so are sealed. Nobody reviews their own candidates.
"""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from heldout.custody.authority.actors import (
    Role,
    find_actor_and_delegators,
    find_event_signer_and_delegators,
    is_event_signer_still_authorized,
    require_role,
)
from heldout.custody.authority.part_readers import SealedCurationPartKind
from heldout.custody.base_events import DirectlyRecordedEvent
from heldout.custody.reviews.review_policy import get_review_policy, require_no_conflict_of_interest
from heldout.errors import BadInput, HeadMoved, Refused, format_count, format_list
from heldout.ledger.encoding import Count, Name, Record, Text
from heldout.ledger.events import Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State, Table


class SealedCurationEntry(Record, frozen=True):
    kind: SealedCurationPartKind
    position: int
    actor: str
    sealed: Sealed
    count: int
    batches: tuple[int, ...] = ()
    conflicted: bool = False


class CurationSnapshot(Record, frozen=True):
    """The curation that a population is frozen from, with the positions of the parts used."""

    curation: Name
    pieces: tuple[Count, ...]


CURATION_ENTRIES_TABLE = Table("curation", tuple[SealedCurationEntry, ...])
CURATION_FREEZE_POSITIONS_TABLE = Table("curated", int)


def list_valid_curation_entries(state: State, name: str) -> list[SealedCurationEntry]:
    """Return the parts of a curation whose author's grant and key are still valid."""
    pieces, strict = state.get(CURATION_ENTRIES_TABLE, name), get_review_policy(state).conflicts_disqualify
    if pieces is None:
        raise BadInput(
            "no_such_curation",
            f'The ledger has no curation "{name}". It has: {format_list(state.get_all(CURATION_ENTRIES_TABLE))}.',
            "Start one with `heldout curate add`.",
        )
    return [p for p in pieces if is_event_signer_still_authorized(state, p.position) and not (strict and p.conflicted)]


def snapshot_curation(state: State, name: str) -> CurationSnapshot:
    # A model's opinion never decides, so no freeze rests on one.
    return CurationSnapshot(
        name, tuple(p.position for p in list_valid_curation_entries(state, name) if p.kind != "opinion")
    )


def record_curation_freeze(step: Step, source: CurationSnapshot) -> None:
    if source != snapshot_curation(step.state, source.curation):
        raise HeadMoved(
            "curation_changed",
            f"These are not the candidates and reviews of {source.curation} that count now.",
            "Withdraw the proposal, and run `heldout curate freeze` again.",
        )
    step.relies_on += source.pieces
    step.state.put(CURATION_FREEZE_POSITIONS_TABLE, source.curation, step.position)


def require_candidate_reviewer_role(step: Step, name: str) -> Step:
    solo = get_review_policy(step.state).solo
    roles: tuple[Role, ...] = ("reviewer", "custodian") if solo else ("reviewer",)
    step.grant = require_role(step, roles, name, "review candidates").id
    return step


def may_review_candidate_batch(step: Step, batch: int) -> bool:
    reviewers = find_actor_and_delegators(step.state, step.actor, step.grant)
    return get_review_policy(step.state).solo or not reviewers & find_event_signer_and_delegators(step.state, batch)


class _CurationEvent(DirectlyRecordedEvent, frozen=True):
    curation: Name
    sealed: Sealed

    @property
    def stream(self) -> str:
        return f"curation/{self.curation}"

    def find_event_population(self, state: State) -> str | None:
        return self.curation

    def list_referenced_artifacts(self) -> tuple[str, ...]:
        return (self.sealed.artifact,)

    def _append_curation_entry(self, step: Step, piece: SealedCurationEntry) -> str:
        earlier = step.state.get(CURATION_ENTRIES_TABLE, self.curation) or ()
        step.state.put(CURATION_ENTRIES_TABLE, self.curation, (*earlier, piece))
        return "curating"


class CandidatesSealed(_CurationEvent, frozen=True, tag="candidates.sealed/1"):
    recorded_by = ("custodian",)

    candidates: Count

    def apply_event_to_state(self, step: Step) -> str:
        part = SealedCurationEntry("candidates", step.position, step.actor, self.sealed, self.candidates)
        return self._append_curation_entry(step, part)

    def describe(self) -> str:
        return f"add {format_count(self.candidates, 'candidate')} to {self.curation}"


class CandidatesReviewed(_CurationEvent, frozen=True, tag="candidates.reviewed/1"):
    batches: Annotated[tuple[Count, ...], Meta(min_length=1)]
    """The positions of the events that added the reviewed candidates."""
    reviews: Count
    conflicts: Text

    def require_actor_permission(self, step: Step) -> None:
        require_candidate_reviewer_role(step, self.curation)

    def apply_event_to_state(self, step: Step) -> str:
        known = {p.position for p in list_valid_curation_entries(step.state, self.curation) if p.kind == "candidates"}
        if not known.issuperset(self.batches):
            raise Refused(
                "no_such_candidates",
                f"Not all of these candidates count in {self.curation}.",
                "Start the review again.",
            )
        if not all(may_review_candidate_batch(step, batch) for batch in self.batches):
            raise Refused(
                "own_candidate",
                f"{step.actor} produced these candidates, in person or by a delegate.",
                "Ask another reviewer.",
            )
        require_no_conflict_of_interest(step.state, self.conflicts)
        part = SealedCurationEntry("reviews", step.position, step.actor, self.sealed, self.reviews, self.batches)
        return self._append_curation_entry(step, replace(part, conflicted=self.conflicts != "none"))

    def describe(self) -> str:
        reviewed = format_count(self.reviews, "candidate")
        return f"review {reviewed} of {self.curation} (conflicts: {self.conflicts})"


class OpinionAttached(_CurationEvent, frozen=True, tag="opinion.attached/1"):
    recorded_by = ("custodian", "reviewer")

    def apply_event_to_state(self, step: Step) -> str:
        list_valid_curation_entries(step.state, self.curation)  # Refuses an unknown curation.
        return self._append_curation_entry(
            step, SealedCurationEntry("opinion", step.position, step.actor, self.sealed, 1)
        )

    def describe(self) -> str:
        return f"attach a model's opinion on a candidate of {self.curation}"
