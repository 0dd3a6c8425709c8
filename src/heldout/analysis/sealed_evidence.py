"""Removes free text and the user's names from evidence, before it is sealed and released."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from heldout.analysis.contract_checks import DeclaredContractsAndModels
from heldout.analysis.evidence_records import (
    CodeFactsPacket,
    CodeLocation,
    CodeQuestionWithDecision,
    DetectorDecisionLine,
    DetectorEvidenceForInput,
    LlmCallEvidenceLine,
)
from heldout.ledger.encoding import encode

CodeLocationT = TypeVar("CodeLocationT", bound=CodeLocation)
PathRenamingFunction = Callable[[str], str]


def replace_question_packet(question: CodeQuestionWithDecision, packet: CodeFactsPacket) -> CodeQuestionWithDecision:
    """Return the question with another packet, and with its records bound to that one's digest."""
    digest = packet.compute_packet_digest()
    return CodeQuestionWithDecision(
        packet,
        replace(question.decision, packet=digest),
        tuple(replace(call, packet=digest) for call in question.calls),
        tuple(replace(proof, packet=digest) for proof in question.proofs),
    )


def rename_paths_in_packet(packet: CodeFactsPacket, rename: PathRenamingFunction) -> CodeFactsPacket:
    def rename_all(marks: tuple[CodeLocationT, ...]) -> tuple[CodeLocationT, ...]:
        return tuple(replace(mark, path=rename(mark.path)) for mark in marks)

    return replace(
        packet,
        path=rename(packet.path),
        parts=rename_all(packet.parts),
        transitions=rename_all(packet.transitions),
        objects=rename_all(packet.objects),
        constraints=rename_all(packet.constraints),
    )


def redact_evidence_text_and_paths(
    evidence: DetectorEvidenceForInput,
    declared: DeclaredContractsAndModels,
    input_id: str,
    hide: PathRenamingFunction | None,
    others: Mapping[str, tuple[str, ...]],
) -> DetectorEvidenceForInput:
    """Return evidence with no free text, and with numbers for the names of proofs' second trees.

    `others` gives the inputs for each such name. `hide` replaces each path.
    """
    trees = {name: "+".join(inputs) or "none" for name, inputs in others.items()}
    numbers = {tree: str(number) for number, tree in enumerate(sorted({*trees.values()}))}
    alias = {name: numbers[tree] for name, tree in trees.items()}
    questions = sorted(
        (_redact_question_text_and_paths(q, declared, hide, alias) for q in evidence.questions), key=encode
    )
    unread = tuple(sorted(map(hide or str, evidence.end.unread)))
    known = {alias[name]: inputs for name, inputs in others.items()}
    return DetectorEvidenceForInput(tuple(questions), replace(evidence.end, unread=unread), input_id, known or None)


def evidence_has_free_text(evidence: DetectorEvidenceForInput, declared: DeclaredContractsAndModels) -> bool:
    for question in evidence.questions:
        fields = question.packet.fields or {}
        records: list[DetectorDecisionLine | LlmCallEvidenceLine] = [question.decision, *question.calls]
        if fields != _blank_packet_text_fields(question.packet, declared) or any(r.note for r in records):
            return True
    return not all(proof.other.isdigit() for q in evidence.questions for proof in q.proofs)


def _blank_packet_text_fields(
    packet: CodeFactsPacket, declared: DeclaredContractsAndModels
) -> dict[str, bool | int | str]:
    types = declared.contracts[packet.contract].fields or {}
    return {k: "" if types[k].type == "text" else v for k, v in (packet.fields or {}).items()}


def _redact_question_text_and_paths(
    question: CodeQuestionWithDecision,
    declared: DeclaredContractsAndModels,
    hide: PathRenamingFunction | None,
    alias: Mapping[str, str],
) -> CodeQuestionWithDecision:
    packet = rename_paths_in_packet(question.packet, hide) if hide else question.packet
    redacted = CodeQuestionWithDecision(
        packet,
        replace(question.decision, note=None),
        tuple(replace(call, note=None) for call in question.calls),
        tuple(replace(proof, other=alias[proof.other]) for proof in question.proofs),
    )
    return replace_question_packet(
        redacted, replace(packet, fields=_blank_packet_text_fields(packet, declared) or None)
    )
