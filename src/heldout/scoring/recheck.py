"""Checks that a recorded GO still holds with the independent units as they are known now.

The units differ under scoring version 1, and if repositories were linked after the spend. The
verdict stays, but may no longer authorize.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from heldout.custody.plans.decisions import Fault
from heldout.custody.plans.gates import describe_stratum, lacks_units
from heldout.custody.populations.census import FEWEST_UNITS
from heldout.custody.populations.spend import count_links
from heldout.errors import Invalid, format_list
from heldout.ledger.chain import View
from heldout.projections.arm_history import FindVerdicts
from heldout.projections.claims import ArmClaim, describe_sources, describe_units, make_claim
from heldout.projections.releases import release_of
from heldout.scoring.measurement import Measured
from heldout.scoring.promotion import describe_failure
from heldout.scoring.score import Score, measured_release

_REASON = "not_shown_by_units"


class Rechecked(NamedTuple):
    claim: ArmClaim
    faults: list[Fault]


def recheck(
    view: View, score: Score, arm: str, scopes: Collection[str], find_verdicts: FindVerdicts
) -> Rechecked:
    """Return an arm's claim, and the faults that current intervals find in its GO."""
    release, claim = release_of(view.state, score.plan), score.arms[arm].claim
    terms, recorded = release.plan.terms, sum(len(group) - 1 for group in release.plan.linked)
    further = count_links(view.state, release.population, view.read_artifact) - recorded
    if claim and not further:
        return Rechecked(claim, [])
    read = view.read_artifact
    measured = measured_release(release, read, counts_units=True, further_links=further)
    assert not isinstance(measured, Invalid)
    sources, limits = measured.sources, []
    if few := sorted(set(_find_short_of_units(measured, arm, scopes))):
        limits.append(
            f"For {format_list(few)} it has fewer than {FEWEST_UNITS} independent units, "
            f"so {describe_sources(terms, sources.number)}"
        )
    if not claim:
        holds_for = describe_units(terms, sources.default_unit == "case", sources.number)
        claim = make_claim(view.state, terms, arm, None, holds_for, find_verdicts)
    cause = "took every case for independent" if terms.scoring == 1 else "came before later links"
    faults = _find_faults(score, measured, arm, scopes, cause)
    return Rechecked(replace(claim, holds_for=[*claim.holds_for, *limits]), [*faults])


def _find_short_of_units(measured: Measured, arm: str, scopes: Collection[str]) -> Iterator[str]:
    for scope in scopes:
        for figures in measured.arms[arm].scopes[scope].walk():
            for metric, units in (figures.units or {}).items():
                if metric in (figures.gates or {}) and lacks_units(units.count, units.unit):
                    yield metric
    comparison = measured.comparison
    for test in comparison.tests if comparison and comparison.candidate == arm else ():
        if test.blocks and test.scope in scopes and test.lacks_units:
            yield test.metric


def _find_faults(
    score: Score, measured: Measured, arm: str, scopes: Collection[str], cause: str
) -> Iterator[Fault]:
    for scope in (scope for scope in scopes if score.arms[arm].scopes[scope].decision == "GO"):
        for figures in measured.arms[arm].scopes[scope].walk():
            for metric, gate in (figures.gates or {}).items():
                units, rate = (figures.units or {})[metric], figures.metrics[metric]
                if not gate.passed and units.count >= FEWEST_UNITS:
                    message = (
                        f"Its GO on {describe_stratum(scope)} {cause}. Over its "
                        f"{units.describe()}, {metric} lies between {rate.low} and {rate.high}, "
                        f"which does not show {gate.side.replace('_', ' ')} {gate.bound}."
                    )
                    yield Fault(f"gates {scope}", _REASON, message)
    old, new = score.comparison, measured.comparison
    if old and new and new.candidate == arm:
        for before, test in zip(old.tests, new.tests, strict=True):
            has_units = test.units and test.units.count >= FEWEST_UNITS
            newly_fails = before.passed and not test.passed
            if test.blocks and test.scope in scopes and newly_fails and has_units:
                fault = describe_failure(new, test)
                message = f"Its comparison {cause}. {fault.message}"
                yield Fault(fault.check, _REASON, message)
