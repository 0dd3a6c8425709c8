"""Sealing each arm's output in the ledger, and admitting the sealed outputs for scoring."""

from pathlib import Path

from msgspec.structs import asdict

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, describe_proposal, stated_text
from heldout.client.transaction import Transaction
from heldout.client.unsealing import manifest_of
from heldout.custody.authority.actors import grant_for
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import OBSERVATIONS, Totals, observation_of, require_arm, unadmitted_plan
from heldout.custody.plans.readiness import require_ready
from heldout.custody.runs.discards import AdmissionAnnulled, must_admit_again, steps_to_redo
from heldout.custody.runs.observations import (
    ObservationReplaced,
    ObservationSealed,
    PlanAdmitted,
    commitments,
)
from heldout.custody.storage.recovery import LOST_ARTIFACTS
from heldout.errors import Invalid
from heldout.files.file_io import as_text
from heldout.files.zipping import zipped
from heldout.kinds.kind_intake import Reading, load_intake, observe, read_files
from heldout.kinds.plain_paths import as_output
from heldout.kinds.sources import Output
from heldout.ledger.encoding import encode
from heldout.ledger.events import Event
from heldout.ledger.state import HEADS
from heldout.paths import PathName
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.releases import Release, parts_of
from heldout.projections.results import Result
from heldout.projections.spend_obstacles import require_no_correction, to_redo
from heldout.running.collect import collected
from heldout.scoring.kind_scoring import load_scoring
from heldout.scoring.observed import Observed
from heldout.scoring.openings import read_observation, require_cost, require_whole

_GIVE_CWES = "Give the rules their CWEs in the reports, as tags such as CWE-89."
_WITHOUT_THE_PLAN = {
    "several_locations": "Leave each result the one location that is its finding.",
    "execution_failed": "Fix the cause and scan again.",
    "version_contradicted": "Run the planned version.",
    "no_family": _GIVE_CWES,
    "no_claimed_family": f"{_GIVE_CWES} If this is really the result, give --yes.",
    "family_without_cwe": "Seal a `case, flagged` table instead.",
}
"""Advice by reason code, for when the usual advice to change the plan would open the population."""


class SealCheck(Result, frozen=True):
    plan: str
    arm: str
    totals: Totals
    paths_checked: bool
    """Whether the reports' paths were checked against their inputs' files."""
    mended_inputs: int
    """How many inputs had paths in their reports that were corrected to match their files."""
    unread_files: int
    """How many files the arm says it could not read. A case in such a file counts against it."""
    unread_inputs: int


class SealedObservation(SealCheck, frozen=True):
    commitment: str
    position: int
    repeated: bool
    next: list[NextStep]


def check_seal(
    ledger: Connection,
    plan: str,
    arm: str,
    output: PathName | Output,
    *,
    clones: PathName | None = None,
    outside_families: bool = False,
) -> SealCheck:
    """Run every check of `seal`, and record nothing."""
    output = as_output(output)
    reading = _reading(ledger.begin(ledger.view()), plan, arm, clones)
    observed = _checked(read_files(output, reading), output, reading, outside_families)
    return _summary(observed, reading)


