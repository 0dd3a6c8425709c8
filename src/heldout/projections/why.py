"""Explains which grants and approvals authorized an event, and whether they still hold."""

from collections.abc import Callable
from typing import Literal

from heldout.custody.authority.actors import ACTORS, lineage
from heldout.custody.authority.compromises import doubts
from heldout.custody.reviews.approvals import ProposalApproved
from heldout.custody.reviews.proposals import PROPOSALS, ProposalMade
from heldout.custody.reviews.review_policy import policy_of
from heldout.ledger.events import Entry, Event, grounds_of
from heldout.ledger.state import State
from heldout.projections.results import Result
from heldout.projections.role_status import grant_standing

Relation = Literal["event", "follows", "grant", "key"]


class Link(Result, frozen=True):
    position: int
    depth: int
    relation: Relation
    """How this event relates to the nearest row above it that has a smaller depth."""
    type: str
    actor: str
    time: str
    summary: str


class Then(Result, frozen=True):
    grant: int | None
    """The grant that the actor used. None for the founding, or a step that needs no role."""
    proposal: int | None
    approvals: list[int]
    solo: bool
    # Always true, because reading a ledger stops at the first unauthorized event.
    authorized: bool = True


class Problem(Result, frozen=True):
    reason: str
    position: int
    """The log position of the grant, or of the doubtful signature."""
    message: str


class Now(Result, frozen=True):
    good: bool
    problems: list[Problem]


class Why(Result, frozen=True):
    position: int
    then: Then
    now: Now
    chain: list[Link]


def why_of(state: State, position: int, time: str, entry_at: Callable[[int], Entry[Event]]) -> Why:
    causes = _signed_for(state, position)
    grants = {cause: grounds_of(state, cause).grant for cause in causes}
    problems = []
    for grant in {row.id: row for used in grants.values() for row in lineage(state, used)}.values():
        status = grant_standing(state, grant, time)
        # A parent grant that has ended is reported in its own right.
        if status not in ("active", "parent_ended", "not_yet"):
            since = grant.until if status == "overdue" else f"event {grant.changed_at}"
            message = (
                f"{grant.actor}'s grant {grant.id}, as {grant.role}, is {status} since {since}"
            )
            problems.append(Problem(status, grant.id, message))
    problems += [
        Problem("compromised", d.position, d.describe()) for d in doubts(state, [position])
    ]
    events = {cause: entry_at(cause).event for cause in causes}
    proposals = [
        event.proposal
        for event in events.values()
        if isinstance(event, ProposalMade | ProposalApproved)
    ]
    then = Then(
        grant=grants[max(cause for cause in causes if not grounds_of(state, cause).by)],
        proposal=state.existing(PROPOSALS, proposals[0]).position if proposals else None,
        approvals=[cause for cause in causes if isinstance(events[cause], ProposalApproved)],
        solo=policy_of(state).solo,
    )
    problems.sort(key=lambda problem: (problem.position, problem.reason))
    return Why(position, then, Now(not problems, problems), _chain(state, position, entry_at))


def _signed_for(state: State, position: int) -> list[int]:
    positions = [position]
    for effect in positions:
        positions += [cause for cause in grounds_of(state, effect).by if cause not in positions]
    return sorted(positions)


def _chain(state: State, position: int, entry_at: Callable[[int], Entry[Event]]) -> list[Link]:
    """List the events that authorize an event, depth first. Each is expanded only once."""
    links, seen = [], set()
    stack: list[tuple[int, int, Relation]] = [(position, 0, "event")]
    while stack:
        current, depth, relation = stack.pop()
        entry, grounds = entry_at(current), grounds_of(state, current)
        topic, summary = entry.event.topic(), entry.event.describe()
        links.append(Link(current, depth, relation, topic, entry.actor, entry.time, summary))
        if current in seen:
            continue
        seen.add(current)
        causes: list[tuple[int, Relation]] = [(cause, "follows") for cause in sorted(grounds.by)]
        if grounds.grant:
            causes.append((grounds.grant, "grant"))
        actor = state.existing(ACTORS, grounds.actor)
        if not grounds.by and (key := actor.key_at(grounds.commit)) is not actor.keys[0]:
            causes.append((key.id, "key"))
        stack += [(cause, depth + 1, how) for cause, how in reversed(causes) if cause > 1]
    return links
