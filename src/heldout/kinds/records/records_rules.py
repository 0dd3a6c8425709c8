"""What the custody rules need to know about a population of records."""

from collections.abc import Iterator
from urllib.parse import unquote

from heldout.custody.plans.arms import Arm
from heldout.custody.plans.constant_answers import would_constant_pass
from heldout.custody.plans.metrics import CLASS_METRICS, METRICS, Metric
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census, ScopeCensus
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import ClassificationKind, ConstantAnswer, KindRules
from heldout.custody.reservations.column_layouts import (
    COLUMN_LAYOUTS,
    describe_unmeasured_overlap,
    find_other_layouts,
    list_barring_sets,
    require_sets_compared,
)
from heldout.custody.reservations.identities import Identity, IdentityMention, store_record_keys
from heldout.custody.reservations.reserved_keys import find_holdout_obstacles, refuse_used_keys
from heldout.errors import format_list
from heldout.ledger.events import Step
from heldout.statistics.intervals import wilson_interval


class RecordRules(KindRules):
    unit = "group"
    key_noun = "record"
    main_metric = "accuracy"
    class_metrics = CLASS_METRICS

    def count_towards_claim(self, census: Census) -> tuple[int, str]:
        return census.distinct, "distinct record"

    def find_plan_faults(self, terms: Terms) -> Iterator[tuple[str, str]]:
        if not all(METRICS[metric].of_records for metric in terms.gates):
            metrics = format_list(name for name, metric in METRICS.items() if metric.of_records)
            yield "gates", f'the scope "all" is for records, which have only {metrics}.'
        if terms.combined or any(arm.command for arm in terms.arms.values()):
            cause = "arms on records are neither run nor combined: each seals its predictions."
            yield "arms", cause
        if terms.has_ladder:
            yield "arms", "arms on records have no findings, and so no evidence and no rules."

    def list_stage_metrics(self, arm: Arm) -> set[Metric]:
        return {name for name, metric in METRICS.items() if metric.of_records == "scope"}

    def find_constant_answers(self, terms: Terms, scope: ScopeCensus) -> Iterator[ConstantAnswer]:
        sizes = {unquote(key): count for key, count in sorted(scope.classes.items())}
        total = sum(sizes.values())
        distinct = max(total - scope.remarks.get("repeated", 0), 1)

        def passes_all(bounds: dict[Metric, str], is_given: bool, count: int) -> bool:
            return all(
                would_constant_pass(terms, metric, bound, is_given, count, total)
                for metric, bound in bounds.items()
            )

        needed_classes = {
            name for name in sizes if not passes_all(terms.get_gate_bounds(name), False, 0)
        }
        for name, count in sizes.items():
            bounds = terms.get_gate_bounds() | terms.get_gate_bounds(name)
            if needed_classes <= {name} and passes_all(bounds, True, count):
                lowest = wilson_interval(count, total, terms.confidence)[0]
                can_be_gated = lowest < wilson_interval(distinct, distinct, terms.confidence)[0]
                remedy = f"Gate accuracy above {lowest:.6f}, or gate the recall of another class"
                yield ConstantAnswer(f'always answers "{name}"', can_be_gated, remedy)

    def reserve(self, step: Step, freeze: PopulationFrozen, keys: list[str]) -> None:
        assert isinstance(freeze.kind, ClassificationKind)
        state, name, fields = step.state, freeze.population, freeze.kind.fields
        refuse_used_keys(
            [*find_holdout_obstacles(state, keys, freeze.replaces).values()], self.key_noun, name
        )
        mark = IdentityMention(step.position, freeze.topic(), "")
        store_record_keys(state, keys, step.position, Identity(populations=(name,), marks=(mark,)))
        to_compare = list_barring_sets(state, find_other_layouts(state, fields), freeze.replaces)
        require_sets_compared(to_compare, freeze.compared_with + freeze.distinct_from)
        state.put(COLUMN_LAYOUTS, name, (fields,))

    def list_freeze_cautions(self, freeze: PopulationFrozen) -> Iterator[str]:
        assert isinstance(freeze.kind, ClassificationKind)
        if kept := freeze.kind.kept_fields:
            yield (
                f"The producer kept {format_list(kept, 10_000)} with --keep-column, though "
                "that alone may predict the label. Check that a model will have it in use."
            )
        yield f"Check that none of these tells the label: {format_list(freeze.kind.fields, 40)}."
        yield from describe_unmeasured_overlap(freeze.distinct_from)


RULES = RecordRules()
