"""Evidence as it is sealed and later released: with no free text, and no name of the user's."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from heldout.analysis.contract_checks import Declared
from heldout.analysis.evidence_records import Call, Decision, Evidence, Mark, Packet, Question
from heldout.ledger.encoding import encode

Placed = TypeVar("Placed", bound=Mark)
Rename = Callable[[str], str]


def rebound(question: Question, packet: Packet) -> Question:
    """For a packet that says the same in another spelling."""
    own = packet.digest()
    return Question(
        packet,
        replace(question.decision, packet=own),
        tuple(replace(call, packet=own) for call in question.calls),
        tuple(replace(proof, packet=own) for proof in question.proofs),
    )


def with_paths(packet: Packet, rename: Rename) -> Packet:
    def moved(marks: tuple[Placed, ...]) -> tuple[Placed, ...]:
        return tuple(replace(mark, path=rename(mark.path)) for mark in marks)

    return replace(
        packet,
        path=rename(packet.path),
        parts=moved(packet.parts),
        transitions=moved(packet.transitions),
        objects=moved(packet.objects),
        constraints=moved(packet.constraints),
    )


def to_seal(
    evidence: Evidence,
    declared: Declared,
    input_id: str,
    hide: Rename | None,
    others: Mapping[str, tuple[str, ...]],
) -> Evidence:
    """`others` has the inputs for each name that a proof gives to its second tree."""
    alias = {name: "+".join(inputs) or "none" for name, inputs in others.items()}
    numbers = {own: str(number) for number, own in enumerate(sorted({*alias.values()}))}
    alias = {name: numbers[own] for name, own in alias.items()}
    questions = sorted((_bare(q, declared, hide, alias) for q in evidence.questions), key=encode)
    unread = tuple(sorted(map(hide or str, evidence.end.unread)))
    known = {alias[name]: inputs for name, inputs in others.items()}
    return Evidence(tuple(questions), replace(evidence.end, unread=unread), input_id, known or None)


def has_free_text(evidence: Evidence, declared: Declared) -> bool:
    for question in evidence.questions:
        fields = question.packet.fields or {}
        said: list[Decision | Call] = [question.decision, *question.calls]
        if fields != _blanked(question.packet, declared) or any(each.note for each in said):
            return True
    return not all(proof.other.isdigit() for each in evidence.questions for proof in each.proofs)


def _blanked(packet: Packet, declared: Declared) -> dict[str, bool | int | str]:
    types = declared.contracts[packet.contract].fields or {}
    return {k: "" if types[k].type == "text" else v for k, v in (packet.fields or {}).items()}


def _bare(
    question: Question, declared: Declared, hide: Rename | None, alias: Mapping[str, str]
) -> Question:
    packet = with_paths(question.packet, hide) if hide else question.packet
    bare = Question(
        packet,
        replace(question.decision, note=None),
        tuple(replace(call, note=None) for call in question.calls),
        tuple(replace(proof, other=alias[proof.other]) for proof in question.proofs),
    )
    return rebound(bare, replace(packet, fields=_blanked(packet, declared) or None))
