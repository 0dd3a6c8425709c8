"""Checking whether one build may ship, from the events and the release and never from a cache."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.client.lost_commits import require_no_lost_spend
from heldout.client.pinning import TrustPinFinder, make_unpinned_error
from heldout.client.plan_checks import make_verdict_finder
from heldout.custody.authority.key_changes import KeyCompromised
from heldout.custody.model import PLANS, get_or_refuse, require_arm
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.lifecycle import PopulationRetired
from heldout.custody.populations.spend import list_blocking_proposals
from heldout.custody.reviews.proposals import PROPOSALS, list_pending_proposals
from heldout.errors import BadInput, Refused, format_list
from heldout.files import spelling
from heldout.files.build_digests import digest_build_files
from heldout.files.key_files import read_trust_pin
from heldout.ledger.chain import View
from heldout.ledger.log import utc_timestamp
from heldout.paths import PathName
from heldout.scoring.authorization import Authorization, authorize_arm, require_measured_build
from heldout.scoring.recheck import recheck_claim
from heldout.scoring.score import compute_score
from heldout.shipping.promotion_checks import find_promotion_refusals


def authorize(
    ledger: Connection,
    plan: str,
    *,
    arm: str | None = None,
    scope: str | None = None,
    version: str | None = None,
    files: Sequence[PathName] | None = None,
    trust: PathName | None = None,
) -> Authorization:
    """Return an arm's authorization to ship, or raise Refused unless its GO still stands.

    The GO must hold on every claimed scope, or on `scope` if that is given. `version` and `files`
    are checked against the plan: give the build's files, or the one folder that the plan's paths
    are relative to. The ledger must be pinned: by `trust`, by HELDOUT_TRUST, or because the user's
    key has signed in it.
    """
    vouching = TrustPinFinder(ledger, given_pin := read_trust_pin(trust))
    view = ledger.open_log(given_pin).replay(given_pin, vouching.visit).view()
    pin = vouching.find_pin()
    # A mirror may lack the very event that ended the GO, and has no way to know.
    ledger.log.require_home(view.state)
    require_no_lost_spend(ledger.log, view.state)
    terms = get_or_refuse(view.state, PLANS, plan).terms
    arm = choose_arm(terms, arm)
    refusals = check_build(terms, arm, version, files)
    refusals += check_pending_proposals(view, terms)
    scope, find_verdicts = (
        None if scope is None else spelling.parse_scope(scope),
        make_verdict_finder(view),
    )
    refusals += find_promotion_refusals(view.state, terms, arm, scope, utc_timestamp())
    score = compute_score(view, plan, pin, find_verdicts=find_verdicts)
    result = authorize_arm(
        score,
        arm,
        scope,
        refusals,
        lambda scopes: recheck_claim(view, score, arm, scopes, find_verdicts),
    )
    if not pin:
        raise make_unpinned_error()
    return replace(result, waiting=tuple(list_invalidating_proposals(view, terms)))


def choose_arm(terms: Terms, arm: str | None) -> str:
    """Return the arm that was asked for, or else the plan's one candidate."""
    candidates = terms.list_candidates()
    if arm is None and len(candidates) > 1:
        message = f"{terms.name} has several arms: {format_list(candidates)}."
        raise BadInput("arm_needed", message, "Name one with --arm.")
    if arm is None:
        return candidates[0]
    if arm not in terms.list_arms():
        require_arm(terms, arm)
    if not terms.may_authorize(arm):
        raise Refused(
            "not_candidate",
            f"{terms.name} makes its claim for {candidates[0]} alone, and not for {arm}.",
            f"To ship {arm}, make it the candidate of a plan on new cases.",
        )
    return arm


def check_build(
    terms: Terms, arm: str, version: str | None, files: Sequence[PathName] | None
) -> list[Refused]:
    """Return a refusal, in a list, if a build's version or files are not the planned ones."""
    planned = terms.resolve_arm_build(arm)
    build = (
        None if files is None else digest_build_files([Path(file) for file in files], planned.files)
    )
    try:
        require_measured_build(arm, planned, version, build)
    except Refused as refusal:
        return [refusal]
    return []


def check_pending_proposals(view: View, terms: Terms) -> Iterator[Refused]:
    """Yield a refusal for each pending proposal that would invalidate the plan's result."""
    for name in list_invalidating_proposals(view, terms):
        action = view.state.get_existing(PROPOSALS, name).action
        if not isinstance(action, KeyCompromised):
            yield Refused(
                "review_pending",
                f"A proposal to {action.describe()} awaits review, and may end this result.",
                f"It must be approved, rejected or withdrawn first: `heldout review {name}`.",
            )


def list_invalidating_proposals(view: View, terms: Terms) -> list[str]:
    """Return the ids of pending proposals that would invalidate the plan's result if approved."""
    # These two kinds do not block a spend.
    others = [
        proposal.id
        for proposal in list_pending_proposals(view.state)
        if isinstance(action := proposal.action, KeyCompromised)
        or (isinstance(action, PopulationRetired) and action.population == terms.population)
    ]
    return list_blocking_proposals(view.state, terms.population, view.read_artifact) + others
