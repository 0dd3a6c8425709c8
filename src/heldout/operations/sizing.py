"""How many cases a gate or a margin needs. This reads no ledger."""

import re
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

from msgspec import Struct

from heldout.custody.plans.arms import FRACTION
from heldout.custody.plans.terms import CONFIDENCE
from heldout.custody.plans.tries import divide_error
from heldout.custody.populations.census import FEWEST_UNITS
from heldout.errors import BadInput, Refused
from heldout.statistics.power import MOST_CASES, Cells, Claim, Gate, Margin, Needed, needed
from heldout.statistics.unit_power import MOST_UNITS, Design, units_for_gate, units_for_margin

Share = str | float | Decimal


class Sized(Struct, frozen=True, omit_defaults=True):
    cases: int
    power: float
    """At `cases`, to six places."""
    checked_to: int
    """Every size from `cases` to this has the target power. One case fewer does not.

    With units, power is simulated, and this is `cases`.
    """
    target_power: str
    confidence: str
    expect: str
    at_least: str | None = None
    at_most: str | None = None
    mistakes: int | None = None
    """The most that the gate allows in `cases`."""
    margin: str | None = None
    baseline: str | None = None
    disagree: str | None = None
    better_by: str | None = None
    units: int | None = None
    cases_per_unit: int | None = None
    correlation: str | None = None


def size(
    *,
    expect: Share,
    at_least: Share | None = None,
    at_most: Share | None = None,
    margin: Share | None = None,
    better_by: Share | None = None,
    baseline: Share | None = None,
    disagree: Share | None = None,
    power: Share = "0.8",
    confidence: Share = "0.95",
    cases_per_unit: int = 1,
    correlation: Share = "0.1",
    arms: int = 1,
    attempt: int = 1,
) -> Sized:
    """The cases needed to meet one of `at_least`, `at_most`, `margin` and `better_by`.

    `expect` is the true rate. In a comparison, `baseline` is the other arm's (by default the same),
    and `disagree` is the share of cases where just one arm is right (by default, as if the arms
    were independent). Cases come `cases_per_unit` to a repository or group, with `correlation`
    between two of one unit. `arms` could be authorized, and this is the build's try number
    `attempt`. Raises `Refused` if no number up to a million cases or 2,000 units is enough.
    """
    if [at_least, at_most, margin, better_by].count(None) != 3:
        advice = "Give one of --at-least, --at-most, --margin and --better-by."
        raise BadInput("usage", "This sizes one claim.", advice)
    is_gate = margin is None and better_by is None
    if is_gate and (baseline, disagree) != (None, None):
        advice = "Give --baseline and --disagree only with --margin or --better-by."
        raise BadInput("usage", "A gate has one arm.", advice)
    limits = ("cases-per-unit", cases_per_unit, 1000), ("arms", arms, 1000), ("try", attempt, 30)
    for name, count, most in limits:
        if not 1 <= count <= most:
            raise BadInput("bad_value", f"--{name} {count} cannot be used.", f"Give 1 to {most:,}.")
    rate = _share("expect", expect)
    target = _share("power", power, CONFIDENCE, "from 0.5 to 0.999999")
    stated = _plain(_share("confidence", confidence, CONFIDENCE, "from 0.5 to 0.999999"))
    level, alike = divide_error(stated, arms, attempt), _share("correlation", correlation)
    design = Design(cases_per_unit, float(alike), level, FEWEST_UNITS)
    claim: Gate | Margin
    if is_gate:
        side, given = ("at_least", at_least) if at_most is None else ("at_most", at_most)
        bound = _share(side, given)
        limit, wrong = (1 - bound, 1 - rate) if at_most is None else (bound, rate)
        words, shares = f"{side.replace('_', ' ')} {bound:f}", {side: bound}
        _require_room(limit - wrong, words, rate)
        claim = Gate(limit, wrong, level)
        in_units = partial(units_for_gate, design, limit, float(wrong))
    else:
        key, given = ("margin", margin) if better_by is None else ("better_by", better_by)
        amount = _share(key, given, f"(?!1)(?:{FRACTION})", "from 0 to below 1")
        allowed = amount if better_by is None else -amount
        other = rate if baseline is None else _share("baseline", baseline)
        cells = _cells(rate, other, None if disagree is None else _share("disagree", disagree))
        what = "a margin" if better_by is None else "an advantage"
        words = f"{what} of {amount:f} against a baseline of {other:f}"
        _require_room(rate - other + allowed, words, rate)
        claim = Margin(allowed, cells, level)
        in_units = partial(units_for_margin, design, -allowed, cells)
        shares = {key: amount, "baseline": other, "disagree": cells.candidate + cells.baseline}
    details: dict[str, Any] = {name: _plain(share) for name, share in shares.items()}
    if cases_per_unit == 1:
        cases, chance, checked_to = _needed(claim, target, words, rate)
        details["mistakes"] = claim.allowed(cases) if isinstance(claim, Gate) else None
    elif found := in_units(float(target)):
        cases = checked_to = found.units * cases_per_unit
        chance = found.power
        details |= {"units": found.units, "cases_per_unit": cases_per_unit}
        details["correlation"] = _plain(alike)
    else:
        raise _out_of_reach(f"{MOST_UNITS:,} units", words, rate)
    facts = checked_to, _plain(target), level, _plain(rate)
    return Sized(cases, round(float(chance), 6), *facts, **details)


def _cells(candidate: Decimal, baseline: Decimal, disagree: Decimal | None) -> Cells:
    lead, total = candidate - baseline, candidate + baseline
    if disagree is None:
        disagree = total - 2 * candidate * baseline
    least, most = abs(lead), min(total, 2 - total)
    if not least <= disagree <= most:
        raise BadInput(
            "bad_value",
            f"Arms that are right on {candidate:f} and {baseline:f} of the cases "
            f"cannot disagree on {disagree:f} of them.",
            f"Give --disagree from {_plain(least)} to {_plain(most)}, or leave it out.",
        )
    both = (total - disagree) / 2
    return Cells(both, candidate - both, baseline - both, 1 - both - disagree)


def _require_room(room: Decimal, claim: str, rate: Decimal) -> None:
    if room <= 0:
        raise Refused(
            "out_of_reach",
            f"No number of cases can show {claim} if the true rate is {rate:f}.",
            "Loosen the claim: --expect must be strictly better than it.",
        )


def _needed(claim: Claim, target: Decimal, words: str, rate: Decimal) -> Needed:
    if found := needed(claim, float(target)):
        return found
    raise _out_of_reach(f"{MOST_CASES:,} cases", words, rate)


def _out_of_reach(most: str, words: str, rate: Decimal) -> Refused:
    return Refused(
        "out_of_reach",
        f"It takes over {most} to show {words} if the true rate is {rate:f}.",
        "Loosen the claim, or ask for less --power.",
    )


def _share(
    name: str, given: Share | None, pattern: str = FRACTION, span: str = "from 0 to 1"
) -> Decimal:
    """Held to what a plan can say. A float is rounded first, since 1 - 0.9 is not quite 0.1."""
    try:
        share = Decimal(f"{given:.12g}" if isinstance(given, float) else str(given))
        if (
            share.is_finite()
            and abs(share.adjusted()) < 99
            and re.fullmatch(pattern, _plain(share))
        ):
            return share.normalize()
    except InvalidOperation:
        pass
    raise BadInput(
        "bad_value",
        f'--{name.replace("_", "-")} "{given}" cannot be used.',
        f"Give a decimal {span}, with at most {6 if pattern == CONFIDENCE else 12} places.",
    )


def _plain(share: Decimal) -> str:
    return f"{share.normalize():f}"
