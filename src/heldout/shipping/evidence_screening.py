"""Checking a request's evidence against the policy. Whatever is in doubt is a fault."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from heldout.custody.plans.criteria import (
    ReleaseCriterion,
    count_distinct_reviewers,
    get_evidence_policy,
    is_criterion_awaiting_review,
    list_criterion_reviews,
)
from heldout.custody.plans.decisions import FailedReleaseCheck, RecordedReleaseDecision, ScreenedEvidenceFile
from heldout.errors import BadInput, format_count
from heldout.files import spelling
from heldout.files.file_io import read_file_bytes
from heldout.ledger.encoding import digest
from heldout.ledger.state import State
from heldout.shipping.junit import summarize_junit_report

if TYPE_CHECKING:
    from heldout.config.policy_files import EvidenceSpec, RequestFile

# A report's time often has no zone, and so may seem to lie this far ahead.
_MAX_TIME_ZONE_OFFSET = timedelta(hours=14)
_EvidenceFaultCodeAndText = tuple[str, str]
"""A reason code, and the end of a sentence that says what is wrong with a piece of evidence."""


class AcceptedEvidenceFile(NamedTuple):
    record: ScreenedEvidenceFile
    content: bytes


def find_lapsed_evidence(
    state: State, plan: str, decision: RecordedReleaseDecision, now: datetime
) -> Iterator[FailedReleaseCheck]:
    """Yield a fault for evidence or approvals that expired or came into doubt after a PROMOTE."""
    policy = get_evidence_policy(state)
    for name, criterion in policy.criteria.items() if policy else ():
        for item in (item for item in decision.evidence if item.criterion == name):
            # Format version 1 recorded no end, but the evidence is no newer than the decision.
            made, expires = _parse_event_timestamp(decision.time), _parse_event_timestamp(item.until)
            if defect := _find_evidence_expiry_fault(criterion, made, expires, now):
                yield _make_failed_evidence_check(name, item.name, *defect)
        yield from _find_criterion_approval_faults(state, plan, name, criterion, now)


def screen_evidence_against_policy(
    state: State, plan: str, request: "RequestFile | None", now: datetime
) -> tuple[list[FailedReleaseCheck], list[AcceptedEvidenceFile]]:
    """Check a request against the evidence policy. Return the faults and the accepted files."""
    policy = get_evidence_policy(state)
    criteria, items = policy.criteria if policy else {}, request.evidence if request else []
    faults, accepted = list[FailedReleaseCheck](), list[AcceptedEvidenceFile]()
    if request and request.policy and request.policy != (policy and policy.compute_policy_digest()):
        message = "The request pins another policy than the ledger's."
        faults.append(FailedReleaseCheck("evidence", "wrong_policy", message))
    names = Counter((item.criterion, item.name) for item in items)
    digests = Counter(item.sha256 for item in items)
    for item in items:
        if names[item.criterion, item.name] > 1 or digests[item.sha256] > 1:
            faults.append(_make_failed_evidence_check(item.criterion, item.name, "duplicate", "is given twice"))
        elif isinstance(result := _screen_evidence_file(item, plan, criteria, now), AcceptedEvidenceFile):
            accepted.append(result)
        else:
            faults.append(_make_failed_evidence_check(item.criterion, item.name, *result))
    for name, criterion in criteria.items():
        absent = (need for need in criterion.needs if (name, need) not in names)
        faults += (_make_failed_evidence_check(name, need, "missing", "is not given") for need in absent)
        faults += _find_criterion_approval_faults(state, plan, name, criterion, now)
    return faults, accepted


def _screen_evidence_file(
    item: "EvidenceSpec", plan: str, criteria: dict[str, ReleaseCriterion], now: datetime
) -> AcceptedEvidenceFile | _EvidenceFaultCodeAndText:
    criterion = criteria.get(item.criterion)
    if not criterion or item.name not in criterion.needs:
        return "wrong_criterion", "is not asked for by the policy"
    need, made, path = criterion.needs[item.name], item.made, Path(item.path)
    try:
        content = read_file_bytes(path) if path.is_file() else b""
    except (BadInput, OSError):
        content = b""
    if not content:
        return "missing", "is a file that is absent, empty or unreadable"
    if {item.sha256, need.digest or item.sha256} != {digest(content)}:
        return "digest_mismatch", "does not have the SHA-256 that was pinned"
    if need.kind == "junit":
        try:
            report = summarize_junit_report(content)
        except BadInput as error:
            return "failed", f"is not JUnit XML: {error.message}"
        if report.fault:
            return "failed", f"does not pass: {report.fault}"
        for key, expected in (("heldout.criterion", item.criterion), ("heldout.plan", plan)):
            if report.properties.get(key, {expected}) != {expected}:
                return "wrong_criterion", f"has a property {key} that is not {expected}"
        made = min(filter(None, (made, report.started)), default=None)
    if defect := _find_evidence_expiry_fault(criterion, made, item.expires, now):
        return defect
    ends = [item.expires] if item.expires else []
    if made and criterion.valid_days:
        with suppress(OverflowError):
            ends.append(made + timedelta(days=criterion.valid_days))
    until = spelling.format_utc_time(min(ends)) if ends else None
    return AcceptedEvidenceFile(ScreenedEvidenceFile(item.criterion, item.name, item.sha256, until=until), content)


def _find_evidence_expiry_fault(
    criterion: ReleaseCriterion, made: datetime | None, expires: datetime | None, now: datetime
) -> _EvidenceFaultCodeAndText | None:
    if criterion.valid_days:
        if not made or made - now > _MAX_TIME_ZONE_OFFSET:
            return "undated", "has no date, or a date in the future"
        if now - made >= timedelta(days=criterion.valid_days):
            return "expired", f"is {format_count(criterion.valid_days, 'day')} old or more"
    return ("expired", "has expired") if expires and now >= expires else None


def _find_criterion_approval_faults(
    state: State, plan: str, name: str, criterion: ReleaseCriterion, now: datetime
) -> Iterator[FailedReleaseCheck]:
    approvals, unexpired = [], []
    for review in list_criterion_reviews(state, plan, name):
        made, expires = _parse_event_timestamp(review.time), _parse_event_timestamp(review.until)
        if not review.holds:
            yield _make_failed_evidence_check(name, None, "failed", f"was refused by {review.actor}")
            continue
        approvals.append(review)
        if not _find_evidence_expiry_fault(criterion, made, expires, now):
            unexpired.append(review)
    if (count := count_distinct_reviewers(state, unexpired)) < criterion.approvals:
        reason = "expired" if count_distinct_reviewers(state, approvals) >= criterion.approvals else "missing"
        needed = format_count(criterion.approvals, "approval")
        yield _make_failed_evidence_check(name, None, reason, f"needs {needed}, and has {count} in force")
    if is_criterion_awaiting_review(state, plan, name):
        cause = "has evidence that the policy's judge doubts, and no reviewer has answered"
        yield _make_failed_evidence_check(name, None, "under_review", cause)


def _parse_event_timestamp(text: str | None) -> datetime | None:
    """Parse an event's time. A date that no calendar has counts as long past."""
    try:
        return datetime.fromisoformat(text) if text else None
    except ValueError:
        return datetime(1970, 1, 1, tzinfo=UTC)


def _make_failed_evidence_check(criterion: str, evidence: str | None, reason: str, cause: str) -> FailedReleaseCheck:
    subject = f'The evidence "{evidence}" for the' if evidence else "The"
    message = f'{subject} criterion "{criterion}" {cause[:1700]}.'
    return FailedReleaseCheck(f"evidence {criterion}", f"evidence_{reason}", message)
