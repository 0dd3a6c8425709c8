"""The events that record which repositories and records influenced development.

Influence on held-out cases opens their population, or contaminates a spend that came after it.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec.structs import replace

from heldout.custody.base_events import ReviewedEvent
from heldout.custody.model import POPULATIONS, Population
from heldout.custody.populations.lifecycle import PopulationContaminated, PopulationOpened
from heldout.custody.reservations.column_layouts import (
    COLUMN_LAYOUTS,
    SKETCHES,
    SketchReference,
    describe_unmeasured_overlap,
    find_other_layouts,
    list_populations_at_risk,
    record_sketch,
    require_sets_compared,
)
from heldout.custody.reservations.identities import (
    IDENTITIES,
    Disposition,
    Identity,
    IdentityMention,
    find_identity,
    find_known_identities,
    store_record_keys,
)
from heldout.custody.reservations.lineage import record_shaped_files
from heldout.custody.reservations.name_lists import describe_lookalikes, store_name_lists
from heldout.custody.reservations.rosters import (
    RosterEvent,
    decode_keys,
    decode_rows,
    hash_canonical_name,
)
from heldout.errors import format_count, pluralize
from heldout.ledger.chain import View
from heldout.ledger.encoding import Count, Digest, Record, Text, Time, encode
from heldout.ledger.events import ReadArtifact, Step

InfluenceTarget = Literal["prompt", "example", "fact", "rule", "threshold", "matcher", "model"]


class InfluenceRow(Record, frozen=True):
    """How one repository influenced development. The public copy has a hashed name, no reason."""

    repository: Text
    disposition: Disposition
    influenced: tuple[InfluenceTarget, ...] = ()
    since: Time | None = None
    reason: Text | None = None
    shaped: Digest | None = None


def encode_hashed_influences(ledger: str, rows: list[InfluenceRow]) -> bytes:
    keyed = [
        replace(r, repository=hash_canonical_name(ledger, r.repository), reason=None) for r in rows
    ]
    # In the order of the names, the keys would hint at them.
    return encode(sorted(keyed, key=encode))


class InfluenceRecorded(RosterEvent, frozen=True, tag="influence.recorded/1"):
    stream = "influence"

    distinct_from: tuple[Text, ...] = ()
    """The populations with similar repository names, which the producer says are unrelated."""

    def apply(self, step: Step) -> str:
        marks = (IdentityMention(step.position, self.topic(), self.roster.names),)
        store_name_lists(step.state, self.get_name_lists())
        touched = {}
        for row in decode_rows(step.read_artifact(self.roster.keys), InfluenceRow):
            update = Identity(disposition=row.disposition, marks=marks)
            root, identity = find_identity(step.state, row.repository)
            if row.disposition == "influenced":
                update = replace(
                    update, influenced_at=step.position, influenced_since=row.since or ""
                )
                update = replace(update, shaped=(row.shaped,) if row.shaped else ())
                touched[root] = identity.merge_with(update)
            step.state.put(IDENTITIES, root, identity.merge_with(update))
        spoil_populations(step, touched.values())
        return "recorded"

    def read_affected_keys(self, read: ReadArtifact) -> list[str]:
        rows = decode_rows(read(self.roster.keys), InfluenceRow)
        return [row.repository for row in rows if row.disposition == "influenced"]

    def describe(self) -> str:
        return f"record {format_count(self.roster.rows, 'disposition')} of repositories"

    def list_cautions(self, view: View) -> Iterator[str]:
        return describe_lookalikes(self.distinct_from)

    def compute_digest_lists(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        rows = decode_rows(read(self.roster.names), InfluenceRow)
        traces = self.roster.make_name_list().compute_trace_artifact(
            ledger, (row.repository for row in rows)
        )
        return {self.roster.keys: encode_hashed_influences(ledger, rows)} | traces


class RecordsInfluenced(ReviewedEvent, frozen=True, tag="records.influenced/1"):
    """The event that records a training set, as the reservation keys of its records."""

    stream = "influence"

    keys: Digest
    rows: Count
    fields: tuple[str, ...]
    reason: Text
    since: Time | None = None
    shaped: Digest | None = None
    compared_with: tuple[Text, ...] = ()
    """The sets with other columns that were compared. `keys` covers their columns too."""
    distinct_from: tuple[Text, ...] = ()
    """The populations that the training set could not be compared with."""
    sketch: SketchReference | None = None

    def list_base_streams(self) -> tuple[str, ...]:
        return ()

    def apply(self, step: Step) -> str:
        state, keys = step.state, self.read_affected_keys(step.read_artifact)
        others = find_other_layouts(state, self.fields)
        require_sets_compared(
            list_populations_at_risk(state, others), self.compared_with + self.distinct_from
        )
        narrower = {
            layout
            for name in others.keys() & self.compared_with
            for layout in others[name]
            if set(layout) < set(self.fields)
        }
        state.put(COLUMN_LAYOUTS, f"training/{step.position}", (self.fields, *sorted(narrower)))
        if self.sketch:
            to_search = list_populations_at_risk(state, state.get_all(SKETCHES))
            record_sketch(state, f"training/{step.position}", self.sketch, to_search)
        update = Identity(
            disposition="influenced",
            influenced_at=step.position,
            influenced_since=self.since or "",
            marks=(IdentityMention(step.position, self.topic(), ""),),
            shaped=(self.shaped,) if self.shaped else (),
        )
        touched = {
            identity.merge_with(update)
            for identity in {*find_known_identities(state, keys).values()}
        }
        store_record_keys(state, keys, step.position, update)
        spoil_populations(step, sorted(touched, key=encode))
        return "recorded"

    def read_affected_keys(self, read: ReadArtifact) -> list[str]:
        return decode_keys(read(self.keys))

    def describe(self) -> str:
        what = f"shaped the file {self.shaped}" if self.shaped else "influenced development"
        return f"record that {format_count(self.rows, 'record')} {what} ({self.reason})"

    def list_cautions(self, view: View) -> Iterator[str]:
        return describe_unmeasured_overlap(self.distinct_from)

    def artifacts(self) -> tuple[str, ...]:
        return (self.keys, self.sketch.artifact) if self.sketch else (self.keys,)


def spoil_populations(step: Step, identities: Iterable[Identity]) -> None:
    """Open each population that these identities spoil, or mark its spend as contaminated."""
    reasons: dict[str, str] = {}
    for identity in identities:
        populations = [step.state.get_existing(POPULATIONS, name) for name in identity.populations]
        for population in populations:
            record_shaped_files(step.state, population.name, identity.shaped)
            others = [other for other in populations if other is not population]
            if reason := _explain_why_spoilt(population, identity, others):
                reasons.setdefault(population.name, reason)
    for name, reason in sorted(reasons.items()):
        population = step.state.get_existing(POPULATIONS, name)
        event = PopulationOpened if population.state == "available" else PopulationContaminated
        step.add_consequence(event(name, population.predecessor, reason))


def _explain_why_spoilt(
    population: Population, identity: Identity, others: list[Population]
) -> str | None:
    if population.state == "available":
        influenced = identity.influenced_at is not None or identity.burnt
        sharing = [other for other in others if other.state == "available" or other.used_at]
    elif population.spent_at and not population.contaminated and population.state != "retired":
        # An influence with no date may be from before the spend, and so counts as that.
        influenced = identity.influenced_at is not None and (
            identity.influenced_at < population.spent_at
            or (identity.influenced_since or "") <= (population.spent_time or "")
        )
        sharing = [other for other in others if 0 < (other.used_at or 0) < population.spent_at]
    else:
        return None
    subject = f"one of its {pluralize(population.kind.rules.key_noun)}"
    if influenced:
        return f"{subject} " + ("influenced development" if identity.influenced_at else "is burnt")
    return f"{subject} is also in {sharing[0].name}" if sharing else None
