"""One input's SARIF or evidence, as it is sealed."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.checking import Declared
from heldout.analysis.records import Evidence, Finding
from heldout.custody.arms import Arm
from heldout.errors import Invalid
from heldout.formats.sarif import Scan, read_sarif
from heldout.formats.spelling import quoted
from heldout.intake.evidence import BASE, bases_in, read_evidence, sealable
from heldout.intake.manifest import Manifest, Names, opaque_path, path_key


class Report(NamedTuple):
    findings: tuple[Finding, ...]
    evidence: Evidence | None = None


class Reports:
    """Reads one arm's SARIF, or its evidence, an input at a time."""

    def __init__(self, manifest: Manifest, name: str, arm: Arm) -> None:
        self._name, self._arm = name, arm
        self.suffix = "jsonl" if self._arm.contracts else "sarif"
        key = path_key(bytes.fromhex(manifest.id_key))
        self._path_keys = {row.id: key for row in manifest.inputs if row.opaque}
        self._bases = bases_in(manifest) if self._arm.proofs else {}
        self._has_bases = any(self._bases.values())
        self._names = manifest.input_names() if self._arm.proofs else Names()

    def read(self, text: str, file: Path, input_id: str, root: str | None) -> Report:
        key = self._path_keys.get(input_id)
        if self._arm.contracts:
            sound = read_evidence(text, file, self._arm).sound()
            own = sealable(sound, self._arm, input_id, key, partial(self._named, file, input_id))
            return Report(Declared.by(self._arm).findings(own), own)
        scan = read_sarif(text, file, root)
        scan.require_success()
        scan.require_inside(root)
        self._require_version(scan)
        if renamed := scan.renamed_rules(self._arm.engine):
            raise Invalid("no_listed_rule", f"{file}: {renamed}", "Use the ids in its SARIF.")
        return Report(normalized(scan.findings, key))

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
