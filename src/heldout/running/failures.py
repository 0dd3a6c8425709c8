"""Showing which inputs a blind run failed on, once its population is opened or spent."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from heldout.client.connection import Connection
from heldout.client.manifest import Manifest, opaque_path, path_key
from heldout.client.transaction import Transaction
from heldout.client.unsealing import labels_of, manifest_of
from heldout.curation.open_curation import true_paths
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import require_arm
from heldout.custody.runs.leases import RUNS, results_of
from heldout.custody.runs.outcomes import Outcome, Reason, outcome_of
from heldout.custody.storage.resealing import served
from heldout.errors import BadInput, HeldoutError, Refused
from heldout.files.file_io import new_folder
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.findings import Said, gathered
from heldout.kinds.detection.matching.combined_answers import failed_cases
from heldout.kinds.detection.output.evidence_intake import read_evidence
from heldout.kinds.detection.output.input_reports import conventions_of
from heldout.kinds.detection.sarif.sarif_reader import read_sarif
from heldout.paths import PathName
from heldout.projections.releases import Release, parts_of
from heldout.projections.results import Result
from heldout.running.collect import open_result
from heldout.running.jobs import FAULT
from heldout.running.sandbox import REPORT


class FailedInput(Result, frozen=True):
    input: str
    outcome: Outcome
    reason: Reason
    """`reported` for an input that was completed, less some files."""
    unread: list[str]
    """The files that the arm said it could not read."""
    cases: list[str]
    """The ids of the cases that have a place in those files, or of all on an input that failed."""
    fault: str | None
    """What was wrong with its report."""
    report: str
    stdout: str
    stderr: str


class Failures(Result, frozen=True):
    population: str
    plan: str
    arm: str
    failures: list[FailedInput]


def failures(
    ledger: Connection, plan: str, arm: str, *, folder: PathName | None = None
) -> Failures:
    """Return the inputs that an arm's blind run failed on, in whole or in part. Records nothing.

    The population must be opened or spent. `folder` gets each one's report and logs as files.
    """
    reader = ledger.begin(ledger.replayed())
    parts = require_run(reader, plan, arm)
    population = parts.population
    if not (population.opened or population.spent_at):
        raise Refused(
            "not_opened",
            f"{population.name} is {population.state}, and what an arm wrote would tell of it.",
            f"`heldout population open {population.name}` opens it, for good.",
        )
    found = sorted(_failed_inputs(reader, parts, arm), key=lambda row: row.input)
    if folder is not None:
        _write(found, Path(folder))
    return Failures(population.name, plan, arm, found)


def require_run(reader: Transaction, plan: str, arm: str) -> Release:
    parts = parts_of(reader.state, plan)
    require_arm(parts.plan.terms, arm)
    reader.require(("custodian",), parts.population.name, "read what an arm wrote")
    if not reader.state.get(RUNS, f"{plan}/{arm}"):
        message = f"{arm} was not run blind for {plan}, so nothing was opened."
        raise BadInput("not_run", message, "`heldout findings` reads a report that you have.")
    return parts


def _failed_inputs(reader: Transaction, parts: Release, arm: str) -> Iterator[FailedInput]:
    of, manifest = f"{parts.plan.terms.name}/{arm}", manifest_of(reader, parts.population)
    names, paths = manifest.shown_inputs(), true_paths(reader, parts.population, manifest)
    labels = labels_of(reader, parts.population)
    assert isinstance(labels, Labels)
    own_ids = {case.id: case.names[0] for case in manifest.cases}
    opaque = {row.id for row in manifest.inputs if row.opaque}
    for result in results_of(reader.state, of):
        # A key that came after the run was collected gets only the results that failed.
        if result.reason == "reported" and reader.key_id not in served(reader.state, result.sealed):
            continue
        said, written = open_result(reader, result, SealedPart("result", of, parts.population.name))
        if said.ran.reason == "reported" and not said.unread:
            continue
        with zipfile.ZipFile(io.BytesIO(written)) as archive:
            texts = {name: archive.read(name).decode() for name in archive.namelist()}
        if said.input in opaque and not paths.keys() >= set(said.unread):
            paths |= _unread_paths_in(texts.get(REPORT, ""), parts, arm, manifest)
        yield FailedInput(
            names.get(said.input, said.input),
            outcome_of(said.ran.reason),
            said.ran.reason,
            sorted(paths.get(path, path) for path in said.unread),
            sorted(own_ids[case] for case in _affected_cases(said, labels)),
            texts.get(FAULT),
            *(texts.get(name, "") for name in (REPORT, "stdout", "stderr")),
        )


def _affected_cases(said: Said, labels: Labels) -> set[str]:
    own = tuple(case for case in labels.cases if case.input == said.input)
    return failed_cases(Labels(own, ()), gathered([said]), flagged=set())


def _unread_paths_in(report: str, parts: Release, arm: str, manifest: Manifest) -> dict[str, str]:
    """Return the true paths behind the digests. The curation knows only those of its cases."""
    terms, name = parts.plan.terms, Path("its output")
    written: Sequence[str] = ()
    with suppress(HeldoutError):
        if terms.arms[arm].contracts:
            written = read_evidence(report, name, terms.arms[arm]).sound().end.unread
        else:
            conventions = conventions_of(terms, arm, parts.population.kind)
            written = sorted(read_sarif(report, name, None, conventions).unread)
    # Each still starts with the folder in which the input lay.
    endings = (path.split("/", n)[-1] for path in written for n in range(path.count("/") + 1))
    key = path_key(bytes.fromhex(manifest.id_key))
    return {opaque_path(key, path): path for path in endings}


def _write(found: list[FailedInput], folder: Path) -> None:
    with new_folder(folder, 0o700):
        for number, row in enumerate(found, 1):
            # An input's name is the user's text, so only plain characters of it name a file.
            name = "".join(c if c.isalnum() or c in "._-@" else "_" for c in row.input)[:100]
            for ending, text in (
                ("report", row.report),
                ("stdout", row.stdout),
                ("stderr", row.stderr),
            ):
                (folder / f"{number}-{name}.{ending}").write_text(text, encoding="utf-8")
