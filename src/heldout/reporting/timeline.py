"""The events behind one population and its plans, with who signed each."""

from collections.abc import Sequence
from typing import NamedTuple

from heldout.custody.authority.key_changes import KeyCompromised
from heldout.custody.model import PLANS, POPULATIONS
from heldout.custody.plans.readiness import StageRehearsed, bases_of
from heldout.custody.reviews.proposals import PROPOSALS
from heldout.custody.runs.leases import RunRenewed
from heldout.errors import format_count
from heldout.ledger.events import Entry, Event, grounds_of
from heldout.ledger.state import State

_OF_A_PLAN = "plan", "observation", "run", "inputs", "evidence", "decision"


class Moment(NamedTuple):
    first: int
    last: int
    time: str
    actor: str
    type: str
    what: str


def timeline_of(state: State, population: str, entries: Sequence[Entry[Event]]) -> list[Moment]:
    """A run's renewals are one line, even where another arm's fall between them."""
    groups, renewals = list[list[Entry[Event]]](), dict[str, list[Entry[Event]]]()
    for entry in _concerning(state, population, entries):
        if not isinstance(entry.event, RunRenewed):
            renewals.pop(entry.stream, None)
            groups.append([entry])
        elif (group := renewals.get(entry.stream)) and group[0].actor == entry.actor:
            group.append(entry)
        else:
            renewals[entry.stream] = [entry]
            groups.append(renewals[entry.stream])
    return [_moment(group) for group in groups]


def _moment(group: list[Entry[Event]]) -> Moment:
    first, event = group[0], group[0].event
    what = event.describe()
    if isinstance(event, RunRenewed) and len(group) > 1:
        what = (
            f"renew the lease on {event.arm} for {event.plan}, {format_count(len(group), 'time')}"
        )
    return Moment(first.position, group[-1].position, first.time, first.actor, event.topic(), what)


def _concerning(
    state: State, population: str, entries: Sequence[Entry[Event]]
) -> list[Entry[Event]]:
    plans = [name for name, plan in state.all(PLANS).items() if plan.terms.population == population]
    curation = state.existing(POPULATIONS, population).curation
    streams = {"ledger", f"population/{population}"}
    streams |= {f"{kind}/{plan}" for kind in _OF_A_PLAN for plan in plans}
    streams |= {f"curation/{curation}"} if curation else set()
    if any(state.existing(PLANS, plan).terms.compare for plan in plans):
        streams.add("evidence")

    terms = [state.existing(PLANS, plan).terms for plan in plans]
    staged = {
        (a, basis.files) for own in terms for a in own.arms for basis in bases_of(own, a).values()
    }

    def is_ours(event: Event) -> bool:
        if isinstance(event, StageRehearsed):
            return (event.arm, event.basis.files) in staged
        return "/".join(event.stream.split("/")[:2]) in streams or isinstance(event, KeyCompromised)

    positions = {entry.position for entry in entries if is_ours(entry.event)}
    # An event on another stream, such as an influence, belongs here if it caused one of ours.
    for entry in reversed(entries):
        if entry.position in positions:
            positions.update(grounds_of(state, entry.position).by)
    proposals = {f"proposal/{p.id}" for p in state.all(PROPOSALS).values() if is_ours(p.action)}
    proposals |= {
        e.stream for e in entries if e.position in positions and e.stream.startswith("proposal/")
    }
    return [entry for entry in entries if entry.position in positions or entry.stream in proposals]
