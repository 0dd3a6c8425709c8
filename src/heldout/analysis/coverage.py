"""Counts how far a detector got, to tell finding nothing from not having looked."""

from collections import Counter
from collections.abc import Sequence, Set

from heldout.analysis.contract_checks import DeclaredContractsAndModels
from heldout.analysis.evidence_records import CodeQuestionWithDecision
from heldout.projections.results import Result


class DetectorCoverageCounts(Result, frozen=True):
    stages: list[tuple[str, int]]
    """Each stage's count, in order. Only complete transitions and determinate outcomes count."""
    first_zero: str | None
    determinate_share: float | None
    """The share of questions that the detector decided. None if it asked none."""
    indeterminate: dict[str, int]
    """The number of undecided questions, by reason."""


def count_detector_coverage_stages(
    bytes_read: int, questions: Sequence[CodeQuestionWithDecision], declared: DeclaredContractsAndModels
) -> DetectorCoverageCounts:
    packets = [question.packet for question in questions]
    outcomes = Counter(map(declared.get_question_outcome, questions))
    determinate = outcomes["violated"] + outcomes["satisfied"]
    stages = {
        "bytes": bytes_read,
        "questions": len(packets),
        "recognized": sum(packet.recognized for packet in packets),
        "transitions": sum(step.complete for packet in packets for step in packet.transitions),
        "objects": sum(len(packet.objects) for packet in packets),
        "constraints": sum(len(packet.constraints) for packet in packets),
        "outcomes": determinate,
        "findings": outcomes["violated"],
    }
    reasons = Counter(q.decision.reason for q in questions if q.decision.reason)
    return DetectorCoverageCounts(
        list(stages.items()),
        next((stage for stage, count in stages.items() if not count), None),
        round(determinate / len(packets), 6) if packets else None,
        dict(sorted(reasons.items())),
    )


def is_under_any_path(path: str, paths: Set[str]) -> bool:
    while path and path not in paths:
        path = path.rpartition("/")[0]
    return bool(path)
