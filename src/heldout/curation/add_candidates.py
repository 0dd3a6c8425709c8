"""Adding candidate cases to a curation from real fixes, and deriving them again as a check."""

import secrets
from functools import partial
from pathlib import Path

from heldout import progress
from heldout.client.connection import Connection
from heldout.client.transaction import Transaction
from heldout.clones.clone import Clone
from heldout.clones.clone_folder import choose_clones_folder, open_git_clone
from heldout.curation.accepted_cases import OrdinaryChangeShortfall
from heldout.curation.advisories.advisory_files import AdvisoryFileFormat, read_advisories
from heldout.curation.derivation.batches import derive_candidates_from_advisories
from heldout.curation.derivation.derive import derive_repo_licence_and_sample, rederive_candidate_from_clone
from heldout.curation.derivation.fixes import find_functions_changed_by_fix
from heldout.curation.open_curation import explain_why_repo_cannot_be_held_out, load_decrypted_curation
from heldout.curation.review_state import CurationCandidatesAndReviews
from heldout.curation.sealed_records import CandidateCaseBatch, ExcludedAdvisory
from heldout.custody.authority.part_readers import make_sealed_curation_descriptor
from heldout.custody.model import LabelVisibility
from heldout.custody.populations.candidates import CandidatesSealed
from heldout.errors import BadInput, HeadMoved, Invalid, format_list
from heldout.files import spelling
from heldout.files.commit_links import derive_clone_url
from heldout.kinds.detection.cases.family_table import DEFAULT_CWE_FAMILIES_PATH, read_cwe_families_file
from heldout.ledger.encoding import encode
from heldout.ledger.events import Event
from heldout.ledger.state import get_stream_version
from heldout.paths import PathName
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.results import Result

DEFAULT_ORDINARY_CHANGES_PER_FIX = 20
MAX_ORDINARY_CHANGES_PER_FIX = 1000


class ChangedFunctionLocation(Result, frozen=True):
    path: str
    function: str
    line: int
    end_line: int


class Preview(Result, frozen=True):
    sites: list[ChangedFunctionLocation]
    """The functions that the fix changed, as they were before the fix."""
    fixed_sites: list[ChangedFunctionLocation]
    before: str
    after: str
    left_out: dict[str, str]
    """The changed files that were not searched for changed functions, each with the reason."""
    unparsed: list[str]


class Added(Result, frozen=True):
    curation: str
    candidates: int
    """The number of candidates that were new to the curation."""
    ordinary: int
    reviews_void: int
    """The number of reviewed candidates whose advisory was withdrawn or now names other code."""
    excluded: list[ExcludedAdvisory]
    shortfalls: list[OrdinaryChangeShortfall]
    position: int | None
    """The ledger position of the commit, or None if there was nothing new to record."""
    next: list[SuggestedNextCommand]


class Rederived(Result, frozen=True):
    curation: str
    candidates: int
    ordinary: int


def preview_sites(clone: PathName, *commits: str) -> Preview:
    """Return the functions that the commits of one fix changed in a clone. No ledger is needed."""
    with Clone(Path(clone)) as opened:
        fix = find_functions_changed_by_fix(
            opened, [opened.resolve_git_commit_id(commit, refs=True) for commit in commits]
        )
    before, after = ([ChangedFunctionLocation(*site) for site in side] for side in (fix.vulnerable, fix.fixed))
    return Preview(before, after, fix.before, fix.after, dict(fix.left_out), list(fix.unparsed))


