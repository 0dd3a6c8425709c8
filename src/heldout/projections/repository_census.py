"""The permanent census: every repository's state, and the events behind it."""

from collections import Counter, defaultdict
from functools import cache
from typing import Literal, get_args

from msgspec import UNSET, UnsetType

from heldout.custody.model import POPULATIONS
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.reservations.identities import (
    Disposition,
    Identity,
    Mark,
    filed_singly,
    repository_key,
)
from heldout.custody.reservations.influence import Influence, InfluenceRecorded
from heldout.custody.reservations.links import Link
from heldout.custody.reservations.name_lists import OpenNames, name_list_at
from heldout.custody.reservations.reserved_keys import holding, is_reserved
from heldout.custody.reservations.rosters import read_names, read_rows
from heldout.custody.storage.recovery import LedgerRecovered
from heldout.ledger.chain import View
from heldout.ledger.state import State
from heldout.projections.results import Result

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
    unnamed: dict[Standing, int] | UnsetType = UNSET
    """By state, how many more there are, whose names this reader may not see."""


def census_of(view: View, open_names: OpenNames) -> RepositoryCensus:
    ledger, state = view.checkpoint.ledger, view.state

    @cache
    def said(mark: Mark) -> dict[str, tuple[str, list[str]]] | None:
        """By key, each name that an event gave, and what it said of it."""
        data, details = open_names(name_list_at(state, mark.names)), defaultdict(list)
        if data is None:
            return None
        for name, detail in statements(mark, data):
            details[name].append(detail)
        return {repository_key(ledger, name): (name, own) for name, own in details.items()}

    rows, unnamed = [], Counter[Standing]()
    for root, identity in repositories_in(state).items():
        names, events = list[str](), _turns(state, identity)
        for mark in sorted(identity.marks, key=lambda mark: mark.position):
            given = said(mark) or {}
            own = sorted(given[key] for key in (root, *identity.aliases) if key in given)
            names += [name for name, _ in own]
            details = dict.fromkeys(detail for _, some in own for detail in some if detail)
            if not details and mark.type != PopulationFrozen.topic():
                details = {"": None}
            events += [Behind(mark.position, mark.type, detail) for detail in details]
        if not names and any(said(mark) is None for mark in identity.marks):
            unnamed[standing(state, identity)] += 1
            continue
        # A key whose name no event gives is still a reservation.
        names = list(dict.fromkeys(names)) or [root]
        events.sort(key=lambda event: event.position)
        facts = is_reserved(state, identity), identity.disposition, list(identity.populations)
        rows.append(Repository(names[0], names, standing(state, identity), *facts, events))
    rows.sort(key=lambda row: row.repository)
    return RepositoryCensus(ledger, view.checkpoint.size, rows, dict(unnamed) or UNSET)


def repositories_in(state: State) -> dict[str, Identity]:
    """Return every identity that is a repository and not a record, by the key it is filed under."""
    filed = filed_singly(state).items()
    return {root: row for root, row in filed if all(mark.names for mark in row.marks)}


def standing(state: State, identity: Identity) -> Standing:
    words = {population.state for population in holding(state, identity)}
    facts = {"reserved" if word == "available" else word for word in words} | {identity.disposition}
    facts |= {"burnt"} if identity.burnt else set()
    order: tuple[Standing, ...] = get_args(Standing)
    return next((word for word in order if word in facts), "linked")


def statements(mark: Mark, data: bytes) -> list[tuple[str, str]]:
    """Return each name in an event's list, with what the event says of it."""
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
