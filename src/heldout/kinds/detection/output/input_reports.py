"""Reading one input's SARIF or evidence into the form that is sealed."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.contract_checks import Declarations
from heldout.analysis.evidence_records import Evidence, Finding
from heldout.client.manifest import derive_path_key, list_input_aliases, make_opaque_path
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import DetectionKind, Kind
from heldout.errors import BadInput, Invalid
from heldout.files.spelling import quote_value
from heldout.kinds.detection.findings import PathCheck, ReportRemarks
from heldout.kinds.detection.output.evidence_intake import (
    BASE_SIDE,
    find_base_inputs,
    prepare_for_sealing,
    read_evidence,
)
from heldout.kinds.detection.output.path_checks import (
    CheckedScan,
    correct_scan_paths,
    require_report_of_input,
    require_rooted_paths,
)
from heldout.kinds.detection.sarif.sarif_reader import SarifScan, SarifSettings, read_sarif
from heldout.kinds.kind_intake import ArmOutputContext


class InputReport(NamedTuple):
    findings: tuple[Finding, ...]
    evidence: Evidence | None = None
    remarks: ReportRemarks = ReportRemarks()


def get_sarif_settings(terms: Terms, arm: str, kind: Kind | None) -> SarifSettings:
    planned = terms.arms[arm]
    # Scoring version 1 keeps the first location, and the CWEs that a tool states.
    if terms.scoring == 1:
        return SarifSettings("first", planned.accepted_notifications)
    as_stated = terms.match.stated_cwes or (isinstance(kind, DetectionKind) and kind.stated_cwes)
    return SarifSettings(planned.locations, planned.accepted_notifications, not as_stated)


class ReportReader:
    """A reader of one arm's SARIF or evidence files, one input at a time."""

    def __init__(self, reading: ArmOutputContext) -> None:
        manifest, terms, name = reading.manifest, reading.terms, reading.arm
        self._name, self._arm, self._files_of = name, terms.arms[name], reading.files_of
        self._conventions = get_sarif_settings(terms, name, reading.kind)
        self._aligns = terms.scoring > 1
        self.suffix = "jsonl" if self._arm.contracts else "sarif"
        key = derive_path_key(bytes.fromhex(manifest.id_key))
        self._path_keys = {row.id: key for row in manifest.inputs if row.opaque}
        self._bases = find_base_inputs(manifest) if self._arm.proofs else {}
        self._has_bases = any(self._bases.values())
        self._names, self._inputs = (
            manifest.index_input_names(),
            {row.id: row for row in manifest.inputs},
        )

    def read_report(self, text: str, file: Path, input_id: str, root: str | None) -> InputReport:
        key = self._path_keys.get(input_id)
        files = self._files_of(input_id) if self._files_of else None
        if self._arm.contracts:
            evidence = read_evidence(text, file, self._arm).get_valid_evidence()
            if files is not None:
                require_rooted_paths(evidence, files, str(file))
            resolve = partial(self._resolve_other_side, file, input_id)
            sealed = prepare_for_sealing(evidence, self._arm, input_id, key, resolve)
            remarks = ReportRemarks(paths=None if files is None else "checked")
            return InputReport(
                Declarations.from_arm(self._arm).list_findings(sealed), sealed, remarks
            )
        scan = read_sarif(text, file, root, self._conventions)
        scan.require_inside_root(root)
        scan.require_success()
        self._require_planned_version(scan)
        if renamed := scan.describe_prefixed_rules(self._arm.engine):
            raise Invalid("no_listed_rule", f"{file}: {renamed}", "Use the ids in its SARIF.")
        if files is None:
            check = self._detect_named_folder(scan, input_id)
            checked = CheckedScan(scan.findings, scan.unread, check)
        else:
            checked = correct_scan_paths(scan, files)
            require_report_of_input(scan, checked, files)
        unread = normalize_paths(checked.unread, key)
        remarks = ReportRemarks(unread, checked.paths, normalize_paths(checked.strays, key))
        return InputReport(normalize_findings(checked.findings, key), None, remarks)

    def require_checkable_paths(self) -> None:
        """Refuse to hash unchecked paths, since a score could not correct them afterwards."""
        if self._path_keys and self._aligns and not self._files_of:
            raise BadInput(
                "clones_needed",
                "Some inputs are held by opaque reference, so no score could correct their paths.",
                "Give --clones DIR, so that they are checked now.",
            )

    def _detect_named_folder(self, scan: SarifScan, input_id: str) -> PathCheck | None:
        # After `bandit -r shop` every path starts with shop/, but so may a package's real paths.
        paths = {finding.path for finding in scan.findings if finding.path} | scan.unread
        folders = {path.partition("/")[0] if "/" in path else "" for path in paths}
        names = {name.casefold() for name in list_input_aliases(self._inputs[input_id])}
        is_named = len(folders) == 1 and min(folders).casefold() in names
        return "in_named_folder" if is_named and self._aligns else None

    def _require_planned_version(self, scan: SarifScan) -> None:
        planned = self._arm.get_reported_version()
        if stated := scan.find_unplanned_version(planned):
            raise Invalid(
                "version_contradicted",
                f"{scan.path} comes from version {quote_value(stated)}, "
                f"and the plan has {self._name} at {quote_value(planned)}.",
                "Run the planned version. If the arm's version is not its tool's, the plan must "
                "give tool_version.",
            )

    def _resolve_other_side(self, file: Path, input_id: str, name: str) -> tuple[str, ...]:
        """Return the ids of the inputs that a proof names as its other side."""
        if name == BASE_SIDE and self._has_bases:
            return self._bases[input_id]
        if len(ids := self._names.find(name)) != 1:
            raise Invalid(
                "unknown_input",
                f"{file}: a proof's other side, {quote_value(name)}, is not one input.",
                f'Name it as you would its report. If inputs are changes, write "{BASE_SIDE}".',
            )
        return (ids[0],)


def normalize_findings(findings: Iterable[Finding], key: bytes | None) -> tuple[Finding, ...]:
    """Sort findings. With `key`, first hash their paths, as an opaque input requires."""
    if key:
        findings = [replace(f, path=f.path and make_opaque_path(key, f.path)) for f in findings]
    return tuple(sorted(findings, key=Finding.sort_key))


def normalize_paths(paths: Iterable[str], key: bytes | None) -> tuple[str, ...]:
    return tuple(sorted(make_opaque_path(key, path) if key else path for path in paths))
