"""May the new version ship? The evidence that this takes, and the decision."""

from collections.abc import Sequence
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from typing import cast, get_args

from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.client.lost_commits import require_no_lost_spend
from heldout.client.pinning import Vouching, unpinned
from heldout.client.plan_checks import verdict_finder
from heldout.client.proposing import (
    Proposed,
    Recorded,
    outcome,
    propose,
    stated_conflicts,
    stated_text,
)
from heldout.client.transaction import Transaction
from heldout.config.criteria_files import Request, read_policy, read_request
from heldout.custody.model import PLANS, get_or_refuse
from heldout.custody.plans.criteria import (
    CriterionReviewed,
    EvidencePolicy,
    EvidencePolicySet,
    EvidenceQueried,
    evidence_policy,
    queries_on,
)
from heldout.custody.plans.decisions import (
    Fault,
    PlanDecided,
    Shown,
    Verdict,
    upstream_of,
    verdict_of,
)
from heldout.errors import BadInput, Refused, Untrusted, format_list
from heldout.files import spelling
from heldout.files.key_files import read_pin
from heldout.ledger.chain import View
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.ledger.events import Event
from heldout.ledger.log import now
from heldout.ledger.pins import Pin
from heldout.paths import PathName
from heldout.projections.claims import ArmClaim
from heldout.projections.results import Result
from heldout.projections.signers import Provenance, provenance
from heldout.scoring.comparison import Comparison
from heldout.scoring.promotion import score_faults
from heldout.scoring.recheck import recheck
from heldout.scoring.score import score_of
from heldout.shipping.authorize import build_faults, choose_arm, under_review, waiting_on
from heldout.shipping.evidence_screening import screen


class Decision(Result, frozen=True):
    decision: Verdict
    plan: str
    candidate: str
    version: str
    scopes: list[str]
    upstream: Verdict | None
    faults: list[Fault]
    """Every check that failed or is unknown."""
    policy: str | None
    """None where the ledger has no evidence policy, so that no evidence is needed."""
    evidence: list[Shown]
    comparison: Comparison | None
    claim: ArmClaim | None
    """None where there is no score."""
    waiting: list[str]
    """Proposals that may yet end the result."""
    position: int | None
    """None if it was only checked."""
    ledger: Provenance


class PolicyShown(Result, frozen=True):
    digest: str | None
    policy: EvidencePolicy | None


def decide(
    ledger: Connection,
    plan: str,
    *,
    arm: str | None = None,
    scopes: Sequence[str] = (),
    evidence: PathName | None = None,
    upstream: str | None = None,
    check: bool = False,
    version: str | None = None,
    files: Sequence[PathName] | None = None,
    trust: PathName | None = None,
) -> Decision:
    """Record PROMOTE, HOLD or ROLLBACK for the plan's candidate. Check `decision`.

    `scopes` limits it to some of the claimed ones.
    `evidence` is a request file, and `upstream` an earlier gate's verdict, which stands until
    another is given. With `check`, it needs no key, runs no judge and records nothing.
    `arm`, `version`, `files` and the need for a pin are as for `authorize`.
    """
    stated, given = _verdict(upstream), read_pin(trust)
    request = read_request(Path(evidence)) if evidence else Request(None, [])
    wanted = tuple(sorted({spelling.scope(scope) for scope in scopes}))
    opinions: dict[Shown, Shown] = {}

    def weighed(view: View, time: str) -> tuple[Decision, list[tuple[Shown, bytes]]]:
        screened = screen(view.state, plan, request, datetime.fromisoformat(time))
        facts = _of_the_result(ledger, view, plan, arm, wanted, pin, version, files)
        faults = [*facts.faults, *screened.faults]
        shown = [opinions.get(row, row) for row, _ in screened.sound]
        earlier = upstream_of(view.state, plan, stated)
        verdict = verdict_of(earlier, tuple(faults))
        whole = replace(facts, decision=verdict, upstream=earlier, faults=faults, evidence=shown)
        return whole, screened.sound

    vouching = Vouching(ledger, given)
    ledger.open_log(given).distrust_cache(given, vouching.visit)
    pin = vouching.pin()
    require_no_lost_spend(ledger.log, ledger.view().state)
    if check:
        return weighed(ledger.view(), now())[0]
    reader = ledger.begin(ledger.view())
    ledger.log.require_home(reader.state)
    reader.require(
        PlanDecided.recorded_by, get_or_refuse(reader.state, PLANS, plan).terms.population, "decide"
    )
    if not pin:
        raise unpinned()
    policy = evidence_policy(reader.state)
    if policy and policy.judge:
        from heldout.shipping.relevance_judge import opinion_of

        for row, data in weighed(reader.view, reader.time)[1]:
            opinion = opinion_of(policy.judge, policy.criteria[row.criterion], row, data)
            opinions[row] = replace(row, opinion=opinion)
        ledger.commit(lambda transaction: _queries(transaction, plan, [*opinions.values()]))
    made: list[Decision] = []

    def record(transaction: Transaction) -> list[Event]:
        made[:] = [own := weighed(transaction.view, transaction.time)[0]]
        facts = tuple(own.faults), tuple(own.evidence), own.policy, own.upstream
        has_comparison = get_or_refuse(transaction.state, PLANS, plan).terms.compare
        about = None if has_comparison else own.candidate
        return [PlanDecided(plan, own.decision, *facts, about, wanted)]

    commit = ledger.commit(record, read_back=True)
    return replace(made[0], position=commit.position if commit else None)


