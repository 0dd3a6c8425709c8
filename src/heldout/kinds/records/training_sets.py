"""Recording a training set, and keeping held-out records out of development."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from hashlib import sha256
from itertools import chain
from os import fspath
from pathlib import Path

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, describe_proposal, stated_text
from heldout.client.transaction import Transaction
from heldout.custody.model import POPULATIONS
from heldout.custody.reservations.column_layouts import SKETCHES, Sketched, spoilable
from heldout.custody.reservations.identities import known_among
from heldout.custody.reservations.influence import RecordsInfluenced
from heldout.custody.reservations.reserved_keys import is_reserved
from heldout.custody.reservations.rosters import listing
from heldout.errors import BadInput, Refused, format_count
from heldout.files import spelling
from heldout.files.build_digests import digest_named
from heldout.kinds.records.copies.overlaps import Reading, compared, taken_on_trust
from heldout.kinds.records.copies.record_search import RecordSearch
from heldout.kinds.records.record_assembly import keys_of, kind_of
from heldout.kinds.records.record_files import Records, content_in, read_training_set
from heldout.ledger.chain import View
from heldout.ledger.encoding import digest, encode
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
    """Propose that a training set's records influenced development. See its `overlap`.

    `shaped` is the file that they shaped, such as a fitted model: its path, or its SHA-256.
    Refuses if it lacks columns of a population, unless `distinct_from` names that.
    """
    why, start = stated_text(reason, "--reason"), spelling.optional_time(since)
    made = digest_named(fspath(shaped), Path()) if shaped else None
    records = read_training_set(Path(file))._replace(distinct_from=tuple(distinct_from))
    if not records.fields:
        raise BadInput("no_content", f"{file}: it has no record with any content.", "Check it.")

    search = RecordSearch(records)

    @cache
    def own_keys(ledger: str, reading: Reading) -> list[str]:
        return keys_of(ledger, records, reading)

    @cache
    def own_sketch(ledger: str) -> bytes:
        return search.sketch(ledger, enumerate(own_keys(ledger, ())))

    def decide(transaction: Transaction) -> list[Event]:
        sketched = [
            n for n in transaction.state.all(SKETCHES) if transaction.state.get(POPULATIONS, n)
        ]
        found = search.in_sets(transaction.view, sketched, spoilable(transaction.state, sketched))
        waiting = search.in_proposals(transaction.view, of_training_sets=False)
        others = compared(transaction.state, records).also_measuring(found.measured)
        due = {
            name: others.unmeasured[name]
            for name in spoilable(transaction.state, others.unmeasured)
        }
        trusted = tuple(
            dict.fromkeys(taken_on_trust(transaction.state, records, due) + found.vouched)
        )
        lists: list[Iterable[str]] = [
            own_keys(transaction.ledger, r) for r in ((), *others.readings)
        ]
        # The rules know a record by one key, so a copy is listed under its original's key too.
        lists += (keys for copies in (found.copies, *waiting.values()) for keys in copies.values())
        keys = transaction.put(listing(chain.from_iterable(lists)))
        searched = tuple(sorted(found.sketches | waiting.keys()))
        sketch = Sketched(transaction.put(own_sketch(transaction.ledger)), searched)
        facts = len(records.rows), records.fields, why, start, made, others.measured, trusted
        return [transaction.propose(RecordsInfluenced(keys, *facts, sketch))]

    commit = ledger.commit(
        decide, idempotency_key, lambda: ("influence", as_listed(records), why, start, made)
    )
    return describe_proposal(ledger, commit)


def as_listed(records: Records) -> str:
    """The same wherever the file lies, and in whatever order it lists the records."""
    rows = (
        encode((r.name, r.label, r.group, r.slice, content_in(r.content))) for r in records.rows
    )
    digests = sorted(sha256(row).digest() for row in rows)
    columns = encode((records.dropped, records.kept)) if records.dropped or records.kept else b""
    return digest(b"".join(digests) + encode(sorted(records.distinct_from)) + columns)


def refuse_held_out(view: View, records: Records) -> None:
    kind_of(records)
    state, held = view.state, set[int]()
    others, is_held = compared(state, records), cache(partial(is_reserved, state))
    for reading in ((), *others.readings, *others.guesses):
        keys = keys_of(view.checkpoint.ledger, records, reading)
        known = known_among(state, keys)
        held.update(i for i, key in enumerate(keys) if key in known and is_held(known[key]))
    rows = (row for name in state.all(SKETCHES) if (row := state.get(POPULATIONS, name)))
    sketched = {row.name: row for row in rows if not row.opened}
    holding = [name for name, row in sketched.items() if not row.replacements]
    found = RecordSearch(records).in_sets(view, sketched, holding)
    known = known_among(state, set[str]().union(*found.copies.values()))
    held_keys = {key for key, identity in known.items() if is_held(identity)}
    held.update(row for row, originals in found.copies.items() if originals & held_keys)
    others = others.also_measuring(found.measured)
    if held:
        raise Refused(
            "held_out",
            f"{format_count(len(held), 'record')} held out, such as "
            f"{records.where(records.rows[min(held)])}.",
            "Leave them out. Only opening their population hands them to development.",
        )
    rows = (row for name in others.unmeasured if (row := state.get(POPULATIONS, name)))
    due = {r.name: others.unmeasured[r.name] for r in rows if not (r.opened or r.replacements)}
    taken_on_trust(state, records, due)
