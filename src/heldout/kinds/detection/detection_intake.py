"""Reading and writing the files of a population that tests detectors."""

from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from heldout.analysis.ladder import assign_rungs_to_findings
from heldout.client.connection import Connection
from heldout.client.lookalike_names import propose_influencing_repositories
from heldout.client.manifest import Manifest
from heldout.client.plan_checks import group_linked_repositories
from heldout.client.proposing import Proposed
from heldout.client.transaction import Transaction
from heldout.custody.model import Population
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import DetectionPopulationKind
from heldout.custody.reservations.influence import RepositoryInfluenceRow
from heldout.custody.reservations.rosters import decode_repository_names
from heldout.files.csv_writer import format_csv
from heldout.kinds.detection.case_census import build_detection_census
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.cases.assembly import build_labels_and_manifest
from heldout.kinds.detection.cases.case_freezing import (
    CaseListingToFreeze,
    digest_case_listing,
    make_case_freeze_event_builder,
)
from heldout.kinds.detection.cases.case_readers import read_case_listing
from heldout.kinds.detection.cases.case_table import CASE_TABLE_COLUMNS, build_case_table_rows
from heldout.kinds.detection.cases.file_lists import list_input_paths_from_clones, open_sealed_file_list
from heldout.kinds.detection.cases.known_cases import refuse_cases_already_in_ledger, refuse_held_out_development_cases
from heldout.kinds.detection.cases.pairs import make_fix_and_reversal_cases
from heldout.kinds.detection.family_checks import require_plan_fits_cwe_families
from heldout.kinds.detection.findings import DetectorFindingsByInput, DetectorOutput, DetectorVerdictsByCase
from heldout.kinds.detection.matching.output_checks import require_enough_model_calls, require_evidence_fits_contracts
from heldout.kinds.detection.output.detector_output import (
    list_detector_output_files,
    read_detector_output,
    require_finding_in_planned_family,
)
from heldout.kinds.detection.output.evidence_intake import require_one_counterpart_per_proof
from heldout.kinds.kind_intake import (
    ArmOutputReadingContext,
    DevelopmentSet,
    FreezeEventsBuilderFn,
    InputFileListerFn,
    PopulationFreezeRequest,
    PopulationKindIntake,
    UnsealedArmOutput,
)
from heldout.kinds.sources import Cases, Output
from heldout.ledger.chain import View
from heldout.ledger.encoding import digest, encode
from heldout.ledger.log import format_current_utc_time
from heldout.paths import PathName
from heldout.scoring.finding_details import FindingWithRungRow


