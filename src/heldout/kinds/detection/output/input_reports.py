"""Reading one input's SARIF or evidence into the form that is sealed."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.contract_checks import DeclaredContractsAndModels
from heldout.analysis.evidence_records import DetectorEvidenceForInput, Finding
from heldout.client.manifest import derive_path_hiding_hmac_key, list_arm_input_name_aliases, make_opaque_path
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import DetectionPopulationKind, Kind
from heldout.errors import BadInput, Invalid
from heldout.files.spelling import quote_value
from heldout.kinds.detection.findings import ReportPathCheckStatus, UnreadFilesAndPathStatus
from heldout.kinds.detection.output.evidence_intake import (
    PROOF_BASE_COMMIT_KEYWORD,
    find_inputs_at_base_commits,
    parse_and_check_evidence_file,
    redact_evidence_for_sealing,
)
from heldout.kinds.detection.output.path_checks import (
    PathCheckedScanResult,
    correct_scan_paths,
    require_report_names_input_files,
    require_root_relative_paths,
)
from heldout.kinds.detection.sarif.sarif_reader import ParsedSarifReport, SarifReadingSettings, read_sarif
from heldout.kinds.kind_intake import ArmOutputReadingContext


class InputFindingsAndEvidence(NamedTuple):
    findings: tuple[Finding, ...]
    evidence: DetectorEvidenceForInput | None = None
    remarks: UnreadFilesAndPathStatus = UnreadFilesAndPathStatus()


def get_sarif_settings(terms: Terms, arm: str, kind: Kind | None) -> SarifReadingSettings:
    planned = terms.arms[arm]
    # Scoring version 1 keeps the first location, and the CWEs that a tool states.
    if terms.scoring == 1:
        return SarifReadingSettings("first", planned.accepted_notifications)
    as_stated = terms.match.stated_cwes or (isinstance(kind, DetectionPopulationKind) and kind.stated_cwes)
    return SarifReadingSettings(planned.locations, planned.accepted_notifications, not as_stated)


class DetectorReportReader:
    """A reader of one arm's SARIF or evidence files, one input at a time."""

    def __init__(self, reading: ArmOutputReadingContext) -> None:
        manifest, terms, name = reading.manifest, reading.terms, reading.arm
        self._name, self._arm, self._files_of = name, terms.arms[name], reading.files_of
        self._conventions = get_sarif_settings(terms, name, reading.kind)
        self._aligns = terms.scoring > 1
        self.suffix = "jsonl" if self._arm.contracts else "sarif"
        key = derive_path_hiding_hmac_key(bytes.fromhex(manifest.id_key))
        self._path_keys = {row.id: key for row in manifest.inputs if row.opaque}
        self._bases = find_inputs_at_base_commits(manifest) if self._arm.proofs else {}
        self._has_bases = any(self._bases.values())
        self._names, self._inputs = manifest.index_input_ids_by_user_name(), {row.id: row for row in manifest.inputs}

    def read_sarif_or_evidence_report(
        self, text: str, file: Path, input_id: str, root: str | None
    ) -> InputFindingsAndEvidence:
        key = self._path_keys.get(input_id)
        files = self._files_of(input_id) if self._files_of else None
        if self._arm.contracts:
            evidence = parse_and_check_evidence_file(text, file, self._arm).get_evidence_or_raise_fault()
            if files is not None:
                require_root_relative_paths(evidence, files, str(file))
            resolve = partial(self._resolve_proof_counterpart_inputs, file, input_id)
            sealed = redact_evidence_for_sealing(evidence, self._arm, input_id, key, resolve)
            remarks = UnreadFilesAndPathStatus(paths=None if files is None else "checked")
            return InputFindingsAndEvidence(
                DeclaredContractsAndModels.from_arm_declarations(self._arm).list_findings_in_evidence(sealed),
                sealed,
                remarks,
            )
        scan = read_sarif(text, file, root, self._conventions)
        scan.require_finding_paths_inside_root(root)
        scan.require_scan_succeeded()
        self._require_planned_tool_version(scan)
        if renamed := scan.describe_tool_prefixed_rule_ids(self._arm.engine):
            raise Invalid("no_listed_rule", f"{file}: {renamed}", "Use the ids in its SARIF.")
        if files is None:
            check = self._detect_folder_named_for_input(scan, input_id)
            checked = PathCheckedScanResult(scan.findings, scan.unread, check)
        else:
            checked = correct_scan_paths(scan, files)
            require_report_names_input_files(scan, checked, files)
        unread = sort_and_maybe_hash_paths(checked.unread, key)
        remarks = UnreadFilesAndPathStatus(unread, checked.paths, sort_and_maybe_hash_paths(checked.strays, key))
        return InputFindingsAndEvidence(sort_findings_and_hash_paths(checked.findings, key), None, remarks)

    def require_clones_for_opaque_paths(self) -> None:
        """Refuse to hash unchecked paths, since a score could not correct them afterwards."""
        if self._path_keys and self._aligns and not self._files_of:
            raise BadInput(
                "clones_needed",
                "Some inputs are held by opaque reference, so no score could correct their paths.",
                "Give --clones DIR, so that they are checked now.",
            )

    def _detect_folder_named_for_input(self, scan: ParsedSarifReport, input_id: str) -> ReportPathCheckStatus | None:
        # After `bandit -r shop` every path starts with shop/, but so may a package's real paths.
        paths = {finding.path for finding in scan.findings if finding.path} | scan.unread
        folders = {path.partition("/")[0] if "/" in path else "" for path in paths}
        names = {name.casefold() for name in list_arm_input_name_aliases(self._inputs[input_id])}
        is_named = len(folders) == 1 and min(folders).casefold() in names
        return "in_named_folder" if is_named and self._aligns else None

    def _require_planned_tool_version(self, scan: ParsedSarifReport) -> None:
        planned = self._arm.get_reported_tool_version()
        if stated := scan.find_unplanned_tool_version(planned):
            raise Invalid(
                "version_contradicted",
                f"{scan.path} comes from version {quote_value(stated)}, "
                f"and the plan has {self._name} at {quote_value(planned)}.",
                "Run the planned version. If the arm's version is not its tool's, the plan must give tool_version.",
            )

    def _resolve_proof_counterpart_inputs(self, file: Path, input_id: str, name: str) -> tuple[str, ...]:
        """Return the ids of the inputs that a proof names as its other side."""
        if name == PROOF_BASE_COMMIT_KEYWORD and self._has_bases:
            return self._bases[input_id]
        if len(ids := self._names.find_opaque_ids_by_name(name)) != 1:
            raise Invalid(
                "unknown_input",
                f"{file}: a proof's other side, {quote_value(name)}, is not one input.",
                f'Name it as you would its report. If inputs are changes, write "{PROOF_BASE_COMMIT_KEYWORD}".',
            )
        return (ids[0],)


def sort_findings_and_hash_paths(findings: Iterable[Finding], key: bytes | None) -> tuple[Finding, ...]:
    """Sort findings. With `key`, first hash their paths, as an opaque input requires."""
    if key:
        findings = [replace(f, path=f.path and make_opaque_path(key, f.path)) for f in findings]
    return tuple(sorted(findings, key=Finding.get_finding_sort_key))


def sort_and_maybe_hash_paths(paths: Iterable[str], key: bytes | None) -> tuple[str, ...]:
    return tuple(sorted(make_opaque_path(key, path) if key else path for path in paths))
