"""Reading one input's SARIF or evidence into the form that is sealed."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.contract_checks import Declared
from heldout.analysis.evidence_records import Evidence, Finding
from heldout.client.manifest import opaque_path, path_key, spellings_of
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import Detection, Kind
from heldout.errors import BadInput, Invalid
from heldout.files.spelling import quoted
from heldout.kinds.detection.findings import PathCheck, ReportRemarks
from heldout.kinds.detection.output.evidence_intake import BASE, bases_in, read_evidence, sealable
from heldout.kinds.detection.output.path_checks import (
    CheckedScan,
    fit_scan,
    require_fitting,
    require_report_of_input,
)
from heldout.kinds.detection.sarif.sarif_reader import Conventions, Scan, read_sarif
from heldout.kinds.kind_intake import Reading


class InputReport(NamedTuple):
    findings: tuple[Finding, ...]
    evidence: Evidence | None = None
    remarks: ReportRemarks = ReportRemarks()


def conventions_of(terms: Terms, arm: str, kind: Kind | None) -> Conventions:
    planned = terms.arms[arm]
    # Scoring version 1 keeps the first location, and the CWEs that a tool states.
    if terms.scoring == 1:
        return Conventions("first", planned.accepted_notifications)
    as_stated = terms.match.stated_cwes or (isinstance(kind, Detection) and kind.stated_cwes)
    return Conventions(planned.locations, planned.accepted_notifications, not as_stated)


class ReportReader:
    """A reader of one arm's SARIF or evidence files, one input at a time."""

    def __init__(self, reading: Reading) -> None:
        manifest, terms, name = reading.manifest, reading.terms, reading.arm
        self._name, self._arm, self._files_of = name, terms.arms[name], reading.files_of
        self._conventions = conventions_of(terms, name, reading.kind)
        self._aligns = terms.scoring > 1
        self.suffix = "jsonl" if self._arm.contracts else "sarif"
        key = path_key(bytes.fromhex(manifest.id_key))
        self._path_keys = {row.id: key for row in manifest.inputs if row.opaque}
        self._bases = bases_in(manifest) if self._arm.proofs else {}
        self._has_bases = any(self._bases.values())
        self._names, self._inputs = manifest.input_names(), {row.id: row for row in manifest.inputs}

    def read_report(self, text: str, file: Path, input_id: str, root: str | None) -> InputReport:
        key = self._path_keys.get(input_id)
        files = self._files_of(input_id) if self._files_of else None
        if self._arm.contracts:
            evidence = read_evidence(text, file, self._arm).sound()
            if files is not None:
                require_fitting(evidence, files, str(file))
            resolve = partial(self._resolve_other_side, file, input_id)
            sealed = sealable(evidence, self._arm, input_id, key, resolve)
            remarks = ReportRemarks(paths=None if files is None else "checked")
            return InputReport(Declared.by(self._arm).findings(sealed), sealed, remarks)
        scan = read_sarif(text, file, root, self._conventions)
        scan.require_inside(root)
        scan.require_success()
        self._require_planned_version(scan)
        if renamed := scan.renamed_rules(self._arm.engine):
            raise Invalid("no_listed_rule", f"{file}: {renamed}", "Use the ids in its SARIF.")
        if files is None:
            check = self._detect_named_folder(scan, input_id)
            checked = CheckedScan(scan.findings, scan.unread, check)
        else:
            checked = fit_scan(scan, files)
            require_report_of_input(scan, checked, files)
        unread = normalized_paths(checked.unread, key)
        remarks = ReportRemarks(unread, checked.paths, normalized_paths(checked.strays, key))
        return InputReport(normalized(checked.findings, key), None, remarks)

    def require_checkable_paths(self) -> None:
        """Refuse to hash unchecked paths, since a score could not correct them afterwards."""
        if self._path_keys and self._aligns and not self._files_of:
            raise BadInput(
                "clones_needed",
                "Some inputs are held by opaque reference, so no score could correct their paths.",
                "Give --clones DIR, so that they are checked now.",
            )

    def _detect_named_folder(self, scan: Scan, input_id: str) -> PathCheck | None:
        # After `bandit -r shop` every path starts with shop/, but so may a package's real paths.
        paths = {finding.path for finding in scan.findings if finding.path} | scan.unread
        folders = {path.partition("/")[0] if "/" in path else "" for path in paths}
        names = {name.casefold() for name in spellings_of(self._inputs[input_id])}
        is_named = len(folders) == 1 and min(folders).casefold() in names
        return "in_named_folder" if is_named and self._aligns else None

    def _require_planned_version(self, scan: Scan) -> None:
        planned = self._arm.reported_version()
        if stated := scan.other_version(planned):
            raise Invalid(
                "version_contradicted",
                f"{scan.path} comes from version {quoted(stated)}, "
                f"and the plan has {self._name} at {quoted(planned)}.",
                "Run the planned version. If the arm's version is not its tool's, the plan must "
                "give tool_version.",
            )

    def _resolve_other_side(self, file: Path, input_id: str, name: str) -> tuple[str, ...]:
        """Return the ids of the inputs that a proof names as its other side."""
        if name == BASE and self._has_bases:
            return self._bases[input_id]
        if len(ids := self._names.find(name)) != 1:
            raise Invalid(
                "unknown_input",
                f"{file}: a proof's other side, {quoted(name)}, is not one input.",
                f'Name it as you would its report. If inputs are changes, write "{BASE}".',
            )
        return (ids[0],)


def normalized(findings: Iterable[Finding], key: bytes | None) -> tuple[Finding, ...]:
    """Sort findings. With `key`, first hash their paths, as an opaque input requires."""
    if key:
        findings = [replace(f, path=f.path and opaque_path(key, f.path)) for f in findings]
    return tuple(sorted(findings, key=Finding.order))


def normalized_paths(paths: Iterable[str], key: bytes | None) -> tuple[str, ...]:
    return tuple(sorted(opaque_path(key, path) if key else path for path in paths))
