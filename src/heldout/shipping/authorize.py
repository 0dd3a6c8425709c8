"""Whether one build may ship, judged from the events and the release, never from a cache."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.client.lost_commits import require_no_lost_spend
from heldout.client.pinning import Vouching, unpinned
from heldout.client.plan_checks import verdict_finder
from heldout.custody.authority.key_changes import KeyCompromised
from heldout.custody.model import PLANS, get_or_refuse, require_arm
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.lifecycle import PopulationRetired
from heldout.custody.populations.spend import blocking
from heldout.custody.reviews.proposals import PROPOSALS, pending
from heldout.errors import BadInput, Refused, format_list
from heldout.files import spelling
from heldout.files.build_digests import build_at
from heldout.files.key_files import read_pin
from heldout.ledger.chain import View
from heldout.ledger.log import now
from heldout.paths import PathName
from heldout.scoring.authorization import Authorization, authorization, require_build
from heldout.scoring.recheck import recheck
from heldout.scoring.score import score_of
from heldout.shipping.promotion_checks import held_back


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
    """Returns only for a GO that still stands, on every claimed scope or on the one named.

    `files` is the build's files, or the one folder that the plan's paths are relative to. The
    ledger must be pinned: by `trust`, by HELDOUT_TRUST, or because the user's key has signed in it.
    """
    vouching = Vouching(ledger, given := read_pin(trust))
    view, pin = ledger.open_log(given).replay(given, vouching.visit).view(), vouching.pin()
    # A mirror may lack the very event that ended the GO, and has no way to know.
    ledger.log.require_home(view.state)
    require_no_lost_spend(ledger.log, view.state)
    terms = get_or_refuse(view.state, PLANS, plan).terms
    arm = choose_arm(terms, arm)
    others = [*build_faults(terms, arm, version, files), *under_review(view, terms)]
    wanted, find_verdicts = None if scope is None else spelling.scope(scope), verdict_finder(view)
    others += held_back(view.state, terms, arm, wanted, now())
    scored = score_of(view, plan, pin, find_verdicts=find_verdicts)
    result = authorization(
        scored, arm, wanted, others, lambda own: recheck(view, scored, arm, own, find_verdicts)
    )
    if not pin:
        raise unpinned()
    return replace(result, waiting=tuple(waiting_on(view, terms)))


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


def build_faults(
    terms: Terms, arm: str, version: str | None, files: Sequence[PathName] | None
) -> list[Refused]:
    planned = terms.build_of(arm)
    build = None if files is None else build_at([Path(file) for file in files], planned.files)
    try:
        require_build(arm, planned, version, build)
    except Refused as refusal:
        return [refusal]
    return []


def under_review(view: View, terms: Terms) -> Iterator[Refused]:
    """Yield a refusal for each waiting proposal that would end this population's result."""
    for name in waiting_on(view, terms):
        action = view.state.existing(PROPOSALS, name).action
        if not isinstance(action, KeyCompromised):
            yield Refused(
                "review_pending",
                f"The proposal to {action.describe()} waits, and may end this result.",
                f"It must be approved, rejected or withdrawn first: `heldout review {name}`.",
            )


def waiting_on(view: View, terms: Terms) -> list[str]:
    """The proposals that would end a result: those that block a spend, and two that do not."""
    others = [
        row.id
        for row in pending(view.state)
        if isinstance(row.action, KeyCompromised)
        or (isinstance(row.action, PopulationRetired) and row.action.population == terms.population)
    ]
    return blocking(view.state, terms.population, view.read_artifact) + others
