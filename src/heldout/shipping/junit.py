"""Reading JUnit XML reports as evidence. Whatever is in doubt does not count as a pass."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from heldout.errors import format_count
from heldout.shipping.junit_runners import KNOWN_JUNIT_RUNNER_QUIRKS, JUnitOutcome, JUnitRunnerQuirks
from heldout.shipping.junit_xml import JUNIT_SUITE_TAGS, XmlElement, make_invalid_junit_error, parse_junit_xml

# flakyFailure and flakyError are not here: they mark a test that passed in the end.
_JUNIT_FAILURE_TAGS = "failure", "error", "rerunfailure", "rerunerror"
_JUNIT_SKIPPED_TEST_TAGS = "skipped", "ignored"
# Values of a test case's `status` and `result`. Any other value is a failure.
_JUNIT_PASSED_STATUS_WORDS = {"", "run", "completed", "pass", "passed", "success", "ok"}
_JUNIT_SKIPPED_STATUS_WORDS = {"notrun", "disabled", "skip", "skipped", "suppressed", "ignored", "pending", "todo"}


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


class _JUnitTestCounts(NamedTuple):
    ran: int = 0
    failed: int = 0
    skipped: int = 0


def summarize_junit_report(data: bytes) -> JUnitSummary:
    """Summarize a JUnit XML report. Raise BadInput if its XML, counts or times are unreadable."""
    root = parse_junit_xml(data)
    # A merged report may be the work of several runners.
    runners = [runner for runner in KNOWN_JUNIT_RUNNER_QUIRKS if runner.wrote_report(root)]
    counts, properties = _count_junit_tests_by_outcome(root, runners), defaultdict[str, set[str]](set)
    for element in root.find_xml_elements_by_tag("property"):
        if "name" in element.attributes:
            value = element.attributes.get("value", "".join(element.text).strip())
            properties[element.attributes["name"].lower()].add(value)
    starts = [
        _parse_junit_suite_start_time(suite)
        for suite in root.find_xml_elements_by_tag(*JUNIT_SUITE_TAGS)
        if suite.get_xml_attribute("timestamp")
    ]
    fault = next(_find_junit_report_faults(root, counts, runners), None)
    return JUnitSummary(*counts, dict(properties), min(starts, default=None), fault)


def _find_junit_report_faults(
    root: XmlElement, counts: _JUnitTestCounts, runners: list[JUnitRunnerQuirks]
) -> Iterator[str]:
    if counts.failed:
        yield f"it has {format_count(counts.failed, 'failure')} in {counts.ran:,} tests run"
    if not counts.ran:
        yield "no test ran"
    cases = list(root.find_xml_elements_by_tag("testcase"))
    for case in cases:
        if not case.get_xml_attribute("name"):
            yield f"the test on line {case.line} has no name, as when a run is interrupted"
    yield from filter(None, (runner.find_fault(root) for runner in runners))
    if all(runner.counts_cases for runner in runners):
        unlisted_skips = max(_sum_junit_suite_attribute(root, "skipped") - counts.skipped, 0)
        if (claimed := _sum_junit_suite_attribute(root, "tests")) > len(cases) + unlisted_skips:
            yield f"it counts {claimed} tests and lists {len(cases)}, as when a run is cut short"


def _sum_junit_suite_attribute(suite: XmlElement, attribute: str) -> int:
    """Return the count in a test suite's attribute, or else the sum over its nested suites."""
    if suite.get_xml_attribute(attribute):
        return suite.read_int_xml_attribute(attribute)
    nested = (child for child in suite.children if child.tag in JUNIT_SUITE_TAGS)
    return sum(_sum_junit_suite_attribute(child, attribute) for child in nested)


def _count_junit_tests_by_outcome(suite: XmlElement, runners: list[JUnitRunnerQuirks]) -> _JUnitTestCounts:
    ran = failed = skipped = 0
    for child in suite.children:
        if child.tag in JUNIT_SUITE_TAGS:
            part = _count_junit_tests_by_outcome(child, runners)
        elif child.tag == "testcase":
            outcome = _find_junit_test_outcome(child, runners)
            has_run = outcome != "skipped" and not _is_junit_test_skipped(child)
            part = _JUnitTestCounts(has_run, outcome == "failed", outcome == "skipped")
        else:
            part = _JUnitTestCounts(failed=any(child.find_xml_elements_by_tag(*_JUNIT_FAILURE_TAGS)))
        ran, failed, skipped = ran + part.ran, failed + part.failed, skipped + part.skipped
    unlisted_skips = max(suite.read_int_xml_attribute("skipped") - skipped, 0)
    if suite.get_xml_attribute("tests") and suite.read_int_xml_attribute("tests") <= unlisted_skips:
        # The suite itself says that none of the cases that it lists was run.
        ran, skipped = 0, skipped + ran
    claims = suite.read_int_xml_attribute("failures"), suite.read_int_xml_attribute("errors")
    if min(claims) < 0:
        raise make_invalid_junit_error(suite.line, "a count of failures is negative")
    excused = sum(runner.count_excused_failures(suite) for runner in runners)
    return _JUnitTestCounts(ran, max(failed, sum(claims) - excused), skipped)


def _find_junit_test_outcome(case: XmlElement, runners: list[JUnitRunnerQuirks]) -> JUnitOutcome:
    for runner in runners:
        if outcome := runner.find_outcome(case):
            return outcome
    if (
        any(case.find_xml_elements_by_tag(*_JUNIT_FAILURE_TAGS))
        or _read_junit_status_words(case) - _JUNIT_PASSED_STATUS_WORDS - _JUNIT_SKIPPED_STATUS_WORDS
    ):
        return "failed"
    return "skipped" if _is_junit_test_skipped(case) else "passed"


def _is_junit_test_skipped(case: XmlElement) -> bool:
    return any(case.find_xml_elements_by_tag(*_JUNIT_SKIPPED_TEST_TAGS)) or bool(
        _read_junit_status_words(case) & _JUNIT_SKIPPED_STATUS_WORDS
    )


def _read_junit_status_words(case: XmlElement) -> set[str]:
    return {case.get_xml_attribute("status").lower(), case.get_xml_attribute("result").lower()}


def _parse_junit_suite_start_time(suite: XmlElement) -> datetime:
    """Parse a test suite's ISO 8601 or email-style timestamp. An unknown zone counts as UTC."""
    stamp = suite.get_xml_attribute("timestamp")
    try:
        if re.match("[0-9]{4}", stamp):
            # Java writes the zone as a name, or as GMT+02:00.
            moment = datetime.fromisoformat(re.sub(r" [A-Z]{3,5}(?=$|[+-])", "", stamp))
        else:
            moment = parsedate_to_datetime(stamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise make_invalid_junit_error(suite.line, "the timestamp is not a date and time") from None
