"""Explains which grants and approvals authorized an event, and whether they still hold."""

from collections.abc import Callable
from typing import Literal

from heldout.custody.authority.actors import ACTORS_TABLE, walk_delegation_chain
from heldout.custody.authority.compromises import find_compromised_signatures
from heldout.custody.reviews.approvals import ProposalApproved
from heldout.custody.reviews.proposals import PROPOSALS_TABLE, ProposalMade
from heldout.custody.reviews.review_policy import get_review_policy
from heldout.ledger.events import Entry, Event, get_event_provenance
from heldout.ledger.state import State
from heldout.projections.results import Result
from heldout.projections.role_status import get_effective_role_grant_state

AuthorityChainLinkKind = Literal["event", "follows", "grant", "key"]


class AuthorityChainEntry(Result, frozen=True):
    position: int
    depth: int
    relation: AuthorityChainLinkKind
    """How this event relates to the nearest row above it that has a smaller depth."""
    type: str
    actor: str
    time: str
    summary: str


class EventAuthorityWhenRecorded(Result, frozen=True):
    grant: int | None
    """The grant that the actor used. None for the founding, or a step that needs no role."""
    proposal: int | None
    approvals: list[int]
    solo: bool
    # Always true, because reading a ledger stops at the first unauthorized event.
    authorized: bool = True


class GrantOrSignatureProblem(Result, frozen=True):
    reason: str
    position: int
    """The log position of the grant, or of the doubtful signature."""
    message: str


class CurrentAuthorityValidity(Result, frozen=True):
    good: bool
    problems: list[GrantOrSignatureProblem]


class Why(Result, frozen=True):
    position: int
    then: EventAuthorityWhenRecorded
    now: CurrentAuthorityValidity
    chain: list[AuthorityChainEntry]


def explain_event_authorization(state: State, position: int, time: str, entry_at: Callable[[int], Entry[Event]]) -> Why:
    causes = _find_causing_events(state, position)
    grants = {cause: get_event_provenance(state, cause).grant for cause in causes}
    problems = []
    for grant in {row.id: row for used in grants.values() for row in walk_delegation_chain(state, used)}.values():
        status = get_effective_role_grant_state(state, grant, time)
        # A parent grant that has ended is reported in its own right.
        if status not in ("active", "parent_ended", "not_yet"):
            since = grant.until if status == "overdue" else f"event {grant.changed_at}"
            message = f"{grant.actor}'s grant {grant.id}, as {grant.role}, is {status} since {since}"
            problems.append(GrantOrSignatureProblem(status, grant.id, message))
    problems += [
        GrantOrSignatureProblem("compromised", d.position, d.describe_compromised_signature())
        for d in find_compromised_signatures(state, [position])
    ]
    events = {cause: entry_at(cause).event for cause in causes}
    proposals = [event.proposal for event in events.values() if isinstance(event, ProposalMade | ProposalApproved)]
    then = EventAuthorityWhenRecorded(
        grant=grants[max(cause for cause in causes if not get_event_provenance(state, cause).by)],
        proposal=state.get_existing(PROPOSALS_TABLE, proposals[0]).position if proposals else None,
        approvals=[cause for cause in causes if isinstance(events[cause], ProposalApproved)],
        solo=get_review_policy(state).solo,
    )
    problems.sort(key=lambda problem: (problem.position, problem.reason))
    return Why(
        position,
        then,
        CurrentAuthorityValidity(not problems, problems),
        _list_authorizing_event_chain(state, position, entry_at),
    )


def _find_causing_events(state: State, position: int) -> list[int]:
    positions = [position]
    for effect in positions:
        positions += [cause for cause in get_event_provenance(state, effect).by if cause not in positions]
    return sorted(positions)


def _list_authorizing_event_chain(
    state: State, position: int, entry_at: Callable[[int], Entry[Event]]
) -> list[AuthorityChainEntry]:
    """List the events that authorize an event, depth first. Each is expanded only once."""
    links, seen = [], set()
    stack: list[tuple[int, int, AuthorityChainLinkKind]] = [(position, 0, "event")]
    while stack:
        current, depth, relation = stack.pop()
        entry, grounds = entry_at(current), get_event_provenance(state, current)
        topic, summary = entry.event.topic(), entry.event.describe()
        links.append(AuthorityChainEntry(current, depth, relation, topic, entry.actor, entry.time, summary))
        if current in seen:
            continue
        seen.add(current)
        causes: list[tuple[int, AuthorityChainLinkKind]] = [(cause, "follows") for cause in sorted(grounds.by)]
        if grounds.grant:
            causes.append((grounds.grant, "grant"))
        actor = state.get_existing(ACTORS_TABLE, grounds.actor)
        if not grounds.by and (key := actor.find_signing_key(grounds.commit)) is not actor.keys[0]:
            causes.append((key.id, "key"))
        stack += [(cause, depth + 1, how) for cause, how in reversed(causes) if cause > 1]
    return links
