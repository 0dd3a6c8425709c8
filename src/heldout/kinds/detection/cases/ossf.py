"""Reading the OpenSSF CVE Benchmark's files. Each CVE is a vulnerable case and its fix."""

from pathlib import Path
from typing import Annotated

import msgspec

from heldout import progress
from heldout.files import spelling
from heldout.files.file_io import MAX_SETTINGS_FILE_BYTES, list_visible_files, parse_json, read_file_text
from heldout.files.repository_paths import parse_case_file_path
from heldout.files.spelling import prefix_errors_with_location
from heldout.kinds.detection.case_labels import CaseLabelLiteral, FileLineRange
from heldout.kinds.detection.cases.listing import ParsedCaseListing, ParsedCaseRow
from heldout.kinds.sources import OmittedCase


class _OssfWeaknessLocation(msgspec.Struct):
    file: str
    line: Annotated[int, msgspec.Meta(ge=1, lt=10**9)] | None = None


class _OssfWeakness(msgspec.Struct):
    location: _OssfWeaknessLocation
    explanation: str | None = None


class _OssfCommitWithWeaknesses(msgspec.Struct):
    commit: str = ""
    weaknesses: tuple[_OssfWeakness, ...] = ()


class OssfCveEntry(msgspec.Struct):
    CVE: str
    repository: str = ""
    state: str = "PUBLISHED"
    prePatch: _OssfCommitWithWeaknesses = msgspec.field(default_factory=_OssfCommitWithWeaknesses)
    postPatch: _OssfCommitWithWeaknesses = msgspec.field(default_factory=_OssfCommitWithWeaknesses)
    CWEs: tuple[str, ...] = ()

    def find_unpublished_cve_reason(self) -> tuple[str, str] | None:
        """Return a reason code and a phrase if this CVE is not published, or else None."""
        if self.state.strip().upper() == "PUBLISHED":
            return None
        return "unpublished", f"its state is {self.state}"


def find_cve_folder(path: Path) -> Path:
    return path / "CVEs" if (path / "CVEs").is_dir() else path


def read_ossf_benchmark_cases(path: Path) -> ParsedCaseListing:
    files = [path]
    if path.is_dir():
        files = [file for file in list_visible_files(find_cve_folder(path)) if file.suffix.lower() == ".json"]
    cases, skipped = list[ParsedCaseRow](), list[tuple[str, OmittedCase]]()
    for done, file in enumerate(files):
        text = read_file_text(file, MAX_SETTINGS_FILE_BYTES)
        progress.report("Reading CVE files", done, len(files))
        if '"CVE"' not in text and not file.name.upper().startswith("CVE-") and file != path:
            skipped.append((file.name, OmittedCase(str(file), "not_a_cve", 'it has no "CVE" field')))
            continue
        cve = parse_json(text, file, OssfCveEntry, "an OSSF CVE file")
        sides: dict[str, tuple[CaseLabelLiteral, _OssfCommitWithWeaknesses]] = {
            "prePatch": ("vulnerable", cve.prePatch),
            "postPatch": ("fixed", cve.postPatch),
        }
        for key, (label, side) in sides.items():
            where, name = f"{file}, {key}", f"{cve.CVE}.{key}"
            if fault := _find_cve_skip_reason(cve, side):
                skipped.append((name, OmittedCase(where, *fault)))
                continue
            with prefix_errors_with_location(where):
                cases.append(_build_ossf_case(cve, side, where, name, label))
    return ParsedCaseListing(cases, "public", skipped=tuple(skipped), ids_name_inputs=True)


def _find_cve_skip_reason(cve: OssfCveEntry, side: _OssfCommitWithWeaknesses) -> tuple[str, str] | None:
    if fault := cve.find_unpublished_cve_reason():
        return fault
    if not (cve.repository and cve.prePatch.commit and cve.prePatch.weaknesses and side.commit):
        return "incomplete", "it lacks a repository, a commit or a weakness"
    return None


def _build_ossf_case(
    cve: OssfCveEntry, side: _OssfCommitWithWeaknesses, where: str, name: str, label: CaseLabelLiteral
) -> ParsedCaseRow:
    return ParsedCaseRow(
        where=where,
        name=spelling.parse_case_id(name),
        label=label,
        # The benchmark writes some paths with a slash for the repository's root.
        places=tuple(
            FileLineRange(parse_case_file_path(weakness.location.file.lstrip("/")), weakness.location.line)
            for weakness in side.weaknesses
        ),
        repository=spelling.parse_repository_name(cve.repository),
        commit=spelling.parse_git_revision(side.commit),
        cwes=spelling.parse_cwe_lists(cve.CWEs),
        pair=cve.CVE if cve.postPatch.commit else None,
    )
