"""Deriving candidates from real fixes, and seeing how far a curation has come."""

import os
import secrets
from collections import Counter
from pathlib import Path

from heldout import progress
from heldout.curation.batches import batch_of
from heldout.curation.clones import Clone
from heldout.curation.deriving import clone_of, derived_again, repository_of
from heldout.curation.docket import Docket
from heldout.curation.fixes import fix_of
from heldout.curation.listing import Shortfall, listing_of
from heldout.curation.records import Batch, Exclusion
from heldout.custody.census import Census
from heldout.custody.curations import CandidatesSealed
from heldout.custody.gates import Allowance, allowances
from heldout.custody.identities import repository_key
from heldout.custody.model import POPULATIONS, Visibility
from heldout.custody.resealing import piece_part
from heldout.custody.reservations import obstacle
from heldout.errors import BadInput, HeadMoved, Invalid, some
from heldout.formats import spelling
from heldout.formats.advisories import AdvisoryFormat, read_advisories
from heldout.formats.family_table import DEFAULT_TABLE, read_families
from heldout.formats.files import PathName, file_errors
from heldout.formats.plan_file import read_plan
from heldout.intake.listed import without
from heldout.intake.population import assemble
from heldout.ledger.events import Event
from heldout.ledger.records import encode
from heldout.ledger.state import version_of
from heldout.operations.access import Ledger
from heldout.operations.dockets import docket_of
from heldout.operations.writing import Writing
from heldout.projections.base import Result
from heldout.projections.next_steps import NextStep, next_steps
from heldout.scoring.cases import census_of
from heldout.scoring.families import Families

FEWEST_ORDINARY, MOST_ORDINARY = 20, 1000


class Site(Result, frozen=True):
    path: str
    function: str
    line: int
    end_line: int


class Preview(Result, frozen=True):
    sites: list[Site]
    """On the vulnerable side."""
    fixed_sites: list[Site]
    before: str
    after: str
    left_out: dict[str, str]
    """The changed files that hold no site, and why."""
    unparsed: list[str]


class Added(Result, frozen=True):
    curation: str
    candidates: int
    """Those that the curation did not have."""
    ordinary: int
    reviews_void: int
    """Reviewed candidates whose advisory was withdrawn, or now names other code."""
    excluded: list[Exclusion]
    shortfalls: list[Shortfall]
    position: int | None
    """None if there was nothing new to record."""
    next: list[NextStep]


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


class Rederived(Result, frozen=True):
    curation: str
    candidates: int
    ordinary: int


def preview_sites(clone: PathName, *commits: str) -> Preview:
    """The functions that one fix changed. Needs no ledger."""
    with Clone(Path(clone)) as opened:
        fix = fix_of(opened, [opened.resolve(commit, refs=True) for commit in commits])
    before, after = ([Site(*site) for site in side] for side in (fix.vulnerable, fix.fixed))
    return Preview(before, after, fix.before, fix.after, dict(fix.left_out), list(fix.unparsed))


def add_candidates(
    ledger: Ledger,
    name: str,
    source: PathName,
    *,
    clones: PathName | None = None,
    fetch: bool = False,
    format: AdvisoryFormat | None = None,
    ordinary: int | None = None,
    families: PathName | None = None,
) -> Added:
    """Derive candidates from advisories, and seal them into the curation `name`. Safe to repeat.

    `clones` holds each repository at owner/name. `fetch` clones into it, or else into a cache.
    `ordinary`, the changes to draw for each fix, and `families` are set by the first call.
    """
    spelling.name(name, "a curation")
    advisories, reader = read_advisories(source, format), ledger.writing(ledger.view())
    reader.require(CandidatesSealed.recorded_by, name, "add candidates")
    docket, version = (
        docket_of(reader, name, empty=True),
        version_of(reader.state, f"curation/{name}"),
    )
    is_public = any(advisory.before for advisory in advisories.fixes)
    start = _settings(docket, ordinary, families, "public" if is_public else "private")
    batch = batch_of(
        advisories,
        start,
        docket,
        _folder(clones, fetch),
        lambda repository: _obstacle(reader, repository),
        fetch=fetch,
    )
    is_known = set(batch.exclusions) <= set(docket.exclusions.values())
    is_new = (
        batch.candidates or batch.repositories or not (is_known and docket.named >= {*batch.named})
    )

    def decide(writing: Writing) -> list[Event]:
        if version_of(writing.state, f"curation/{name}") != version and _differs(
            writing, name, docket
        ):
            raise HeadMoved(
                "curation_changed", f"{name} got other candidates meanwhile.", "Try again."
            )
        sealed = writing.seal(encode(batch), piece_part(name, "candidates", writing.actor))
        return [CandidatesSealed(name, sealed, len(batch.candidates))]

    commit = ledger.commit(decide) if is_new else None
    reviewed = [key for key in docket.candidates if docket.attestations[key]]
    docket.add_batch(0, batch)
    drawn = {row.name: max(map(len, row.drawn.values())) for row in batch.repositories}
    wanted = {name: batch.per_fix * len(docket.in_repository(name)) for name in drawn}
    return Added(
        name,
        len(batch.candidates),
        sum(drawn.values()),
        sum(key not in docket.candidates for key in reviewed),
        list(batch.exclusions),
        [
            Shortfall(name, drawn[name], wanted[name])
            for name in drawn
            if drawn[name] < wanted[name]
        ],
        commit.position if commit else None,
        next_steps(ledger.view(), name),
    )


