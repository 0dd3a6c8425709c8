"""What an observation's evidence must be, as a whole. None of it needs a label."""

from heldout.analysis.contract_checks import Declared, breaches
from heldout.analysis.sealed_evidence import has_free_text
from heldout.custody.plans.gates import passes
from heldout.custody.plans.terms import Terms
from heldout.errors import Insufficient, Invalid, format_list
from heldout.kinds.detection.findings import Findings
from heldout.scoring.observed import Observed
from heldout.statistics.clusters import independent_sample

_MEND = "This is no verdict on the arm. Mend it, and rehearse."


def require_sound(observed: Observed, arm: str, terms: Terms) -> None:
    """After a blind run nobody may see the evidence, so no message here quotes any."""
    if not isinstance(observed, Findings):
        return
    planned, evidence = terms.arms[arm], observed.evidence or {}
    reported = {key for key in observed.inputs if planned.contracts and observed.has_report(key)}
    unbacked = planned.contracts and any(
        observed.inputs[k] for k in observed.inputs.keys() - reported
    )
    if evidence.keys() != reported or unbacked:
        message = f"The evidence of {arm} is not on exactly the inputs that its plan calls for."
        raise Invalid("evidence_missing", message, _MEND)
    declared = Declared.by(planned)
    for key, own in evidence.items():
        if reasons := sorted({breach.reason for breach in breaches(own, declared)}):
            message = f"The evidence of {arm} breaks its contracts: {format_list(reasons)}."
            raise Invalid("bad_evidence", message, _MEND)
        if has_free_text(own, declared):
            message = f"The evidence of {arm} was sealed with its free text, which a release shows."
            raise Invalid("bad_evidence", message, _MEND)
        if own.input != key or declared.findings(own) != observed.inputs[key]:
            message = f"The evidence of {arm} is not of its input, or does not give its findings."
            raise Invalid("evidence_contradicted", message, _MEND)


def require_worked(observed: Observed, arm: str, terms: Terms) -> None:
    """Silence must come from having looked, and a suspicion from more than a misspelt rule."""
    planned = terms.arms[arm]
    if not isinstance(observed, Findings):
        return
    if planned.engine and not planned.contracts:
        rules = {finding.rule for own in observed.inputs.values() for finding in own}
        if rules and rules.isdisjoint((*planned.engine.entails, *planned.engine.corroborates)):
            message = f"No finding of {arm} has a rule that the plan lists, so none could rise."
            raise Invalid("no_listed_rule", message, "`heldout findings` shows the rules' ids.")
    evidence = (observed.evidence or {}).values()
    for ecosystem in terms.ecosystems_of(arm):
        if not any(own.end.bytes.get(ecosystem) for own in evidence):
            raise Invalid("nothing_read", f"{arm} read no bytes of {ecosystem}.", _MEND)
    if planned.language_models and not _calls(observed):
        raise Invalid("no_call", f"{arm} has a language model, and never called it.", _MEND)


def require_enough_calls(observed: Observed, arm: str, terms: Terms) -> None:
    if not (isinstance(observed, Findings) and terms.arms[arm].language_models):
        return
    calls, bound = _calls(observed), terms.gates["valid_reply_rate"]
    if not passes(terms.confidence, "valid_reply_rate", bound, independent_sample(calls, calls)):
        raise Insufficient(
            "insufficient",
            f"{arm} made too few calls for any replies to pass valid_reply_rate.",
            f"`heldout size --expect 1 --at-least {bound}` says how many it takes.",
        )


def _calls(observed: Findings) -> int:
    return sum(len(q.calls) for own in (observed.evidence or {}).values() for q in own.questions)


def require_verdicts_suffice(arm: str, terms: Terms) -> None:
    if terms.gates_anywhere("precision_with_unmatched"):
        raise Invalid(
            "findings_needed",
            f"The plan counts findings that answer no case, and {arm} gave only verdicts.",
            "Seal SARIF, or set `count_unmatched = false` in the plan.",
        )
    planned, combined = terms.arms[arm], (terms.combined or {}).values()
    is_arbitrated = any(each.engine and arm in each.components() for each in combined)
    if planned.contracts or planned.engine or is_arbitrated:
        raise Invalid(
            "findings_needed",
            f"The plan ranks the findings of {arm}, which gave only verdicts.",
            "Seal its SARIF, or its evidence.",
        )
