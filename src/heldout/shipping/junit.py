"""JUnit XML reports, read as evidence: whatever is in doubt does not count as a pass."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from heldout.errors import format_count
from heldout.shipping.junit_runners import RUNNERS, Outcome, Runner
from heldout.shipping.junit_xml import SUITES, Element, not_junit, parse_report

# flakyFailure and flakyError are not here: they mark a test that passed in the end.
_FAULTS = "failure", "error", "rerunfailure", "rerunerror"
_SKIPS = "skipped", "ignored"
# Values of a test case's `status` and `result`. Any other value is a failure.
_PASSED = {"", "run", "completed", "pass", "passed", "success", "ok"}
_NOT_RUN = {"notrun", "disabled", "skip", "skipped", "suppressed", "ignored", "pending", "todo"}


class JUnit(NamedTuple):
    ran: int
    """Test cases that were run, whether they passed or not."""
    failed: int
    """The greater of what the elements show and what the suites claim."""
    skipped: int
    properties: dict[str, set[str]]
    """By lower-case name."""
    started: datetime | None
    """The earliest timestamp of a suite. One without a zone is taken as UTC."""
    fault: str | None = None
    """Why this is no passing evidence, or None if it is."""


class _Tally(NamedTuple):
    ran: int = 0
    failed: int = 0
    skipped: int = 0


def read_junit(data: bytes) -> JUnit:
    """Raises BadInput unless this is a well-formed report whose counts and times can be read."""
    root = parse_report(data)
    # A merged report may be the work of several runners.
    runners = [runner for runner in RUNNERS if runner.wrote(root)]
    tally, properties = _tally(root, runners), defaultdict[str, set[str]](set)
    for each in root.find("property"):
        if "name" in each.attributes:
            value = each.attributes.get("value", "".join(each.text).strip())
            properties[each.attributes["name"].lower()].add(value)
    starts = [_start_of(suite) for suite in root.find(*SUITES) if suite.get("timestamp")]
    fault = next(_faults(root, tally, runners), None)
    return JUnit(*tally, dict(properties), min(starts, default=None), fault)


def _faults(root: Element, tally: _Tally, runners: Sequence[Runner]) -> Iterator[str]:
    if tally.failed:
        yield f"it has {format_count(tally.failed, 'failure')} in {tally.ran} run"
    if not tally.ran:
        yield "no test ran"
    cases = [*root.find("testcase")]
    for case in cases:
        if not case.get("name"):
            yield f"the test on line {case.line} has no name, as when a run is interrupted"
    yield from filter(None, (runner.fault_of(root) for runner in runners))
    if all(runner.counts_cases for runner in runners):
        unlisted_skips = max(_total(root, "skipped") - tally.skipped, 0)
        if (claimed := _total(root, "tests")) > len(cases) + unlisted_skips:
            yield f"it counts {claimed} tests and lists {len(cases)}, as when a run is cut short"


def _total(suite: Element, attribute: str) -> int:
    """Return a suite's own count, or if it has none, the sum of those of the suites in it."""
    if suite.get(attribute):
        return suite.count(attribute)
    return sum(_total(child, attribute) for child in suite.children if child.tag in SUITES)


def _tally(suite: Element, runners: Sequence[Runner]) -> _Tally:
    ran = failed = skipped = 0
    for child in suite.children:
        if child.tag in SUITES:
            own = _tally(child, runners)
        elif child.tag == "testcase":
            outcome = _outcome(child, runners)
            has_run = outcome != "skipped" and not _is_marked_skipped(child)
            own = _Tally(has_run, outcome == "failed", outcome == "skipped")
        else:
            own = _Tally(failed=any(child.find(*_FAULTS)))
        ran, failed, skipped = ran + own.ran, failed + own.failed, skipped + own.skipped
    unlisted_skips = max(suite.count("skipped") - skipped, 0)
    if suite.get("tests") and suite.count("tests") <= unlisted_skips:
        # The suite itself says that none of the cases that it lists was run.
        ran, skipped = 0, skipped + ran
    claims = suite.count("failures"), suite.count("errors")
    if min(claims) < 0:
        raise not_junit(suite.line, "a count of failures is negative")
    excused = sum(runner.excused_in(suite) for runner in runners)
    return _Tally(ran, max(failed, sum(claims) - excused), skipped)


def _outcome(case: Element, runners: Sequence[Runner]) -> Outcome:
    for runner in runners:
        if outcome := runner.outcome_of(case):
            return outcome
    if any(case.find(*_FAULTS)) or _states(case) - _PASSED - _NOT_RUN:
        return "failed"
    return "skipped" if _is_marked_skipped(case) else "passed"


def _is_marked_skipped(case: Element) -> bool:
    return any(case.find(*_SKIPS)) or bool(_states(case) & _NOT_RUN)


def _states(case: Element) -> set[str]:
    return {case.get("status").lower(), case.get("result").lower()}


def _start_of(suite: Element) -> datetime:
    """Read a time as in ISO 8601 or as in mail. A zone whose name is not known counts as UTC."""
    stamp = suite.get("timestamp")
    try:
        if re.match("[0-9]{4}", stamp):
            # Java writes the zone as a name, or as GMT+02:00.
            moment = datetime.fromisoformat(re.sub(r" [A-Z]{3,5}(?=$|[+-])", "", stamp))
        else:
            moment = parsedate_to_datetime(stamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise not_junit(suite.line, "the timestamp is not a date and time") from None
