"""Reading JUnit XML reports as evidence. Whatever is in doubt does not count as a pass."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from heldout.errors import format_count
from heldout.shipping.junit_runners import RUNNER_QUIRKS, JUnitOutcome, RunnerQuirks
from heldout.shipping.junit_xml import SUITE_TAGS, XmlElement, bad_junit_error, parse_junit_xml

# flakyFailure and flakyError are not here: they mark a test that passed in the end.
_FAILURE_TAGS = "failure", "error", "rerunfailure", "rerunerror"
_SKIP_TAGS = "skipped", "ignored"
# Values of a test case's `status` and `result`. Any other value is a failure.
_PASS_WORDS = {"", "run", "completed", "pass", "passed", "success", "ok"}
_SKIP_WORDS = {"notrun", "disabled", "skip", "skipped", "suppressed", "ignored", "pending", "todo"}


class JUnitSummary(NamedTuple):
    ran: int
    """The number of test cases that were run, whether they passed or not."""
    failed: int
    """The number of failed tests: those listed or those that the suites claim, if more."""
    skipped: int
    properties: dict[str, set[str]]
    """The values of the report's <property> elements, by lower-case name."""
    started: datetime | None
    """The earliest timestamp of a test suite, taken as UTC if it has no zone."""
    fault: str | None = None
    """Why the report does not count as a pass, or None if it does."""


class _TestCounts(NamedTuple):
    ran: int = 0
    failed: int = 0
    skipped: int = 0


def read_junit(data: bytes) -> JUnitSummary:
    """Summarize a JUnit XML report. Raise BadInput if its XML, counts or times are unreadable."""
    root = parse_junit_xml(data)
    # A merged report may be the work of several runners.
    runners = [runner for runner in RUNNER_QUIRKS if runner.wrote_report(root)]
    counts, properties = _count_tests(root, runners), defaultdict[str, set[str]](set)
    for element in root.find("property"):
        if "name" in element.attributes:
            value = element.attributes.get("value", "".join(element.text).strip())
            properties[element.attributes["name"].lower()].add(value)
    starts = [
        _parse_start_time(suite) for suite in root.find(*SUITE_TAGS) if suite.get("timestamp")
    ]
    fault = next(_find_report_faults(root, counts, runners), None)
    return JUnitSummary(*counts, dict(properties), min(starts, default=None), fault)


def _find_report_faults(
    root: XmlElement, counts: _TestCounts, runners: list[RunnerQuirks]
) -> Iterator[str]:
    if counts.failed:
        yield f"it has {format_count(counts.failed, 'failure')} in {counts.ran:,} tests run"
    if not counts.ran:
        yield "no test ran"
    cases = list(root.find("testcase"))
    for case in cases:
        if not case.get("name"):
            yield f"the test on line {case.line} has no name, as when a run is interrupted"
    yield from filter(None, (runner.find_fault(root) for runner in runners))
    if all(runner.counts_cases for runner in runners):
        unlisted_skips = max(_sum_suite_counts(root, "skipped") - counts.skipped, 0)
        if (claimed := _sum_suite_counts(root, "tests")) > len(cases) + unlisted_skips:
            yield f"it counts {claimed} tests and lists {len(cases)}, as when a run is cut short"


def _sum_suite_counts(suite: XmlElement, attribute: str) -> int:
    """Return the count in a test suite's attribute, or else the sum over its nested suites."""
    if suite.get(attribute):
        return suite.read_count(attribute)
    nested = (child for child in suite.children if child.tag in SUITE_TAGS)
    return sum(_sum_suite_counts(child, attribute) for child in nested)


def _count_tests(suite: XmlElement, runners: list[RunnerQuirks]) -> _TestCounts:
    ran = failed = skipped = 0
    for child in suite.children:
        if child.tag in SUITE_TAGS:
            part = _count_tests(child, runners)
        elif child.tag == "testcase":
            outcome = _find_test_outcome(child, runners)
            has_run = outcome != "skipped" and not _is_marked_skipped(child)
            part = _TestCounts(has_run, outcome == "failed", outcome == "skipped")
        else:
            part = _TestCounts(failed=any(child.find(*_FAILURE_TAGS)))
        ran, failed, skipped = ran + part.ran, failed + part.failed, skipped + part.skipped
    unlisted_skips = max(suite.read_count("skipped") - skipped, 0)
    if suite.get("tests") and suite.read_count("tests") <= unlisted_skips:
        # The suite itself says that none of the cases that it lists was run.
        ran, skipped = 0, skipped + ran
    claims = suite.read_count("failures"), suite.read_count("errors")
    if min(claims) < 0:
        raise bad_junit_error(suite.line, "a count of failures is negative")
    excused = sum(runner.count_excused_failures(suite) for runner in runners)
    return _TestCounts(ran, max(failed, sum(claims) - excused), skipped)


def _find_test_outcome(case: XmlElement, runners: list[RunnerQuirks]) -> JUnitOutcome:
    for runner in runners:
        if outcome := runner.find_outcome(case):
            return outcome
    if any(case.find(*_FAILURE_TAGS)) or _read_statuses(case) - _PASS_WORDS - _SKIP_WORDS:
        return "failed"
    return "skipped" if _is_marked_skipped(case) else "passed"


def _is_marked_skipped(case: XmlElement) -> bool:
    return any(case.find(*_SKIP_TAGS)) or bool(_read_statuses(case) & _SKIP_WORDS)


def _read_statuses(case: XmlElement) -> set[str]:
    return {case.get("status").lower(), case.get("result").lower()}


def _parse_start_time(suite: XmlElement) -> datetime:
    """Parse a test suite's ISO 8601 or email-style timestamp. An unknown zone counts as UTC."""
    stamp = suite.get("timestamp")
    try:
        if re.match("[0-9]{4}", stamp):
            # Java writes the zone as a name, or as GMT+02:00.
            moment = datetime.fromisoformat(re.sub(r" [A-Z]{3,5}(?=$|[+-])", "", stamp))
        else:
            moment = parsedate_to_datetime(stamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise bad_junit_error(suite.line, "the timestamp is not a date and time") from None
