"""What the custody rules need to know about a population that tests detectors."""

from collections.abc import Iterator

from heldout.custody.plans.arms import Arm
from heldout.custody.plans.constant_answers import would_constant_pass
from heldout.custody.plans.metrics import METRICS, Metric
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import MIN_INDEPENDENT_UNITS, Census, ScopeCensus
from heldout.custody.populations.freeze import PopulationFrozen
from heldout.custody.populations.kinds import ConstantAnswer, KindRules
from heldout.custody.reservations.identities import (
    IDENTITIES,
    Identity,
    IdentityMention,
    find_identity,
)
from heldout.custody.reservations.name_lists import describe_lookalikes
from heldout.custody.reservations.reserved_keys import find_holdout_obstacle, refuse_used_keys
from heldout.ledger.events import Step

_RECORD_METRICS = {name for name, rule in METRICS.items() if rule.of_records and not rule.of_cases}


class DetectionRules(KindRules):
    unit = "repository"
    key_noun = "repository"
    has_repositories = True
    has_findings = True
    main_metric = "recall"

    def count_towards_claim(self, census: Census) -> tuple[int, str]:
        return census.vulnerable, "vulnerable case"

    def find_plan_faults(self, terms: Terms) -> Iterator[tuple[str, str]]:
        for metric in sorted(_RECORD_METRICS.intersection(terms.gates)):
            yield "gates", f'{metric} is for records, whose scope is "all".'
        if terms.class_gates:
            yield "gates.classes", 'classes are gated only for records, whose scope is "all".'

    def list_stage_metrics(self, arm: Arm) -> set[Metric]:
        is_available: dict[Metric, object] = {
            "on_time_rate": arm.command,
            "demonstrated_rate": arm.proofs,
            "valid_reply_rate": arm.language_models,
        }
        return {metric for metric in METRICS if is_available.get(metric, True)} - _RECORD_METRICS

    def find_constant_answers(self, terms: Terms, scope: ScopeCensus) -> Iterator[ConstantAnswer]:
        sizes, gates = scope.denominators, terms.list_gates()
        vulnerable, safe = sizes.get("recall", 0), sizes.get("false_alarm_rate", 0)
        total = vulnerable + safe

        def passes_all(*, flags: bool) -> bool:
            return all(
                would_constant_pass(terms, gate.metric, gate.bound, flags, vulnerable, total)
                for gate in gates
            )

        if passes_all(flags=False):
            can_be_gated = vulnerable >= MIN_INDEPENDENT_UNITS
            yield ConstantAnswer("flags nothing", can_be_gated, "Add a gate on recall")
        if passes_all(flags=True):
            can_be_gated = max(safe, sizes.get("ordinary_alarm_rate", 0)) >= MIN_INDEPENDENT_UNITS
            rate = "false_alarm_rate" if safe >= MIN_INDEPENDENT_UNITS else "ordinary_alarm_rate"
            yield ConstantAnswer("flags everything", can_be_gated, f"Add a gate on {rate}")

    def reserve(self, step: Step, freeze: PopulationFrozen, keys: list[str]) -> None:
        found = [
            why for key in keys if (why := find_holdout_obstacle(step.state, key, freeze.replaces))
        ]
        refuse_used_keys(found, self.key_noun, freeze.population)
        mark = IdentityMention(step.position, freeze.topic(), freeze.names)
        frozen = Identity(populations=(freeze.population,), marks=(mark,))
        for root, identity in dict(find_identity(step.state, key) for key in keys).items():
            step.state.put(IDENTITIES, root, identity.merge_with(frozen))

    def list_freeze_cautions(self, freeze: PopulationFrozen) -> Iterator[str]:
        return describe_lookalikes(freeze.distinct_from)


RULES = DetectionRules()
