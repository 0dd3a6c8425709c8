"""The quirks of each test runner's JUnit XML.

The common rules of `junit.py` are enough for unittest-xml-reporting, Mocha, jest-junit, Vitest,
Gradle, TestNG, go-junit-report, gotestsum, cargo-nextest and RSpec, and apply to any other runner.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from heldout.shipping.junit_xml import JUNIT_SUITE_TAGS, XmlElement

JUnitOutcome = Literal["passed", "failed", "skipped"]

_NODEJS_TEST_TOTAL_PATTERN = re.compile(r" (pass|fail|cancelled) ([0-9]{1,12}) ")
_CTEST_START_ERROR_PREFIXES = (
    "Unable to find executable",
    "Required Files Missing",
    "Fixture dependency failed",
    "Missing Configuration",
    "Failed to ",
    "Insufficient resources",
    "Invalid resource spec file",
)


@dataclass(frozen=True)
class JUnitRunnerQuirks:
    name: str
    wrote_report: Callable[[XmlElement], bool]
    """A test of whether this runner wrote a JUnit report, given the report's root element."""
    counts_cases: bool = True
    """Whether a suite's `tests` attribute is the number of its test cases."""
    find_outcome: Callable[[XmlElement], JUnitOutcome | None] = lambda _case: None
    """A function that gives a test case's outcome where the common rules would be wrong."""
    count_excused_failures: Callable[[XmlElement], int] = lambda _suite: 0
    """A function that counts the failures that a suite claims and that did not fail the run."""
    find_fault: Callable[[XmlElement], str | None] = lambda _root: None
    """A function that says why a test run failed, where its test cases do not show that."""


def _make_any_junit_suite_predicate(test: Callable[[XmlElement], object]) -> Callable[[XmlElement], bool]:
    return lambda root: any(map(test, root.find_xml_elements_by_tag(*JUNIT_SUITE_TAGS)))


def _read_nodejs_test_totals(root: XmlElement) -> dict[str, int]:
    comments = (child.text[0] for child in root.children if child.tag == "#comment")
    return {total[1]: int(total[2]) for total in map(_NODEJS_TEST_TOTAL_PATTERN.fullmatch, comments) if total}


def _is_todo_test(case: XmlElement) -> bool:
    return any(skip.get_xml_attribute("type") == "todo" for skip in case.find_xml_elements_by_tag("skipped"))


def _find_nodejs_test_outcome(case: XmlElement) -> JUnitOutcome | None:
    # A test marked as to do may fail. A file with no test in it is listed as a test.
    is_empty_file = re.fullmatch(r"\S+\.[cm]?[jt]s", case.get_xml_attribute("name")) and not case.children
    return "skipped" if _is_todo_test(case) or is_empty_file else None


def _find_nodejs_test_run_failure(root: XmlElement) -> str | None:
    # Only the totals show that a test with subtests failed, or that every suite was empty.
    totals = _read_nodejs_test_totals(root)
    if totals.get("fail") or totals.get("cancelled"):
        return "its totals count a test that failed or was cancelled"
    return None if totals.get("pass") else "its totals count no test that passed"


def _find_ctest_outcome(case: XmlElement) -> JUnitOutcome | None:
    # CTest fails the run for a test that it could not start, yet writes it as skipped.
    reasons = (skip.get_xml_attribute("message") for skip in case.find_xml_elements_by_tag("skipped"))
    return "failed" if any(why.startswith(_CTEST_START_ERROR_PREFIXES) for why in reasons) else None


def _find_phpunit_outcome(case: XmlElement) -> JUnitOutcome | None:
    # PHPUnit 9 lists a class that has no tests as one test with a warning.
    return "skipped" if [child.tag for child in case.children] == ["warning"] else None


def _find_dotnet_test_run_failure(root: XmlElement) -> str | None:
    # The logger lists only the tests that finished, and writes a crash to standard error.
    texts = ("".join(stream.text) for stream in root.find_xml_elements_by_tag("system-err"))
    has_error = any(re.search("^Error - ", text, re.MULTILINE) for text in texts)
    return "the test platform logged an error, as it does for an aborted run" if has_error else None


KNOWN_JUNIT_RUNNER_QUIRKS = (
    JUnitRunnerQuirks(
        "pytest",
        _make_any_junit_suite_predicate(lambda suite: suite.get_xml_attribute("name") in ("pytest", "pytest tests")),
        counts_cases=False,  # It counts subtests too.
    ),
    JUnitRunnerQuirks(
        "node --test",
        lambda root: bool(_read_nodejs_test_totals(root)),
        find_outcome=_find_nodejs_test_outcome,
        count_excused_failures=lambda suite: sum(
            _is_todo_test(case) and any(case.find_xml_elements_by_tag("failure"))
            for case in suite.find_xml_elements_by_tag("testcase")
        ),
        find_fault=_find_nodejs_test_run_failure,
    ),
    JUnitRunnerQuirks(
        "Maven Surefire",
        lambda root: (
            re.search("surefire|failsafe", root.get_xml_attribute("xsi:noNamespaceSchemaLocation")) is not None
        ),
        # Version 2 counts each attempt, also the failed ones of a test that passed in the end.
        counts_cases=False,
        count_excused_failures=lambda suite: len([*suite.find_xml_elements_by_tag("flakyfailure", "flakyerror")]),
    ),
    JUnitRunnerQuirks(
        "GoogleTest",
        lambda root: root.tag == "testsuites" and root.get_xml_attribute("name") == "AllTests",
        find_fault=lambda root: None if root.get_xml_attribute("failures") else "it only lists the tests",
    ),
    JUnitRunnerQuirks(
        "Catch2 and doctest",
        _make_any_junit_suite_predicate(
            lambda suite: suite.get_xml_attribute("hostname") == "tbd" or suite.get_xml_attribute("doctest_version")
        ),
        counts_cases=False,  # They count assertions.
    ),
    JUnitRunnerQuirks(
        "CTest",
        lambda root: any(
            case.get_xml_attribute("status") == "notrun" for case in root.find_xml_elements_by_tag("testcase")
        ),
        find_outcome=_find_ctest_outcome,
    ),
    JUnitRunnerQuirks(
        "PHPUnit",
        _make_any_junit_suite_predicate(
            lambda suite: suite.get_xml_attribute("assertions") and suite.get_xml_attribute("warnings")
        ),
        find_outcome=_find_phpunit_outcome,
    ),
    JUnitRunnerQuirks(
        "JunitXml.TestLogger for .NET",
        _make_any_junit_suite_predicate(lambda suite: suite.get_xml_attribute("name").endswith((".dll", ".exe"))),
        find_fault=_find_dotnet_test_run_failure,
    ),
)
