"""What a GO of one arm says, and what it does not. Every verdict shows this."""

from collections.abc import Iterator

from heldout.custody.model import POPULATIONS
from heldout.custody.plans.constant_answers import describe_constants
from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import Tries, confidence_for, describe_confidence
from heldout.errors import format_count, format_list, pluralize
from heldout.ledger.state import State
from heldout.projections.arm_history import (
    Earlier,
    FindVerdicts,
    find_history,
    get_recorded_verdicts,
)
from heldout.projections.results import Result

_MOST_SHOWN = 5


class ArmClaim(Result, frozen=True):
    gates: list[str]
    scopes: int
    """How many scopes the plan claims. Each is a claim of its own."""
    arms: int
    """How many arms share the plan's error rate. It is 0 if this one cannot be authorized."""
    tries: dict[str, int]
    """By scope, which try of this build this is."""
    confidence: dict[str, str]
    """By scope, what that and the other arms have raised the plan's confidence to."""
    holds_for: list[str]
    """What limits it."""
    earlier: list[Earlier]
    weaker: list[str]
    """What this plan asks less than the arm's last one did."""

    def describe_gates(self) -> str:
        claimed = f"The plan claims {format_count(self.scopes, 'scope')}"
        apart = ", and each is judged by itself" if self.scopes > 1 else ""
        return f"Its gates are {format_list(self.gates, 100)}. {claimed}{apart}."

    def describe_standard(self) -> Iterator[str]:
        if not self.arms:
            yield "The plan names another arm as its candidate, so this one is never authorized."
        for number in sorted(set(self.tries.values())):
            scopes = [scope for scope, own in self.tries.items() if own == number]
            causes = [f"{self.arms} arms share the error rate"] if self.arms > 1 else []
            causes += [f"this is try {number} of this build"] if number > 1 else []
            if causes:
                level = describe_confidence(self.confidence[scopes[0]])
                yield (
                    f"On {format_list(scopes)} the confidence is {level}, "
                    f"since {' and '.join(causes)}."
                )

    def list_cautions(self) -> list[str]:
        earlier = [row.describe() for row in self.earlier[-_MOST_SHOWN:]]
        if rest := len(self.earlier) - len(earlier):
            earlier.append(f"The JSON has {format_count(rest, 'result')} from before those.")
        return [*self.holds_for, *earlier, *self.weaker]


def make_claim(
    state: State,
    terms: Terms,
    arm: str,
    tries: Tries | None,
    holds_for: list[str],
    find_verdicts: FindVerdicts = get_recorded_verdicts,
) -> ArmClaim:
    own, census = (tries or {}).get(arm, {}), state.existing(POPULATIONS, terms.population).census
    sharing = len(terms.list_candidates()) if terms.scoring > 1 else 1
    return ArmClaim(
        [gate.describe() for gate in terms.list_gates()],
        len(terms.scopes),
        sharing if terms.may_authorize(arm) else 0,
        {scope: len(own.get(scope, ())) + 1 for scope in terms.scopes},
        {scope: confidence_for(terms, tries, arm, scope) for scope in terms.scopes},
        [*holds_for, *describe_constants(terms, census)],
        *find_history(state, terms, arm, tries, find_verdicts),
    )


def describe_units(terms: Terms, by_default: bool, sources: int | None) -> list[str]:
    """Say what a claim holds for, where its gates count each case as independent.

    `by_default` says whether the population has that as its default. `sources` is the number of
    its repositories or groups, if that is known.
    """
    gates = [gate for gate in terms.list_gates() if gate.metric != "valid_reply_rate"]
    by_case = [g for g in gates if g.unit == "case" or (by_default and not g.unit)]
    if not by_case or (sources == 0 and not terms.kind_rules.has_repositories):
        return []
    which = (
        "This"
        if by_case == gates
        else f"The gate on {format_list(g.describe_metric() for g in by_case)}"
    )
    return [f"{which} counts each case as independent, so {describe_sources(terms, sources)}"]


def describe_sources(terms: Terms, sources: int | None) -> str:
    noun = terms.kind_rules.unit
    if sources == 0:
        return "it holds only for more cases from the same source."
    which = (
        f"its {format_count(sources, noun)}" if sources else f"the population's {pluralize(noun)}"
    )
    return f"it holds only for {which}, and for no other."
