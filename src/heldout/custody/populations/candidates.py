"""The events of a curation, which seal candidate cases and their reviews.

Both are labels, and so are sealed. Nobody reviews their own candidates.
"""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from heldout.custody.authority.actors import (
    Role,
    people_behind,
    principals,
    require_role,
    still_counts,
)
from heldout.custody.authority.part_readers import PieceKind
from heldout.custody.base_events import DirectEvent
from heldout.custody.reviews.review_policy import policy_of, require_no_conflict
from heldout.errors import BadInput, HeadMoved, Refused, format_count, format_list
from heldout.ledger.encoding import Count, Name, Record, Text
from heldout.ledger.events import Step
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State, Table


class Piece(Record, frozen=True):
    kind: PieceKind
    position: int
    actor: str
    sealed: Sealed
    count: int
    batches: tuple[int, ...] = ()
    conflicted: bool = False


class Curated(Record, frozen=True):
    """The curation that a population is frozen from, with the positions of the parts used."""

    curation: Name
    pieces: tuple[Count, ...]


CURATIONS = Table("curation", tuple[Piece, ...])
FROZEN_AT = Table("curated", int)


def pieces_of(state: State, name: str) -> list[Piece]:
    """Return the parts of a curation whose author's grant and key are still valid."""
    pieces, strict = state.get(CURATIONS, name), policy_of(state).conflicts_disqualify
    if pieces is None:
        raise BadInput(
            "no_such_curation",
            f'The ledger has no curation "{name}". It has: {format_list(state.all(CURATIONS))}.',
            "Start one with `heldout curate add`.",
        )
    return [p for p in pieces if still_counts(state, p.position) and not (strict and p.conflicted)]


def curated(state: State, name: str) -> Curated:
    # A model's opinion never decides, so no freeze rests on one.
    return Curated(name, tuple(p.position for p in pieces_of(state, name) if p.kind != "opinion"))


def freeze_from(step: Step, source: Curated) -> None:
    if source != curated(step.state, source.curation):
        raise HeadMoved(
            "curation_changed",
            f"These are not the candidates and reviews of {source.curation} that count now.",
            "Withdraw the proposal, and run `heldout curate freeze` again.",
        )
    step.relies_on += source.pieces
    step.state.put(FROZEN_AT, source.curation, step.position)


def reviewing_step(step: Step, name: str) -> Step:
    solo = policy_of(step.state).solo
    roles: tuple[Role, ...] = ("reviewer", "custodian") if solo else ("reviewer",)
    step.grant = require_role(step, roles, name, "review candidates").id
    return step


def may_review(step: Step, batch: int) -> bool:
    reviewers = principals(step.state, step.actor, step.grant)
    return policy_of(step.state).solo or not reviewers & people_behind(step.state, batch)


class _OnCuration(DirectEvent, frozen=True):
    curation: Name
    sealed: Sealed

    @property
    def stream(self) -> str:
        return f"curation/{self.curation}"

    def concerns(self, state: State) -> str | None:
        return self.curation

    def artifacts(self) -> tuple[str, ...]:
        return (self.sealed.artifact,)

    def _keep(self, step: Step, piece: Piece) -> str:
        earlier = step.state.get(CURATIONS, self.curation) or ()
        step.state.put(CURATIONS, self.curation, (*earlier, piece))
        return "curating"


class CandidatesSealed(_OnCuration, frozen=True, tag="candidates.sealed/1"):
    recorded_by = ("custodian",)

    candidates: Count

    def apply(self, step: Step) -> str:
        part = Piece("candidates", step.position, step.actor, self.sealed, self.candidates)
        return self._keep(step, part)

    def describe(self) -> str:
        return f"add {format_count(self.candidates, 'candidate')} to {self.curation}"


class CandidatesReviewed(_OnCuration, frozen=True, tag="candidates.reviewed/1"):
    batches: Annotated[tuple[Count, ...], Meta(min_length=1)]
    """The positions of the events that added the reviewed candidates."""
    reviews: Count
    conflicts: Text

    def permit(self, step: Step) -> None:
        reviewing_step(step, self.curation)

    def apply(self, step: Step) -> str:
        known = {p.position for p in pieces_of(step.state, self.curation) if p.kind == "candidates"}
        if not known.issuperset(self.batches):
            raise Refused(
                "no_such_candidates",
                f"Not all of these candidates count in {self.curation}.",
                "Start the review again.",
            )
        if not all(may_review(step, batch) for batch in self.batches):
            raise Refused(
                "own_candidate",
                f"{step.actor} produced these candidates, in person or by a delegate.",
                "Ask another reviewer.",
            )
        require_no_conflict(step.state, self.conflicts)
        part = Piece("reviews", step.position, step.actor, self.sealed, self.reviews, self.batches)
        return self._keep(step, replace(part, conflicted=self.conflicts != "none"))

    def describe(self) -> str:
        reviewed = format_count(self.reviews, "candidate")
        return f"review {reviewed} of {self.curation} (conflicts: {self.conflicts})"


class OpinionAttached(_OnCuration, frozen=True, tag="opinion.attached/1"):
    recorded_by = ("custodian", "reviewer")

    def apply(self, step: Step) -> str:
        pieces_of(step.state, self.curation)  # Refuses an unknown curation.
        return self._keep(step, Piece("opinion", step.position, step.actor, self.sealed, 1))

    def describe(self) -> str:
        return f"attach a model's opinion on a candidate of {self.curation}"
