"""Recognising repositories and cases that the ledger has met, under another name or under none.

The rules know only digests of exact names. So the custodian's client makes these checks, and the
reviewer's makes them again.
"""

from collections.abc import Collection, Iterator, Sequence

import msgspec

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, describe_proposal
from heldout.client.transaction import Transaction
from heldout.client.unsealing import labels_of, manifest_of
from heldout.custody.authority.actors import grant_for
from heldout.custody.authority.part_readers import READERS, SealedPart
from heldout.custody.model import (
    IDENTIFIERS,
    PLANS,
    POPULATIONS,
    Population,
)
from heldout.custody.populations.census import Census
from heldout.custody.populations.freeze import (
    PopulationFrozen,
    freezes_in,
)
from heldout.custody.populations.kinds import Detection
from heldout.custody.reservations import influence as influences
from heldout.custody.reservations.identities import Identity, identity_named, repository_key
from heldout.custody.reservations.name_lists import Trace, name_list_at
from heldout.custody.reservations.reserved_keys import holding, is_reserved
from heldout.custody.reviews.proposals import pending
from heldout.errors import Refused, format_count, format_list
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.cases.assembly import Assembled
from heldout.kinds.detection.cases.identifiers import (
    Identifiers,
    count_same_places,
    count_shared_commits,
    identifiers_in,
)
from heldout.ledger.chain import View
from heldout.ledger.encoding import digest
from heldout.ledger.events import Event
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State
from heldout.projections.repository_census import statements
from heldout.projections.traces import lookalikes
from heldout.scoring.openings import decode_opening, read_labels

INFLUENCE = "influence"
"""What --distinct-from calls the repositories that are known only to have had influence."""


def require_new_freeze(
    transaction: Transaction, freeze: PopulationFrozen, labels: Labels, names: Sequence[str]
) -> None:
    """Refuse a freeze whose names or cases may be ones that the ledger already has."""
    cleared = *freeze.replaces, *freeze.distinct_from
    require_clear_names(transaction, names, cleared)
    sealed = freeze.identifiers
    ours = _open_identifiers(transaction, freeze.population, sealed) if sealed else None
    for row in transaction.state.all(POPULATIONS).values():
        has_lent = row.replacements and not row.used_at
        if isinstance(row.kind, Detection) and not has_lent and row.name not in cleared:
            for shared in _shared_with(transaction, row, labels, ours):
                raise Refused(
                    "already_frozen",
                    f"These cases are in {row.name} under another name: they share {shared}.",
                    "Cases are held out once. Leave them out, or link the two names with `heldout "
                    f"repository link`. If they are others, give --distinct-from {row.name}.",
                )


def require_clear_names(
    transaction: Transaction, names: Sequence[str], cleared: Collection[str]
) -> None:
    """A new name that is a known one, respelt, would escape all that is known of that."""

    def is_wanted(identity: Identity) -> bool:
        return not set(users_of(transaction.state, identity)).issubset(cleared)

    for name, trace, identity in lookalikes(transaction.view, names, is_wanted):
        users = users_of(transaction.state, identity)
        raise unclear(name, _name_of(transaction, trace, identity), users)


def users_of(state: State, identity: Identity) -> list[str]:
    """Return what --distinct-from must name to tell a new repository from this one."""
    frozen = [population.name for population in holding(state, identity)]
    return frozen or ([INFLUENCE] if identity.influenced_at or identity.burnt else [])


def unclear(name: str, known: str | None, users: Sequence[str]) -> Refused:
    options = " ".join(f"--distinct-from {user}" for user in users)
    return Refused(
        "name_unclear",
        f"{name} may be {known or 'a repository'}, "
        f"which the ledger knows from {format_list(users)}.",
        "If it is, write that name, or link the two with `heldout repository link`. "
        f"If it is not, give {options}.",
    )


def identifiers_of(transaction: Transaction, population: Population) -> Identifiers | None:
    """Return what its cases are known by, or None if this key may not read that."""
    name = population.name
    sealed = transaction.state.get(IDENTIFIERS, name)
    if sealed and (found := _open_identifiers(transaction, name, sealed)):
        return found
    if transaction.can_open(population.manifest, SealedPart("manifest", name, name)):
        return identifiers_in(manifest_of(transaction, population))
    return None


def _open_identifiers(
    transaction: Transaction, population: str, sealed: Sealed
) -> Identifiers | None:
    part = SealedPart("identifiers", population, population)
    if not transaction.can_open(sealed, part):
        return None
    return decode_opening(
        transaction.unseal(sealed, part), msgspec.json.Decoder(Identifiers), part.subject
    )


