"""What is particular to a population of records: its freeze, its overlaps, and writing it out."""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from heldout.custody.census import Classification
from heldout.custody.freeze import PopulationFrozen
from heldout.custody.identities import identity_of, record_key
from heldout.custody.influence import INFLUENCED_FIELDS, RecordsInfluenced
from heldout.custody.model import POPULATIONS, Population, Visibility
from heldout.custody.resealing import Kind, Part
from heldout.custody.reservations import is_reserved, obstacle
from heldout.custody.rosters import listing
from heldout.errors import BadInput, Invalid, Refused, counted, some
from heldout.formats import spelling
from heldout.formats.builds import digest_named
from heldout.formats.csv_out import as_csv
from heldout.formats.files import PathName
from heldout.formats.listing import Omission
from heldout.formats.record_files import ListedRecord, fields_of, fingerprint, read_contents
from heldout.intake.manifest import Manifest
from heldout.intake.records import assemble_records, keys_of, kind_of, parts_of
from heldout.ledger.chain import View
from heldout.ledger.events import Event
from heldout.ledger.records import digest, encode
from heldout.ledger.state import State
from heldout.operations.access import Ledger
from heldout.operations.reviewing import Proposed, proposed, stated_text
from heldout.operations.writing import Writing
from heldout.scoring.records import RecordLabels, record_census

_PARTS: tuple[Kind, ...] = "manifest", "labels"
_MOST_RENAMINGS = 24


def frozen_records(
    names: Sequence[str],
    records: list[ListedRecord],
    visibility: Visibility,
    lenders: tuple[str, ...],
    leave_out: bool,
    writing: Writing,
) -> tuple[list[PopulationFrozen], list[Omission]]:
    keys, used = keys_of(writing.ledger, records), dict[int, tuple[str, str]]()
    if not writing.state.get(POPULATIONS, names[0]):
        fields = set(kind_of(records).fields)
        _require_comparable(writing.state, fields)
        for each in (keys, *_earlier_keys(writing.view, records, fields)):
            used |= {
                i: why for i, k in enumerate(each) if (why := obstacle(writing.state, k, lenders))
            }
    if used and (not leave_out or len(used) == len(records)):
        index, (reason, was) = min(used.items())
        raise Refused(
            reason,
            f"{counted(len(used), 'record')} cannot be held out. {records[index].where} was {was}.",
            "That leaves no case."
            if len(used) == len(records)
            else "Remove them, or give --leave-out-used.",
            records=len(used),
        )
    left = [
        (records[i].name, Omission(records[i].where, r, f"it was {why}"))
        for i, (r, why) in sorted(used.items())
    ]
    kept = [(record, keys[i]) for i, record in enumerate(records) if i not in used]
    records, keys = [record for record, _ in kept], [key for _, key in kept]
    parts = parts_of(records, keys, len(names)) if len(names) > 1 else [0] * len(records)
    freezes = []
    for number, name in enumerate(names):
        own = [index for index, part in enumerate(parts) if part == number]
        held = [keys[index] for index in own]
        built = assemble_records([records[i] for i in own], held, () if number else left)
        manifest, labels = (
            writing.seal(encode(content), Part(kind, name, name))
            for kind, content in zip(_PARTS, (built.manifest, built.labels), strict=True)
        )
        kind = replace(built.kind, classes=tuple(sorted({record.label for record in records})))
        census, lists = record_census(built.labels, kind), (listing(held), b"")
        facts = visibility, census, manifest, labels, writing.put(lists[0]), writing.put(lists[1])
        freezes.append(PopulationFrozen(name, kind, *facts, lenders))
    return freezes, [omission for _, omission in left]


def influence_records(
    ledger: Ledger,
    file: PathName,
    *,
    reason: str,
    since: str | None = None,
    shaped: str | None = None,
    idempotency_key: str | None = None,
) -> Proposed:
    """Propose that a training set's records influenced development. See its `overlap`.

    `shaped` is the file that they shaped, such as a fitted model: its path, or its SHA-256.
    """
    why, contents = stated_text(reason, "--reason"), list(read_contents(Path(file)))
    start, made = spelling.optional_time(since), digest_named(shaped, Path()) if shaped else None
    fields = {field for content in contents for field in fields_of(content)}
    if not fields:
        raise BadInput("no_content", f"{file}: it has no record with any content.", "Check it.")

    def decide(writing: Writing) -> list[Event]:
        views = [None, *_narrower(writing.view, fields)]
        keys = (
            record_key(writing.ledger, fingerprint(c, only)) for only in views for c in contents
        )
        action = RecordsInfluenced(
            writing.put(listing(keys)), len(contents), tuple(sorted(fields)), why, start, made
        )
        return [writing.propose(action)]

    def request() -> object:
        return "influence", sorted(map(fingerprint, contents)), why, start, made

    return proposed(ledger, ledger.commit(decide, idempotency_key, request))


