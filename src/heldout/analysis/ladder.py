"""Gives each finding its rung, the strength of its evidence, from the plan and never the arm."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from heldout.analysis.contract_checks import DeclaredContractsAndModels
from heldout.analysis.evidence_records import CodeQuestionWithDecision, DetectorEvidenceForInput, Finding
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import EVIDENCE_RUNGS_IN_ORDER, Rung

FindingRungReasonCode = Literal[
    "not_deterministic",
    "language_model",
    "rule_unlisted",
    "corroborating_rule",
    "entailing_rule",
    "no_engine",
    "engine_silent",
    "engine_indeterminate",
    "engine_suspects",
    "engine_corroborates",
    "engine_entails",
    "engine_satisfied",
    "proof",
]
"""The reason why a finding has its rung. `engine_satisfied` means that it is dropped."""


class FindingWithRung(NamedTuple):
    finding: Finding
    rung: Rung
    ground: FindingRungReasonCode
    question: CodeQuestionWithDecision | None = None

    def is_finding_at_or_above_rung(self, rung: Rung) -> bool:
        return self.ground != "engine_satisfied" and EVIDENCE_RUNGS_IN_ORDER.index(
            self.rung
        ) >= EVIDENCE_RUNGS_IN_ORDER.index(rung)


def assign_rungs_to_findings(
    arm: Arm, findings: Sequence[Finding], evidence: DetectorEvidenceForInput | None
) -> list[FindingWithRung]:
    """Rank an arm's findings on one input. Only labels can give `execution_confirmed`, later."""
    if evidence is None:
        return [FindingWithRung(finding, *_choose_finding_rung(arm, finding.rule)) for finding in findings]
    declared, rows = DeclaredContractsAndModels.from_arm_declarations(arm), []
    for question in evidence.questions:
        if declared.get_question_outcome(question) == "violated":
            finding = declared.make_finding_from_question(question)
            rows.append(
                FindingWithRung(finding, *_choose_finding_rung(arm, finding.rule, bool(question.calls)), question)
            )
    return sorted(rows, key=lambda row: row.finding.get_finding_sort_key())


def _choose_finding_rung(arm: Arm, rule: str, was_asked: bool = False) -> tuple[Rung, FindingRungReasonCode]:
    if was_asked:
        return "suspicion", "language_model"
    if not arm.engine:
        return "suspicion", "not_deterministic"
    if rule in arm.engine.entails:
        return "model_entailed", "entailing_rule"
    if rule in arm.engine.corroborates:
        return "model_corroborated", "corroborating_rule"
    return "suspicion", "rule_unlisted"
