"""Refusing repositories and cases that the ledger already knows, under another name or none.

The rules know only digests of exact names. So the custodian's client makes these checks, and the
reviewer's makes them again.
"""

from collections.abc import Iterator, Sequence

import msgspec

from heldout.client.lookalike_names import (
    list_populations_using_repository,
    make_lookalike_repository_error,
    refuse_lookalike_repository_names,
)
from heldout.client.transaction import Transaction
from heldout.client.unsealing import unseal_labels, unseal_population_manifest
from heldout.custody.authority.actors import find_grant
from heldout.custody.authority.part_readers import READER_ROLES_BY_SEALED_KIND, SealedPart
from heldout.custody.model import PLANS, POPULATIONS, SEALED_CASE_IDENTIFIERS_TABLE, Population
from heldout.custody.populations.census import Census
from heldout.custody.populations.freeze import PopulationFrozen, list_proposed_freeze_events
from heldout.custody.populations.kinds import DetectionPopulationKind
from heldout.custody.reservations.identities import RepoOrRecordHistory, find_repository_history_by_name
from heldout.custody.reservations.reserved_keys import is_repo_or_record_reserved
from heldout.custody.reviews.proposals import list_pending_proposals
from heldout.errors import Refused, format_count, format_list
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.cases.assembly import LabelsWithManifest
from heldout.kinds.detection.cases.identifiers import (
    CommitAdvisoryAndBlobIds,
    collect_case_identifiers,
    count_cases_at_same_code_places,
    count_shared_git_commits,
)
from heldout.ledger.chain import View
from heldout.ledger.encoding import digest
from heldout.ledger.sealed_part import Sealed
from heldout.projections.traces import find_lookalike_repository_names
from heldout.scoring.openings import decode_and_verify_labels, decode_decrypted_json


def refuse_cases_already_in_ledger(
    transaction: Transaction, freeze: PopulationFrozen, labels: Labels, names: Sequence[str]
) -> None:
    """Refuse a freeze whose names or cases may be ones that the ledger already has."""
    cleared = *freeze.replaces, *freeze.distinct_from
    refuse_lookalike_repository_names(transaction, names, cleared)
    ours = _unseal_case_identifiers(transaction, freeze.population, freeze.identifiers)
    for row in transaction.state.get_all(POPULATIONS).values():
        was_replaced = row.replacements and not row.used_at
        if isinstance(row.kind, DetectionPopulationKind) and not was_replaced and row.name not in cleared:
            for shared in _describe_population_overlaps(transaction, row, labels, ours):
                raise Refused(
                    "already_frozen",
                    f"These cases are in {row.name} under another name: they share {shared}.",
                    "Cases are held out once. Leave them out, or link the two names with `heldout "
                    f"repository link`. If they differ, give --distinct-from {row.name}.",
                )


def read_case_identifiers(transaction: Transaction, population: Population) -> CommitAdvisoryAndBlobIds | None:
    """Return a population's commit, advisory and file ids, or None if this key lacks access."""
    name = population.name
    if found := _unseal_case_identifiers(transaction, name, transaction.state.get(SEALED_CASE_IDENTIFIERS_TABLE, name)):
        return found
    if transaction.can_decrypt_sealed_data(population.manifest, SealedPart("manifest", name, name)):
        return collect_case_identifiers(unseal_population_manifest(transaction, population))
    return None


def _unseal_case_identifiers(
    transaction: Transaction, population: str, sealed: Sealed | None
) -> CommitAdvisoryAndBlobIds | None:
    part = SealedPart("identifiers", population, population)
    if not (sealed and transaction.can_decrypt_sealed_data(sealed, part)):
        return None
    opening = transaction.decrypt_sealed_data(sealed, part)
    return decode_decrypted_json(opening, msgspec.json.Decoder(CommitAdvisoryAndBlobIds), part.sealed_part_id)


