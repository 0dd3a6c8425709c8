"""Checks a detector's evidence against its contracts, for a file, a seal, a run or a replay."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from heldout.analysis.evidence_records import (
    AnyEvidenceFileLine,
    CodeFactsPacket,
    CodeQuestionWithDecision,
    DetectorDecisionLine,
    DetectorEvidenceForInput,
    DifferentialTestProof,
    Finding,
    LlmCallEvidenceLine,
)
from heldout.custody.plans.arms import Arm, LanguageModelDigests
from heldout.custody.plans.contracts import ContractDecisionOutcome, DetectorEvidenceContract
from heldout.errors import format_list

_PYTHON_TYPE_BY_FIELD_TYPE = {"boolean": bool, "integer": int, "word": str, "text": str}


class Breach(NamedTuple):
    record: AnyEvidenceFileLine
    reason: str
    cause: str


class DeclaredContractsAndModels:
    """The contracts, language models and proofs that evidence may use. `models=None` allows any."""

    def __init__(
        self,
        contracts: Sequence[DetectorEvidenceContract],
        models: Collection[LanguageModelDigests] | None,
        proofs: bool,
    ) -> None:
        self.contracts = {contract.name: contract for contract in contracts}
        self.models, self.proofs = models, proofs

    @classmethod
    def from_arm_declarations(cls, arm: Arm) -> "DeclaredContractsAndModels":
        return cls(arm.contracts, set((arm.language_models or {}).values()), arm.proofs)

    def get_question_outcome(self, question: CodeQuestionWithDecision) -> ContractDecisionOutcome:
        return self.contracts[question.packet.contract].decisions[question.decision.decision].outcome

    def make_finding_from_question(self, question: CodeQuestionWithDecision) -> Finding:
        packet = question.packet
        rule = self.contracts[packet.contract].format_contract_rule_id(question.decision.decision)
        return Finding(packet.path, packet.line, rule, (packet.cwe,))

    def list_findings_in_evidence(self, evidence: DetectorEvidenceForInput) -> tuple[Finding, ...]:
        violated = (q for q in evidence.questions if self.get_question_outcome(q) == "violated")
        return tuple(sorted(map(self.make_finding_from_question, violated), key=Finding.get_finding_sort_key))


def find_contract_breaches(
    evidence: DetectorEvidenceForInput, declared: DeclaredContractsAndModels
) -> Iterator[Breach]:
    for question in evidence.questions:
        yield from _find_question_contract_breaches(question, declared)
    end = evidence.end
    ecosystems = {name for contract in declared.contracts.values() for name in contract.ecosystems}
    yield from _find_undeclared_word_breaches(end, "ecosystem", end.bytes, ecosystems)
    if end.skipped:
        cause = f"it skipped {format_list(end.skipped)}, so silence means nothing"
        yield Breach(end, "stage_skipped", cause)
    if any(end.bytes.values()) == end.unsupported and not end.unread:
        cause = "read bytes, but sets" if end.unsupported else "read no bytes, but does not set"
        yield Breach(end, "nothing_read", f"it {cause} `unsupported`")
    asked_about = {question.packet.ecosystem for question in evidence.questions}
    if unread := sorted(name for name in asked_about if not end.bytes.get(name)):
        cause = f"it has questions on {format_list(unread)}, but read no bytes there"
        yield Breach(end, "nothing_read", cause)


def _find_question_contract_breaches(
    question: CodeQuestionWithDecision, declared: DeclaredContractsAndModels
) -> Iterator[Breach]:
    packet, packet_digest = question.packet, question.packet.compute_packet_digest()
    records: list[DetectorDecisionLine | LlmCallEvidenceLine | DifferentialTestProof] = [
        question.decision,
        *question.calls,
        *question.proofs,
    ]
    for record in records:
        if record.packet != packet_digest:
            yield Breach(record, "unbound", "its `packet` field is not the packet's digest")
    if not (contract := declared.contracts.get(packet.contract)):
        yield from _find_undeclared_word_breaches(packet, "contract", [packet.contract], declared.contracts)
        return
    yield from _find_packet_contract_breaches(packet, contract)
    yield from _find_decision_contract_breaches(question, contract)
    for call in question.calls:
        yield from _find_llm_call_contract_breaches(call, packet, contract, declared)
    answered = [(call.question, call.by) for call in question.calls if call.answer]
    if len({*answered}) < len(answered):
        cause = "one model has several valid replies to one question, which would pad their share"
        yield Breach(question.calls[-1], "call_repeated", cause)
    yield from _find_ignored_llm_answers(question, contract)
    for proof in question.proofs:
        yield from _find_proof_contract_breaches(proof, declared)


def _find_packet_contract_breaches(packet: CodeFactsPacket, contract: DetectorEvidenceContract) -> Iterator[Breach]:
    yield from _find_undeclared_word_breaches(packet, "CWE", [packet.cwe], contract.cwes)
    yield from _find_undeclared_word_breaches(packet, "ecosystem", [packet.ecosystem], contract.ecosystems)
    for section in ("parts", "transitions", "objects", "constraints"):
        kinds = (mark.kind for mark in getattr(packet, section))
        yield from _find_undeclared_word_breaches(packet, section.removesuffix("s"), kinds, getattr(contract, section))
    given, fields = packet.fields or {}, contract.fields or {}
    yield from _find_undeclared_word_breaches(packet, "field", given, fields)
    for name, field in fields.items():
        if name not in given:
            if packet.recognized and not field.optional:
                yield Breach(packet, "bad_field", f"it is recognized, and lacks the field {name}")
        elif type(given[name]) is not _PYTHON_TYPE_BY_FIELD_TYPE[field.type]:
            yield Breach(packet, "bad_field", f"the field {name} is not of the type {field.type}")
        elif field.words and given[name] not in field.words:
            cause = f"the field {name} is none of: {format_list(field.words, 30)}"
            yield Breach(packet, "bad_field", cause)


def _find_decision_contract_breaches(
    question: CodeQuestionWithDecision, contract: DetectorEvidenceContract
) -> Iterator[Breach]:
    packet, record = question.packet, question.decision
    if not (ruling := contract.decisions.get(record.decision)):
        yield from _find_undeclared_word_breaches(record, "decision", [record.decision], contract.decisions)
        return
    yield from _find_undeclared_word_breaches(record, "reason", filter(None, [record.reason]), contract.reasons)
    if (ruling.outcome == "indeterminate") != bool(record.reason):
        cause = "an indeterminate decision must give a reason, and no other may"
        reasons = format_list(contract.reasons, 30)
        yield Breach(record, "bad_reason", f"{cause}. The reasons are: {reasons}")
    yield from _find_decision_step_breaches(question, ruling.outcome)
    if ruling.outcome == "indeterminate":
        return
    must = f"{record.decision} is {ruling.outcome}, and must be indeterminate"
    if not packet.recognized:
        yield Breach(record, "not_determinate", f"{must}: the operation is not recognized")
    needs = contract.transitions
    present = {step.kind for step in packet.transitions if needs.get(step.kind) == "if_present"}
    if lacking := _describe_missing_transitions(packet, {*present, *(k for k in needs if needs[k] == "required")}):
        yield Breach(record, "not_determinate", f"{must}: {lacking}")
    if absent := sorted({*ruling.parts} - {part.kind for part in packet.parts}):
        yield Breach(record, "unsupported", f"{record.decision} needs the part {format_list(absent)}")
    if ruling.constraints and {*ruling.constraints}.isdisjoint(c.kind for c in packet.constraints):
        needed = " or ".join(ruling.constraints)
        yield Breach(record, "unsupported", f"{record.decision} needs the constraint {needed}")


def _find_decision_step_breaches(
    question: CodeQuestionWithDecision, outcome: ContractDecisionOutcome
) -> Iterator[Breach]:
    record, transitions = question.decision, question.packet.transitions
    if outcome == "violated" and not record.steps:
        yield Breach(record, "bad_steps", f"{record.decision} is violated, and no steps show it")
    for step in record.steps:
        if step >= len(transitions) or not transitions[step].complete:
            cause = f"step {step} is not a complete transition of its packet, counting from 0"
            yield Breach(record, "bad_steps", cause)


def _find_llm_call_contract_breaches(
    call: LlmCallEvidenceLine,
    packet: CodeFactsPacket,
    contract: DetectorEvidenceContract,
    declared: DeclaredContractsAndModels,
) -> Iterator[Breach]:
    if declared.models is not None and call.by not in declared.models:
        cause = "the plan declares no language model with these four digests"
        yield Breach(call, "undeclared_call", cause)
    if call.failed:
        yield Breach(call, "call_failed", "the call failed outright, so silence means nothing")
    if not (residual := (contract.residuals or {}).get(call.question)):
        yield from _find_undeclared_word_breaches(call, "residual question", [call.question], contract.residuals or ())
        return
    yield from _find_undeclared_word_breaches(call, "answer", filter(None, [call.answer]), residual.answers)
    if lacking := _describe_missing_transitions(packet, residual.needs):
        yield Breach(call, "asked_too_soon", f"{call.question} may not be asked yet: {lacking}")


def _find_ignored_llm_answers(
    question: CodeQuestionWithDecision, contract: DetectorEvidenceContract
) -> Iterator[Breach]:
    record, residuals = question.decision, contract.residuals or {}
    ruling = contract.decisions.get(record.decision)
    if not question.calls or not ruling or ruling.outcome == "indeterminate":
        return
    led_to = {
        residuals[call.question].answers.get(call.answer)
        for call in question.calls
        if call.answer and call.question in residuals
    }
    if led_to != {record.decision}:
        cause = f"a language model was asked, and its valid replies are not all for {record.decision}"
        yield Breach(record, "answer_ignored", cause)


def _find_proof_contract_breaches(
    proof: DifferentialTestProof, declared: DeclaredContractsAndModels
) -> Iterator[Breach]:
    if not declared.proofs:
        yield Breach(proof, "undeclared_proof", "the plan does not give this arm proofs = true")
    if proof.here.test == proof.there.test:
        yield Breach(proof, "not_differential", f"the test {proof.here.test} on both sides")
    if "failed" in (proof.here.control, proof.there.control):
        yield Breach(proof, "not_differential", "its control did not pass on both sides")


def _describe_missing_transitions(packet: CodeFactsPacket, kinds: Iterable[str]) -> str:
    states = {step.kind: "" for step in packet.transitions}
    states |= {step.kind: "incomplete" for step in packet.transitions if not step.complete}
    faults = ((kind, states.get(kind, "missing")) for kind in sorted(kinds))
    return ", and ".join(f"the transition {kind} is {state}" for kind, state in faults if state)


def _find_undeclared_word_breaches(
    record: AnyEvidenceFileLine, what: str, used: Iterable[str | int], known: Collection[str | int]
) -> Iterator[Breach]:
    """Yield a breach for each word in `used` that is not in `known`."""
    for word in dict.fromkeys(word for word in used if word not in known):
        names = format_list(sorted(map(str, known)), 30)
        yield Breach(record, "undeclared", f"the {what} {word} is not declared. These are: {names}")
