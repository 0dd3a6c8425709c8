"""From an arm's files to its observation, refusing without labels whatever would waste a spend."""

import re
import unicodedata
from collections.abc import Sequence
from os import fspath
from pathlib import Path

from heldout import progress
from heldout.analysis.evidence_records import Finding
from heldout.client.manifest import Manifest
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import Detection
from heldout.errors import Invalid, format_count, format_list
from heldout.files.file_io import as_text, files_under
from heldout.files.spelling import quoted
from heldout.kinds.detection.findings import (
    DetectorOutput,
    Findings,
    Remarks,
    Verdicts,
    count_by_family,
)
from heldout.kinds.detection.matching.evidence_soundness import (
    require_verdicts_suffice,
    require_worked,
)
from heldout.kinds.detection.output.input_reports import Report, Reports
from heldout.kinds.detection.output.verdict_table import read_verdicts
from heldout.kinds.kind_intake import TABLE_FILE, Reading
from heldout.kinds.sources import Output
from heldout.scoring.observed import Observed

_MAP_RULES = "In the plan, map rules to families in [arms.{}.rules], or set any_family."
_SARIF = re.compile(r"\.sarif(\.json)?(\.gz)?$", re.IGNORECASE)
_JSON = re.compile(r"\.json(\.gz)?$", re.IGNORECASE)
EVIDENCE = re.compile(r"(\.evidence)?\.jsonl(\.gz)?$", re.IGNORECASE)


def list_detector_files(folder: Path, reading: Reading) -> list[Path]:
    """Return a folder's evidence, reports or tables, passing over any other file."""
    names, everything = reading.manifest.input_names(), files_under(folder)
    if reading.terms.arms[reading.arm].contracts:
        return [file for file in everything if EVIDENCE.search(file.name)]
    reports = [
        file
        for file in everything
        if _SARIF.search(file.name) or (_JSON.search(file.name) and names.find(_stem(file, folder)))
    ]
    return reports or [file for file in everything if TABLE_FILE.search(file.name)]


def read_detector_output(
    files: dict[Path, bytes], output: Output, reading: Reading
) -> DetectorOutput:
    file, data = next(iter(files.items()))
    is_evidence = reading.terms.arms[reading.arm].contracts
    named = is_evidence or _SARIF.search(file.name) or _JSON.search(file.name)
    if named or (not TABLE_FILE.search(file.name) and re.match(r"\s*\{", as_text(data, file))):
        observed = _findings(files, output, reading)
        require_answerable(observed, reading)
        require_worked(observed, reading.arm, reading.terms)
        return observed
    if re.match(rb'[^\n]{0,4000}"type" *: *"header"', data):
        raise Invalid(
            "undeclared_evidence",
            f"{file} is evidence, and the plan gives {reading.arm} no contract to hold it to.",
            "List its `contracts` in the plan.",
        )
    require_verdicts_suffice(reading.arm, reading.terms)
    return _verdicts(files, output, reading.manifest)


def _findings(files: dict[Path, bytes], output: Output, reading: Reading) -> Findings:
    manifest, folder = reading.manifest, Path(output.path)
    found: dict[str, Report] = {}
    sources: dict[str, list[Path]] = {}
    reports = Reports(manifest, reading.terms, reading.arm, reading.kind, reading.files_of)
    for done, (file, input_id) in enumerate(_inputs_of(list(files), folder, manifest).items()):
        progress.report("Reading reports", done, len(files))
        root = fspath(output.root or "").replace("{input}", _stem(file, folder)) or None
        findings = reports.read(as_text(files[file], file), file, input_id, root)
        others = sources.setdefault(input_id, [])
        # Two CVEs of OSSF's can share a commit, and each names a report of it.
        renamed = all(_stem(file, folder).lower() != _stem(f, folder).lower() for f in others)
        if others and not (manifest.ids_name_inputs and renamed and found[input_id] == findings):
            raise Invalid(
                "duplicate_input",
                f"{others[0]} and {file} are reports on the same input.",
                "Keep one. An input is a repository at a commit, and may carry several cases.",
            )
        others.append(file)
        found[input_id] = findings
    if len(found) < len(manifest.inputs):
        missing = sorted(name for own, name in manifest.shown_inputs().items() if own not in found)
        raise Invalid(
            "missing_input",
            f"{output.path} has no report on {format_count(len(missing), 'input')}: "
            f"{format_list(missing)}.",
            f"Give a folder with one file for each, named like {missing[0]}.{reports.suffix}.",
            missing=missing,
        )
    reports.require_alignable()
    evidence = {key: own.evidence for key, own in found.items() if own.evidence}
    remarks = {key: own.remarks for key, own in found.items() if own.remarks != Remarks()}
    inputs = {key: own.findings for key, own in found.items()}
    return Findings(inputs, evidence=evidence or None, remarks=remarks or None)


