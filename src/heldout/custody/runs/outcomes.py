"""How the run of an arm on one input can end. The list is closed, so that no code tells more."""

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import Literal

ArmRunOutcomeCategory = Literal[
    "completed", "insufficient", "timeout", "budget", "resource", "instrument", "interrupted"
]
ArmRunEndReason = Literal[
    "reported",
    "arm_declined",
    "unusable_tree",
    "time_limit",
    "arm_budget",
    "memory_limit",
    "process_limit",
    "disk_limit",
    "cannot_start",
    "changed_files",
    "unreadable_clone",
    "exit_code",
    "signal",
    "no_report",
    "bad_report",
    "execution_failed",
    "path_outside_input",
    "wrong_version",
    "bad_evidence",
    "runner_fault",
    "inputs_left",
]

_RUN_OUTCOME_BY_END_REASON: dict[ArmRunEndReason, ArmRunOutcomeCategory] = {
    "reported": "completed",
    "arm_declined": "insufficient",
    "unusable_tree": "insufficient",
    "time_limit": "timeout",
    "arm_budget": "budget",
    "memory_limit": "resource",
    "process_limit": "resource",
    "disk_limit": "resource",
    "inputs_left": "interrupted",
}
TOLERABLE_RUN_FAILURE_OUTCOMES = "timeout", "budget", "resource"


def classify_run_end_reason(reason: ArmRunEndReason) -> ArmRunOutcomeCategory:
    return _RUN_OUTCOME_BY_END_REASON.get(reason, "instrument")


def is_unretryable_run_end_reason(reason: ArmRunEndReason) -> bool:
    """Return whether a result is the arm's own doing, so that its input is never run again."""
    return classify_run_end_reason(reason) not in ("instrument", "interrupted")


def compute_overall_run_end_reason(
    counts: Mapping[ArmRunEndReason, int], repeated: Mapping[ArmRunEndReason, int], inputs: int, tolerated: str | None
) -> ArmRunEndReason:
    """Return the reason that stands for a whole run: `reported` only if it may be admitted.

    `repeated` counts the instrument failures that have happened more than once on their input.
    """
    ranked = [reason for reason, n in Counter(dict(sorted(counts.items()))).most_common() if n]
    overruns = [reason for reason in ranked if classify_run_end_reason(reason) in TOLERABLE_RUN_FAILURE_OUTCOMES]
    room = Decimal(tolerated or 0) * inputs - sum(counts[reason] for reason in overruns)
    blocking = [reason for reason in ranked if classify_run_end_reason(reason) == "insufficient"]
    if room < 0:
        blocking += overruns
    excused = repeated if sum(repeated.values()) <= room else {}
    blocking += [r for r in ranked if not is_unretryable_run_end_reason(r) and counts[r] > excused.get(r, 0)]
    if blocking:
        return blocking[0]
    return "reported" if sum(counts.values()) == inputs else "inputs_left"
