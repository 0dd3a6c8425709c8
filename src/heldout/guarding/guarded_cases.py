"""Loading the held-out cases that this user's key may read, for the guard to search for."""

from heldout.client.transaction import Transaction
from heldout.custody.model import POPULATIONS, Population
from heldout.custody.reservations.reserved_keys import list_populations_holding_case
from heldout.errors import format_list
from heldout.guarding.held_out_cases import HeldOutCaseIdentifierFinder
from heldout.ledger.state import State
from heldout.projections.repository_census import find_repository_identities


def load_held_out_cases_to_scan_for(
    holder: Transaction, only: str | None = None, *, with_files: bool = True
) -> tuple[HeldOutCaseIdentifierFinder, list[str]]:
    """Return a matcher for the cases of guarded populations, and warnings of what it lacks."""
    from heldout.kinds.detection.cases.known_cases import read_case_identifiers

    cases, unreadable, without_files = HeldOutCaseIdentifierFinder(), [], []
    for population in _list_guarded_populations(holder.state):
        if only not in (None, population.name):
            continue
        if known := read_case_identifiers(holder, population):
            blobs = known.blobs if with_files else ()
            cases.add_population_ids_to_scan_for(population.name, known.advisories, known.commits, blobs)
            if with_files and not blobs:
                without_files.append(population.name)
        else:
            unreadable.append(population.name)
    cautions = []
    if unreadable:
        cautions.append(
            f"This key may not read the cases of {format_list(unreadable)}, "
            "so the guard looked only for their repositories' names."
        )
    if without_files:
        cautions.append(
            f"The guard did not look for copied files of {format_list(without_files)}. "
            "That takes a freeze with --clones, and a custodian's or a reviewer's key."
        )
    return cases, cautions


def _list_guarded_populations(state: State) -> list[Population]:
    # A population is guarded until it is opened, or replacements have taken all that it held.
    rows = [
        row
        for row in state.get_all(POPULATIONS).values()
        if row.kind.population_kind_rules.has_repositories and not row.opened
    ]
    if not any(row.replacements for row in rows):
        return rows
    holders = {
        row.name
        for repo in find_repository_identities(state).values()
        for row in list_populations_holding_case(state, repo)
    }
    return [row for row in rows if not row.replacements or row.name in holders]