def curation_status(ledger: Ledger, name: str, *, plan: PathName | None = None) -> CurationStatus:
    """With a draft `plan`, how many more accepted fixes each of its scopes needs."""
    terms = read_plan(Path(plan), draft=True) if plan else None
    reader = ledger.writing(ledger.view())
    docket = docket_of(reader, name)
    listed, shortfalls = listing_of(docket)
    used = {r: why for r in listed.licences if (why := _obstacle(reader, r))}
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
            advice = f"Use one of: {some((row.name for row in built.kind.families), 50)}."
            raise BadInput("unknown_family", f'{plan}, scopes: "{family}" is no family.', advice)
    gates = allowances(terms, census) if terms else []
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
            scope: _need(scope, gates, census, docket.settings.per_fix)
            for scope in (terms.scopes if terms else ())
        },
        gates=gates,
        next=next_steps(reader.view, name),
    )


def check_candidates(
    ledger: Ledger, name: str, *, clones: PathName | None = None, fetch: bool = False
) -> Rederived:
    """Derive every candidate and repeat every draw from one's own clones. Raises if any differs."""
    docket, differing = docket_of(ledger.writing(ledger.view()), name), []
    assert docket.settings
    for done, (repository, facts) in enumerate(sorted(docket.repositories.items())):
        progress.report("Reading repositories", done, len(docket.repositories))
        own = docket.in_repository(repository)
        with clone_of(
            _folder(clones, fetch), repository, _url(repository) if fetch else None
        ) as clone:
            differing += [key for key, each in own.items() if derived_again(clone, each) != each]
            if own:
                settings = facts.left_out, docket.key, docket.settings.per_fix, facts.tip
                again = repository_of(clone, [*own.values()], *settings).drawn
                differing += [
                    f"the draw of {repository}"
                    for ecosystem, drawn in again.items()
                    if facts.drawn.get(ecosystem, ())[: len(drawn)] != drawn
                ]
    if differing:
        raise Invalid(
            "curation_contradicted",
            f"These clones do not give what {name} holds: {some(differing)}.",
            "Accept none of them. Whoever added them must explain.",
        )
    drawn = (len(each) for facts in docket.repositories.values() for each in facts.drawn.values())
    return Rederived(name, len(docket.candidates), sum(drawn))


def _url(repository: str) -> str:
    return f"https://{'github.com/' * (repository.count('/') == 1)}{repository}"


def _folder(clones: PathName | None, fetch: bool) -> Path:
    if clones is not None:
        if not (fetch or Path(clones).is_dir()):
            raise BadInput("unusable_file", f"{clones} is not a folder.", "Check --clones.")
        return Path(clones)
    if not fetch:
        raise BadInput(
            "no_clones",
            "This needs a clone of each repository.",
            "Give --clones DIR, with each at DIR/owner/name, or --fetch to clone into a cache.",
        )
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    cache = (base if base.is_absolute() else Path.home() / ".cache") / "heldout" / "clones"
    # Its folders' names are those of the held-out repositories.
    with file_errors(cache):
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    return cache


def _settings(
    docket: Docket, ordinary: int | None, families: PathName | None, visibility: Visibility
) -> Batch:
    if ordinary is not None and not FEWEST_ORDINARY <= ordinary <= MOST_ORDINARY:
        advice = f"Give {FEWEST_ORDINARY} to {MOST_ORDINARY}."
        raise BadInput("bad_value", f"{ordinary} ordinary changes a fix will not do.", advice)
    first, kind = docket.settings, read_families(Path(families or DEFAULT_TABLE))
    if not first:
        settings = secrets.token_hex(32), ordinary or FEWEST_ORDINARY, kind
    elif ordinary in (None, first.per_fix) and (not families or kind == first.kind):
        settings = first.key, first.per_fix, first.kind
    else:
        raise BadInput(
            "bad_value",
            "The curation began with another family table or number of ordinary changes.",
            "Leave out --families and --ordinary, or start another curation.",
        )
    return Batch(*settings, visibility, (), (), (), ())


def _obstacle(reader: Writing, repository: str) -> tuple[str, str] | None:
    """A withdrawn population may yet lend its repositories, which only the freeze can know."""
    lenders = [n for n, row in reader.state.all(POPULATIONS).items() if row.state == "withdrawn"]
    return obstacle(reader.state, repository_key(reader.ledger, repository), lenders)


def _differs(writing: Writing, name: str, before: Docket) -> bool:
    now = docket_of(writing, name, empty=True)
    return (now.key, now.candidates) != (before.key, before.candidates)


def _need(scope: str, gates: list[Allowance], census: Census, per_fix: int) -> Need:
    """A fix brings one case to every denominator, but many to that of ordinary changes."""
    accepted = census.scopes[scope].classes.get("vulnerable", 0) if scope in census.scopes else 0
    own = [gate for gate in gates if gate.scope == scope]
    if any(gate.more_cases is None for gate in own):
        return Need(accepted, None)
    # A scope with no case yet will share the ordinary changes of its ecosystem.
    shared = 0 if accepted else (census.ordinary or {}).get(scope.partition("/")[2], 0)
    more = (
        -((shared - (gate.more_cases or 0)) // per_fix)
        if gate.metric == "ordinary_alarm_rate"
        else gate.more_cases or 0
        for gate in own
    )
    return Need(accepted, max(*more, int(not accepted)))
