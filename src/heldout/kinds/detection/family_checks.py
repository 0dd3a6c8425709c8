"""Checking that a plan's rules and contracts fit the population's families."""

from collections.abc import Iterator

from heldout.custody.model import Population
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import Detection
from heldout.errors import BadInput, format_list
from heldout.kinds.detection.families import NO_FAMILY, Families
from heldout.paths import PathName


def require_known_families(population: Population, terms: Terms, file: PathName) -> None:
    """A rule mapped to a misspelt family would match nothing, and waste the spend."""
    assert isinstance(population.kind, Detection)
    families = Families(population.kind)
    present = sorted({scope.partition("/")[0] for scope in population.census.scopes})
    for name, arm in terms.arms.items():
        for scope in _uncovered(terms, name, families):
            message = f"{file}, arms.{name}.contracts: none is for the claimed scope {scope}."
            raise BadInput("bad_plan", message, "Add one with its CWEs and its ecosystem.")
        for row in arm.rules:
            if row.family not in (*present, NO_FAMILY) and not families.cwes_of(row.family):
                raise BadInput(
                    "unknown_family",
                    f'{file}, arms.{name}.rules: {population.name} has no family "{row.family}".',
                    f"Its cases are of: {format_list(present, 30)}.",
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
