"""Removes free text and the user's names from evidence, before it is sealed and released."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from heldout.analysis.contract_checks import Declarations
from heldout.analysis.evidence_records import (
    ArmDecision,
    CodeLocation,
    Evidence,
    ModelCall,
    Packet,
    Question,
)
from heldout.ledger.encoding import encode

MarkT = TypeVar("MarkT", bound=CodeLocation)
RenamePath = Callable[[str], str]


def replace_packet(question: Question, packet: Packet) -> Question:
    """Return the question with another packet, and with its records bound to that one's digest."""
    digest = packet.digest()
    return Question(
        packet,
        replace(question.decision, packet=digest),
        tuple(replace(call, packet=digest) for call in question.calls),
        tuple(replace(proof, packet=digest) for proof in question.proofs),
    )


def rename_paths(packet: Packet, rename: RenamePath) -> Packet:
    def rename_all(marks: tuple[MarkT, ...]) -> tuple[MarkT, ...]:
        return tuple(replace(mark, path=rename(mark.path)) for mark in marks)

    return replace(
        packet,
        path=rename(packet.path),
        parts=rename_all(packet.parts),
        transitions=rename_all(packet.transitions),
        objects=rename_all(packet.objects),
        constraints=rename_all(packet.constraints),
    )


def redact_evidence(
    evidence: Evidence,
    declared: Declarations,
    input_id: str,
    hide: RenamePath | None,
    others: Mapping[str, tuple[str, ...]],
) -> Evidence:
    """Return evidence with no free text, and with numbers for the names of proofs' second trees.

    `others` gives the inputs for each such name. `hide` replaces each path.
    """
    trees = {name: "+".join(inputs) or "none" for name, inputs in others.items()}
    numbers = {tree: str(number) for number, tree in enumerate(sorted({*trees.values()}))}
    alias = {name: numbers[tree] for name, tree in trees.items()}
    questions = sorted(
        (_redact_question(q, declared, hide, alias) for q in evidence.questions), key=encode
    )
    unread = tuple(sorted(map(hide or str, evidence.end.unread)))
    known = {alias[name]: inputs for name, inputs in others.items()}
    return Evidence(tuple(questions), replace(evidence.end, unread=unread), input_id, known or None)


def has_free_text(evidence: Evidence, declared: Declarations) -> bool:
    for question in evidence.questions:
        fields = question.packet.fields or {}
        records: list[ArmDecision | ModelCall] = [question.decision, *question.calls]
        if fields != _blank_free_text(question.packet, declared) or any(r.note for r in records):
            return True
    return not all(proof.other.isdigit() for q in evidence.questions for proof in q.proofs)


def _blank_free_text(packet: Packet, declared: Declarations) -> dict[str, bool | int | str]:
    types = declared.contracts[packet.contract].fields or {}
    return {k: "" if types[k].type == "text" else v for k, v in (packet.fields or {}).items()}


def _redact_question(
    question: Question, declared: Declarations, hide: RenamePath | None, alias: Mapping[str, str]
) -> Question:
    packet = rename_paths(question.packet, hide) if hide else question.packet
    redacted = Question(
        packet,
        replace(question.decision, note=None),
        tuple(replace(call, note=None) for call in question.calls),
        tuple(replace(proof, other=alias[proof.other]) for proof in question.proofs),
    )
    return replace_packet(
        redacted, replace(packet, fields=_blank_free_text(packet, declared) or None)
    )
