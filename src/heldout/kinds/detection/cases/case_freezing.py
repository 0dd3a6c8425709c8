"""Turning a detector's listed cases into the events that freeze them."""

import hmac
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, Visibility
from heldout.custody.populations.candidates import CurationSnapshot
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.reservations.identities import find_identity_by_name, hash_repository_name
from heldout.custody.reservations.reserved_keys import find_holdout_obstacle
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import Refused, format_count
from heldout.kinds.detection.case_census import build_census
from heldout.kinds.detection.case_units import CaseUnits
from heldout.kinds.detection.cases.assembly import AssembledCases, assemble_cases
from heldout.kinds.detection.cases.case_splitting import split_cases
from heldout.kinds.detection.cases.file_lists import (
    list_input_files,
    require_case_files,
    seal_file_list,
)
from heldout.kinds.detection.cases.identifiers import collect_identifiers
from heldout.kinds.detection.cases.known_cases import refuse_frozen_ids, refuse_known_cases
from heldout.kinds.detection.cases.listing import CaseListing, skip_repositories
from heldout.kinds.kind_intake import BuildFreezes, FreezeRequest
from heldout.kinds.sources import Omission
from heldout.ledger.encoding import digest, encode


class FreezeSource(NamedTuple):
    listing: CaseListing
    curated: CurationSnapshot | None = None
    key: bytes | None = None
    """The key from which opaque ids and salts are derived. With None, they are random."""

    def assemble_unused_cases(self, used: Mapping[str, tuple[str, str]]) -> AssembledCases:
        # Runners read the id key, so no salt may follow from it.
        id_key = hmac.digest(self.key, b"ids", "sha256") if self.key else None
        return assemble_cases(skip_repositories(self.listing, used), id_key)


def find_used_repositories(
    transaction: Transaction, listed: CaseListing, replaces: tuple[str, ...], leave_out: bool
) -> dict[str, tuple[str, str]]:
    """Return the repositories that cannot be held out, each with a reason code and a phrase."""
    # The rule knows only digests, so the names are checked here.
    repositories = sorted({case.repository for case in listed.cases if case.repository})
    keys = {name: hash_repository_name(transaction.ledger, name) for name in repositories}
    used = {
        n: why for n in keys if (why := find_holdout_obstacle(transaction.state, keys[n], replaces))
    }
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


def split_into_parts(
    transaction: Transaction, whole: AssembledCases, parts: int
) -> list[AssembledCases]:
    if parts == 1:
        return [whole]
    return split_cases(whole, parts, lambda name: find_identity_by_name(transaction.view, name)[0])


def _build_freeze_event(
    transaction: Transaction,
    name: str,
    built: AssembledCases,
    source: FreezeSource,
    visibility: Visibility,
    replaces: tuple[str, ...],
) -> PopulationFrozen:
    repositories = built.manifest.list_repositories()
    sealing = transaction.seal_names(encode_sorted_lines(repositories), repositories, name)
    contents = list_sealed_contents(name, built, source)
    manifest, labels = (transaction.seal(content, part, salt) for content, part, salt in contents)
    return PopulationFrozen(
        name,
        built.kind,
        visibility,
        build_census(built.labels, built.kind),
        manifest,
        labels,
        keys=transaction.add_artifact(
            encode_sorted_lines(hash_repository_name(transaction.ledger, r) for r in repositories)
        ),
        names=sealing.sealed.commitment,
        replaces=replaces,
        curated=source.curated,
        sealing=sealing,
        units=CaseUnits(built.labels).sources.default_unit_count,
    )


def list_sealed_contents(
    name: str, built: AssembledCases, source: FreezeSource
) -> list[tuple[bytes, SealedPart, str | None]]:
    parts = SealedPart("manifest", name, name), SealedPart("labels", name, name)
    key = source.key
    salts = [hmac.digest(key, p.subject.encode(), "sha256").hex() if key else None for p in parts]
    return list(zip((encode(built.manifest), encode(built.labels)), parts, salts, strict=True))


def prepare_case_freeze(
    request: FreezeRequest,
    get_source: Callable[[Transaction], FreezeSource],
    distinct_from: Sequence[str],
) -> BuildFreezes:
    _, names, labels, replaces, leave_out_used, clones = request
    cache: dict[object, AssembledCases] = {}

    def build(transaction: Transaction) -> tuple[list[PopulationFrozen], list[Omission]]:
        # If the name is taken, the rule's refusal is clearer than any of these checks.
        is_taken, source = transaction.state.get(POPULATIONS, names[0]), get_source(transaction)
        used = (
            {}
            if is_taken
            else find_used_repositories(transaction, source.listing, replaces, leave_out_used)
        )
        # Cached across attempts, so that the random ids and the sealed parts stay the same.
        if (key := (source.curated, *used.items())) not in cache:
            cache[key] = source.assemble_unused_cases(used)
        whole, visibility = cache[key], labels or source.listing.visibility
        if not is_taken:
            refuse_frozen_ids(transaction, whole, names, (*replaces, *distinct_from))
        pieces = zip(names, split_into_parts(transaction, whole, len(names)), strict=True)
        freezes = []
        for name, piece in pieces:
            event = _build_freeze_event(transaction, name, piece, source, visibility, replaces)
            cases, inputs, blobs = source.listing.cases, piece.manifest.inputs, set[str]()
            if clones is not None:
                from heldout.kinds.detection.cases.case_files import hash_case_files

                files = list_input_files(clones, inputs)
                require_case_files(cases, inputs, files)
                event = replace(event, files=seal_file_list(transaction, name, files))
                blobs = hash_case_files(cases, inputs, Path(clones))
            encoded = encode(collect_identifiers(piece.manifest, cases, blobs))
            identifiers = transaction.seal(encoded, SealedPart("identifiers", name, name))
            event = replace(event, identifiers=identifiers, distinct_from=tuple(distinct_from))
            if not is_taken:
                repositories = piece.manifest.list_repositories()
                refuse_known_cases(transaction, event, piece.labels, repositories)
            freezes.append(event)
        return freezes, whole.omissions

    return build


def digest_listing(listed: CaseListing) -> str:
    """Return a digest of listed cases that ignores their order and their file's location."""
    rows = sorted(encode(replace(case, where="")) for case in listed.cases)
    return digest(b"".join(rows) + encode(listed.families))
