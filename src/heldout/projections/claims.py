"""Describes what a GO for one arm claims, and its limits. Every verdict shows this."""

from collections.abc import Iterator

from heldout.custody.model import POPULATIONS
from heldout.custody.plans.constant_answers import describe_constant_answers
from heldout.custody.plans.gates import describe_stratum
from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import EarlierTries, compute_confidence, describe_confidence
from heldout.errors import format_count, format_list, pluralize
from heldout.ledger.state import State
from heldout.projections.arm_history import (
    EarlierResult,
    FindVerdicts,
    find_arm_history,
    get_recorded_verdicts,
)
from heldout.projections.results import Result

_MAX_RESULTS_SHOWN = 5


class ArmClaim(Result, frozen=True):
    gates: list[str]
    scopes: int
    """The number of scopes that the plan claims. Each is judged separately."""
    arms: int
    """The number of arms that share the plan's error rate, or 0 if this arm cannot ship."""
    tries: dict[str, int]
    """The number of this try among the build's tries, by scope."""
    confidence: dict[str, str]
    """The confidence level by scope, once raised for earlier tries and other arms."""
    holds_for: list[str]
    """Sentences that limit what the claim holds for."""
    earlier: list[EarlierResult]
    weaker: list[str]
    """Sentences that say where this plan asks less than the arm's last plan did."""

    def describe_gates(self) -> str:
        claimed = f"The plan claims {format_count(self.scopes, 'scope')}"
        apart = ", and each is judged by itself" if self.scopes > 1 else ""
        return f"Its gates are {format_list(self.gates, 100)}. {claimed}{apart}."

    def describe_raised_confidence(self) -> Iterator[str]:
        if not self.arms:
            yield "The plan names another arm as its candidate, so this one is never authorized."
        for number in sorted(set(self.tries.values())):
            scopes = [scope for scope in self.tries if self.tries[scope] == number]
            causes = [f"{self.arms} arms share the error rate"] if self.arms > 1 else []
            if number > 1:
                causes.append(f"this is try {number} of this build")
            if causes:
                level = describe_confidence(self.confidence[scopes[0]])
                places = format_list(map(describe_stratum, scopes))
                yield f"On {places} the confidence is {level}, since {' and '.join(causes)}."

    def list_cautions(self) -> list[str]:
        earlier = [row.describe() for row in self.earlier[-_MAX_RESULTS_SHOWN:]]
        if rest := len(self.earlier) - len(earlier):
            earlier.append(f"The JSON also has {format_count(rest, 'older result')}.")
        return [*self.holds_for, *earlier, *self.weaker]


def make_arm_claim(
    state: State,
    terms: Terms,
    arm: str,
    tries: EarlierTries | None,
    holds_for: list[str],
    find_verdicts: FindVerdicts = get_recorded_verdicts,
) -> ArmClaim:
    earlier_tries = (tries or {}).get(arm, {})
    census = state.get_existing(POPULATIONS, terms.population).census
    sharing = len(terms.list_candidates()) if terms.scoring > 1 else 1
    return ArmClaim(
        [gate.describe() for gate in terms.list_gates()],
        len(terms.scopes),
        sharing if terms.may_authorize(arm) else 0,
        {scope: len(earlier_tries.get(scope, ())) + 1 for scope in terms.scopes},
        {scope: compute_confidence(terms, tries, arm, scope) for scope in terms.scopes},
        [*holds_for, *describe_constant_answers(terms, census)],
        *find_arm_history(state, terms, arm, tries, find_verdicts),
    )


def describe_unit_caveat(terms: Terms, by_default: bool, sources: int | None) -> list[str]:
    """Describe the limit on a claim whose gates count each case as independent, if any do.

    `by_default` is whether that is the population's default. `sources` is its number of
    repositories or groups, if known.
    """
    gates = [gate for gate in terms.list_gates() if gate.metric != "valid_reply_rate"]
    by_case = [g for g in gates if g.unit == "case" or (by_default and not g.unit)]
    if not by_case or (sources == 0 and not terms.kind_rules.has_repositories):
        return []
    metrics = format_list(gate.describe_metric() for gate in by_case)
    subject = "This" if by_case == gates else f"The gate on {metrics}"
    return [f"{subject} counts each case as independent, so {describe_claim_limit(terms, sources)}"]


def describe_claim_limit(terms: Terms, sources: int | None) -> str:
    noun = terms.kind_rules.unit
    if sources == 0:
        return "it holds only for more cases from the same source."
    if sources:
        return f"it holds only for its {format_count(sources, noun)}, and for no other."
    return f"it holds only for the population's {pluralize(noun)}, and for no other."
