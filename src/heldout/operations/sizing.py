"""How many cases a gate or a margin needs. This reads no ledger."""

import re
from decimal import Decimal, InvalidOperation

from msgspec import Struct

from heldout.custody.arms import FRACTION
from heldout.custody.terms import CONFIDENCE
from heldout.errors import BadInput, Refused
from heldout.scoring.power import MOST_CASES, Cells, Claim, Gate, Margin, Needed, needed

Share = str | float | Decimal


class Sized(Struct, frozen=True, omit_defaults=True):
    cases: int
    power: float
    """At `cases`, to six places."""
    checked_to: int
    """Every size from `cases` to this has the target power. One case fewer does not."""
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


def size(
    *,
    expect: Share,
    at_least: Share | None = None,
    at_most: Share | None = None,
    margin: Share | None = None,
    baseline: Share | None = None,
    disagree: Share | None = None,
    power: Share = "0.8",
    confidence: Share = "0.95",
) -> Sized:
    """The independent cases needed to meet one of `at_least`, `at_most` and `margin`.

    `expect` is the true rate. With a margin, `baseline` is the other arm's (by default the same),
    and `disagree` is the share of cases where just one arm is right (by default, as if the arms
    were independent). Raises `Refused` if no number up to a million is enough.
    """
    if [at_least, at_most, margin].count(None) != 2:
        raise BadInput(
            "usage", "This sizes one claim.", "Give one of --at-least, --at-most and --margin."
        )
    if margin is None and (baseline, disagree) != (None, None):
        raise BadInput(
            "usage", "A gate has one arm.", "Give --baseline and --disagree only with --margin."
        )
    rate = _share("expect", expect)
    target = _share("power", power, CONFIDENCE, "from 0.5 to 0.999999")
    level = _plain(_share("confidence", confidence, CONFIDENCE, "from 0.5 to 0.999999"))
    if margin is not None:
        allowed = _share("margin", margin, f"(?!1)(?:{FRACTION})", "from 0 to below 1")
        other = rate if baseline is None else _share("baseline", baseline)
        cells = _cells(rate, other, None if disagree is None else _share("disagree", disagree))
        claim = f"a margin of {allowed:f} against a baseline of {other:f}"
        _require_room(rate - other + allowed, claim, rate)
        found = _needed(Margin(allowed, cells, level), target, claim, rate)
        shares = {
            "margin": allowed,
            "baseline": other,
            "disagree": cells.candidate + cells.baseline,
        }
        mistakes = None
    else:
        side, given = ("at_least", at_least) if at_most is None else ("at_most", at_most)
        bound = _share(side, given)
        limit, wrong = (1 - bound, 1 - rate) if at_most is None else (bound, rate)
        claim = f"{side.replace('_', ' ')} {bound:f}"
        _require_room(limit - wrong, claim, rate)
        gate = Gate(limit, wrong, level)
        found = _needed(gate, target, claim, rate)
        shares, mistakes = {side: bound}, gate.allowed(found.cases)
    return Sized(
        found.cases,
        round(float(found.power), 6),
        found.checked_to,
        _plain(target),
        level,
        _plain(rate),
        mistakes=mistakes,
        **{name: _plain(share) for name, share in shares.items()},
    )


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
    raise Refused(
        "out_of_reach",
        f"It takes over {MOST_CASES:,} cases to show {words} if the true rate is {rate:f}.",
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
