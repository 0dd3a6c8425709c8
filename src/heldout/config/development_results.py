"""An arm's development results, as `heldout rehearse --json` printed them."""

from decimal import Decimal
from pathlib import Path

import msgspec

from heldout.custody.plans.arms import DevelopmentResult
from heldout.custody.plans.metrics import Metric
from heldout.errors import BadInput, format_list
from heldout.files.file_io import parse_json, read_text
from heldout.files.spelling import format_decimal
from heldout.ledger.encoding import Count


class _PrintedRate(msgspec.Struct):
    hits: Count
    of: Count


class _PrintedFigures(msgspec.Struct):
    metrics: dict[Metric, _PrintedRate]
    classes: dict[str, "_PrintedFigures"] = {}


class _PrintedArm(msgspec.Struct):
    scopes: dict[str, _PrintedFigures]


class _PrintedRehearsal(msgspec.Struct):
    arms: dict[str, _PrintedArm]


def read_development_results(path: Path, arm: str) -> tuple[DevelopmentResult, ...]:
    expected = "what `rehearse --json` prints"
    arms = parse_json(read_text(path), path, _PrintedRehearsal, expected).arms
    if arm not in arms:
        raise BadInput("bad_value", f'{path} has no arm "{arm}".', f"It has: {format_list(arms)}.")
    return tuple(
        DevelopmentResult(
            scope, metric, format_decimal(round(Decimal(rate.hits) / rate.of, 12)), name
        )
        for scope, whole in sorted(arms[arm].scopes.items())
        for name, figures in [(None, whole), *sorted(whole.classes.items())]
        for metric, rate in sorted(figures.metrics.items())
        if rate.hits <= rate.of > 0
    )