def set_evidence_policy(
    ledger: Connection, file: PathName, *, idempotency_key: str | None = None
) -> Proposed:
    """Propose what every later decision must be shown. It replaces the policy before it."""
    return propose(ledger, EvidencePolicySet(read_policy(Path(file))), idempotency_key)


def current_evidence_policy(ledger: Connection) -> PolicyShown:
    policy = deepcopy(evidence_policy(ledger.view().state))
    return PolicyShown(policy.digest() if policy else None, policy)


def review_criterion(
    ledger: Connection,
    plan: str,
    criterion: str,
    *,
    reason: str,
    conflicts: str,
    holds: bool = True,
    until: str | None = None,
    idempotency_key: str | None = None,
) -> Recorded:
    """Approve one criterion for one plan, or refuse it. This replaces one's earlier word."""
    said = holds, stated_text(reason, "--reason"), stated_conflicts(conflicts)
    end = spelling.optional_time(until)
    event = CriterionReviewed(plan, criterion, *said, end)
    return outcome(ledger, ledger.commit(lambda _: [event], idempotency_key, lambda: event))


def _of_the_result(
    ledger: Connection,
    view: View,
    plan: str,
    arm: str | None,
    scopes: tuple[str, ...],
    pin: Pin | None,
    version: str | None,
    files: Sequence[PathName] | None,
) -> Decision:
    """All but the evidence and the verdict."""
    terms, policy = get_or_refuse(view.state, PLANS, plan).terms, evidence_policy(view.state)
    if not (terms.compare or policy):
        raise BadInput(
            "no_comparison",
            f"{plan} has no [compare], and the ledger has no evidence policy.",
            "For a first version, `heldout authorize` is the gate.",
        )
    if terms.compare and arm not in (None, terms.compare.candidate):
        message = f"The candidate of {plan} is {terms.compare.candidate}."
        raise Refused("not_candidate", message, "Leave out --arm.")
    if unclaimed := [scope for scope in scopes if scope not in terms.scopes]:
        message = f"{plan} makes no claim on {format_list(unclaimed)}."
        raise Refused("scope_not_claimed", message, f"Ask for any of: {format_list(terms.scopes)}.")
    scopes = scopes or terms.scopes
    arm, comparison, claim = choose_arm(terms, arm), None, None
    refusals = [
        *filter(None, [ledger.log.not_home(view.state)]),
        *build_faults(terms, arm, version, files),
        *under_review(view, terms),
        *([] if pin else [unpinned()]),
    ]
    faults = [Fault("custody", each.reason, each.message[:LONGEST_TEXT]) for each in refusals]
    try:
        score = score_of(view, plan, pin, find_verdicts=(find_verdicts := verdict_finder(view)))
        claim, by_units = recheck(view, score, arm, scopes, find_verdicts)
        faults, comparison = (
            [*faults, *score_faults(score, arm, scopes), *by_units],
            score.comparison,
        )
    except Untrusted:
        raise
    except Refused as refusal:
        faults.append(Fault("custody", refusal.reason, refusal.message[:LONGEST_TEXT]))
    return Decision(
        decision="HOLD",
        plan=plan,
        candidate=arm,
        version=terms.build_of(arm).version,
        scopes=list(scopes),
        upstream=None,
        faults=faults,
        policy=policy.digest() if policy else None,
        evidence=[],
        comparison=comparison,
        claim=claim,
        waiting=waiting_on(view, terms),
        position=None,
        ledger=provenance(view, pin),
    )


def _queries(transaction: Transaction, plan: str, judged: list[Shown]) -> list[Event]:
    policy = evidence_policy(transaction.state)
    if not (policy and policy.judge and policy.judge.mode == "advisory"):
        return []
    return [
        EvidenceQueried(plan, row.criterion, row.digest)
        for row in judged
        if row.opinion
        and row.opinion.relevant is False
        and row.digest
        not in (q.evidence for q in queries_on(transaction.state, plan, row.criterion))
    ]


def _verdict(text: str | None) -> Verdict | None:
    if text is not None and text.strip().upper() not in get_args(Verdict):
        raise BadInput(
            "bad_value",
            f"--upstream is {spelling.quoted(text)}.",
            "Give PROMOTE, HOLD or ROLLBACK.",
        )
    return None if text is None else cast(Verdict, text.strip().upper())
