"""Writing a score's findings as SARIF 2.1.0, with a run for each arm."""

from collections.abc import Mapping
from urllib.parse import quote

from heldout.projections.results import to_json
from heldout.scoring.finding_details import FindingWithMatchedCases
from heldout.scoring.measurement import ReportedArmMetrics

WRITTEN_BY_HELDOUT_BYTES = b'"writtenBy":"heldout"'
"""The bytes that mark a SARIF file as written by heldout, so that it may be overwritten."""
_ENGINE_SARIF_SUPPRESSION_JSON = {
    "kind": "external",
    "justification": "The arbitrating engine says that it is satisfied.",
}


def format_findings_as_sarif(arms: Mapping[str, ReportedArmMetrics]) -> bytes:
    runs = [
        {"tool": {"driver": {"name": name}}, "results": [*map(_to_sarif_result, found or ())]}
        for name, arm in arms.items()
        if (found := arm.findings) is not None
    ]
    return to_json({"version": "2.1.0", "runs": runs, "properties": {"writtenBy": "heldout"}})


def _to_sarif_result(finding: FindingWithMatchedCases) -> dict[str, object]:
    place: dict[str, object] = {"artifactLocation": {"uri": quote(finding.path or "")}}
    place |= {"region": {"startLine": finding.line}} if finding.line else {}
    names = "rung", "ground", "arm", "input", "cases"
    properties = {name: getattr(finding, name) for name in names}
    return {
        "ruleId": finding.rule,
        "level": "note" if finding.rung == "suspicion" else "warning",
        "message": {"text": f"{finding.rung} ({finding.ground})"},
        "locations": [{"physicalLocation": place}] if finding.path else [],
        "suppressions": [_ENGINE_SARIF_SUPPRESSION_JSON] if finding.dropped else [],
        "properties": properties | {"tags": [f"CWE-{cwe}" for cwe in finding.cwes]},
    }
