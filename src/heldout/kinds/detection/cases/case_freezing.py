"""Turning a detector's listed cases into the events that freeze them."""

import hmac
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, LabelVisibility
from heldout.custody.populations.candidates import CurationSnapshot
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.reservations.identities import find_repository_history_by_name, hash_repository_name
from heldout.custody.reservations.reserved_keys import explain_why_cannot_hold_out
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import Refused, format_count
from heldout.kinds.detection.case_census import build_detection_census
from heldout.kinds.detection.case_units import DependentCaseGrouper
from heldout.kinds.detection.cases.assembly import LabelsWithManifest, build_labels_and_manifest
from heldout.kinds.detection.cases.case_splitting import split_cases_into_populations
from heldout.kinds.detection.cases.file_lists import (
    list_input_paths_from_clones,
    require_case_files_exist,
    seal_population_file_paths,
)
from heldout.kinds.detection.cases.identifiers import collect_case_identifiers
from heldout.kinds.detection.cases.known_cases import refuse_already_frozen_case_ids, refuse_cases_already_in_ledger
from heldout.kinds.detection.cases.listing import ParsedCaseListing, omit_cases_of_repositories
from heldout.kinds.kind_intake import FreezeEventsBuilderFn, PopulationFreezeRequest
from heldout.kinds.sources import OmittedCase
from heldout.ledger.encoding import digest, encode


class CaseListingToFreeze(NamedTuple):
    listing: ParsedCaseListing
    curated: CurationSnapshot | None = None
    key: bytes | None = None
    """The key from which opaque ids and salts are derived. With None, they are random."""

    def assemble_cases_of_unused_repos(self, used: Mapping[str, tuple[str, str]]) -> LabelsWithManifest:
        # Runners read the id key, so no salt may follow from it.
        id_key = hmac.digest(self.key, b"ids", "sha256") if self.key else None
        return build_labels_and_manifest(omit_cases_of_repositories(self.listing, used), id_key)


def find_repos_barred_from_holdout(
    transaction: Transaction, listed: ParsedCaseListing, replaces: tuple[str, ...], leave_out: bool
) -> dict[str, tuple[str, str]]:
    """Return the repositories that cannot be held out, each with a reason code and a phrase."""
    # The rule knows only digests, so the names are checked here.
    repositories = sorted({case.repository for case in listed.cases if case.repository})
    keys = {name: hash_repository_name(transaction.ledger, name) for name in repositories}
    used = {n: why for n in keys if (why := explain_why_cannot_hold_out(transaction.state, keys[n], replaces))}
    if used and (not leave_out or len(used) == len(keys)):
        advice = "Remove their cases, or give --leave-out-used."
        raise Refused(
            next(iter(used.values()))[0],
            f"{format_count(len(used), 'repository')} cannot be held out: "
            + "; ".join(f"{name} ({why})" for name, (_, why) in used.items())
            + ".",
            advice if len(used) < len(keys) else "That leaves no case. Find new repositories.",
            repositories={name: why for name, (_, why) in used.items()},
        )
    return used


def split_cases_by_repo_identity(
    transaction: Transaction, whole: LabelsWithManifest, parts: int
) -> list[LabelsWithManifest]:
    if parts == 1:
        return [whole]
    return split_cases_into_populations(
        whole, parts, lambda name: find_repository_history_by_name(transaction.view, name)[0]
    )


def _build_freeze_event(
    transaction: Transaction,
    name: str,
    built: LabelsWithManifest,
    source: CaseListingToFreeze,
    visibility: LabelVisibility,
    replaces: tuple[str, ...],
) -> PopulationFrozen:
    repositories = built.manifest.list_manifest_repositories()
    sealing = transaction.seal_repository_names(encode_sorted_lines(repositories), repositories, name)
    contents = encode_manifest_and_labels_to_seal(name, built, source)
    manifest, labels = (transaction.encrypt_and_stage_content(content, part, salt) for content, part, salt in contents)
    return PopulationFrozen(
        name,
        built.kind,
        visibility,
        build_detection_census(built.labels, built.kind),
        manifest,
        labels,
        keys=transaction.stage_artifact_for_commit(
            encode_sorted_lines(hash_repository_name(transaction.ledger, r) for r in repositories)
        ),
        names=sealing.sealed.commitment,
        replaces=replaces,
        curated=source.curated,
        sealing=sealing,
        units=DependentCaseGrouper(built.labels).sources.repo_or_group_cluster_count,
    )


def encode_manifest_and_labels_to_seal(
    name: str, built: LabelsWithManifest, source: CaseListingToFreeze
) -> list[tuple[bytes, SealedPart, str | None]]:
    parts = SealedPart("manifest", name, name), SealedPart("labels", name, name)
    key = source.key
    salts = [hmac.digest(key, p.sealed_part_id.encode(), "sha256").hex() if key else None for p in parts]
    return list(zip((encode(built.manifest), encode(built.labels)), parts, salts, strict=True))


def make_case_freeze_event_builder(
    request: PopulationFreezeRequest,
    get_source: Callable[[Transaction], CaseListingToFreeze],
    distinct_from: Sequence[str],
) -> FreezeEventsBuilderFn:
    _, names, labels, replaces, leave_out_used, clones = request
    cache: dict[object, LabelsWithManifest] = {}

    def build(transaction: Transaction) -> tuple[list[PopulationFrozen], list[OmittedCase]]:
        # If the name is taken, the rule's refusal is clearer than any of these checks.
        is_taken, source = transaction.state.get(POPULATIONS, names[0]), get_source(transaction)
        used = {} if is_taken else find_repos_barred_from_holdout(transaction, source.listing, replaces, leave_out_used)
        # Cached across attempts, so that the random ids and the sealed parts stay the same.
        if (key := (source.curated, *used.items())) not in cache:
            cache[key] = source.assemble_cases_of_unused_repos(used)
        whole, visibility = cache[key], labels or source.listing.visibility
        if not is_taken:
            refuse_already_frozen_case_ids(transaction, whole, names, (*replaces, *distinct_from))
        pieces = zip(names, split_cases_by_repo_identity(transaction, whole, len(names)), strict=True)
        freezes = []
        for name, piece in pieces:
            event = _build_freeze_event(transaction, name, piece, source, visibility, replaces)
            cases, inputs, blobs = source.listing.cases, piece.manifest.inputs, set[str]()
            if clones is not None:
                from heldout.kinds.detection.cases.case_files import hash_case_files

                files = list_input_paths_from_clones(clones, inputs)
                require_case_files_exist(cases, inputs, files)
                event = replace(event, files=seal_population_file_paths(transaction, name, files))
                blobs = hash_case_files(cases, inputs, Path(clones))
            encoded = encode(collect_case_identifiers(piece.manifest, cases, blobs))
            identifiers = transaction.encrypt_and_stage_content(encoded, SealedPart("identifiers", name, name))
            event = replace(event, identifiers=identifiers, distinct_from=tuple(distinct_from))
            if not is_taken:
                repositories = piece.manifest.list_manifest_repositories()
                refuse_cases_already_in_ledger(transaction, event, piece.labels, repositories)
            freezes.append(event)
        return freezes, whole.omissions

    return build


def digest_case_listing(listed: ParsedCaseListing) -> str:
    """Return a digest of listed cases that ignores their order and their file's location."""
    rows = sorted(encode(replace(case, where="")) for case in listed.cases)
    return digest(b"".join(rows) + encode(listed.families))
