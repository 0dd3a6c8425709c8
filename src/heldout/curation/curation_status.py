"""How far a curation has come, and how many more fixes a draft plan needs."""

from collections import Counter

from heldout.client.connection import Connection
from heldout.config.readers import PlanSource, describe_source, read_plan
from heldout.curation.accepted_cases import listing_of
from heldout.curation.open_curation import docket_of, obstacle_to
from heldout.custody.plans.gates import Allowance
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import FEWEST_UNITS, Census
from heldout.errors import BadInput, format_list
from heldout.kinds.detection.case_census import census_of
from heldout.kinds.detection.cases.assembly import assemble
from heldout.kinds.detection.cases.case_readers import without
from heldout.kinds.detection.families import Families
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.results import Result
from heldout.scoring.measurement import Standard
from heldout.scoring.sufficiency import check_sufficiency


class Need(Result, frozen=True):
    accepted: int
    more: int | None
    """Accepted fixes that its gates still need. None if no number is enough."""


class CurationStatus(Result, frozen=True):
    """Counts only: nothing here says which candidate is which."""

    curation: str
    waiting: int
    accepted: int
    excluded: dict[str, int]
    census: Census
    """What a freeze would hold now."""
    opaque_repositories: int
    short_repositories: int
    scopes: dict[str, Need]
    """Those that the draft plan claims."""
    gates: list[Allowance]
    next: list[NextStep]


def curation_status(
    ledger: Connection, name: str, *, plan: PlanSource | None = None
) -> CurationStatus:
    """With a draft `plan`, how many more accepted fixes each of its scopes needs."""
    terms = None if plan is None or plan == "" else read_plan(plan, draft=True)
    reader = ledger.begin(ledger.view())
    docket = docket_of(reader, name)
    listed, shortfalls = listing_of(docket)
    used = {r: why for r in listed.licences if (why := obstacle_to(reader, r))}
    built = assemble(without(listed, used))
    census = census_of(built.labels, built.kind)
    standings = [docket.standing(key) for key in docket.candidates]
    reasons = [row.reason for row in docket.exclusions.values()]
    reasons += [standing.reason for standing in standings if standing.state == "excluded"]
    states = Counter(standing.state for standing in standings)
    reasons += ["duplicate"] * sum(row.reason == "duplicate" for _, row in listed.skipped)
    for key, candidate in docket.candidates.items():
        if candidate.repository in used and docket.standing(key).state == "accepted":
            reasons.append(used[candidate.repository][0])
    for scope in terms.scopes if terms else ():
        family = scope.partition("/")[0]
        if scope not in census.scopes and not Families(built.kind).cwes_of(family):
            advice = f"Use one of: {format_list((row.name for row in built.kind.families), 50)}."
            message = f'{describe_source(plan)}, scopes: "{family}" is no family.'
            raise BadInput("unknown_family", message, advice)
    gates = []
    if terms:
        gates = check_sufficiency(terms, built.kind, census, built.labels, Standard()).gates
    assert docket.settings
    return CurationStatus(
        curation=name,
        waiting=states["waiting"],
        accepted=len(standings) + len(docket.exclusions) - states["waiting"] - len(reasons),
        excluded=dict(Counter(sorted(reasons))),
        census=census,
        opaque_repositories=len(listed.opaque),
        short_repositories=len(shortfalls),
        scopes={
            scope: _need(draft, scope, gates, census, docket.settings.per_fix)
            for draft in filter(None, [terms])
            for scope in draft.scopes
        },
        gates=gates,
        next=next_steps(reader.view, name),
    )


def _need(terms: Terms, scope: str, gates: list[Allowance], census: Census, per_fix: int) -> Need:
    """A fix brings one case to every denominator, but many to that of ordinary changes.

    Where repositories are the units, each further fix is taken to come from a new one.
    """
    accepted = census.scopes[scope].classes.get("vulnerable", 0) if scope in census.scopes else 0
    own = [gate for gate in gates if gate.scope == scope]
    if any(gate.more_cases is None for gate in own):
        return Need(accepted, None)
    # A scope with no case yet will share the ordinary changes of its ecosystem.
    shared = 0 if accepted else (census.ordinary or {}).get(scope.partition("/")[2], 0)
    more = [int(not accepted)]
    for gate in own:
        is_by_case = (gate.unit or terms.unit_of(gate.metric)) == "case"
        if gate.metric == "ordinary_alarm_rate" and is_by_case:
            more.append(-((shared - (gate.more_cases or 0)) // per_fix))
        elif is_by_case:
            more.append(gate.more_cases or 0)
        else:
            # A scope with no case yet has no units to count, and needs as many as it needs cases.
            empty = 0 if gate.unit else max(gate.more_cases or 0, FEWEST_UNITS)
            more.append(gate.more_units or empty)
    return Need(accepted, max(more))
