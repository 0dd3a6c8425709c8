"""Reading and writing the files of a population of records."""

from collections.abc import Callable, Mapping
from pathlib import Path

from heldout.client.connection import Connection
from heldout.client.manifest import Manifest
from heldout.client.proposing import Proposed
from heldout.client.transaction import Transaction
from heldout.custody.model import Population
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import ClassificationKind, Kind
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import BadInput, Invalid
from heldout.files.file_io import list_visible_files
from heldout.kinds.kind_intake import (
    TABLE_FILE_NAME,
    ArmOutputContext,
    BuildFreezes,
    DevelopmentSet,
    FreezeRequest,
    KindIntake,
    OpenedObservation,
)
from heldout.kinds.records.prediction_files import read_predictions
from heldout.kinds.records.record_assembly import assemble_records, compute_record_keys
from heldout.kinds.records.record_files import digest_record_set, read_record_cases
from heldout.kinds.records.record_freezing import RecordFreezeBuilder
from heldout.kinds.records.record_labels import RecordLabels
from heldout.kinds.records.record_writer import export_records, pack_records_for_arm
from heldout.kinds.records.records_scoring import Predictions
from heldout.kinds.records.training_sets import influence_records, refuse_held_out_records
from heldout.kinds.sources import Cases, Output
from heldout.ledger.chain import View
from heldout.ledger.encoding import digest, encode
from heldout.ledger.log import utc_timestamp


class RecordIntake(KindIntake):
    def prepare_freeze(
        self, cases: Cases, request: FreezeRequest
    ) -> tuple[BuildFreezes, Callable[[], str]]:
        if request.clones is not None:
            raise BadInput("usage", "--clones is not for records.", "Leave it out.")
        records = read_record_cases(cases)
        builder = RecordFreezeBuilder(request, records)
        return builder.build_events, lambda: digest_record_set(records)

    def check_freeze(
        self, reviewer: Transaction, freeze: PopulationFrozen, labels: RecordLabels, names: bytes
    ) -> None:
        if reviewer.read(freeze.keys) != encode_sorted_lines(case.key for case in labels.cases):
            message = "The reservation keys are not those of the records."
            raise Invalid("keys_contradicted", message, "Reject it.")

    def list_output_files(self, folder: Path, reading: ArmOutputContext) -> list[Path]:
        return [file for file in list_visible_files(folder) if TABLE_FILE_NAME.search(file.name)]

    def read_output(
        self, files: dict[Path, bytes], output: Output, reading: ArmOutputContext
    ) -> Predictions:
        assert isinstance(reading.kind, ClassificationKind)
        return read_predictions(files, output, reading.manifest, reading.kind)

    def restore_observation_names(
        self, observed: Predictions, reading: ArmOutputContext, paths: Mapping[str, str]
    ) -> OpenedObservation:
        return OpenedObservation(answers=reading.manifest.restore_user_ids(observed.predicted))

    def export_cases(
        self,
        kind: Kind,
        labels: RecordLabels,
        manifest: Manifest,
        file: Path,
        paths: Mapping[str, str],
    ) -> bytes:
        return export_records(file, labels, manifest)

    def pack_inputs(
        self, ledger: str, population: Population, manifest: Manifest
    ) -> dict[str, bytes]:
        return pack_records_for_arm(ledger, population, manifest)

    def read_development_set(
        self, cases: Cases, view: View | None, *, reversal: bool
    ) -> DevelopmentSet:
        records = read_record_cases(cases)
        if view:
            refuse_held_out_records(view, records)
        records = records.drop_columns()
        return DevelopmentSet(*assemble_records(records, compute_record_keys(records, "")))

    def digest_development_set(self, labels: RecordLabels, manifest: Manifest) -> str:
        return digest(encode(sorted((case.key, case.label) for case in labels.cases)))

    def propose_influence(
        self, ledger: Connection, cases: Cases, manifest: Manifest, reason: str
    ) -> Proposed:
        return influence_records(
            ledger,
            cases.path,
            reason=reason,
            since=utc_timestamp(),
            distinct_from=cases.distinct_from,
        )


INTAKE = RecordIntake()
