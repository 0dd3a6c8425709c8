"""Read one output file of a detector as `seal` would, without a ledger."""

from collections.abc import Mapping, Sequence
from os import fspath
from pathlib import Path

from msgspec import UNSET

from heldout.analysis.contract_checks import Declarations
from heldout.analysis.coverage import CoverageFunnel, count_funnel_stages
from heldout.analysis.ladder import rank_findings
from heldout.config.readers import (
    ContractSource,
    PlanSource,
    describe_source,
    list_shipped_contracts,
    read_contract,
    read_plan,
)
from heldout.custody.model import require_arm
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import Terms
from heldout.errors import BadInput, format_list
from heldout.files.file_io import read_text, write_file
from heldout.kinds.detection.output.detector_output import EVIDENCE_SUFFIX
from heldout.kinds.detection.output.evidence_file import (
    CheckedEvidence,
    EvidenceFault,
    EvidenceParser,
)
from heldout.kinds.detection.output.evidence_intake import read_evidence
from heldout.kinds.detection.output.input_reports import get_sarif_settings
from heldout.kinds.detection.sarif.sarif_reader import SarifSettings, read_sarif
from heldout.kinds.detection.sarif.sarif_writer import WRITTEN_BY_MARKER, format_findings_as_sarif
from heldout.paths import PathName
from heldout.projections.results import Result
from heldout.scoring.finding_details import RankedFinding
from heldout.scoring.measurement import ArmFigures


class Report(Result, frozen=True):
    findings: list[RankedFinding]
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
    funnel: CoverageFunnel | None
    """The counts of questions at each stage of analysis, or None if the file is invalid."""


def findings(
    file: PathName,
    *,
    root: PathName | None = None,
    plan: PlanSource | None = None,
    arm: str | None = None,
) -> Report:
    """Return the findings in a SARIF report or a .jsonl evidence file, as heldout reads them.

    Without `plan`, each finding has the CWEs that its tool states, and no rung is raised.
    """
    path, planned, conventions = Path(file), None, SarifSettings()
    if chosen := _read_plan_and_arm(plan, arm):
        planned, conventions = chosen[0].arms[chosen[1]], get_sarif_settings(*chosen, None)
    if planned.contracts if planned else EVIDENCE_SUFFIX.search(path.name):
        read, planned = _read_evidence_file(path, planned, ())
        evidence = read.get_valid_evidence()
        found = [*map(RankedFinding.from_ranked, rank_findings(planned, (), evidence))]
        return Report(found, 0, None, list(evidence.end.unread), {})
    root = fspath(root) if root else None
    scan = read_sarif(read_text(path), path, root, conventions)
    if root:
        scan.require_inside_root(root)
    ranking = rank_findings(planned or Arm(""), scan.findings, None)
    failure = scan.failure.cause if scan.failure else None
    found = [*map(RankedFinding.from_ranked, ranking)]
    return Report(found, scan.dropped, failure, sorted(scan.unread), scan.corrections)


def check_evidence(
    file: PathName,
    *,
    contracts: Sequence[ContractSource] = (),
    plan: PlanSource | None = None,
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
        True, [], count_funnel_stages(size, read.evidence.questions, Declarations.from_arm(planned))
    )


def write_sarif(arms: Mapping[str, ArmFigures], file: PathName) -> None:
    """Write as SARIF the `arms` of a score or a rehearsal that was made with `findings=True`."""
    if any(arm.findings is UNSET for arm in arms.values()):
        raise BadInput("usage", "These arms come without their findings.", "Give findings=True.")
    write_file(Path(file), format_findings_as_sarif(arms), replaces=WRITTEN_BY_MARKER)


def _read_plan_and_arm(plan: PlanSource | None, arm: str | None) -> tuple[Terms, str] | None:
    if plan is None and arm is None:
        return None
    if plan is None:
        raise BadInput("usage", "--arm is an arm of a plan.", "Give --plan PLAN.toml too.")
    terms = read_plan(plan, rehearsal=True)
    if arm is None and len(terms.arms) > 1:
        message = f"{describe_source(plan)} has {format_list(terms.arms)}."
        raise BadInput("arm_needed", message, "Name one with --arm.")
    require_arm(terms, arm := arm or next(iter(terms.arms)))
    return terms, arm


def _read_evidence_file(
    path: Path, planned: Arm | None, files: Sequence[ContractSource]
) -> tuple[CheckedEvidence, Arm]:
    if planned:
        return read_evidence(read_text(path), path, planned), planned
    lines = EvidenceParser(read_text(path), path)
    shipped = list_shipped_contracts()
    stock = [name for name in shipped if not lines.header or name in lines.header.contracts]
    contracts = [read_contract(source, Path()) for source in (*stock, *files)]
    named = set(lines.header.contracts if lines.header else ())
    if unknown := sorted(named - {contract.name for contract in contracts}):
        message = (
            f"{path} is under the contract {format_list(unknown)}, which heldout does not ship."
        )
        raise BadInput("bad_contract", message, "Give --plan, or to `evidence check`, --contract.")
    read = lines.check_contracts(Declarations(contracts, None, True), None)
    return read, Arm("", contracts=tuple(contracts))
