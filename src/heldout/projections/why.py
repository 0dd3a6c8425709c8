"""The grants and approvals behind an event: what authorized it then, and whether that holds now."""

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
    """To the nearest link above with a lesser depth."""
    type: str
    actor: str
    time: str
    summary: str


class Then(Result, frozen=True):
    grant: int | None
    """None where it took no role: the founding, or something that only concerns the actor."""
    proposal: int | None
    approvals: list[int]
    solo: bool
    authorized: bool = True
    """An event that was not is never in a verified history: reading stops at it."""


class Problem(Result, frozen=True):
    reason: str
    position: int
    """Of the grant, or of the doubtful signature."""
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
    signed = _signed_for(state, position)
    grants = {at: grounds_of(state, at).grant for at in signed}
    problems = []
    for grant in {row.id: row for used in grants.values() for row in lineage(state, used)}.values():
        standing = grant_standing(state, grant, time)
        # An ended parent is in the list itself.
        if standing not in ("active", "parent_ended", "not_yet"):
            since = grant.until if standing == "overdue" else f"event {grant.changed_at}"
            message = (
                f"{grant.actor}'s grant {grant.id}, as {grant.role}, is {standing} since {since}"
            )
            problems.append(Problem(standing, grant.id, message))
    problems += [
        Problem("compromised", d.position, d.describe()) for d in doubts(state, [position])
    ]
    events = {at: entry_at(at).event for at in signed}
    named = [
        event.proposal
        for event in events.values()
        if isinstance(event, ProposalMade | ProposalApproved)
    ]
    then = Then(
        grant=grants[max(at for at in signed if not grounds_of(state, at).by)],
        proposal=state.existing(PROPOSALS, named[0]).position if named else None,
        approvals=[at for at in signed if isinstance(events[at], ProposalApproved)],
        solo=policy_of(state).solo,
    )
    problems.sort(key=lambda problem: (problem.position, problem.reason))
    return Why(position, then, Now(not problems, problems), _chain(state, position, entry_at))


def _signed_for(state: State, position: int) -> list[int]:
    """The event, and the events that brought it about: its proposal and approvals."""
    positions = [position]
    for at in positions:
        positions += [cause for cause in grounds_of(state, at).by if cause not in positions]
    return sorted(positions)


def _chain(state: State, position: int, entry_at: Callable[[int], Entry[Event]]) -> list[Link]:
    """Depth first, back to the first event. What is behind a link is shown once."""
    links, seen = [], set()
    stack: list[tuple[int, int, Relation]] = [(position, 0, "event")]
    while stack:
        at, depth, relation = stack.pop()
        entry, grounds = entry_at(at), grounds_of(state, at)
        facts = entry.event.topic(), entry.actor, entry.time, entry.event.describe()
        links.append(Link(at, depth, relation, *facts))
        if at in seen:
            continue
        seen.add(at)
        behind: list[tuple[int, Relation]] = [(cause, "follows") for cause in sorted(grounds.by)]
        if grounds.grant:
            behind.append((grounds.grant, "grant"))
        keys = state.existing(ACTORS, grounds.actor)
        if not grounds.by and (key := keys.key_at(grounds.commit)) is not keys.keys[0]:
            behind.append((key.id, "key"))
        stack += [(cause, depth + 1, how) for cause, how in reversed(behind) if cause > 1]
    return links
