"""Checking that a plan's rules and contracts fit the population's families."""

from collections.abc import Iterator

from heldout.custody.model import Population
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import DetectionPopulationKind
from heldout.errors import BadInput, format_list
from heldout.kinds.detection.families import NO_CWE_FAMILY_NAME, CweFamilyTable
from heldout.paths import PathName


def require_plan_fits_cwe_families(population: Population, terms: Terms, file: PathName) -> None:
    """Refuse a plan that maps a rule to an unknown family, or has no contract for a scope."""
    assert isinstance(population.kind, DetectionPopulationKind)
    families = CweFamilyTable(population.kind)
    present = sorted({scope.partition("/")[0] for scope in population.census.scopes})
    for name, arm in terms.arms.items():
        for scope in _find_scopes_without_contract(terms, name, families):
            message = f"{file}, arms.{name}.contracts: none is for the claimed scope {scope}."
            raise BadInput("bad_plan", message, "Add one with its CWEs and its ecosystem.")
        # A rule mapped to a misspelt family would match nothing, and waste the spend.
        for row in arm.rules:
            if row.family not in (*present, NO_CWE_FAMILY_NAME) and not families.get_family_cwes(row.family):
                raise BadInput(
                    "unknown_family",
                    f'{file}, arms.{name}.rules: {population.name} has no family "{row.family}".',
                    f"Its cases are of: {format_list(present, 30)}.",
                )


def _find_scopes_without_contract(terms: Terms, name: str, families: CweFamilyTable) -> Iterator[str]:
    # A component of a combined arm may cover only some scopes.
    arm = terms.arms[name]
    for scope in terms.scopes if arm.contracts and not terms.is_arm_in_combined_arm(name) else ():
        family, _, ecosystem = scope.partition("/")
        cwes = families.get_family_cwes(family)
        any_fits = terms.match.any_family or not cwes or family in (r.family for r in arm.rules)
        contracts = (contract for contract in arm.contracts if ecosystem in contract.ecosystems)
        if not any(any_fits or cwes.intersection(contract.cwes) for contract in contracts):
            yield scope