def _shared_with(
    transaction: Transaction, population: Population, labels: Labels, ours: Identifiers | None
) -> Iterator[str]:
    theirs = identifiers_of(transaction, population) if ours and ours.commits else None
    if ours and theirs and (commits := count_shared_commits(ours.commits, theirs.commits)):
        yield format_count(commits, "commit")
    earlier = _labels_if_readable(transaction, population)
    if isinstance(earlier, Labels) and (places := count_same_places(labels, earlier)):
        yield f"the places of {format_count(places, 'case')}"


def _labels_if_readable(transaction: Transaction, population: Population) -> object:
    """Another custodian's population may be beyond this one's grant, until it is released."""
    name, plan = population.name, transaction.state.get(PLANS, population.plan or "")
    if transaction.can_open(population.labels, SealedPart("labels", name, name)):
        return labels_of(transaction, population)
    if plan and plan.result:
        opening = transaction.read(population.labels.commitment)
        return read_labels(opening, name, population.kind, population.census)
    return None


def _name_of(transaction: Transaction, trace: Trace, identity: Identity) -> str | None:
    for mark in identity.marks:
        if listed := transaction.names_if_readable(name_list_at(transaction.state, mark.names)):
            for name, _ in statements(mark, listed):
                if repository_key(transaction.ledger, name) == trace.key:
                    return name
    return None


def refuse_frozen_ids(
    transaction: Transaction, built: Assembled, names: list[str], lenders: tuple[str, ...]
) -> None:
    """Cases with no repository reserve no key, so only their ids can show that they are back."""
    named = bool(built.manifest.list_repositories())
    ids = {name for case in built.manifest.cases for name in case.names}
    frozen = transaction.state.all(POPULATIONS).values()
    earlier: dict[str, Population | PopulationFrozen] = {
        **{f.population: f for row in pending(transaction.state) for f in freezes_in(row.action)},
        **{row.name: row for row in frozen if row.used_at or not row.replacements},
    }
    for name, population in earlier.items():
        if not isinstance(population.kind, Detection):
            continue
        if name in (*names, *lenders) or (named and population.keys != digest(b"")):
            continue
        # Another custodian's population may be beyond this one's grant.
        if not grant_for(
            transaction.state, transaction.actor, READERS["manifest"], name, transaction.time
        ):
            continue
        theirs = {own for case in manifest_of(transaction, population).cases for own in case.names}
        if ids == theirs or (not named and ids <= theirs):
            raise Refused(
                "already_frozen",
                f"Every one of these ids is in the freeze of {name}, "
                "and no repository tells the two apart.",
                "Cases are held out once. If these are others, give them ids of their own.",
            )


def refuse_held_out_cases(
    view: View, repositories: list[str], census: Census, distinct_from: Sequence[str]
) -> None:
    state = view.state
    held = [r for r in repositories if is_reserved(state, identity_named(view, r)[1])]
    if held:
        raise Refused(
            "held_out",
            f"The ledger holds out {format_count(len(held), 'repository')} here: "
            f"{format_list(held)}.",
            "Leave them out. Only opening their population hands them to development.",
            repositories=held,
        )

    def is_wanted(identity: Identity) -> bool:
        return is_reserved(state, identity) and not set(users_of(state, identity)) <= {
            *distinct_from
        }

    for name, _, identity in lookalikes(view, repositories, is_wanted):
        raise unclear(name, None, users_of(state, identity))
    # With no repository to go by, the same counts in every scope are all that can tell.
    for row in () if repositories else state.all(POPULATIONS).values():
        if not (row.opened or row.replacements) and row.census.scopes == census.scopes:
            raise Refused(
                "held_out",
                f"These cases name no repository, and have exactly the census of {row.name}.",
                "If they are other cases, name their repository with --repository.",
            )


def propose_influence(
    ledger: Connection,
    rows: list[influences.Influence],
    distinct_from: Sequence[str],
    idempotency_key: str | None,
) -> Proposed:
    def decide(transaction: Transaction) -> list[Event]:
        names = [row.repository for row in rows]
        require_clear_names(transaction, names, distinct_from)
        roster = transaction.roster(rows, influences.digested, names)
        return [transaction.propose(influences.InfluenceRecorded(roster, tuple(distinct_from)))]

    return describe_proposal(
        ledger, ledger.commit(decide, idempotency_key, lambda: ("influence", rows))
    )
