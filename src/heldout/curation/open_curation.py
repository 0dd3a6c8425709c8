"""Opening a curation's sealed parts, and asking the ledger about its repositories."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec

from heldout.client.manifest import Manifest, opaque_path, path_key
from heldout.client.transaction import Transaction
from heldout.curation.review_state import Docket
from heldout.curation.sealed_records import Attestation, Batch, Opinion
from heldout.custody.authority.part_readers import piece_part
from heldout.custody.model import POPULATIONS, Population
from heldout.custody.populations.candidates import CURATIONS, Piece, pieces_of
from heldout.custody.reservations.identities import repository_key
from heldout.custody.reservations.reserved_keys import obstacle
from heldout.errors import Invalid, Refused
from heldout.files.repository_paths import file_path
from heldout.scoring.openings import decode_opening

Content = TypeVar("Content")


def docket_of(
    transaction: Transaction, name: str, *, opinions: bool = False, empty: bool = False
) -> Docket:
    """With `empty`, a curation that has no candidates yet is no error."""
    docket, is_new = Docket(), empty and transaction.state.get(CURATIONS, name) is None
    for piece in () if is_new else pieces_of(transaction.state, name):
        if piece.kind == "candidates":
            docket.add_batch(piece.position, _opened(transaction, name, piece, Batch))
        elif piece.kind == "reviews":
            given = _opened(transaction, name, piece, list[Attestation])
            docket.add_reviews(piece.actor, piece.batches, given)
        elif opinions:
            opinion = _opened(transaction, name, piece, Opinion)
            docket.opinions[opinion.candidate].append(opinion)
    if not (docket.settings or empty):
        raise Refused(
            "no_candidates",
            f"The grant or key with which the candidates of {name} were added is no longer good.",
            "Add them again with `heldout curate add`.",
        )
    return docket


def paths_in(transaction: Transaction, name: str) -> Iterator[str]:
    """Of every batch, even one that no longer counts."""
    for piece in transaction.state.existing(CURATIONS, name):
        if piece.kind == "candidates":
            batch = _opened(transaction, name, piece, Batch)
            for candidate in batch.candidates:
                yield from (file_path(s.path) for s in (*candidate.vulnerable, *candidate.fixed))
            changes = (c for row in batch.repositories for own in row.drawn.values() for c in own)
            yield from (place.path for change in changes for place in change.touched)


def obstacle_to(reader: Transaction, repository: str) -> tuple[str, str] | None:
    """A withdrawn population may yet lend its repositories, which only the freeze can know."""
    lenders = [n for n, row in reader.state.all(POPULATIONS).items() if row.state == "withdrawn"]
    return obstacle(reader.state, repository_key(reader.ledger, repository), lenders)


def _opened(transaction: Transaction, name: str, piece: Piece, shape: type[Content]) -> Content:
    part = piece_part(name, piece.kind, piece.actor)
    try:
        opening = transaction.unseal(piece.sealed, part)
        return decode_opening(opening, msgspec.json.Decoder(shape), part.subject)
    except Invalid as error:
        error.advice = f"It stops counting once that grant of {piece.actor}'s is revoked."
        raise


def true_paths(reader: Transaction, row: Population, manifest: Manifest) -> dict[str, str]:
    """For the opaque paths of an opened population's cases, which only its curation knows."""
    if not (row.curation and any(each.opaque for each in manifest.inputs)):
        return {}
    key = path_key(bytes.fromhex(manifest.id_key))
    return {opaque_path(key, path): path for path in paths_in(reader, row.curation)}
