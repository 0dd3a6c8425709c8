"""Lists every repository that the ledger knows, with its state and the events behind that."""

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

# The strictest state comes first.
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
    """The first of the repository's names that the ledger recorded."""
    names: list[str]
    state: Standing
    reserved: bool
    """Whether `heldout guard` reports a mention of the repository."""
    disposition: Disposition | None
    populations: list[str]
    events: list[Behind]


class RepositoryCensus(Result, frozen=True):
    ledger: str
    position: int
    repositories: list[Repository]
    unnamed: dict[Standing, int] | UnsetType = UNSET
    """The number of further repositories, by state, whose names this reader may not see."""


def census_of(view: View, open_names: OpenNames) -> RepositoryCensus:
    ledger, state = view.checkpoint.ledger, view.state

    @cache
    def read_mentions(mark: Mark) -> dict[str, tuple[str, list[str]]] | None:
        """Return an event's repository names and details by key, or None if they are sealed."""
        data, details = open_names(name_list_at(state, mark.names)), defaultdict(list)
        if data is None:
            return None
        for name, detail in statements(mark, data):
            details[name].append(detail)
        return {repository_key(ledger, name): (name, details[name]) for name in details}

    rows, unnamed = [], Counter[Standing]()
    for root, identity in repositories_in(state).items():
        names = list[str]()
        events = [
            Behind(turn.position, turn.type, population)
            for population in identity.populations
            for turn in state.existing(POPULATIONS, population).turns
        ]
        for mark in sorted(identity.marks, key=lambda mark: mark.position):
            by_key = read_mentions(mark) or {}
            mentions = sorted(by_key[key] for key in (root, *identity.aliases) if key in by_key)
            names += [name for name, _ in mentions]
            details = dict.fromkeys(text for _, texts in mentions for text in texts if text)
            if not details and mark.type != PopulationFrozen.topic():
                details = {"": None}
            events += [Behind(mark.position, mark.type, detail) for detail in details]
        if not names and any(read_mentions(mark) is None for mark in identity.marks):
            unnamed[standing(state, identity)] += 1
            continue
        # A key whose name no event gives is still a reservation.
        names = list(dict.fromkeys(names)) or [root]
        rows.append(
            Repository(
                repository=names[0],
                names=names,
                state=standing(state, identity),
                reserved=is_reserved(state, identity),
                disposition=identity.disposition,
                populations=list(identity.populations),
                events=sorted(events, key=lambda event: event.position),
            )
        )
    rows.sort(key=lambda row: row.repository)
    return RepositoryCensus(ledger, view.checkpoint.size, rows, dict(unnamed) or UNSET)


def repositories_in(state: State) -> dict[str, Identity]:
    """Return every identity that is a repository and not a record, by the key it is filed under."""
    filed = filed_singly(state).items()
    return {root: row for root, row in filed if all(mark.names for mark in row.marks)}


def standing(state: State, identity: Identity) -> Standing:
    states = {population.state for population in holding(state, identity)}
    applicable = {"reserved" if word == "available" else word for word in states}
    if identity.burnt:
        applicable.add("burnt")
    order: tuple[Standing, ...] = get_args(Standing)
    return next((word for word in order if word in (*applicable, identity.disposition)), "linked")


def statements(mark: Mark, data: bytes) -> list[tuple[str, str]]:
    """Return each repository name that an event lists, with what the event says about it."""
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
    what = f" {', '.join(row.influenced)}" if row.influenced else ""
    since = f" since {row.since}" if row.since else ""
    return f"{row.disposition}{what}{since}: {row.reason}"
