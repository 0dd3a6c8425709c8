"""Turning a detector's listed cases into the events that freeze them."""

import hmac
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, Visibility
from heldout.custody.populations.candidates import Curated
from heldout.custody.populations.freeze import (
    PopulationFrozen,
)
from heldout.custody.reservations.identities import identity_named, repository_key
from heldout.custody.reservations.reserved_keys import obstacle
from heldout.custody.reservations.rosters import listing
from heldout.errors import Refused, format_count
from heldout.kinds.detection.case_census import census_of
from heldout.kinds.detection.case_units import CaseUnits
from heldout.kinds.detection.cases.assembly import Assembled, assemble
from heldout.kinds.detection.cases.case_readers import without
from heldout.kinds.detection.cases.case_splitting import split
from heldout.kinds.detection.cases.file_lists import (
    list_files_in,
    require_case_files,
    seal_file_list,
)
from heldout.kinds.detection.cases.identifiers import identifiers_in
from heldout.kinds.detection.cases.known_cases import refuse_frozen_ids, require_new_freeze
from heldout.kinds.detection.cases.listing import Listing
from heldout.kinds.kind_intake import BuildFreezes, FreezeRequest
from heldout.kinds.sources import Omission
from heldout.ledger.encoding import digest, encode


class Source(NamedTuple):
    listing: Listing
    curated: Curated | None = None
    key: bytes | None = None
    """Fixes the ids and the salts, which are otherwise random."""

    def assembled(self, used: Mapping[str, tuple[str, str]]) -> Assembled:
        # Runners read the id key, so no salt may follow from it.
        id_key = hmac.digest(self.key, b"ids", "sha256") if self.key else None
        return assemble(without(self.listing, used), id_key)


def used_in(
    transaction: Transaction, listed: Listing, lenders: tuple[str, ...], leave_out: bool
) -> dict[str, tuple[str, str]]:
    """Each repository that cannot be held out, and why. The rule knows only their digests."""
    repositories = sorted({case.repository for case in listed.cases if case.repository})
    keys = {name: repository_key(transaction.ledger, name) for name in repositories}
    used = {name: why for name in keys if (why := obstacle(transaction.state, keys[name], lenders))}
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


def pieces_in(transaction: Transaction, whole: Assembled, parts: int) -> list[Assembled]:
    return (
        split(whole, parts, lambda r: identity_named(transaction.view, r)[0])
        if parts > 1
        else [whole]
    )


def frozen(
    transaction: Transaction,
    name: str,
    built: Assembled,
    source: Source,
    visibility: Visibility,
    lenders: tuple[str, ...],
) -> PopulationFrozen:
    repositories = built.manifest.list_repositories()
    sealing = transaction.seal_names(listing(repositories), repositories, name)
    manifest, labels = (
        transaction.seal(*each) for each in list_sealed_contents(name, built, source)
    )
    return PopulationFrozen(
        name,
        built.kind,
        visibility,
        census_of(built.labels, built.kind),
        manifest,
        labels,
        keys=transaction.put(listing(repository_key(transaction.ledger, r) for r in repositories)),
        names=sealing.sealed.commitment,
        replaces=lenders,
        curated=source.curated,
        sealing=sealing,
        units=CaseUnits(built.labels).sources.default_units,
    )


def list_sealed_contents(
    name: str, built: Assembled, source: Source
) -> list[tuple[bytes, SealedPart, str | None]]:
    parts = SealedPart("manifest", name, name), SealedPart("labels", name, name)
    key = source.key
    salts = [hmac.digest(key, p.subject.encode(), "sha256").hex() if key else None for p in parts]
    return list(zip((encode(built.manifest), encode(built.labels)), parts, salts, strict=True))


def prepare_case_freeze(
    request: FreezeRequest, source_of: Callable[[Transaction], Source], distinct_from: Sequence[str]
) -> BuildFreezes:
    _, names, labels, lenders, leave_out_used, clones = request
    kept: dict[object, Assembled] = {}

    def build(transaction: Transaction) -> tuple[list[PopulationFrozen], list[Omission]]:
        # The rule has a better word for a name that is taken.
        taken, source = transaction.state.get(POPULATIONS, names[0]), source_of(transaction)
        used = {} if taken else used_in(transaction, source.listing, lenders, leave_out_used)
        # Kept across attempts, so that its random ids and its sealed parts are too.
        if (key := (source.curated, *used.items())) not in kept:
            kept[key] = source.assembled(used)
        whole, visibility = kept[key], labels or source.listing.visibility
        if not taken:
            refuse_frozen_ids(transaction, whole, names, (*lenders, *distinct_from))
        pieces = zip(names, pieces_in(transaction, whole, len(names)), strict=True)
        freezes = []
        for own, piece in pieces:
            event = frozen(transaction, own, piece, source, visibility, lenders)
            cases, inputs, blobs = source.listing.cases, piece.manifest.inputs, set[str]()
            if clones is not None:
                from heldout.kinds.detection.cases.case_files import identify_case_files

                files = list_files_in(clones, inputs)
                require_case_files(cases, inputs, files)
                event = replace(event, files=seal_file_list(transaction, own, files))
                blobs = identify_case_files(cases, inputs, Path(clones))
            known_by = encode(identifiers_in(piece.manifest, cases, blobs))
            identifiers = transaction.seal(known_by, SealedPart("identifiers", own, own))
            event = replace(event, identifiers=identifiers, distinct_from=tuple(distinct_from))
            if not taken:
                require_new_freeze(
                    transaction, event, piece.labels, piece.manifest.list_repositories()
                )
            freezes.append(event)
        return freezes, whole.omissions

    return build


def digest_listing(listed: Listing) -> str:
    """The same wherever the file lies, and in whatever order it lists the cases."""
    rows = sorted(encode(replace(case, where="")) for case in listed.cases)
    return digest(b"".join(rows) + encode(listed.families))