class DetectionFileIntake(PopulationKindIntake):
    def prepare_population_freeze(
        self, cases: Cases, request: PopulationFreezeRequest
    ) -> tuple[FreezeEventsBuilderFn, Callable[[], str]]:
        listing = read_case_listing(cases)
        build = make_case_freeze_event_builder(request, lambda _: CaseListingToFreeze(listing), cases.distinct_from)
        return build, lambda: digest_case_listing(listing)

    def check_proposed_freeze_labels(
        self, reviewer: Transaction, freeze: PopulationFrozen, labels: Labels, names: bytes
    ) -> None:
        refuse_cases_already_in_ledger(reviewer, freeze, labels, decode_repository_names(names))

    def check_plan_fits_population(self, population: Population, terms: Terms, file: PathName) -> None:
        require_plan_fits_cwe_families(population, terms, file)

    def make_input_file_lister(
        self, reader: Transaction, population: str, manifest: Manifest, clones: PathName | None
    ) -> InputFileListerFn | None:
        if clones is not None:
            return list_input_paths_from_clones(clones, manifest.inputs).get_input_file_paths
        files = open_sealed_file_list(reader, population)
        return files.get_input_file_paths if files else None

    def list_arm_output_files(self, folder: Path, reading: ArmOutputReadingContext) -> list[Path]:
        return list_detector_output_files(folder, reading)

    def parse_arm_output(
        self, files: dict[Path, bytes], output: Output, reading: ArmOutputReadingContext
    ) -> DetectorOutput:
        return read_detector_output(files, output, reading)

    def check_output_before_sealing(
        self, observed: DetectorOutput, reading: ArmOutputReadingContext, *, confirmed: bool
    ) -> None:
        if isinstance(observed, DetectorFindingsByInput):
            require_enough_model_calls(observed, reading.arm, reading.terms)
            if not confirmed:
                require_finding_in_planned_family(observed, reading)

    def check_output_before_admitting(self, observed: DetectorOutput, reading: ArmOutputReadingContext) -> None:
        if isinstance(observed, DetectorFindingsByInput):
            require_enough_model_calls(observed, reading.arm, reading.terms)
            require_one_counterpart_per_proof(observed.evidence or {}, reading.arm, reading.manifest)

    def count_output_path_problems(self, observed: DetectorOutput) -> tuple[int, int, int] | None:
        if isinstance(observed, DetectorVerdictsByCase):
            return None
        unread = sum(len(observed.get_files_arm_could_not_read(key)) for key in observed.inputs)
        return (observed.count_path_corrected_reports(), unread, observed.count_inputs_with_unread_files())

    def restore_real_names_in_output(
        self, observed: DetectorOutput, reading: ArmOutputReadingContext, paths: Mapping[str, str]
    ) -> UnsealedArmOutput:
        if isinstance(observed, DetectorVerdictsByCase):
            return UnsealedArmOutput(answers=reading.manifest.restore_original_case_ids(observed.flagged))
        require_evidence_fits_contracts(observed, reading.arm, reading.terms)
        names, evidence = reading.manifest.make_input_display_names(), observed.evidence or {}
        arm = reading.terms.arms[reading.arm]
        findings = {
            names.get(key, key): [
                replace(finding, path=paths.get(finding.path or "", finding.path))
                for finding in map(
                    FindingWithRungRow.from_finding_with_rung, assign_rungs_to_findings(arm, found, evidence.get(key))
                )
            ]
            for key, found in observed.inputs.items()
        }
        return UnsealedArmOutput(findings=dict(sorted(findings.items())))

    def export_opened_cases(
        self, kind: DetectionPopulationKind, labels: Labels, manifest: Manifest, file: Path, paths: Mapping[str, str]
    ) -> bytes:
        rows = build_case_table_rows(kind, labels, manifest, paths)
        return format_csv(CASE_TABLE_COLUMNS, sorted(rows, key=lambda cells: str(cells[0]))).encode()

    def read_development_set(self, cases: Cases, view: View | None, *, reversal: bool) -> DevelopmentSet:
        listing = read_case_listing(cases)
        kind, labels, manifest, left_out = build_labels_and_manifest(
            make_fix_and_reversal_cases(listing) if reversal else listing
        )
        if view:
            census = build_detection_census(labels, kind)
            refuse_held_out_development_cases(view, manifest.list_manifest_repositories(), census, cases.distinct_from)
        linked = group_linked_repositories(view, manifest) if view else ()
        return DevelopmentSet(kind, labels, manifest, left_out, linked)

    def digest_development_set(self, labels: Labels, manifest: Manifest) -> str:
        cases = sorted((case.name, case.label) for case in labels.cases)
        return digest(encode((cases, manifest.list_manifest_repositories())))

    def propose_cases_influenced_arm(
        self, ledger: Connection, cases: Cases, manifest: Manifest, reason: str
    ) -> Proposed | None:
        since, names = format_current_utc_time(), manifest.list_manifest_repositories()
        rows = [RepositoryInfluenceRow(name, "influenced", ("threshold",), since, reason) for name in names]
        return propose_influencing_repositories(ledger, rows, cases.distinct_from, None) if rows else None


INTAKE = DetectionFileIntake()
