"""The [gates] of a plan file: of each scope, of a class, and of a rung."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from heldout.config.sections import Section
from heldout.custody.plans.arms import FRACTION
from heldout.custody.plans.metrics import BY_RUNG, METRICS, OF_CLASSES, Metric
from heldout.custody.plans.terms import MODEL_RUNGS, ClassGate, RungGate
from heldout.custody.populations.census import Unit
from heldout.errors import format_list
from heldout.files.class_names import class_name
from heldout.files.spelling import quoted

GATED = tuple(name for name, own in METRICS.items() if not own.counts_unmatched)
"""A gate on precision says for itself whether unmatched findings count."""


class Gates(NamedTuple):
    bounds: dict[Metric, str]
    units: dict[Metric, Unit]
    """Of those that state one."""


def gates_in(section: Section, *, has_findings: bool) -> Gates:
    gates = Gates({}, {})
    for metric in (metric for metric in GATED if metric in section.values):
        side = METRICS[metric].side
        if not isinstance(section.values[metric], dict) or side not in section.values[metric]:
            raise section.error(
                metric, f"it needs {side}.", f"Write {metric} = {{ {side} = 0.5 }}."
            )
        must_say = metric == "precision" and has_findings
        gate = section.section(metric, side, "unit", *["count_unmatched"] * must_say)
        if must_say and "count_unmatched" not in gate.values:
            raise section.error(
                metric,
                "it must say whether findings that answer no case count as false.",
                "Add count_unmatched = true or count_unmatched = false inside the braces. "
                'For records, give scopes = ["all"] instead.',
            )
        gated = "precision_with_unmatched" if gate.get("count_unmatched", bool, False) else metric
        gates.bounds[gated] = gate.decimal(side, FRACTION, "from 0 to 1, with at most 12 places")
        if unit := unit_in(gate):
            gates.units[gated] = unit
    return gates


def unit_in(section: Section) -> Unit | None:
    if "unit" not in section.values:
        return None
    given = section.text("unit").lower()
    units: tuple[Unit, ...] = get_args(Unit)
    for unit in units:
        if given == unit:
            return unit
    raise section.error(
        "unit", f"{quoted(given)} is no unit.", f"Use one of: {format_list(units)}."
    )


def class_gates_in(classes: Section) -> Iterator[ClassGate]:
    names: dict[str, str] = {}
    for key in sorted(classes.values):
        with classes.at(key):
            name = class_name(key)
        if names.setdefault(name, key) != key:
            raise classes.error(key, f'it is the class "{names[name]}" again.', "Keep one.")
        own, units = gates_in(classes.section(key, *OF_CLASSES), has_findings=False)
        for metric in ("precision", "recall"):
            if metric in own:
                yield ClassGate(name, metric, own[metric], units.get(metric))


def rung_gates_in(gates: Section) -> Iterator[RungGate]:
    if "execution_confirmed" in gates.section("rungs").values:
        cause = "only a true finding is ever confirmed, so no alarm there could be false."
        raise gates.error("rungs.execution_confirmed", cause, "Gate demonstrated_rate instead.")
    rungs = gates.section("rungs", *MODEL_RUNGS)
    for rung in MODEL_RUNGS:
        section = rungs.section(rung, *(m for m in GATED if m in BY_RUNG))
        own, units = gates_in(section, has_findings=True)
        yield from (RungGate(rung, metric, own[metric], units.get(metric)) for metric in own)
