"""The quirks of each test runner's JUnit XML.

The common rules of `junit.py` are enough for unittest-xml-reporting, Mocha, jest-junit, Vitest,
Gradle, TestNG, go-junit-report, gotestsum, cargo-nextest and RSpec, and apply to any other runner.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from heldout.shipping.junit_xml import SUITE_TAGS, XmlElement

JUnitOutcome = Literal["passed", "failed", "skipped"]

_NODE_TOTAL_LINE = re.compile(r" (pass|fail|cancelled) ([0-9]{1,12}) ")
_CTEST_START_ERRORS = (
    "Unable to find executable",
    "Required Files Missing",
    "Fixture dependency failed",
    "Missing Configuration",
    "Failed to ",
    "Insufficient resources",
    "Invalid resource spec file",
)


@dataclass(frozen=True)
class RunnerQuirks:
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


def _match_any_suite(test: Callable[[XmlElement], object]) -> Callable[[XmlElement], bool]:
    return lambda root: any(map(test, root.find(*SUITE_TAGS)))


def _read_node_totals(root: XmlElement) -> dict[str, int]:
    comments = (child.text[0] for child in root.children if child.tag == "#comment")
    return {total[1]: int(total[2]) for total in map(_NODE_TOTAL_LINE.fullmatch, comments) if total}


def _is_todo_test(case: XmlElement) -> bool:
    return any(skip.get("type") == "todo" for skip in case.find("skipped"))


def _find_node_outcome(case: XmlElement) -> JUnitOutcome | None:
    # A test marked as to do may fail. A file with no test in it is listed as a test.
    is_empty_file = re.fullmatch(r"\S+\.[cm]?[jt]s", case.get("name")) and not case.children
    return "skipped" if _is_todo_test(case) or is_empty_file else None


def _find_node_fault(root: XmlElement) -> str | None:
    # Only the totals show that a test with subtests failed, or that every suite was empty.
    totals = _read_node_totals(root)
    if totals.get("fail") or totals.get("cancelled"):
        return "its totals count a test that failed or was cancelled"
    return None if totals.get("pass") else "its totals count no test that passed"


def _find_ctest_outcome(case: XmlElement) -> JUnitOutcome | None:
    # CTest fails the run for a test that it could not start, yet writes it as skipped.
    reasons = (skip.get("message") for skip in case.find("skipped"))
    return "failed" if any(why.startswith(_CTEST_START_ERRORS) for why in reasons) else None


def _find_phpunit_outcome(case: XmlElement) -> JUnitOutcome | None:
    # PHPUnit 9 lists a class that has no tests as one test with a warning.
    return "skipped" if [child.tag for child in case.children] == ["warning"] else None


def _find_dotnet_fault(root: XmlElement) -> str | None:
    # The logger lists only the tests that finished, and writes a crash to standard error.
    texts = ("".join(stream.text) for stream in root.find("system-err"))
    has_error = any(re.search("^Error - ", text, re.MULTILINE) for text in texts)
    return "the test platform logged an error, as it does for an aborted run" if has_error else None


RUNNER_QUIRKS = (
    RunnerQuirks(
        "pytest",
        _match_any_suite(lambda suite: suite.get("name") in ("pytest", "pytest tests")),
        counts_cases=False,  # It counts subtests too.
    ),
    RunnerQuirks(
        "node --test",
        lambda root: bool(_read_node_totals(root)),
        find_outcome=_find_node_outcome,
        count_excused_failures=lambda suite: sum(
            _is_todo_test(case) and any(case.find("failure")) for case in suite.find("testcase")
        ),
        find_fault=_find_node_fault,
    ),
    RunnerQuirks(
        "Maven Surefire",
        lambda root: (
            re.search("surefire|failsafe", root.get("xsi:noNamespaceSchemaLocation")) is not None
        ),
        # Version 2 counts each attempt, also the failed ones of a test that passed in the end.
        counts_cases=False,
        count_excused_failures=lambda suite: len([*suite.find("flakyfailure", "flakyerror")]),
    ),
    RunnerQuirks(
        "GoogleTest",
        lambda root: root.tag == "testsuites" and root.get("name") == "AllTests",
        find_fault=lambda root: None if root.get("failures") else "it only lists the tests",
    ),
    RunnerQuirks(
        "Catch2 and doctest",
        _match_any_suite(
            lambda suite: suite.get("hostname") == "tbd" or suite.get("doctest_version")
        ),
        counts_cases=False,  # They count assertions.
    ),
    RunnerQuirks(
        "CTest",
        lambda root: any(case.get("status") == "notrun" for case in root.find("testcase")),
        find_outcome=_find_ctest_outcome,
    ),
    RunnerQuirks(
        "PHPUnit",
        _match_any_suite(lambda suite: suite.get("assertions") and suite.get("warnings")),
        find_outcome=_find_phpunit_outcome,
    ),
    RunnerQuirks(
        "JunitXml.TestLogger for .NET",
        _match_any_suite(lambda suite: suite.get("name").endswith((".dll", ".exe"))),
        find_fault=_find_dotnet_fault,
    ),
)
