"""What is particular to each test runner's JUnit XML.

A runner that is not in `RUNNERS` is held to the common rules of `junit.py`. Those are enough for
unittest-xml-reporting, Mocha, jest-junit, Vitest, Gradle, TestNG, go-junit-report, gotestsum,
cargo-nextest and RSpec.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from heldout.shipping.junit_xml import SUITES, Element

Outcome = Literal["passed", "failed", "skipped"]

_NODE_TOTAL = re.compile(r" (pass|fail|cancelled) ([0-9]{1,12}) ")
_CTEST_COULD_NOT_START = (
    "Unable to find executable",
    "Required Files Missing",
    "Fixture dependency failed",
    "Missing Configuration",
    "Failed to ",
    "Insufficient resources",
    "Invalid resource spec file",
)


@dataclass(frozen=True)
class Runner:
    name: str
    wrote: Callable[[Element], bool]
    """Whether a report is this runner's, given its root."""
    counts_cases: bool = True
    """Whether a suite's `tests` is the number of its test cases."""
    outcome_of: Callable[[Element], Outcome | None] = lambda _case: None
    """A test case's outcome, where the common rules would be wrong."""
    excused_in: Callable[[Element], int] = lambda _suite: 0
    """How many of the failures that a suite claims did not fail the run."""
    fault_of: Callable[[Element], str | None] = lambda _root: None
    """Why the run is no evidence, where its test cases do not show that."""


def _any_suite(test: Callable[[Element], object]) -> Callable[[Element], bool]:
    return lambda root: any(map(test, root.find(*SUITES)))


def _node_totals(root: Element) -> dict[str, int]:
    comments = (child.text[0] for child in root.children if child.tag == "#comment")
    return {total[1]: int(total[2]) for total in map(_NODE_TOTAL.fullmatch, comments) if total}


def _is_todo(case: Element) -> bool:
    return any(skip.get("type") == "todo" for skip in case.find("skipped"))


def _node_outcome(case: Element) -> Outcome | None:
    """A test marked as to do may fail. A file with no test in it is listed as a test."""
    is_empty_file = re.fullmatch(r"\S+\.[cm]?[jt]s", case.get("name")) and not case.children
    return "skipped" if _is_todo(case) or is_empty_file else None


def _node_fault(root: Element) -> str | None:
    """Only the totals show that a test with subtests failed, or that every suite was empty."""
    totals = _node_totals(root)
    if totals.get("fail") or totals.get("cancelled"):
        return "its totals count a test that failed or was cancelled"
    return None if totals.get("pass") else "its totals count no test that passed"


def _ctest_outcome(case: Element) -> Outcome | None:
    """CTest fails the run for a test that it could not start, yet writes it as skipped."""
    reasons = (skip.get("message") for skip in case.find("skipped"))
    return "failed" if any(why.startswith(_CTEST_COULD_NOT_START) for why in reasons) else None


def _phpunit_outcome(case: Element) -> Outcome | None:
    """PHPUnit 9 lists a class that has no tests as one test with a warning."""
    return "skipped" if [child.tag for child in case.children] == ["warning"] else None


def _dotnet_fault(root: Element) -> str | None:
    """The logger lists only the tests that finished, and writes a crash to standard error."""
    texts = ("".join(stream.text) for stream in root.find("system-err"))
    has_error = any(re.search("^Error - ", text, re.MULTILINE) for text in texts)
    return "the test platform logged an error, as it does for an aborted run" if has_error else None


RUNNERS = (
    Runner(
        "pytest",
        _any_suite(lambda suite: suite.get("name") in ("pytest", "pytest tests")),
        counts_cases=False,  # It counts subtests too.
    ),
    Runner(
        "node --test",
        lambda root: bool(_node_totals(root)),
        outcome_of=_node_outcome,
        excused_in=lambda suite: sum(
            _is_todo(case) and any(case.find("failure")) for case in suite.find("testcase")
        ),
        fault_of=_node_fault,
    ),
    Runner(
        "Maven Surefire",
        lambda root: (
            re.search("surefire|failsafe", root.get("xsi:noNamespaceSchemaLocation")) is not None
        ),
        # Version 2 counts each attempt, also the failed ones of a test that passed in the end.
        counts_cases=False,
        excused_in=lambda suite: len([*suite.find("flakyfailure", "flakyerror")]),
    ),
    Runner(
        "GoogleTest",
        lambda root: root.tag == "testsuites" and root.get("name") == "AllTests",
        fault_of=lambda root: None if root.get("failures") else "it only lists the tests",
    ),
    Runner(
        "Catch2 and doctest",
        _any_suite(lambda suite: suite.get("hostname") == "tbd" or suite.get("doctest_version")),
        counts_cases=False,  # They count assertions.
    ),
    Runner(
        "CTest",
        lambda root: any(case.get("status") == "notrun" for case in root.find("testcase")),
        outcome_of=_ctest_outcome,
    ),
    Runner(
        "PHPUnit",
        _any_suite(lambda suite: suite.get("assertions") and suite.get("warnings")),
        outcome_of=_phpunit_outcome,
    ),
    Runner(
        "JunitXml.TestLogger for .NET",
        _any_suite(lambda suite: suite.get("name").endswith((".dll", ".exe"))),
        fault_of=_dotnet_fault,
    ),
)
