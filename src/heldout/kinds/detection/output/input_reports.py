"""One input's SARIF or evidence, as it is sealed."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.contract_checks import Declared
from heldout.analysis.evidence_records import Evidence, Finding
from heldout.client.manifest import Manifest, opaque_path, path_key, spellings_of
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import Detection, Kind
from heldout.errors import BadInput, Invalid
from heldout.files.spelling import quoted
from heldout.kinds.detection.findings import PathCheck, Remarks
from heldout.kinds.detection.output.evidence_intake import BASE, bases_in, read_evidence, sealable
from heldout.kinds.detection.output.path_checks import (
    Fitted,
    fit_scan,
    require_fitting,
    require_own_input,
)
from heldout.kinds.detection.sarif.sarif_reader import Conventions, Scan, read_sarif
from heldout.kinds.kind_intake import FilesOf


class Report(NamedTuple):
    findings: tuple[Finding, ...]
    evidence: Evidence | None = None
    remarks: Remarks = Remarks()


def conventions_of(terms: Terms, arm: str, kind: Kind | None) -> Conventions:
    """A plan of scoring version 1 keeps the first location, and the CWEs that a tool states."""
    own = terms.arms[arm]
    if terms.scoring == 1:
        return Conventions("first", own.accepted_notifications)
    as_stated = terms.match.stated_cwes or (isinstance(kind, Detection) and kind.stated_cwes)
    return Conventions(own.locations, own.accepted_notifications, corrects_cwes=not as_stated)


class Reports:
    """Reads one arm's SARIF, or its evidence, an input at a time."""

    def __init__(
        self, manifest: Manifest, terms: Terms, name: str, kind: Kind, files_of: FilesOf | None
    ) -> None:
        self._name, self._arm, self._files_of = name, terms.arms[name], files_of
        self._conventions, self._aligns = conventions_of(terms, name, kind), terms.scoring > 1
        self.suffix = "jsonl" if self._arm.contracts else "sarif"
        key = path_key(bytes.fromhex(manifest.id_key))
        self._path_keys = {row.id: key for row in manifest.inputs if row.opaque}
        self._bases = bases_in(manifest) if self._arm.proofs else {}
        self._has_bases = any(self._bases.values())
        self._names, self._inputs = manifest.input_names(), {row.id: row for row in manifest.inputs}

    def read(self, text: str, file: Path, input_id: str, root: str | None) -> Report:
        key = self._path_keys.get(input_id)
        files = self._files_of(input_id) if self._files_of else None
        if self._arm.contracts:
            sound = read_evidence(text, file, self._arm).sound()
            if files is not None:
                require_fitting(sound, files, str(file))
            own = sealable(sound, self._arm, input_id, key, partial(self._named, file, input_id))
            remarks = Remarks(paths=None if files is None else "checked")
            return Report(Declared.by(self._arm).findings(own), own, remarks)
        scan = read_sarif(text, file, root, self._conventions)
        scan.require_inside(root)
        scan.require_success()
        self._require_version(scan)
        if renamed := scan.renamed_rules(self._arm.engine):
            raise Invalid("no_listed_rule", f"{file}: {renamed}", "Use the ids in its SARIF.")
        if files is None:
            fitted = Fitted(scan.findings, scan.unread, self._named_folder(scan, input_id))
        else:
            fitted = fit_scan(scan, files)
            require_own_input(scan, fitted, files)
        unread, strays = (normalized_paths(own, key) for own in (fitted.unread, fitted.strays))
        remarks = Remarks(unread, fitted.paths, strays)
        return Report(normalized(fitted.findings, key), None, remarks)

    def require_alignable(self) -> None:
        """The paths of an input that is held by opaque reference are digests to the score."""
        if self._path_keys and self._aligns and not self._files_of:
            raise BadInput(
                "clones_needed",
                "Some inputs are held by opaque reference, so no score could mend their paths.",
                "Give --clones DIR, so that they are checked now.",
            )

    def _named_folder(self, scan: Scan, input_id: str) -> PathCheck | None:
        """After `bandit -r shop` every path starts with shop/, but so may a package's own."""
        paths = {finding.path for finding in scan.findings if finding.path} | scan.unread
        folders = {path.partition("/")[0] if "/" in path else "" for path in paths}
        names = {name.casefold() for name in spellings_of(self._inputs[input_id])}
        is_named = len(folders) == 1 and min(folders).casefold() in names
        return "in_named_folder" if is_named and self._aligns else None

    def _require_version(self, scan: Scan) -> None:
        planned = self._arm.reported_version()
        if stated := scan.other_version(planned):
            raise Invalid(
                "version_contradicted",
                f"{scan.path} comes from version {quoted(stated)}, "
                f"and the plan has {self._name} at {quoted(planned)}.",
                "Run the planned version. If the arm's version is not its tool's, the plan must "
                "give tool_version.",
            )

    def _named(self, file: Path, input_id: str, name: str) -> tuple[str, ...]:
        if name == BASE and self._has_bases:
            return self._bases[input_id]
        if len(ids := self._names.find(name)) != 1:
            raise Invalid(
                "unknown_input",
                f"{file}: a proof's other side, {quoted(name)}, is not one input.",
                f'Name it as you would its report, or where inputs are changes, write "{BASE}".',
            )
        return (ids[0],)


def normalized(findings: Iterable[Finding], key: bytes | None) -> tuple[Finding, ...]:
    """`key` hides the paths, for an input that is held by opaque reference."""
    if key:
        findings = [replace(f, path=f.path and opaque_path(key, f.path)) for f in findings]
    return tuple(sorted(findings, key=Finding.order))


def normalized_paths(paths: Iterable[str], key: bytes | None) -> tuple[str, ...]:
    return tuple(sorted(opaque_path(key, path) if key else path for path in paths))