def add_candidates(
    ledger: Connection,
    name: str,
    source: PathName,
    *,
    clones: PathName | None = None,
    fetch: bool = False,
    format: AdvisoryFileFormat | None = None,
    ordinary: int | None = None,
    families: PathName | None = None,
) -> Added:
    """Derive candidate cases from advisories, and seal them into the curation `name` for review.

    `clones` is a folder with each repository at owner/name. `fetch` clones into that folder, or
    else into a cache. The first call sets `ordinary`, the number of ordinary changes to draw for
    each fix, and `families`, a table of CWE families. Repeating a call is safe.
    """
    spelling.require_valid_name(name, "a curation")
    advisories, reader = read_advisories(source, format), ledger.begin_ledger_transaction(ledger.view())
    reader.require_actor_role(CandidatesSealed.recorded_by, name, "add candidates")
    curation, stream = load_decrypted_curation(reader, name, empty=True), f"curation/{name}"
    version = get_stream_version(reader.state, stream)
    is_public = any(advisory.before for advisory in advisories.fixes)
    empty_batch = _make_empty_candidate_batch(curation, ordinary, families, "public" if is_public else "private")
    folder, find_obstacle = choose_clones_folder(clones, fetch), partial(explain_why_repo_cannot_be_held_out, reader)
    batch = derive_candidates_from_advisories(advisories, empty_batch, curation, folder, find_obstacle, fetch=fetch)

    def decide(transaction: Transaction) -> list[Event]:
        if get_stream_version(transaction.state, stream) != version:
            latest = load_decrypted_curation(transaction, name, empty=True)
            if (latest.curation_hmac_secret, latest.candidates) != (curation.curation_hmac_secret, curation.candidates):
                message = f"Other candidates were added to {name} while this ran."
                raise HeadMoved("curation_changed", message, "Try again.")
        sealed = transaction.encrypt_and_stage_content(
            encode(batch), make_sealed_curation_descriptor(name, "candidates", transaction.actor)
        )
        return [CandidatesSealed(name, sealed, len(batch.candidates))]

    commit = ledger.commit_ledger_events(decide) if _batch_adds_to_curation(batch, curation) else None
    reviewed = [key for key in curation.candidates if curation.attestations[key]]
    curation.add_candidate_batch(0, batch)
    drawn = {row.name: max(map(len, row.drawn.values())) for row in batch.repositories}
    wanted = {repo: batch.per_fix * len(curation.list_candidates_in_repository(repo)) for repo in drawn}
    return Added(
        curation=name,
        candidates=len(batch.candidates),
        ordinary=sum(drawn.values()),
        reviews_void=sum(key not in curation.candidates for key in reviewed),
        excluded=list(batch.exclusions),
        shortfalls=[
            OrdinaryChangeShortfall(repo, count, wanted[repo]) for repo, count in drawn.items() if count < wanted[repo]
        ],
        position=commit.position if commit else None,
        next=list_suggested_next_commands(ledger.view(), name),
    )


def check_candidates(
    ledger: Connection, name: str, *, clones: PathName | None = None, fetch: bool = False
) -> Rederived:
    """Derive a curation's candidates and ordinary changes again from your own clones.

    Raises `Invalid` if any of them differs from what the curation holds.
    """
    curation, differing = load_decrypted_curation(ledger.begin_ledger_transaction(ledger.view()), name), []
    assert curation.settings
    key, per_fix, ordinary = curation.curation_hmac_secret, curation.settings.per_fix, 0
    for done, (repository, facts) in enumerate(sorted(curation.repositories.items())):
        progress.report("Reading repositories", done, len(curation.repositories))
        fixes = curation.list_candidates_in_repository(repository)
        ordinary += sum(map(len, facts.drawn.values()))
        url = derive_clone_url(repository) if fetch else None
        with open_git_clone(choose_clones_folder(clones, fetch), repository, url) as clone:
            differing += [fix_id for fix_id, fix in fixes.items() if rederive_candidate_from_clone(clone, fix) != fix]
            if fixes:
                again = derive_repo_licence_and_sample(
                    clone, [*fixes.values()], facts.left_out, key, per_fix, facts.skips_python_2, facts.tip
                )
                differing += [
                    f"the draw of {repository}"
                    for ecosystem, drawn in again.drawn.items()
                    if facts.drawn.get(ecosystem, ())[: len(drawn)] != drawn
                ]
    if differing:
        raise Invalid(
            "curation_contradicted",
            f"These clones do not give what {name} holds: {format_list(differing)}.",
            "Accept none of them. Whoever added them must explain.",
        )
    return Rederived(name, len(curation.candidates), ordinary)


def _make_empty_candidate_batch(
    curation: CurationCandidatesAndReviews, ordinary: int | None, families: PathName | None, visibility: LabelVisibility
) -> CandidateCaseBatch:
    if ordinary is not None and not 1 <= ordinary <= MAX_ORDINARY_CHANGES_PER_FIX:
        advice = f"Give 1 to {MAX_ORDINARY_CHANGES_PER_FIX}."
        raise BadInput("bad_value", f"--ordinary cannot be {ordinary}.", advice)
    first, kind = curation.settings, read_cwe_families_file(Path(families or DEFAULT_CWE_FAMILIES_PATH))
    if not first:
        key, per_fix = secrets.token_hex(32), ordinary or DEFAULT_ORDINARY_CHANGES_PER_FIX
    elif ordinary in (None, first.per_fix) and (not families or kind == first.kind):
        key, per_fix, kind = first.key, first.per_fix, first.kind
    else:
        raise BadInput(
            "bad_value",
            "The curation began with another family table or number of ordinary changes.",
            "Leave out --families and --ordinary, or start another curation.",
        )
    return CandidateCaseBatch(key, per_fix, kind, visibility, (), (), (), ())


def _batch_adds_to_curation(batch: CandidateCaseBatch, curation: CurationCandidatesAndReviews) -> bool:
    return bool(
        batch.candidates
        or batch.repositories
        or set(batch.exclusions).difference(curation.exclusions.values())
        or set(batch.named) - curation.named_commits
    )
