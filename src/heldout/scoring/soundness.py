"""What an observation's evidence must be, as a whole. None of it needs a label."""

from heldout.analysis.checking import Declared, breaches
from heldout.custody.terms import Terms
from heldout.errors import Invalid, some
from heldout.scoring.observed import Findings, Observed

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
            message = f"The evidence of {arm} breaks its contracts: {some(reasons)}."
            raise Invalid("bad_evidence", message, _MEND)
        if own.input != key or declared.findings(own) != observed.inputs[key]:
            message = f"The evidence of {arm} is not of its input, or does not give its findings."
            raise Invalid("evidence_contradicted", message, _MEND)


def require_worked(observed: Observed, arm: str, terms: Terms) -> None:
    """Silence must come from having looked."""
    planned = terms.arms[arm]
    if not (isinstance(observed, Findings) and planned.contracts):
        return
    evidence = (observed.evidence or {}).values()
    for scope in terms.scopes:
        if not any(own.end.bytes.get(scope.partition("/")[2]) for own in evidence):
            raise Invalid("nothing_read", f"{arm} read no bytes for {scope}.", _MEND)
    if planned.language_models and not any(q.calls for own in evidence for q in own.questions):
        message = f"{arm} has a language model, and never called it."
        raise Invalid("no_call", message, _MEND)
