"""Counting a curation's reviewed fixes, and how many more a draft plan needs."""

import math
from collections import Counter

from heldout.client.connection import Connection
from heldout.config.readers import PlanPathDictOrModel, name_config_file_for_errors, read_plan_terms
from heldout.curation.accepted_cases import list_accepted_cases, list_candidate_review_outcomes
from heldout.curation.open_curation import explain_why_repo_cannot_be_held_out, load_decrypted_curation
from heldout.custody.plans.gates import GateMistakeAllowance
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import MIN_INDEPENDENT_UNITS, Census
from heldout.errors import BadInput, format_list
from heldout.kinds.detection.case_census import build_detection_census
from heldout.kinds.detection.cases.assembly import build_labels_and_manifest
from heldout.kinds.detection.cases.listing import omit_cases_of_repositories
from heldout.kinds.detection.families import CweFamilyTable
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.results import Result
from heldout.scoring.measurement import EarlierTriesAndRepoLinks
from heldout.scoring.sufficiency import check_plan_has_enough_cases


class AcceptedAndNeededCaseCounts(Result, frozen=True):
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
    scopes: dict[str, AcceptedAndNeededCaseCounts]
    """The fixes accepted and still needed, for each scope that the draft plan claims."""
    gates: list[GateMistakeAllowance]
    next: list[SuggestedNextCommand]


def curation_status(ledger: Connection, name: str, *, plan: PlanPathDictOrModel | None = None) -> CurationStatus:
    """Count a curation's waiting, accepted and excluded candidates.

    With a draft `plan`, also say how many more accepted fixes each of its scopes needs.
    """
    terms = None if plan is None else read_plan_terms(plan, draft=True)
    reader = ledger.begin_ledger_transaction(ledger.view())
    curation = load_decrypted_curation(reader, name)
    assert curation.settings
    listing, shortfalls = list_accepted_cases(curation)
    used = {repo: why for repo in listing.licences if (why := explain_why_repo_cannot_be_held_out(reader, repo))}
    built = build_labels_and_manifest(omit_cases_of_repositories(listing, used))
    census = build_detection_census(built.labels, built.kind)
    states, reasons = Counter[str](), [row.reason for row in curation.exclusions.values()]
    for _, candidate, outcome in list_candidate_review_outcomes(curation):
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
            if scope not in census.scopes and not CweFamilyTable(built.kind).get_family_cwes(family):
                known = format_list((row.name for row in built.kind.families), 50)
                message = f'{name_config_file_for_errors(plan)}, scopes: "{family}" is not a family.'
                raise BadInput("unknown_family", message, f"Use one of: {known}.")
        gates = check_plan_has_enough_cases(terms, built.kind, census, built.labels, EarlierTriesAndRepoLinks()).gates
        per_fix = curation.settings.per_fix
        scopes = {scope: _count_cases_scope_still_needs(terms, scope, gates, census, per_fix) for scope in terms.scopes}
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
        next=list_suggested_next_commands(reader.view, name),
    )


def _count_cases_scope_still_needs(
    terms: Terms, scope: str, gates: list[GateMistakeAllowance], census: Census, per_fix: int
) -> AcceptedAndNeededCaseCounts:
    """Return how many fixes a scope has accepted, and how many more its gates need.

    A fix adds one case to each denominator, but `per_fix` ordinary changes. Where repositories are
    the units, each further fix is assumed to come from a new repository.
    """
    accepted = census.scopes[scope].classes.get("vulnerable", 0) if scope in census.scopes else 0
    scope_gates = [gate for gate in gates if gate.scope == scope]
    if any(gate.more_cases is None for gate in scope_gates):
        return AcceptedAndNeededCaseCounts(accepted, None)
    # A scope with no case yet will share the ordinary changes of its ecosystem.
    shared = 0 if accepted else (census.ordinary or {}).get(scope.partition("/")[2], 0)
    more = [0 if accepted else 1]
    for gate in scope_gates:
        is_by_case = (gate.unit or terms.get_stated_independence_unit(gate.metric)) == "case"
        if gate.metric == "ordinary_alarm_rate" and is_by_case:
            more.append(math.ceil(((gate.more_cases or 0) - shared) / per_fix))
        elif is_by_case:
            more.append(gate.more_cases or 0)
        else:
            # A scope with no case yet has no units to count, and needs as many as it needs cases.
            empty = 0 if gate.unit else max(gate.more_cases or 0, MIN_INDEPENDENT_UNITS)
            more.append(gate.more_units or empty)
    return AcceptedAndNeededCaseCounts(accepted, max(more))
