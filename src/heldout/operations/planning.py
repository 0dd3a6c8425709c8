"""Saying what is claimed, before any arm runs."""

from collections.abc import Iterator
from pathlib import Path

from heldout.custody.census import Detection
from heldout.custody.gates import Allowance, allowances
from heldout.custody.model import POPULATIONS, named
from heldout.custody.plans import PlanRegistered, require_registrable
from heldout.custody.terms import Terms
from heldout.errors import BadInput, some
from heldout.formats.plan_file import read_plan
from heldout.ledger.events import Event
from heldout.ledger.state import State
from heldout.operations.access import Ledger
from heldout.operations.reviewing import Proposed, proposed
from heldout.operations.writing import Writing
from heldout.paths import PathName
from heldout.projections.base import Result
from heldout.projections.cautions import plan_cautions, stage_cautions, unauthorizing
from heldout.scoring.families import Families


class PlanCheck(Result, frozen=True):
    plan: str
    digest: str
    gates: list[Allowance]
    cautions: list[str]


def plan(ledger: Ledger, file: PathName, *, idempotency_key: str | None = None) -> Proposed:
    """Propose a plan. Raises Insufficient if even perfect results could not pass it."""
    terms = read_plan(Path(file))

    def decide(writing: Writing) -> list[Event]:
        _require_known_families(writing.state, terms, file)
        return [writing.propose(PlanRegistered(terms))]

    return proposed(ledger, ledger.commit(decide, idempotency_key, lambda: ("plan", terms)))


def check_plan(ledger: Ledger, file: PathName) -> PlanCheck:
    """What each gate would allow. Needs no key and records nothing."""
    terms, state = read_plan(Path(file)), ledger.view().state
    _require_known_families(state, terms, file)
    population = require_registrable(State(state), terms)
    cautions = [bar.message for bar in unauthorizing(state, population, terms)]
    cautions += plan_cautions(terms, population.census) + stage_cautions(state, terms)
    if population.seen:
        cautions.insert(0, f"An arm could have seen {population.name}, so a new plan opens it.")
    return PlanCheck(terms.name, terms.digest(), allowances(terms, population.census), cautions)


def _require_known_families(state: State, terms: Terms, file: PathName) -> None:
    """A rule mapped to a misspelt family would match nothing, and waste the spend."""
    population = named(state, POPULATIONS, terms.population)
    if not isinstance(population.kind, Detection):
        return
    families = Families(population.kind)
    present = sorted({scope.partition("/")[0] for scope in population.census.scopes})
    for name, arm in terms.arms.items():
        for scope in _uncovered(terms, name, families):
            message = f"{file}, arms.{name}.contracts: none is for the claimed scope {scope}."
            raise BadInput("bad_plan", message, "Add one with its CWEs and its ecosystem.")
        for row in arm.rules:
            if row.family not in present and not families.cwes_of(row.family):
                raise BadInput(
                    "unknown_family",
                    f'{file}, arms.{name}.rules: {population.name} has no family "{row.family}".',
                    f"Its cases are of: {some(present, 30)}.",
                )


def _uncovered(terms: Terms, name: str, families: Families) -> Iterator[str]:
    """An engine may serve a combined arm in some scopes alone."""
    arm = terms.arms[name]
    for scope in terms.scopes if arm.contracts and not terms.is_component(name) else ():
        family, _, ecosystem = scope.partition("/")
        cwes = families.cwes_of(family)
        is_free = terms.match.any_family or not cwes or family in (r.family for r in arm.rules)
        fitting = (each for each in arm.contracts if ecosystem in each.ecosystems)
        if not any(is_free or cwes.intersection(each.cwes) for each in fitting):
            yield scope
