"""Checking that a detector's output can be scored under its plan. No check needs a label."""

from heldout.analysis.contract_checks import DeclaredContractsAndModels, find_contract_breaches
from heldout.analysis.sealed_evidence import evidence_has_free_text
from heldout.custody.plans.gates import passes_gate
from heldout.custody.plans.terms import Terms
from heldout.errors import Insufficient, Invalid, format_list
from heldout.kinds.detection.findings import DetectorFindingsByInput
from heldout.statistics.clusters import make_independent_case_sample

_FIX_AND_REHEARSE_ADVICE = "This says nothing about the arm's quality. Fix the cause, and rehearse."


def require_evidence_fits_contracts(observed: DetectorFindingsByInput, arm: str, terms: Terms) -> None:
    # After a blind run nobody may see the evidence, so no message here quotes any.
    planned, by_input = terms.arms[arm], observed.evidence or {}
    reported = {key for key in observed.inputs if planned.contracts and observed.has_report_for_input(key)}
    unbacked = (found for key, found in observed.inputs.items() if key not in reported)
    if by_input.keys() != reported or (planned.contracts and any(unbacked)):
        message = f"The evidence of {arm} does not cover exactly the inputs that its plan requires."
        raise Invalid("evidence_missing", message, _FIX_AND_REHEARSE_ADVICE)
    declared = DeclaredContractsAndModels.from_arm_declarations(planned)
    for key, evidence in by_input.items():
        if reasons := sorted({breach.reason for breach in find_contract_breaches(evidence, declared)}):
            message = f"The evidence of {arm} breaks its contracts: {format_list(reasons)}."
            raise Invalid("bad_evidence", message, _FIX_AND_REHEARSE_ADVICE)
        if evidence_has_free_text(evidence, declared):
            message = f"The evidence of {arm} was sealed with its free text, which a release shows."
            raise Invalid("bad_evidence", message, _FIX_AND_REHEARSE_ADVICE)
        if evidence.input != key or declared.list_findings_in_evidence(evidence) != observed.inputs[key]:
            message = f"The evidence of {arm} is for another input, or contradicts its findings."
            raise Invalid("evidence_contradicted", message, _FIX_AND_REHEARSE_ADVICE)


def require_arm_did_real_analysis(observed: DetectorFindingsByInput, arm: str, terms: Terms) -> None:
    """Refuse an arm that read nothing, never called its model, or matched no listed rule."""
    planned = terms.arms[arm]
    if planned.engine and not planned.contracts:
        rules = {finding.rule for found in observed.inputs.values() for finding in found}
        if rules and rules.isdisjoint((*planned.engine.entails, *planned.engine.corroborates)):
            message = f"No finding of {arm} has a rule that the plan lists for a higher rung."
            raise Invalid("no_listed_rule", message, "`heldout findings` shows the rules' ids.")
    all_evidence = (observed.evidence or {}).values()
    for ecosystem in terms.list_contract_ecosystems(arm):
        if not any(evidence.end.bytes.get(ecosystem) for evidence in all_evidence):
            raise Invalid("nothing_read", f"{arm} read no bytes of {ecosystem}.", _FIX_AND_REHEARSE_ADVICE)
    if planned.language_models and not _count_model_calls(observed):
        raise Invalid("no_call", f"{arm} never called its language model.", _FIX_AND_REHEARSE_ADVICE)


def require_enough_model_calls(observed: DetectorFindingsByInput, arm: str, terms: Terms) -> None:
    if not terms.arms[arm].language_models:
        return
    calls, bound = _count_model_calls(observed), terms.gates["valid_reply_rate"]
    if not passes_gate(terms.confidence, "valid_reply_rate", bound, make_independent_case_sample(calls, calls)):
        raise Insufficient(
            "insufficient",
            f"{arm} made too few calls for any replies to pass valid_reply_rate.",
            f"`heldout size --expect 1 --at-least {bound}` says how many it takes.",
        )


def _count_model_calls(observed: DetectorFindingsByInput) -> int:
    return sum(len(q.calls) for row in (observed.evidence or {}).values() for q in row.questions)


def require_plan_accepts_verdicts(arm: str, terms: Terms) -> None:
    if terms.has_gate_on_metric("precision_with_unmatched"):
        raise Invalid(
            "findings_needed",
            f"The plan counts findings that answer no case, and {arm} gave only verdicts.",
            "Seal SARIF, or set `count_unmatched = false` in the plan.",
        )
    planned, combined = terms.arms[arm], (terms.combined or {}).values()
    is_arbitrated = any(row.engine and arm in row.list_component_arms() for row in combined)
    if planned.contracts or planned.engine or is_arbitrated:
        raise Invalid(
            "findings_needed",
            f"The plan ranks the findings of {arm}, which gave only verdicts.",
            "Seal its SARIF, or its evidence.",
        )
