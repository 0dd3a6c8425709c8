"""Decrypting a curation's records, and checking whether its repositories can still be held out."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec

from heldout.client.manifest import Manifest, derive_path_key, make_opaque_path
from heldout.client.transaction import Transaction
from heldout.curation.review_state import CurationState
from heldout.curation.sealed_records import Attestation, CandidateBatch, ModelOpinion
from heldout.custody.authority.part_readers import make_curation_part
from heldout.custody.model import POPULATIONS, Population
from heldout.custody.populations.candidates import CURATIONS, CurationPart, list_curation_parts
from heldout.custody.reservations.identities import hash_repository_name
from heldout.custody.reservations.reserved_keys import find_holdout_obstacle
from heldout.errors import Invalid, Refused
from heldout.files.repository_paths import normalize_path
from heldout.scoring.openings import decode_opening

Content = TypeVar("Content")


def load_curation(
    transaction: Transaction, name: str, *, opinions: bool = False, empty: bool = False
) -> CurationState:
    """Decrypt a curation's candidates and reviews. With `empty`, it may have no candidates."""
    curation, is_new = CurationState(), empty and transaction.state.get(CURATIONS, name) is None
    for piece in () if is_new else list_curation_parts(transaction.state, name):
        if piece.kind == "candidates":
            curation.add_batch(
                piece.position, _unseal_piece(transaction, name, piece, CandidateBatch)
            )
        elif piece.kind == "reviews":
            reviews = _unseal_piece(transaction, name, piece, list[Attestation])
            curation.add_reviews(piece.actor, piece.batches, reviews)
        elif opinions:
            opinion = _unseal_piece(transaction, name, piece, ModelOpinion)
            curation.opinions[opinion.candidate].append(opinion)
    if not (curation.settings or empty):
        raise Refused(
            "no_candidates",
            f"The grant or key with which the candidates of {name} were added is no longer good.",
            "Add them again with `heldout curate add`.",
        )
    return curation


def _list_batch_paths(transaction: Transaction, name: str) -> Iterator[str]:
    """Yield the file paths in all of a curation's batches, even those that no longer count."""
    for piece in transaction.state.get_existing(CURATIONS, name):
        if piece.kind == "candidates":
            batch = _unseal_piece(transaction, name, piece, CandidateBatch)
            for candidate in batch.candidates:
                yield from (
                    normalize_path(s.path) for s in (*candidate.vulnerable, *candidate.fixed)
                )
            draws = (draw for facts in batch.repositories for draw in facts.drawn.values())
            yield from (place.path for draw in draws for change in draw for place in change.touched)


def find_reuse_obstacle(reader: Transaction, repository: str) -> tuple[str, str] | None:
    """Return why a repository cannot be held out, as a reason code and a phrase, or None."""
    # A withdrawn population's repositories may pass to its replacement. Only the freeze can tell.
    withdrawn = [
        n for n, row in reader.state.get_all(POPULATIONS).items() if row.state == "withdrawn"
    ]
    return find_holdout_obstacle(
        reader.state, hash_repository_name(reader.ledger, repository), withdrawn
    )


def _unseal_piece(
    transaction: Transaction, name: str, piece: CurationPart, shape: type[Content]
) -> Content:
    part = make_curation_part(name, piece.kind, piece.actor)
    try:
        opening = transaction.unseal(piece.sealed, part)
        return decode_opening(opening, msgspec.json.Decoder(shape), part.subject)
    except Invalid as error:
        error.advice = f"It stops counting once that grant of {piece.actor}'s is revoked."
        raise


def map_opaque_paths(
    reader: Transaction, population: Population, manifest: Manifest
) -> dict[str, str]:
    """Return the real path for each opaque path of a population, which only its curation knows."""
    if not (population.curation and any(source.opaque for source in manifest.inputs)):
        return {}
    key = derive_path_key(bytes.fromhex(manifest.id_key))
    return {
        make_opaque_path(key, path): path for path in _list_batch_paths(reader, population.curation)
    }