def refuse_held_out(view: View, records: list[ListedRecord]) -> None:
    fields = set(kind_of(records).fields)
    lists = keys_of(view.checkpoint.ledger, records), *_earlier_keys(view, records, fields)
    state = view.state
    held = {
        i
        for keys in lists
        for i, k in enumerate(keys)
        if is_reserved(state, identity_of(state, k)[1])
    }
    if held:
        raise Refused(
            "held_out",
            f"{counted(len(held), 'record')} held out, such as {records[min(held)].where}.",
            "Leave them out. Only opening their population hands them to development.",
        )


def record_files(ledger: str, population: Population, manifest: Manifest) -> dict[str, bytes]:
    """What an arm gets: opaque ids and content, in keyed order, with no label, group or slice."""
    contents = _contents(manifest)
    keys = listing(record_key(ledger, fingerprint(content)) for content in contents)
    if digest(keys) != population.keys:
        raise Invalid(
            "keys_contradicted",
            f"The records of {population.name} are not those that it reserved.",
            "Do not use it. Whoever froze it must explain.",
        )
    # A field of the records may itself be called "case".
    name, taken = "case", {field for content in contents for field in fields_of(content)}
    while name in taken:
        name += "_id"
    rows = [
        {name: case.id} | content for case, content in zip(manifest.cases, contents, strict=True)
    ]
    return {"records.jsonl": _lines(rows), "records.csv": _table(rows)}


def exported(path: Path, labels: RecordLabels, manifest: Manifest) -> bytes:
    """As `--format records` reads it: JSON Lines, or a table if the name ends in .csv."""
    content = dict(zip((case.id for case in manifest.cases), _contents(manifest), strict=True))
    rows = [
        {"id": c.name, "label": c.label, "group": c.group, "slice": c.slice} | content[c.id]
        for c in sorted(labels.cases, key=lambda case: case.name)
    ]
    return _table(rows) if path.suffix.lower() == ".csv" else _lines(rows)


def _contents(manifest: Manifest) -> list[dict[str, Any]]:
    return [*map(msgspec.json.Decoder(dict[str, Any]).decode, manifest.contents)]


def _lines(rows: list[dict[str, Any]]) -> bytes:
    return msgspec.json.Encoder().encode_lines(rows)


def _table(rows: list[dict[str, Any]]) -> bytes:
    def cell(value: object) -> object:
        return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else value

    header = list(dict.fromkeys(key for row in rows for key in row))
    return as_csv(header, ([cell(row.get(key)) for key in header] for row in rows)).encode()


def _require_comparable(state: State, fields: set[str]) -> None:
    """A record that has lost a column has another fingerprint, and would pass for a new one."""
    for name, row in state.all(POPULATIONS).items():
        if isinstance(row.kind, Classification) and fields < set(row.kind.fields):
            raise Refused(
                "fewer_fields",
                f"These records have the columns of {name} without "
                f"{some(sorted(set(row.kind.fields) - fields))}, so they cannot be told from its.",
                "Put those columns back. If the two are unrelated, name their columns apart.",
            )


def _layouts(view: View) -> list[tuple[str, ...]]:
    kinds = (row.kind for row in view.state.all(POPULATIONS).values())
    layouts = {kind.fields for kind in kinds if isinstance(kind, Classification)}
    return sorted({*layouts, *view.state.all(INFLUENCED_FIELDS).values()})


def _narrower(view: View, fields: set[str]) -> list[dict[str, str]]:
    """A record that has gained a column is still the record that an earlier freeze held."""
    return [{name: name for name in layout} for layout in _layouts(view) if set(layout) < fields]


def _renamed(view: View, fields: set[str]) -> Iterator[dict[str, str]]:
    """Each way in which the new columns could be an earlier set's. If many, the one in order."""
    for layout in _layouts(view):
        lost, new = sorted(set(layout) - fields), sorted(fields - set(layout))
        if 0 < len(lost) <= len(new):
            is_few = math.perm(len(new), len(lost)) <= _MOST_RENAMINGS
            for names in permutations(new, len(lost)) if is_few else [new[: len(lost)]]:
                kept = {name: name for name in layout if name in fields}
                yield kept | dict(zip(names, lost, strict=True))


def _earlier_keys(view: View, records: list[ListedRecord], fields: set[str]) -> Iterator[list[str]]:
    for only in (*_narrower(view, fields), *_renamed(view, fields)):
        yield keys_of(view.checkpoint.ledger, records, only)
