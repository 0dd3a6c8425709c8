"""Read one output file of a detector as `seal` would, without a ledger."""

from collections.abc import Mapping, Sequence
from os import fspath
from pathlib import Path

from msgspec import UNSET

from heldout.analysis.contract_checks import DeclaredContractsAndModels
from heldout.analysis.coverage import DetectorCoverageCounts, count_detector_coverage_stages
from heldout.analysis.ladder import assign_rungs_to_findings
from heldout.config.readers import (
    ContractPathDictOrModel,
    PlanPathDictOrModel,
    list_builtin_contract_files,
    name_config_file_for_errors,
    read_evidence_contract,
    read_plan_terms,
)
from heldout.custody.model import require_arm_in_plan
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import Terms
from heldout.errors import BadInput, format_list
from heldout.files.file_io import read_file_text, write_file_without_clobbering
from heldout.kinds.detection.output.detector_output import EVIDENCE_SUFFIX_PATTERN
from heldout.kinds.detection.output.evidence_file import EvidenceFault, EvidenceFileParser, EvidenceWithFaults
from heldout.kinds.detection.output.evidence_intake import parse_and_check_evidence_file
from heldout.kinds.detection.output.input_reports import get_sarif_settings
from heldout.kinds.detection.sarif.sarif_reader import SarifReadingSettings, read_sarif
from heldout.kinds.detection.sarif.sarif_writer import WRITTEN_BY_HELDOUT_BYTES, format_findings_as_sarif
from heldout.paths import PathName
from heldout.projections.results import Result
from heldout.scoring.finding_details import FindingWithRungRow
from heldout.scoring.measurement import ReportedArmMetrics


class Report(Result, frozen=True):
    findings: list[FindingWithRungRow]
    dropped: int
    """The number of SARIF results that are suppressed, absent, or not of the kind `fail`."""
    failure: str | None
    """The reason why `seal` would reject the scan as unfinished, if any."""
    unread: list[str]
    """The files that the tool says it could not read."""
    corrections: dict[str, tuple[int, ...]]
    """The CWEs that scoring uses in place of those that the tool states, by rule."""


class EvidenceCheck(Result, frozen=True):
    valid: bool
    faults: list[EvidenceFault]
    funnel: DetectorCoverageCounts | None
    """The counts of questions at each stage of analysis, or None if the file is invalid."""


def findings(
    file: PathName, *, root: PathName | None = None, plan: PlanPathDictOrModel | None = None, arm: str | None = None
) -> Report:
    """Return the findings in a SARIF report or a .jsonl evidence file, as heldout reads them.

    Without `plan`, each finding has the CWEs that its tool states, and no rung is raised.
    """
    path, planned, conventions = Path(file), None, SarifReadingSettings()
    if chosen := _read_plan_and_arm(plan, arm):
        planned, conventions = chosen[0].arms[chosen[1]], get_sarif_settings(*chosen, None)
    if planned.contracts if planned else EVIDENCE_SUFFIX_PATTERN.search(path.name):
        read, planned = _read_evidence_file(path, planned, ())
        evidence = read.get_evidence_or_raise_fault()
        found = [*map(FindingWithRungRow.from_finding_with_rung, assign_rungs_to_findings(planned, (), evidence))]
        return Report(found, 0, None, list(evidence.end.unread), {})
    root = fspath(root) if root else None
    scan = read_sarif(read_file_text(path), path, root, conventions)
    if root:
        scan.require_finding_paths_inside_root(root)
    ranking = assign_rungs_to_findings(planned or Arm(""), scan.findings, None)
    failure = scan.failure.cause if scan.failure else None
    found = [*map(FindingWithRungRow.from_finding_with_rung, ranking)]
    return Report(found, scan.dropped, failure, sorted(scan.unread), scan.corrections)


def check_evidence(
    file: PathName,
    *,
    contracts: Sequence[ContractPathDictOrModel] = (),
    plan: PlanPathDictOrModel | None = None,
    arm: str | None = None,
) -> EvidenceCheck:
    """Validate an evidence file, and return every error with its line. Check `valid`.

    The contracts are those of the arm in `plan`, or else `contracts` and the built-in ones.
    """
    chosen = _read_plan_and_arm(plan, arm)
    planned = chosen[0].arms[chosen[1]] if chosen else None
    if planned and (contracts or not planned.contracts):
        message = f"With a plan, only its arm's contracts apply. It has {len(planned.contracts)}."
        raise BadInput("usage", message, "List them in the plan, or give only --contract.")
    read, planned = _read_evidence_file(Path(file), planned, contracts)
    if read.faults:
        return EvidenceCheck(False, read.faults, None)
    size = sum(read.evidence.end.bytes.values())
    return EvidenceCheck(
        True,
        [],
        count_detector_coverage_stages(
            size, read.evidence.questions, DeclaredContractsAndModels.from_arm_declarations(planned)
        ),
    )


def write_sarif(arms: Mapping[str, ReportedArmMetrics], file: PathName) -> None:
    """Write as SARIF the `arms` of a score or a rehearsal that was made with `findings=True`."""
    if any(arm.findings is UNSET for arm in arms.values()):
        raise BadInput("usage", "These arms come without their findings.", "Give findings=True.")
    write_file_without_clobbering(Path(file), format_findings_as_sarif(arms), replaces=WRITTEN_BY_HELDOUT_BYTES)


def _read_plan_and_arm(plan: PlanPathDictOrModel | None, arm: str | None) -> tuple[Terms, str] | None:
    if plan is None and arm is None:
        return None
    if plan is None:
        raise BadInput("usage", "--arm is an arm of a plan.", "Give --plan PLAN.toml too.")
    terms = read_plan_terms(plan, rehearsal=True)
    if arm is None and len(terms.arms) > 1:
        message = f"{name_config_file_for_errors(plan)} has {format_list(terms.arms)}."
        raise BadInput("arm_needed", message, "Name one with --arm.")
    require_arm_in_plan(terms, arm := arm or next(iter(terms.arms)))
    return terms, arm


def _read_evidence_file(
    path: Path, planned: Arm | None, files: Sequence[ContractPathDictOrModel]
) -> tuple[EvidenceWithFaults, Arm]:
    if planned:
        return parse_and_check_evidence_file(read_file_text(path), path, planned), planned
    lines = EvidenceFileParser(read_file_text(path), path)
    shipped = list_builtin_contract_files()
    stock = [name for name in shipped if not lines.header or name in lines.header.contracts]
    contracts = [read_evidence_contract(source, Path()) for source in (*stock, *files)]
    named = set(lines.header.contracts if lines.header else ())
    if unknown := sorted(named - {contract.name for contract in contracts}):
        message = f"{path} is under the contract {format_list(unknown)}, which heldout does not ship."
        raise BadInput("bad_contract", message, "Give --plan, or to `evidence check`, --contract.")
    read = lines.check_evidence_against_contracts(DeclaredContractsAndModels(contracts, None, True), None)
    return read, Arm("", contracts=tuple(contracts))
