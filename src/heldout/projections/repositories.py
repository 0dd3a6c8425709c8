"""The permanent census: every repository's state, and the events behind it."""

from collections import defaultdict
from functools import cache
from typing import Literal, get_args

from heldout.custody.freeze import PopulationFrozen
from heldout.custody.identities import Disposition, Identity, Mark, filed_singly, repository_key
from heldout.custody.influence import Influence, InfluenceRecorded
from heldout.custody.links import Link
from heldout.custody.model import POPULATIONS
from heldout.custody.recovery import LedgerRecovered
from heldout.custody.reservations import holding, is_reserved
from heldout.custody.rosters import read_names, read_rows
from heldout.ledger.chain import View
from heldout.ledger.state import State
from heldout.projections.base import Result

# The strictest first.
Standing = Literal[
    "reserved",
    "spent",
    "withdrawn",
    "retired",
    "opened",
    "influenced",
    "burnt",
    "enumerated_only",
    "linked",
]


class Behind(Result, frozen=True):
    position: int
    type: str
    detail: str


class Repository(Result, frozen=True):
    repository: str
    """The first of its names that the ledger met."""
    names: list[str]
    state: Standing
    reserved: bool
    """Whether the guard objects to it."""
    disposition: Disposition | None
    populations: list[str]
    events: list[Behind]


class RepositoryCensus(Result, frozen=True):
    ledger: str
    position: int
    repositories: list[Repository]


def census_of(view: View, *, only_reserved: bool = False) -> RepositoryCensus:
    ledger, state = view.checkpoint.ledger, view.state

    @cache
    def said(mark: Mark) -> dict[str, tuple[str, list[str]]]:
        """By key, each name that an event gave, and what it said of it."""
        details = defaultdict(list)
        for name, detail in _statements(mark, view.read_artifact(mark.names)):
            details[name].append(detail)
        return {repository_key(ledger, name): (name, own) for name, own in details.items()}

    rows = []
    for root, identity in filed_singly(state).items():
        if not all(mark.names for mark in identity.marks):
            continue  # It is a record.
        reserved = is_reserved(state, identity)
        if reserved or not only_reserved:
            names, events = list[str](), _turns(state, identity)
            for mark in sorted(identity.marks, key=lambda mark: mark.position):
                own = sorted(said(mark)[k] for k in (root, *identity.aliases) if k in said(mark))
                names += [name for name, _ in own]
                details = dict.fromkeys(detail for _, some in own for detail in some if detail)
                if not details and mark.type != PopulationFrozen.topic():
                    details = {"": None}
                events += [Behind(mark.position, mark.type, detail) for detail in details]
            # A key whose name no event gives is still a reservation.
            names = list(dict.fromkeys(names)) or [root]
            events.sort(key=lambda event: event.position)
            facts = identity.disposition, list(identity.populations), events
            rows.append(Repository(names[0], names, standing(state, identity), reserved, *facts))
    rows.sort(key=lambda row: row.repository)
    return RepositoryCensus(ledger, view.checkpoint.size, rows)


def standing(state: State, identity: Identity) -> Standing:
    words = {population.state for population in holding(state, identity)}
    facts = {"reserved" if word == "available" else word for word in words} | {identity.disposition}
    facts |= {"burnt"} if identity.burnt else set()
    order: tuple[Standing, ...] = get_args(Standing)
    return next((word for word in order if word in facts), "linked")


def _statements(mark: Mark, data: bytes) -> list[tuple[str, str]]:
    if mark.type in (PopulationFrozen.topic(), LedgerRecovered.topic()):
        return [(name, "") for name in read_names(data)]
    if mark.type == InfluenceRecorded.topic():
        return [(row.repository, describe_influence(row)) for row in read_rows(data, Influence)]
    return [
        (name, f"{row.repository} is {row.same_as}: {row.reason}")
        for row in read_rows(data, Link)
        for name in (row.repository, row.same_as)
    ]


def describe_influence(row: Influence) -> str:
    what = f" {', '.join(row.influenced)}" * bool(row.influenced)
    return f"{row.disposition}{what}{f' since {row.since}' * bool(row.since)}: {row.reason}"


def _turns(state: State, identity: Identity) -> list[Behind]:
    return [
        Behind(turn.position, turn.type, name)
        for name in identity.populations
        for turn in state.existing(POPULATIONS, name).turns
    ]
