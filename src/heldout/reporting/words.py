"""The project's terms, for a reader who knows no statistics."""

from heldout.custody.census import Metric

METRICS: dict[Metric, str] = {
    "recall": "of the real cases, the share that it found",
    "false_alarm_rate": "of the safe or fixed cases, the share that it flagged",
    "precision": "of the cases that it picked, the share that were right",
    "precision_with_unmatched": "precision, with each finding on no case counted as wrong",
    "pair_accuracy": "the share of pairs where it flagged the flaw and not its fix",
    "ordinary_alarm_rate": "of the ordinary changes, the share that raised an alarm",
    "on_time_rate": "the share of inputs that it answered in time",
    "accuracy": "the share of records that it got right",
}
OUTCOMES = {
    "TP": "found (TP)",
    "FN": "missed (FN)",
    "FP": "falsely flagged (FP)",
    "TN": "rightly left alone (TN)",
}


def answers(confusion: dict[str, dict[str, int]]) -> list[str]:
    """The columns of a confusion matrix: its classes, and then abstention if there was any."""
    return [*confusion, *sorted({key for row in confusion.values() for key in row} - {*confusion})]
