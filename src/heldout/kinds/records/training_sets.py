"""Checking development's records against the ledger: a training set, or a rehearsal's cases."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import chain
from os import fspath
from pathlib import Path

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, build_new_proposal_result, redact_and_validate_free_text
from heldout.client.transaction import Transaction
from heldout.custody.model import POPULATIONS
from heldout.custody.reservations.column_layouts import (
    NEAR_DUPLICATE_SKETCHES_TABLE,
    NearDuplicateSketchReference,
    list_contaminable_populations,
)
from heldout.custody.reservations.identities import find_known_reservation_histories
from heldout.custody.reservations.influence import RecordsInfluenced
from heldout.custody.reservations.reserved_keys import is_repo_or_record_reserved
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import BadInput, Refused, format_count
from heldout.files import spelling
from heldout.files.build_digests import parse_digest_or_hash_path
from heldout.kinds.records.copies.overlaps import map_columns_to_earlier_sets, require_sets_declared_disjoint
from heldout.kinds.records.copies.record_search import DuplicateRecordSearcher
from heldout.kinds.records.record_assembly import build_classification_kind, hash_record_contents
from heldout.kinds.records.record_files import ParsedRecordsFile, digest_record_set, read_training_set
from heldout.ledger.chain import View
from heldout.ledger.events import Event
from heldout.paths import PathName


def influence_records(
    ledger: Connection,
    file: PathName,
    *,
    reason: str,
    since: str | None = None,
    shaped: PathName | None = None,
    distinct_from: Sequence[str] = (),
    idempotency_key: str | None = None,
) -> Proposed:
    """Propose that a training set's records influenced development.

    The result's `overlap` shows which populations share records with the training set. `shaped`
    is the path or SHA-256 of the file that the records shaped, such as a fitted model. Refuses a
    training set that lacks columns of a population, unless `distinct_from` names that population.
    """
    why, start = redact_and_validate_free_text(reason, "--reason"), spelling.parse_optional_utc_timestamp(since)
    made = parse_digest_or_hash_path(fspath(shaped), Path()) if shaped else None
    records = read_training_set(Path(file))._replace(distinct_from=tuple(distinct_from))
    if not records.fields:
        raise BadInput("no_content", f"{file}: it has no record with any content.", "Check it.")
    search = DuplicateRecordSearcher(records)

    @cache
    def build_sketch(ledger: str) -> bytes:
        return search.build_copy_detection_sketch(ledger, enumerate(search.compute_keys(ledger, ())))

    def decide(transaction: Transaction) -> list[Event]:
        state, ledger_id = transaction.state, transaction.ledger
        sketched = [name for name in state.get_all(NEAR_DUPLICATE_SKETCHES_TABLE) if state.get(POPULATIONS, name)]
        found = search.find_record_copies_in_sets(
            transaction.view, sketched, list_contaminable_populations(state, sketched)
        )
        waiting = search.find_copies_in_pending_proposals(transaction.view, of_training_sets=False)
        others = map_columns_to_earlier_sets(state, records).mark_sets_overlap_measured(found.measured)
        unmeasured = list_contaminable_populations(state, others.unmeasured)
        require_sets_declared_disjoint(state, records, unmeasured)
        lists: list[Iterable[str]] = [search.compute_keys(ledger_id, mapping) for mapping in ((), *others.mappings)]
        # The rules know a record by one key, so a copy is listed under its original's key too.
        lists += (keys for copies in (found.copies, *waiting.values()) for keys in copies.values())
        searched = tuple(sorted(found.sketches | waiting.keys()))
        event = RecordsInfluenced(
            keys=transaction.stage_artifact_for_commit(encode_sorted_lines(chain.from_iterable(lists))),
            rows=len(records.rows),
            fields=records.fields,
            reason=why,
            since=start,
            shaped=made,
            compared_with=others.measured,
            distinct_from=tuple(dict.fromkeys([*unmeasured, *found.vouched])),
            sketch=NearDuplicateSketchReference(
                transaction.stage_artifact_for_commit(build_sketch(ledger_id)), searched
            ),
        )
        return [transaction.make_proposal_event(event)]

    commit = ledger.commit_ledger_events(
        decide, idempotency_key, lambda: ("influence", digest_record_set(records), why, start, made)
    )
    return build_new_proposal_result(ledger, commit)


def refuse_held_out_records(view: View, records: ParsedRecordsFile) -> None:
    """Refuse development records if any of them is held out, or might be."""
    build_classification_kind(records)
    state, held = view.state, set[int]()
    others, is_held = map_columns_to_earlier_sets(state, records), cache(partial(is_repo_or_record_reserved, state))
    for mapping in ((), *others.mappings, *others.guesses):
        keys = hash_record_contents(records, view.checkpoint.ledger, mapping)
        known = find_known_reservation_histories(state, keys)
        held.update(i for i, key in enumerate(keys) if key in known and is_held(known[key]))
    unopened = {name: row for name, row in state.get_all(POPULATIONS).items() if not row.opened}
    sketched = [name for name in state.get_all(NEAR_DUPLICATE_SKETCHES_TABLE) if name in unopened]
    holding = {name for name, row in unopened.items() if not row.replacements}
    found = DuplicateRecordSearcher(records).find_record_copies_in_sets(view, sketched, holding)
    known = find_known_reservation_histories(state, set[str]().union(*found.copies.values()))
    held_keys = {key for key, identity in known.items() if is_held(identity)}
    held.update(row for row, originals in found.copies.items() if originals & held_keys)
    if held:
        raise Refused(
            "held_out",
            f"The ledger holds out {format_count(len(held), 'record')} of this file, such as "
            f"{records.format_row_location(records.rows[min(held)])}.",
            "Leave them out. Only opening their population hands them to development.",
        )
    unmeasured = others.mark_sets_overlap_measured(found.measured).unmeasured
    require_sets_declared_disjoint(state, records, [name for name in unmeasured if name in holding])
