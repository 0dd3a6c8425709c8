"""Decrypting a curation's records, and checking whether its repositories can still be held out."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec

from heldout.client.manifest import Manifest, derive_path_hiding_hmac_key, make_opaque_path
from heldout.client.transaction import Transaction
from heldout.curation.review_state import CurationCandidatesAndReviews
from heldout.curation.sealed_records import CandidateCaseBatch, LlmOpinionOnCandidate, ReviewerVerdictOnCandidate
from heldout.custody.authority.part_readers import make_sealed_curation_descriptor
from heldout.custody.model import POPULATIONS, Population
from heldout.custody.populations.candidates import (
    CURATION_ENTRIES_TABLE,
    SealedCurationEntry,
    list_valid_curation_entries,
)
from heldout.custody.reservations.identities import hash_repository_name
from heldout.custody.reservations.reserved_keys import explain_why_cannot_hold_out
from heldout.errors import Invalid, Refused
from heldout.files.repository_paths import normalize_repository_path
from heldout.scoring.openings import decode_decrypted_json

UnsealedContentT = TypeVar("UnsealedContentT")


def load_decrypted_curation(
    transaction: Transaction, name: str, *, opinions: bool = False, empty: bool = False
) -> CurationCandidatesAndReviews:
    """Decrypt a curation's candidates and reviews. With `empty`, it may have no candidates."""
    curation, is_new = (
        CurationCandidatesAndReviews(),
        empty and transaction.state.get(CURATION_ENTRIES_TABLE, name) is None,
    )
    for piece in () if is_new else list_valid_curation_entries(transaction.state, name):
        if piece.kind == "candidates":
            curation.add_candidate_batch(
                piece.position, _decrypt_curation_entry(transaction, name, piece, CandidateCaseBatch)
            )
        elif piece.kind == "reviews":
            reviews = _decrypt_curation_entry(transaction, name, piece, list[ReviewerVerdictOnCandidate])
            curation.add_candidate_reviews(piece.actor, piece.batches, reviews)
        elif opinions:
            opinion = _decrypt_curation_entry(transaction, name, piece, LlmOpinionOnCandidate)
            curation.opinions[opinion.candidate].append(opinion)
    if not (curation.settings or empty):
        raise Refused(
            "no_candidates",
            f"The grant or key with which the candidates of {name} were added is no longer good.",
            "Add them again with `heldout curate add`.",
        )
    return curation


def _list_curated_source_file_paths(transaction: Transaction, name: str) -> Iterator[str]:
    """Yield the file paths in all of a curation's batches, even those that no longer count."""
    for piece in transaction.state.get_existing(CURATION_ENTRIES_TABLE, name):
        if piece.kind == "candidates":
            batch = _decrypt_curation_entry(transaction, name, piece, CandidateCaseBatch)
            for candidate in batch.candidates:
                yield from (normalize_repository_path(s.path) for s in (*candidate.vulnerable, *candidate.fixed))
            draws = (draw for facts in batch.repositories for draw in facts.drawn.values())
            yield from (place.path for draw in draws for change in draw for place in change.touched)


def explain_why_repo_cannot_be_held_out(reader: Transaction, repository: str) -> tuple[str, str] | None:
    """Return why a repository cannot be held out, as a reason code and a phrase, or None."""
    # A withdrawn population's repositories may pass to its replacement. Only the freeze can tell.
    withdrawn = [n for n, row in reader.state.get_all(POPULATIONS).items() if row.state == "withdrawn"]
    return explain_why_cannot_hold_out(reader.state, hash_repository_name(reader.ledger, repository), withdrawn)


def _decrypt_curation_entry(
    transaction: Transaction, name: str, piece: SealedCurationEntry, shape: type[UnsealedContentT]
) -> UnsealedContentT:
    part = make_sealed_curation_descriptor(name, piece.kind, piece.actor)
    try:
        opening = transaction.decrypt_sealed_data(piece.sealed, part)
        return decode_decrypted_json(opening, msgspec.json.Decoder(shape), part.sealed_part_id)
    except Invalid as error:
        error.advice = f"It stops counting once that grant of {piece.actor}'s is revoked."
        raise


def map_opaque_to_real_paths(reader: Transaction, population: Population, manifest: Manifest) -> dict[str, str]:
    """Return the real path for each opaque path of a population, which only its curation knows."""
    if not (population.curation and any(source.opaque for source in manifest.inputs)):
        return {}
    key = derive_path_hiding_hmac_key(bytes.fromhex(manifest.id_key))
    return {make_opaque_path(key, path): path for path in _list_curated_source_file_paths(reader, population.curation)}
