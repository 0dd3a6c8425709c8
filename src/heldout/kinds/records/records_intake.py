"""Reading and writing the files of a population of records."""

from collections.abc import Callable, Mapping
from pathlib import Path

from heldout.client.connection import Connection
from heldout.client.manifest import Manifest
from heldout.client.proposing import Proposed
from heldout.client.transaction import Transaction
from heldout.custody.model import Population
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import ClassificationPopulationKind, Kind
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import BadInput, Invalid
from heldout.files.file_io import list_visible_files
from heldout.kinds.kind_intake import (
    TABLE_FILE_NAME_PATTERN,
    ArmOutputReadingContext,
    DevelopmentSet,
    FreezeEventsBuilderFn,
    PopulationFreezeRequest,
    PopulationKindIntake,
    UnsealedArmOutput,
)
from heldout.kinds.records.prediction_files import read_predictions
from heldout.kinds.records.record_assembly import build_record_labels_and_manifest, hash_record_contents
from heldout.kinds.records.record_files import digest_record_set, read_records_with_cli_options
from heldout.kinds.records.record_freezing import RecordSetFreezeEventBuilder
from heldout.kinds.records.record_labels import LabelledRecordSet
from heldout.kinds.records.record_writer import export_labelled_records, pack_records_for_arm
from heldout.kinds.records.records_scoring import ClassifierPredictions
from heldout.kinds.records.training_sets import influence_records, refuse_held_out_records
from heldout.kinds.sources import Cases, Output
from heldout.ledger.chain import View
from heldout.ledger.encoding import digest, encode
from heldout.ledger.log import format_current_utc_time


class RecordPopulationFileHandler(PopulationKindIntake):
    def prepare_population_freeze(
        self, cases: Cases, request: PopulationFreezeRequest
    ) -> tuple[FreezeEventsBuilderFn, Callable[[], str]]:
        if request.clones is not None:
            raise BadInput("usage", "--clones is not for records.", "Leave it out.")
        records = read_records_with_cli_options(cases)
        builder = RecordSetFreezeEventBuilder(request, records)
        return builder.build_freeze_events, lambda: digest_record_set(records)

    def check_proposed_freeze_labels(
        self, reviewer: Transaction, freeze: PopulationFrozen, labels: LabelledRecordSet, names: bytes
    ) -> None:
        if reviewer.read(freeze.keys) != encode_sorted_lines(case.key for case in labels.cases):
            message = "The reservation keys are not those of the records."
            raise Invalid("keys_contradicted", message, "Reject it.")

    def list_arm_output_files(self, folder: Path, reading: ArmOutputReadingContext) -> list[Path]:
        return [file for file in list_visible_files(folder) if TABLE_FILE_NAME_PATTERN.search(file.name)]

    def parse_arm_output(
        self, files: dict[Path, bytes], output: Output, reading: ArmOutputReadingContext
    ) -> ClassifierPredictions:
        assert isinstance(reading.kind, ClassificationPopulationKind)
        return read_predictions(files, output, reading.manifest, reading.kind)

    def restore_real_names_in_output(
        self, observed: ClassifierPredictions, reading: ArmOutputReadingContext, paths: Mapping[str, str]
    ) -> UnsealedArmOutput:
        return UnsealedArmOutput(answers=reading.manifest.restore_original_case_ids(observed.predicted))

    def export_opened_cases(
        self, kind: Kind, labels: LabelledRecordSet, manifest: Manifest, file: Path, paths: Mapping[str, str]
    ) -> bytes:
        return export_labelled_records(file, labels, manifest)

    def pack_input_files_for_arm(self, ledger: str, population: Population, manifest: Manifest) -> dict[str, bytes]:
        return pack_records_for_arm(ledger, population, manifest)

    def read_development_set(self, cases: Cases, view: View | None, *, reversal: bool) -> DevelopmentSet:
        records = read_records_with_cli_options(cases)
        if view:
            refuse_held_out_records(view, records)
        records = records.drop_columns()
        return DevelopmentSet(*build_record_labels_and_manifest(records, hash_record_contents(records, "")))

    def digest_development_set(self, labels: LabelledRecordSet, manifest: Manifest) -> str:
        return digest(encode(sorted((case.key, case.label) for case in labels.cases)))

    def propose_cases_influenced_arm(
        self, ledger: Connection, cases: Cases, manifest: Manifest, reason: str
    ) -> Proposed:
        return influence_records(
            ledger, cases.path, reason=reason, since=format_current_utc_time(), distinct_from=cases.distinct_from
        )


INTAKE = RecordPopulationFileHandler()
