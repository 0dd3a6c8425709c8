"""Deriving candidates from real fixes, and deriving them again to check them."""

import secrets
from functools import partial
from pathlib import Path

from heldout import progress
from heldout.client.connection import Connection
from heldout.client.transaction import Transaction
from heldout.clones.clone import Clone
from heldout.clones.clone_folder import clone_of, clones_folder
from heldout.curation.accepted_cases import Shortfall
from heldout.curation.advisories.advisory_files import AdvisoryFormat, read_advisories
from heldout.curation.derivation.batches import batch_of
from heldout.curation.derivation.derive import derived_again, repository_of
from heldout.curation.derivation.fixes import fix_of
from heldout.curation.open_curation import docket_of, obstacle_to
from heldout.curation.review_state import Docket
from heldout.curation.sealed_records import Batch, Exclusion
from heldout.custody.authority.part_readers import piece_part
from heldout.custody.model import Visibility
from heldout.custody.populations.candidates import CandidatesSealed
from heldout.errors import BadInput, HeadMoved, Invalid, format_list
from heldout.files import spelling
from heldout.files.commit_links import clone_url
from heldout.kinds.detection.cases.family_table import DEFAULT_TABLE, read_families
from heldout.ledger.encoding import encode
from heldout.ledger.events import Event
from heldout.ledger.state import version_of
from heldout.paths import PathName
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.results import Result

DEFAULT_ORDINARY, MOST_ORDINARY = 20, 1000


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
    ledger: Connection,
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
    advisories, reader = read_advisories(source, format), ledger.begin(ledger.view())
    reader.require(CandidatesSealed.recorded_by, name, "add candidates")
    docket, stream = docket_of(reader, name, empty=True), f"curation/{name}"
    version = version_of(reader.state, stream)
    is_public = any(advisory.before for advisory in advisories.fixes)
    start = _settings(docket, ordinary, families, "public" if is_public else "private")
    folder = clones_folder(clones, fetch)
    batch = batch_of(advisories, start, docket, folder, partial(obstacle_to, reader), fetch=fetch)

    def decide(transaction: Transaction) -> list[Event]:
        if version_of(transaction.state, stream) != version and _differs(transaction, name, docket):
            raise HeadMoved(
                "curation_changed", f"{name} got other candidates meanwhile.", "Try again."
            )
        sealed = transaction.seal(encode(batch), piece_part(name, "candidates", transaction.actor))
        return [CandidatesSealed(name, sealed, len(batch.candidates))]

    commit = ledger.commit(decide) if _has_news(batch, docket) else None
    reviewed = [key for key in docket.candidates if docket.attestations[key]]
    docket.add_batch(0, batch)
    drawn = {row.name: max(map(len, row.drawn.values())) for row in batch.repositories}
    wanted = {own: batch.per_fix * len(docket.in_repository(own)) for own in drawn}
    return Added(
        curation=name,
        candidates=len(batch.candidates),
        ordinary=sum(drawn.values()),
        reviews_void=sum(key not in docket.candidates for key in reviewed),
        excluded=list(batch.exclusions),
        shortfalls=[Shortfall(own, n, wanted[own]) for own, n in drawn.items() if n < wanted[own]],
        position=commit.position if commit else None,
        next=next_steps(ledger.view(), name),
    )


def check_candidates(
    ledger: Connection, name: str, *, clones: PathName | None = None, fetch: bool = False
) -> Rederived:
    """Derive every candidate and repeat every draw from one's own clones. Raises if any differs."""
    docket, differing = docket_of(ledger.begin(ledger.view()), name), []
    assert docket.settings
    for done, (repository, facts) in enumerate(sorted(docket.repositories.items())):
        progress.report("Reading repositories", done, len(docket.repositories))
        own = docket.in_repository(repository)
        url = clone_url(repository) if fetch else None
        with clone_of(clones_folder(clones, fetch), repository, url) as clone:
            differing += [key for key, each in own.items() if derived_again(clone, each) != each]
            if own:
                settings = facts.left_out, docket.key, docket.settings.per_fix
                again = repository_of(
                    clone, [*own.values()], *settings, facts.skips_python_2, facts.tip
                ).drawn
                differing += [
                    f"the draw of {repository}"
                    for ecosystem, drawn in again.items()
                    if facts.drawn.get(ecosystem, ())[: len(drawn)] != drawn
                ]
    if differing:
        raise Invalid(
            "curation_contradicted",
            f"These clones do not give what {name} holds: {format_list(differing)}.",
            "Accept none of them. Whoever added them must explain.",
        )
    drawn = (len(each) for facts in docket.repositories.values() for each in facts.drawn.values())
    return Rederived(name, len(docket.candidates), sum(drawn))


def _settings(
    docket: Docket, ordinary: int | None, families: PathName | None, visibility: Visibility
) -> Batch:
    if ordinary is not None and not 1 <= ordinary <= MOST_ORDINARY:
        advice = f"Give 1 to {MOST_ORDINARY}."
        raise BadInput("bad_value", f"{ordinary} ordinary changes a fix will not do.", advice)
    first, kind = docket.settings, read_families(Path(families or DEFAULT_TABLE))
    if not first:
        settings = secrets.token_hex(32), ordinary or DEFAULT_ORDINARY, kind
    elif ordinary in (None, first.per_fix) and (not families or kind == first.kind):
        settings = first.key, first.per_fix, first.kind
    else:
        raise BadInput(
            "bad_value",
            "The curation began with another family table or number of ordinary changes.",
            "Leave out --families and --ordinary, or start another curation.",
        )
    return Batch(*settings, visibility, (), (), (), ())


def _has_news(batch: Batch, docket: Docket) -> bool:
    return bool(
        batch.candidates
        or batch.repositories
        or set(batch.exclusions).difference(docket.exclusions.values())
        or set(batch.named) - docket.named
    )


def _differs(transaction: Transaction, name: str, before: Docket) -> bool:
    now = docket_of(transaction, name, empty=True)
    return (now.key, now.candidates) != (before.key, before.candidates)
