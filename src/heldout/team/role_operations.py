"""Granting, ending and delegating roles, and the policy of review."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from heldout.client.argument_checks import check_dataclass_field_types
from heldout.client.connection import Connection
from heldout.client.proposing import (
    Proposed,
    Recorded,
    build_new_proposal_result,
    build_proposed_or_recorded_result,
    build_recorded_events_result,
    commit_proposal_to_ledger,
    redact_and_validate_free_text,
)
from heldout.client.transaction import Transaction
from heldout.custody.authority.actors import ACTORS_TABLE, GRANTS_TABLE, Role, is_grant_active
from heldout.custody.authority.grants import (
    RoleDelegated,
    RoleGranted,
    RoleResumed,
    RoleRevoked,
    RoleSuspended,
    is_delegator_of_grant,
)
from heldout.custody.model import get_or_refuse
from heldout.custody.reviews.proposals import Action
from heldout.custody.reviews.review_policy import PolicySet, get_review_policy
from heldout.errors import BadInput, Refused, format_list
from heldout.files import spelling
from heldout.files.key_files import read_public_key
from heldout.ledger.events import Event
from heldout.ledger.log import format_current_utc_time
from heldout.paths import PathName
from heldout.projections.role_status import Authority, summarize_grants_and_keys
from heldout.team.key_operations import make_reseal_events


@dataclass(frozen=True)
class Holder:
    """An actor who is to get a role, and the limits of the grant.

    A time with no zone is UTC, and `until` is excluded.
    """

    name: str
    role: Role
    public_key: PathName | None = None
    """The .pub file of an actor who is new."""
    populations: Sequence[str] = ()
    since: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        check_dataclass_field_types(self)


def roles(ledger: Connection, *, at: int | None = None) -> Authority:
    """Return the grants, keys and review policy, now or after the first `at` events."""
    view = ledger.view(at)
    return summarize_grants_and_keys(view.state, ledger.get_current_or_as_of_time(view, at))


def grant(
    ledger: Connection, holder: Holder, *, reason: str, replaces: int | None = None, idempotency_key: str | None = None
) -> Proposed:
    """Propose to give an actor a role. To amend or narrow a grant, give its id as `replaces`."""
    action = RoleGranted(**_parse_role_grant_fields(holder, reason), replaces=replaces)
    return commit_proposal_to_ledger(ledger, action, idempotency_key)


def delegate(ledger: Connection, holder: Holder, *, reason: str, idempotency_key: str | None = None) -> Recorded:
    """Pass on part of your own grant at once, with the sealed data that the role may read.

    Limits that `holder` leaves out are those of your grant.
    """
    fields = _parse_role_grant_fields(holder, reason)

    def decide(transaction: Transaction) -> list[Event]:
        held = transaction.state.get_existing(ACTORS_TABLE, transaction.actor).grants
        events = []
        for parent in (transaction.state.get_existing(GRANTS_TABLE, str(number)) for number in reversed(held)):
            limits = {name: getattr(parent, name) for name in ("populations", "since", "until")}
            given = {name: value for name, value in fields.items() if value}
            event = RoleDelegated(**limits | given, parent=parent.id)
            if is_grant_active(transaction.state, parent.id) and parent.is_grant_valid_at(transaction.time):
                events.append((not event.is_narrower_than_parent_grant(parent), event))
        if not events:
            raise Refused(
                "role_missing",
                f"{transaction.actor} holds no grant to delegate.",
                "`heldout role list` shows the grants.",
            )
        event = min(events, key=lambda pair: pair[0])[1]
        return [event, *make_reseal_events(transaction.copy_transaction_with_events(event), holder.name)]

    return build_recorded_events_result(
        ledger, ledger.commit_ledger_events(decide, idempotency_key, lambda: ("delegate", fields))
    )


def suspend(ledger: Connection, grant: int, *, reason: str, idempotency_key: str | None = None) -> Proposed | Recorded:
    """Propose to suspend a grant, and with it the grants delegated from it."""
    return _suspend_resume_or_revoke_grant(ledger, RoleSuspended, grant, reason, idempotency_key)


def resume(ledger: Connection, grant: int, *, reason: str, idempotency_key: str | None = None) -> Proposed | Recorded:
    """Propose to resume a suspended grant."""
    return _suspend_resume_or_revoke_grant(ledger, RoleResumed, grant, reason, idempotency_key)


def revoke(ledger: Connection, grant: int, *, reason: str, idempotency_key: str | None = None) -> Proposed | Recorded:
    """Propose to end a grant for good. A grant that you delegated ends at once."""
    return _suspend_resume_or_revoke_grant(ledger, RoleRevoked, grant, reason, idempotency_key)


def set_policy(
    ledger: Connection,
    *,
    reason: str,
    approvals: Mapping[str, int] | None = None,
    conflicts_disqualify: bool | None = None,
    idempotency_key: str | None = None,
) -> Proposed:
    """Propose how many approvals proposals need, and whether a conflict disqualifies a reviewer.

    `approvals` maps an event type, or "all", to a count. Settings that are left out stay the same.
    """
    kinds = sorted(event.topic() for event in get_args(Action))
    wanted = dict(approvals or {})
    if unknown := wanted.keys() - {*kinds, "all"}:
        message = f"There is no kind of proposal {format_list(sorted(unknown))}."
        raise BadInput("bad_value", message, f"Use all, or: {format_list(kinds, len(kinds))}.")
    if "all" in wanted:
        wanted = dict.fromkeys(kinds, wanted.pop("all")) | wanted
    why = redact_and_validate_free_text(reason, "--reason")

    def decide(transaction: Transaction) -> list[Event]:
        policy = get_review_policy(transaction.state)
        counts = {kind: n for kind, n in (policy.approvals | wanted).items() if n != 1}
        disqualify = policy.conflicts_disqualify if conflicts_disqualify is None else conflicts_disqualify
        return [transaction.make_proposal_event(PolicySet(counts, disqualify, why))]

    request = "policy", wanted, conflicts_disqualify, why
    return build_new_proposal_result(ledger, ledger.commit_ledger_events(decide, idempotency_key, lambda: request))


def _suspend_resume_or_revoke_grant(
    ledger: Connection,
    kind: type[RoleSuspended | RoleResumed | RoleRevoked],
    number: int,
    reason: str,
    idempotency_key: str | None,
) -> Proposed | Recorded:
    why = redact_and_validate_free_text(reason, "--reason")

    def decide(transaction: Transaction) -> list[Event]:
        event = kind(get_or_refuse(transaction.state, GRANTS_TABLE, str(number)).actor, number, why)
        at_once = kind is RoleRevoked and is_delegator_of_grant(transaction.state, transaction.actor, number)
        return [event if at_once else transaction.make_proposal_event(event)]

    commit = ledger.commit_ledger_events(decide, idempotency_key, lambda: (kind.topic(), number, why))
    return build_proposed_or_recorded_result(ledger, commit)


def _parse_role_grant_fields(holder: Holder, reason: str) -> dict[str, Any]:
    since, until = map(spelling.parse_optional_utc_timestamp, (holder.since, holder.until))
    if until and until <= format_current_utc_time():
        raise BadInput("bad_value", f"The grant would have ended at {until}.", "Give a later end.")
    return {
        "actor": spelling.require_valid_name(holder.name, "an actor"),
        "role": holder.role,
        "reason": redact_and_validate_free_text(reason, "--reason"),
        "key": read_public_key(Path(holder.public_key)) if holder.public_key else None,
        "populations": tuple(sorted({spelling.require_valid_name(n, "a population") for n in holder.populations})),
        "since": since,
        "until": until,
    }
