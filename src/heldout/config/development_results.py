"""An arm's development results, as `heldout rehearse --json` printed them."""

from decimal import Decimal
from pathlib import Path

import msgspec

from heldout.custody.plans.arms import DevelopmentSetMetricValue
from heldout.custody.plans.metrics import Metric
from heldout.errors import BadInput, format_list
from heldout.files.file_io import parse_json, read_file_text
from heldout.files.spelling import format_decimal
from heldout.ledger.encoding import Count


class _RehearsalJsonHitsAndTotal(msgspec.Struct):
    hits: Count
    of: Count


class _RehearsalJsonScopeMetrics(msgspec.Struct):
    metrics: dict[Metric, _RehearsalJsonHitsAndTotal]
    classes: dict[str, "_RehearsalJsonScopeMetrics"] = {}


class _RehearsalJsonArmResults(msgspec.Struct):
    scopes: dict[str, _RehearsalJsonScopeMetrics]


class _RehearsalJsonDocument(msgspec.Struct):
    arms: dict[str, _RehearsalJsonArmResults]


def read_arm_rehearsal_metrics(path: Path, arm: str) -> tuple[DevelopmentSetMetricValue, ...]:
    expected = "what `rehearse --json` prints"
    arms = parse_json(read_file_text(path), path, _RehearsalJsonDocument, expected).arms
    if arm not in arms:
        raise BadInput("bad_value", f'{path} has no arm "{arm}".', f"It has: {format_list(arms)}.")
    return tuple(
        DevelopmentSetMetricValue(scope, metric, format_decimal(round(Decimal(rate.hits) / rate.of, 12)), name)
        for scope, whole in sorted(arms[arm].scopes.items())
        for name, figures in [(None, whole), *sorted(whole.classes.items())]
        for metric, rate in sorted(figures.metrics.items())
        if rate.hits <= rate.of > 0
    )