def _inputs_of(files: list[Path], folder: Path, manifest: Manifest) -> dict[Path, str]:
    if files == [folder] and len(manifest.inputs) == 1:
        return {folder: manifest.inputs[0].id}
    names, inputs = manifest.input_names(), {}
    for file in files:
        name = _stem(file, folder)
        # A report may lie in a subfolder, or be the one report in a folder named for its input.
        within, _, base = name.rpartition("/")
        ids = names.find(name) or names.find(base) or names.find(within)
        if len(ids) == 1:
            inputs[file] = ids[0]
        elif file != folder and name not in manifest.skipped:
            raise Invalid(
                "ambiguous_input" if ids else "unknown_input",
                f"{file}: its name is that of {'several inputs' if ids else 'no input'}.",
                "Name it by the id of a case on its input, or move it out of the folder.",
            )
    return inputs


def _verdicts(files: dict[Path, bytes], output: Output, manifest: Manifest) -> Verdicts:
    names, skipped = manifest.case_names(), set(manifest.skipped)
    own_names = {case.id: case.names for case in manifest.cases}
    flagged: dict[str, bool] = {}
    seen: set[str] = set()
    for file, data in files.items():
        rows = read_verdicts(as_text(data, file), file, output.case_column, output.flagged_column)
        for row, name, verdict in rows:
            ids = names.find(name)
            if len(ids) != 1:
                if name in skipped:
                    continue
                raise Invalid(
                    "unknown_case",
                    f"{file}, row {row}: {quoted(name)} is not one case of the population.",
                    "Use the ids that the cases were frozen with.",
                )
            # Cases that the freeze merged may each have a row, if the rows agree.
            spoken = name if name in own_names[ids[0]] else own_names[ids[0]][0]
            if spoken in seen or flagged.setdefault(ids[0], verdict) != verdict:
                raise Invalid(
                    "duplicate_case",
                    f"{file}, row {row}: {quoted(name)}, or one merged with it, has another row.",
                    "Keep one row for each case.",
                )
            seen.add(spoken)
    if missing := sorted(case.names[0] for case in manifest.cases if case.id not in flagged):
        raise Invalid(
            "missing_case",
            f"{output.path} has no verdict on {format_count(len(missing), 'case')}: "
            f"{format_list(missing)}.",
            "Give every case a row, flagged or not: a missing row is never taken for silence.",
        )
    return Verdicts(flagged)


def require_answerable(observed: Findings, reading: Reading) -> None:
    terms, census = reading.terms, reading.census
    if placeless := census.remark("placeless"):
        raise Invalid(
            "cases_without_place",
            f"No finding could answer the {format_count(placeless, 'case')} frozen with no path.",
            "Seal a `case, flagged` table instead.",
        )
    if terms.match.any_family:
        return
    rules = {row.rule: row.family for row in terms.arms[reading.arm].rules}
    require_families([f for own in observed.inputs.values() for f in own], terms, reading.arm)
    for name in terms.scopes:
        scope, family = census.scopes.get(name), name.partition("/")[0]
        if scope and scope.remarks.get("without_cwe") and family not in rules.values():
            raise Invalid(
                "family_without_cwe",
                f"No CWE leads to the family {family}, so no finding could match in {name}.",
                _MAP_RULES.format(reading.arm),
            )


def require_families(findings: Sequence[Finding], terms: Terms, arm: str) -> None:
    rules = {row.rule for row in terms.arms[arm].rules}
    if findings and not (
        terms.match.any_family or any(f.cwes or f.rule in rules for f in findings)
    ):
        message = "No finding has a CWE or a mapped rule, so none could match."
        raise Invalid("no_family", message, _MAP_RULES.format(arm))


def require_claimed_family(observed: Observed, reading: Reading) -> None:
    """Refuse output that would score zero, and is more often a slip than a result."""
    if not isinstance(observed, Findings):
        return
    assert isinstance(reading.kind, Detection)
    counts = count_by_family(observed, reading.terms, reading.arm, reading.kind)
    total = sum(map(len, observed.inputs.values()))
    if not total and all(map(observed.unread, observed.inputs)):
        raise Invalid(
            "nothing_read",
            "The output has no finding, and every report names files that the arm could not read.",
            "`heldout findings` shows them. Mend the cause, or if this is the result, give --yes.",
        )
    if total and counts and not any(counts.values()):
        raise Invalid(
            "no_claimed_family",
            f"The output has {format_count(total, 'finding')}, "
            f"and none is of {format_list(counts)}, "
            "so it would score zero.",
            "`heldout findings` shows each one's rule and CWEs. "
            f"{_MAP_RULES.format(reading.arm)} If this is really the result, give --yes.",
        )


def _stem(file: Path, folder: Path) -> str:
    name = file.name if file == folder else file.relative_to(folder).as_posix()
    suffix = next((kind for kind in (_SARIF, EVIDENCE) if kind.search(name)), _JSON)
    return unicodedata.normalize("NFC", suffix.sub("", name))
