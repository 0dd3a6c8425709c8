"""Counting a curation's reviewed fixes, and how many more a draft plan needs."""

import math
from collections import Counter

from heldout.client.connection import Connection
from heldout.config.readers import PlanSource, describe_source, read_plan
from heldout.curation.accepted_cases import list_review_outcomes, listing_of
from heldout.curation.open_curation import docket_of, obstacle_to
from heldout.custody.plans.gates import Allowance
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import FEWEST_UNITS, Census
from heldout.errors import BadInput, format_list
from heldout.kinds.detection.case_census import census_of
from heldout.kinds.detection.cases.assembly import assemble_cases
from heldout.kinds.detection.cases.listing import without
from heldout.kinds.detection.families import Families
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.results import Result
from heldout.scoring.measurement import Standard
from heldout.scoring.sufficiency import check_sufficiency


class Need(Result, frozen=True):
    accepted: int
    more: int | None
    """How many more accepted fixes the scope's gates need, or None if no number is enough."""


class CurationStatus(Result, frozen=True):
    """A curation's progress as counts, which reveal no candidate's label."""

    curation: str
    waiting: int
    accepted: int
    excluded: dict[str, int]
    census: Census
    """The counts of the cases that freezing the curation now would give."""
    opaque_repositories: int
    short_repositories: int
    scopes: dict[str, Need]
    """The fixes accepted and still needed, for each scope that the draft plan claims."""
    gates: list[Allowance]
    next: list[NextStep]


def curation_status(
    ledger: Connection, name: str, *, plan: PlanSource | None = None
) -> CurationStatus:
    """Count a curation's waiting, accepted and excluded candidates.

    With a draft `plan`, also say how many more accepted fixes each of its scopes needs.
    """
    terms = None if plan is None else read_plan(plan, draft=True)
    reader = ledger.begin(ledger.view())
    curation = docket_of(reader, name)
    assert curation.settings
    listing, shortfalls = listing_of(curation)
    used = {repo: why for repo in listing.licences if (why := obstacle_to(reader, repo))}
    built = assemble_cases(without(listing, used))
    census = census_of(built.labels, built.kind)
    states, reasons = Counter[str](), [row.reason for row in curation.exclusions.values()]
    for _, candidate, outcome in list_review_outcomes(curation):
        if outcome.state == "excluded":
            reasons.append(outcome.reason)
        elif outcome.state == "accepted" and candidate.repository in used:
            reasons.append(used[candidate.repository][0])
        else:
            states[outcome.state] += 1
    gates, scopes = [], {}
    if terms:
        for scope in terms.scopes:
            family = scope.partition("/")[0]
            if scope not in census.scopes and not Families(built.kind).cwes_of(family):
                known = format_list((row.name for row in built.kind.families), 50)
                message = f'{describe_source(plan)}, scopes: "{family}" is not a family.'
                raise BadInput("unknown_family", message, f"Use one of: {known}.")
        gates = check_sufficiency(terms, built.kind, census, built.labels, Standard()).gates
        per_fix = curation.settings.per_fix
        scopes = {scope: _need(terms, scope, gates, census, per_fix) for scope in terms.scopes}
    return CurationStatus(
        curation=name,
        waiting=states["waiting"],
        accepted=states["accepted"],
        excluded=dict(Counter(sorted(reasons))),
        census=census,
        opaque_repositories=len(listing.opaque),
        short_repositories=len(shortfalls),
        scopes=scopes,
        gates=gates,
        next=next_steps(reader.view, name),
    )


def _need(terms: Terms, scope: str, gates: list[Allowance], census: Census, per_fix: int) -> Need:
    """Return how many fixes a scope has accepted, and how many more its gates need.

    A fix adds one case to each denominator, but `per_fix` ordinary changes. Where repositories are
    the units, each further fix is assumed to come from a new repository.
    """
    accepted = census.scopes[scope].classes.get("vulnerable", 0) if scope in census.scopes else 0
    scope_gates = [gate for gate in gates if gate.scope == scope]
    if any(gate.more_cases is None for gate in scope_gates):
        return Need(accepted, None)
    # A scope with no case yet will share the ordinary changes of its ecosystem.
    shared = 0 if accepted else (census.ordinary or {}).get(scope.partition("/")[2], 0)
    more = [0 if accepted else 1]
    for gate in scope_gates:
        is_by_case = (gate.unit or terms.unit_of(gate.metric)) == "case"
        if gate.metric == "ordinary_alarm_rate" and is_by_case:
            more.append(math.ceil(((gate.more_cases or 0) - shared) / per_fix))
        elif is_by_case:
            more.append(gate.more_cases or 0)
        else:
            # A scope with no case yet has no units to count, and needs as many as it needs cases.
            empty = 0 if gate.unit else max(gate.more_cases or 0, FEWEST_UNITS)
            more.append(gate.more_units or empty)
    return Need(accepted, max(more))
