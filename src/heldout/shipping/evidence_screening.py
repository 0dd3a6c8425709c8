"""Holding evidence to its policy, by its own bytes. Whatever is in doubt is a fault."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from heldout.config.criteria_files import Item, Request
from heldout.custody.plans.criteria import (
    Criterion,
    evidence_policy,
    is_under_review,
    people_in,
    words_on,
)
from heldout.custody.plans.decisions import Decided, Fault, Shown
from heldout.errors import BadInput, format_count
from heldout.files.file_io import read_bytes
from heldout.ledger.encoding import digest
from heldout.ledger.state import State
from heldout.shipping.junit import read_junit

_ZONES = timedelta(hours=14)
"""A report's time often has no zone, and so may seem to lie this far ahead."""
Defect = tuple[str, str]


class Screened(NamedTuple):
    faults: list[Fault]
    sound: list[tuple[Shown, bytes]]


class _Sound(NamedTuple):
    data: bytes
    until: datetime | None


def find_lapses(state: State, plan: str, decided: Decided, now: datetime) -> Iterator[Fault]:
    """Yield what has expired, or has been put in doubt, since a PROMOTE under today's policy."""
    policy = evidence_policy(state)
    for name, criterion in policy.criteria.items() if policy else ():
        for row in (row for row in decided.evidence if row.criterion == name):
            # Format version 1 recorded no end, but the evidence is no newer than the decision.
            until = _time(row.until) if row.until else None
            if aged := _aged(criterion, _time(decided.time), until, now):
                yield _fault(name, aged[0], f"{row.name}: {aged[1]}")
        yield from (
            _fault(name, *each) for each in _of_reviewers(state, plan, name, criterion, now)
        )


def screen(state: State, plan: str, request: Request, now: datetime) -> Screened:
    policy = evidence_policy(state)
    faults, sound = list[Fault](), list[tuple[Shown, bytes]]()
    if request.policy and request.policy != (policy and policy.digest()):
        faults.append(
            Fault("evidence", "wrong_policy", "The request pins another policy than the ledger's.")
        )
    criteria = policy.criteria if policy else {}
    given = Counter(key for item in request.items for key in (item[:2], item.digest))
    for item in request.items:
        is_repeated = given[item[:2]] > 1 or given[item.digest] > 1
        found = (
            ("duplicate", "it is given twice")
            if is_repeated
            else _screened(item, plan, criteria, now)
        )
        if isinstance(found, _Sound):
            until = f"{found.until.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if found.until else None
            sound.append((Shown(item.criterion, item.name, item.digest, until=until), found.data))
        else:
            faults.append(_fault(item.criterion, found[0], f"{item.name}: {found[1]}"))
    for name, criterion in criteria.items():
        absent = (own for own in criterion.needs if not given[name, own])
        faults += (_fault(name, "missing", f"{own} is not given") for own in absent)
        faults += (_fault(name, *each) for each in _of_reviewers(state, plan, name, criterion, now))
    return Screened(faults, sound)


def _screened(
    item: Item, plan: str, criteria: dict[str, Criterion], now: datetime
) -> _Sound | Defect:
    criterion = criteria.get(item.criterion)
    if not criterion or item.name not in criterion.needs:
        return "wrong_criterion", "the policy does not ask for it under this criterion"
    need, made = criterion.needs[item.name], item.made
    try:
        data = read_bytes(item.path) if item.path.is_file() else b""
    except (BadInput, OSError):
        data = b""
    if not data:
        return "missing", "its file is absent, empty or unreadable"
    if {item.digest, need.digest or item.digest} != {digest(data)}:
        return "digest_mismatch", "its bytes are not those that were pinned"
    if need.kind == "junit":
        try:
            report = read_junit(data)
        except BadInput as error:
            return "failed", f"the report is not JUnit XML: {error.message}"
        if report.fault:
            return "failed", f"the report does not pass: {report.fault}"
        for key, own in (("heldout.criterion", item.criterion), ("heldout.plan", plan)):
            if report.properties.get(key, {own}) != {own}:
                return "wrong_criterion", f"its property {key} says that it is for another"
        made = min(filter(None, (made, report.started)), default=None)
    ends = [item.expires] if item.expires else []
    if made and criterion.valid_days:
        with suppress(OverflowError):
            ends.append(made + timedelta(days=criterion.valid_days))
    return _aged(criterion, made, item.expires, now) or _Sound(data, min(ends, default=None))


def _aged(
    criterion: Criterion, made: datetime | None, expires: datetime | None, now: datetime
) -> Defect | None:
    if criterion.valid_days:
        if not made or made - now > _ZONES:
            return "undated", "it does not say when it was made, or says the future"
        if now - made >= timedelta(days=criterion.valid_days):
            return "expired", f"it is {format_count(criterion.valid_days, 'day')} old or more"
    return ("expired", "its time is up") if expires and now >= expires else None


def _of_reviewers(
    state: State, plan: str, name: str, criterion: Criterion, now: datetime
) -> Iterator[Defect]:
    words = words_on(state, plan, name)
    yield from (("failed", f"{word.actor} refuses it") for word in words if not word.holds)
    approvals = [word for word in words if word.holds]
    fresh = [
        w
        for w in approvals
        if not _aged(criterion, _time(w.time), _time(w.until) if w.until else None, now)
    ]
    if (count := people_in(state, fresh)) < criterion.approvals:
        reason = "expired" if people_in(state, approvals) >= criterion.approvals else "missing"
        yield reason, f"it has {count} of {format_count(criterion.approvals, 'approval')} in force"
    if is_under_review(state, plan, name):
        yield "under_review", "the policy's judge doubts its evidence, and no reviewer has answered"


def _time(claimed: str) -> datetime:
    """One that no calendar has is long past."""
    try:
        return datetime.fromisoformat(claimed)
    except ValueError:
        return datetime.fromisoformat("1970-01-01T00:00:00Z")


def _fault(criterion: str, reason: str, cause: str) -> Fault:
    return Fault(f"evidence {criterion}", f"evidence_{reason}", f"{cause[:1900]}.")
