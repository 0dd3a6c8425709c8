"""Reading and writing the files of a population that tests detectors."""

from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from heldout.analysis.ladder import rank_findings
from heldout.client.connection import Connection
from heldout.client.lookalike_names import propose_influence
from heldout.client.manifest import Manifest
from heldout.client.plan_checks import group_linked_repositories
from heldout.client.proposing import Proposed
from heldout.client.transaction import Transaction
from heldout.custody.model import Population
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import DetectionKind
from heldout.custody.reservations.influence import InfluenceRow
from heldout.custody.reservations.rosters import decode_names
from heldout.files.csv_writer import format_csv
from heldout.kinds.detection.case_census import build_census
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.cases.assembly import assemble_cases
from heldout.kinds.detection.cases.case_freezing import (
    FreezeSource,
    digest_listing,
    prepare_case_freeze,
)
from heldout.kinds.detection.cases.case_readers import read_case_listing
from heldout.kinds.detection.cases.case_table import CASE_TABLE_COLUMNS, list_case_rows
from heldout.kinds.detection.cases.file_lists import list_input_files, open_sealed_file_list
from heldout.kinds.detection.cases.known_cases import refuse_held_out_cases, refuse_known_cases
from heldout.kinds.detection.cases.pairs import reverse_fixes
from heldout.kinds.detection.family_checks import require_known_families
from heldout.kinds.detection.findings import DetectorOutput, Findings, Verdicts
from heldout.kinds.detection.matching.output_checks import (
    require_enough_calls,
    require_valid_evidence,
)
from heldout.kinds.detection.output.detector_output import (
    list_detector_files,
    read_detector_output,
    require_claimed_family,
)
from heldout.kinds.detection.output.evidence_intake import require_unambiguous_proofs
from heldout.kinds.kind_intake import (
    ArmOutputContext,
    BuildFreezes,
    DevelopmentSet,
    FreezeRequest,
    KindIntake,
    ListInputFiles,
    OpenedObservation,
)
from heldout.kinds.sources import Cases, Output
from heldout.ledger.chain import View
from heldout.ledger.encoding import digest, encode
from heldout.ledger.log import utc_timestamp
from heldout.paths import PathName
from heldout.scoring.finding_details import RankedFinding


class DetectionIntake(KindIntake):
    def prepare_freeze(
        self, cases: Cases, request: FreezeRequest
    ) -> tuple[BuildFreezes, Callable[[], str]]:
        listing = read_case_listing(cases)
        build = prepare_case_freeze(request, lambda _: FreezeSource(listing), cases.distinct_from)
        return build, lambda: digest_listing(listing)

    def check_freeze(
        self, reviewer: Transaction, freeze: PopulationFrozen, labels: Labels, names: bytes
    ) -> None:
        refuse_known_cases(reviewer, freeze, labels, decode_names(names))

    def check_plan(self, population: Population, terms: Terms, file: PathName) -> None:
        require_known_families(population, terms, file)

    def find_file_lists(
        self, reader: Transaction, population: str, manifest: Manifest, clones: PathName | None
    ) -> ListInputFiles | None:
        if clones is not None:
            return list_input_files(clones, manifest.inputs).get_input_files
        files = open_sealed_file_list(reader, population)
        return files.get_input_files if files else None

    def list_output_files(self, folder: Path, reading: ArmOutputContext) -> list[Path]:
        return list_detector_files(folder, reading)

    def read_output(
        self, files: dict[Path, bytes], output: Output, reading: ArmOutputContext
    ) -> DetectorOutput:
        return read_detector_output(files, output, reading)

    def check_before_sealing(
        self, observed: DetectorOutput, reading: ArmOutputContext, *, confirmed: bool
    ) -> None:
        if isinstance(observed, Findings):
            require_enough_calls(observed, reading.arm, reading.terms)
            if not confirmed:
                require_claimed_family(observed, reading)

    def check_before_admitting(self, observed: DetectorOutput, reading: ArmOutputContext) -> None:
        if isinstance(observed, Findings):
            require_enough_calls(observed, reading.arm, reading.terms)
            require_unambiguous_proofs(observed.evidence or {}, reading.arm, reading.manifest)

    def count_path_problems(self, observed: DetectorOutput) -> tuple[int, int, int] | None:
        if isinstance(observed, Verdicts):
            return None
        unread = sum(len(observed.get_unread_files(key)) for key in observed.inputs)
        return observed.count_corrected_reports(), unread, observed.count_unread_inputs()

    def restore_observation_names(
        self, observed: DetectorOutput, reading: ArmOutputContext, paths: Mapping[str, str]
    ) -> OpenedObservation:
        if isinstance(observed, Verdicts):
            return OpenedObservation(answers=reading.manifest.restore_user_ids(observed.flagged))
        require_valid_evidence(observed, reading.arm, reading.terms)
        names, evidence = reading.manifest.make_input_display_names(), observed.evidence or {}
        arm = reading.terms.arms[reading.arm]
        findings = {
            names.get(key, key): [
                replace(finding, path=paths.get(finding.path or "", finding.path))
                for finding in map(
                    RankedFinding.from_ranked, rank_findings(arm, found, evidence.get(key))
                )
            ]
            for key, found in observed.inputs.items()
        }
        return OpenedObservation(findings=dict(sorted(findings.items())))

    def export_cases(
        self,
        kind: DetectionKind,
        labels: Labels,
        manifest: Manifest,
        file: Path,
        paths: Mapping[str, str],
    ) -> bytes:
        rows = list_case_rows(kind, labels, manifest, paths)
        return format_csv(
            CASE_TABLE_COLUMNS, sorted(rows, key=lambda cells: str(cells[0]))
        ).encode()

    def read_development_set(
        self, cases: Cases, view: View | None, *, reversal: bool
    ) -> DevelopmentSet:
        listing = read_case_listing(cases)
        kind, labels, manifest, left_out = assemble_cases(
            reverse_fixes(listing) if reversal else listing
        )
        if view:
            census = build_census(labels, kind)
            refuse_held_out_cases(view, manifest.list_repositories(), census, cases.distinct_from)
        linked = group_linked_repositories(view, manifest) if view else ()
        return DevelopmentSet(kind, labels, manifest, left_out, linked)

    def digest_development_set(self, labels: Labels, manifest: Manifest) -> str:
        cases = sorted((case.name, case.label) for case in labels.cases)
        return digest(encode((cases, manifest.list_repositories())))

    def propose_influence(
        self, ledger: Connection, cases: Cases, manifest: Manifest, reason: str
    ) -> Proposed | None:
        since, names = utc_timestamp(), manifest.list_repositories()
        rows = [InfluenceRow(name, "influenced", ("threshold",), since, reason) for name in names]
        return propose_influence(ledger, rows, cases.distinct_from, None) if rows else None


INTAKE = DetectionIntake()