def _describe_population_overlaps(
    transaction: Transaction, population: Population, labels: Labels, ours: CommitAdvisoryAndBlobIds | None
) -> Iterator[str]:
    theirs = read_case_identifiers(transaction, population) if ours and ours.commits else None
    if ours and theirs and (commits := count_shared_git_commits(ours.commits, theirs.commits)):
        yield format_count(commits, "commit")
    earlier = _open_labels_if_readable(transaction, population)
    if isinstance(earlier, Labels) and (places := count_cases_at_same_code_places(labels, earlier)):
        yield f"the places of {format_count(places, 'case')}"


def _open_labels_if_readable(transaction: Transaction, population: Population) -> object:
    # Another custodian's population may be outside this actor's grant until it is released.
    name, plan = population.name, transaction.state.get(PLANS, population.plan or "")
    if transaction.can_decrypt_sealed_data(population.labels, SealedPart("labels", name, name)):
        return unseal_labels(transaction, population)
    if plan and plan.result:
        opening = transaction.read(population.labels.commitment)
        return decode_and_verify_labels(opening, name, population.kind, population.census)
    return None


def refuse_already_frozen_case_ids(
    transaction: Transaction, built: LabelsWithManifest, names: list[str], replaces: tuple[str, ...]
) -> None:
    """Refuse cases whose ids were frozen before, when no repository tells the two sets apart."""
    has_repositories = bool(built.manifest.list_manifest_repositories())
    ids = {name for case in built.manifest.cases for name in case.names}
    state = transaction.state
    frozen = state.get_all(POPULATIONS).values()
    earlier: dict[str, Population | PopulationFrozen] = {
        **{f.population: f for row in list_pending_proposals(state) for f in list_proposed_freeze_events(row.action)},
        **{row.name: row for row in frozen if row.used_at or not row.replacements},
    }
    for name, population in earlier.items():
        if not isinstance(population.kind, DetectionPopulationKind):
            continue
        if name in (*names, *replaces) or (has_repositories and population.keys != digest(b"")):
            continue
        # Another custodian's population may be outside this actor's grant.
        if not find_grant(state, transaction.actor, READER_ROLES_BY_SEALED_KIND["manifest"], name, transaction.time):
            continue
        manifest = unseal_population_manifest(transaction, population)
        theirs = {alias for case in manifest.cases for alias in case.names}
        if ids == theirs or (not has_repositories and ids <= theirs):
            raise Refused(
                "already_frozen",
                f"Every one of these ids is in the freeze of {name}, and no repository tells the two apart.",
                "Cases are held out once. If these are others, give them ids of their own.",
            )


def refuse_held_out_development_cases(
    view: View, repositories: list[str], census: Census, distinct_from: Sequence[str]
) -> None:
    state = view.state
    held = [r for r in repositories if is_repo_or_record_reserved(state, find_repository_history_by_name(view, r)[1])]
    if held:
        raise Refused(
            "held_out",
            f"The ledger holds out {format_count(len(held), 'repository')} here: {format_list(held)}.",
            "Leave them out. Only opening their population hands them to development.",
            repositories=held,
        )

    def is_uncleared(identity: RepoOrRecordHistory) -> bool:
        users = (
            list_populations_using_repository(state, identity) if is_repo_or_record_reserved(state, identity) else []
        )
        return not set(users).issubset(distinct_from)

    for name, _, identity in find_lookalike_repository_names(view, repositories, is_uncleared):
        raise make_lookalike_repository_error(name, None, list_populations_using_repository(state, identity))
    # With no repository to go by, the same counts in every scope are all that can tell.
    for row in () if repositories else state.get_all(POPULATIONS).values():
        if not (row.opened or row.replacements) and row.census.scopes == census.scopes:
            raise Refused(
                "held_out",
                f"These cases name no repository, and have exactly the census of {row.name}.",
                "If they are other cases, name their repository with --repository.",
            )