def seal(
    ledger: Connection,
    plan: str,
    arm: str,
    output: PathName | Output,
    *,
    clones: PathName | None = None,
    outside_families: bool = False,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> SealedObservation | Proposed:
    """Seal an arm's output. If the arm has another observation already, propose to replace it.

    `output` is the path of a file or a folder, or an `Output` with more options.
    With `clones`, the reports' paths are checked against their inputs' files. `outside_families`
    confirms findings that all lie outside the claimed families, which are otherwise refused.
    """
    output = as_output(output)
    why = stated_text(reason, "--reason") if reason else None
    before = ledger.begin(ledger.view())
    # A retry must get its earlier result even if the plan has moved on, so that is not checked.
    reading = _reading(before, plan, arm, clones, retry=bool(idempotency_key))
    files = read_files(output, reading)
    observed = _checked(files, output, reading, outside_families)
    summary, content = _summary(observed, reading), encode(observed)
    raw = zipped(
        (f"{number}/{file.name.removesuffix('.gz')}", as_text(files[file], file))
        for number, file in enumerate(files)
    )
    subject, population = f"{plan}/{arm}", reading.terms.population
    fingerprint = ledger.key.fingerprint(subject.encode() + content)

    def decide(transaction: Transaction) -> list[Event]:
        redo_events = steps_to_redo(transaction.state, parts_of(transaction.state, plan).plan, arm)
        earlier = None if redo_events else observation_of(transaction.state, subject)
        if earlier and earlier.fingerprint == fingerprint:
            return []
        sealed = transaction.seal(content, SealedPart("observation", subject, population))
        sealed_raw = transaction.seal(raw, SealedPart("raw", subject, population))
        fields = plan, reading.terms.digest(), arm, sealed, summary.totals, sealed_raw, fingerprint
        if earlier:
            return [transaction.propose(ObservationReplaced(*fields, why))]
        return [*redo_events, ObservationSealed(*fields)]

    commit = ledger.commit(decide, idempotency_key, lambda: ("seal", plan, arm, fingerprint))
    if commit and commit.is_proposal:
        return describe_proposal(ledger, commit)
    view = ledger.view()
    return SealedObservation(
        **asdict(summary),
        commitment=view.state.existing(OBSERVATIONS, subject).findings.commitment,
        position=view.state.existing(HEADS, f"observation/{subject}").position,
        repeated=not commit or commit.repeated,
        next=next_steps(view, reading.terms.population),
    )


def admit(ledger: Connection, plan: str, *, idempotency_key: str | None = None) -> Proposed:
    """Propose to fix every arm's sealed output as the one that will be scored.

    The results of finished blind runs are first collected and sealed.
    """

    def collect(transaction: Transaction) -> list[Event]:
        row, population, _ = parts_of(transaction.state, plan)
        if population.state == "available" and population.plan == plan:
            for obstacle in to_redo(transaction.state, row):
                raise obstacle.refusal()
            if must_admit_again(transaction.state, row):
                return [AdmissionAnnulled(plan, row.digest)]
        if row.state != "registered":
            return []
        events = collected(transaction, plan)
        # An observation cannot be taken back, so it is checked before it is recorded.
        if events:
            _require_measurable(transaction.after(*events), plan)
        return events

    def decide(transaction: Transaction) -> list[Event]:
        row = unadmitted_plan(transaction.state, plan)
        action = PlanAdmitted(plan, row.digest, commitments(transaction.state, row))
        proposal = transaction.propose(action)
        transaction.check(proposal)
        require_no_correction(transaction.state, row)
        _require_measurable(transaction, plan)
        return [proposal]

    ledger.commit(collect)
    return describe_proposal(
        ledger, ledger.commit(decide, idempotency_key, lambda: ("admit", plan))
    )


def observation_opening(transaction: Transaction, parts: Release, arm: str) -> bytes:
    part = SealedPart("observation", f"{parts.plan.terms.name}/{arm}", parts.population.name)
    return transaction.unseal(parts.observations[arm].findings, part)


def _reading(
    transaction: Transaction, plan: str, arm: str, clones: PathName | None, *, retry: bool = False
) -> Reading:
    row, population, _ = parts_of(transaction.state, plan)
    transaction.require(ObservationSealed.recorded_by, population.name, "seal")
    if not retry:
        redo_events = steps_to_redo(transaction.state, row, arm)
        unadmitted_plan(transaction.after(*redo_events).state, plan)
    require_arm(row.terms, arm)
    if not retry:
        require_ready(transaction.state, row.terms)
    manifest = manifest_of(transaction, population)
    if not grant_for(
        transaction.state, transaction.actor, ("custodian",), population.name, transaction.time
    ):
        manifest = manifest.for_a_runner()
    files_of = load_intake(population.kind).find_file_lists(
        transaction, population.name, manifest, clones
    )
    return Reading(
        manifest,
        population.kind,
        population.census,
        row.terms,
        arm,
        files_of,
        bool(population.seen),
    )


def _checked(
    files: dict[Path, bytes], output: Output, reading: Reading, outside_families: bool
) -> Observed:
    try:
        observed = observe(files, output, reading)
        require_cost(observed, reading.arm, reading.terms)
        load_intake(reading.kind).check_before_sealing(
            observed, reading, confirmed=outside_families
        )
    except Invalid as error:
        if reading.is_plan_fixed and error.reason in _WITHOUT_THE_PLAN:
            name = reading.terms.population
            error.advice = (
                f"An arm could have seen {name}, so keep the plan: a new one would open it. "
                f"{_WITHOUT_THE_PLAN[error.reason]}"
            )
        raise
    return observed


def _summary(observed: Observed, reading: Reading) -> SealCheck:
    terms, arm, kind = reading.terms, reading.arm, reading.kind
    totals = load_scoring(kind).count_totals(observed, reading.census.inputs, terms, arm)
    if counts := load_intake(kind).count_path_remarks(observed):
        return SealCheck(terms.name, arm, totals, bool(reading.files_of), *counts)
    return SealCheck(terms.name, arm, totals, False, 0, 0, 0)


def _require_measurable(transaction: Transaction, plan: str) -> None:
    """Repeat the label-free checks of each sealed output, since a runner may have skipped them."""
    parts = parts_of(transaction.state, plan)
    manifest = manifest_of(transaction, parts.population)
    terms, kind = parts.plan.terms, parts.population.kind
    inputs, cases = {row.input for row in manifest.cases}, {row.id for row in manifest.cases}
    for arm, sealed in parts.observations.items():
        if sealed.raw and not transaction.state.get(LOST_ARTIFACTS, sealed.raw.artifact):
            transaction.read(sealed.raw.artifact)
        observed = read_observation(observation_opening(transaction, parts, arm), plan, arm, kind)
        require_whole(observed, arm, sealed, terms, kind, inputs, cases)
        reading = Reading(manifest, kind, parts.population.census, terms, arm)
        load_intake(kind).check_before_admitting(observed, reading)
