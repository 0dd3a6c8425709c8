"""JUnit XML reports, read as evidence: whatever is in doubt does not count as a pass."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple
from xml.parsers import expat

from heldout.formats.files import DEEPEST

_SUITES = {"testsuites", "testsuite"}
# Surefire's flakyFailure and flakyError are not here: they mark a test that passed in the end.
_FAULTS = {"failure", "error", "rerunfailure", "rerunerror"}
# Values of `status` and `result`, as CTest, GoogleTest, Bazel and Ginkgo write them.
_PASSED = {"", "run", "completed", "pass", "passed", "success", "ok"}
_NOT_RUN = {"notrun", "disabled", "skip", "skipped", "suppressed", "ignored", "pending", "todo"}
# CTest fails the run for these, yet writes them as skips and leaves them out of `failures`.
_COULD_NOT_START = (
    "Unable to find executable",
    "Required Files Missing",
    "Fixture dependency failed",
    "Missing Configuration",
    "Failed to ",
    "Insufficient resources",
    "Invalid resource spec file",
)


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


def read_junit(data: bytes) -> JUnit | None:
    """None unless this is a well-formed report, with counts and times that can be read."""
    reader = _Reader()
    parser = expat.ParserCreate()
    # Entities can be declared only in a DOCTYPE.
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, ValueError, LookupError, OverflowError, Warning):
        # The declaration can name any of Python's codecs, and each objects in its own way.
        return None
    return JUnit(reader.ran, reader.failed, reader.skipped, reader.properties, reader.started)


@dataclass(slots=True)
class _Element:
    name: str
    attributes: dict[str, str]
    failed: int = 0
    """Among the elements inside it."""
    skip: str | None = None
    """The message of a `skipped` inside it."""
    text: list[str] = field(default_factory=list)


class _Reader:
    def __init__(self) -> None:
        self.ran = self.failed = self.skipped = 0
        self.properties: dict[str, set[str]] = {}
        self.started: datetime | None = None
        self._open: list[_Element] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2].lower()
        if len(self._open) >= DEEPEST or not (self._open or name in _SUITES):
            raise ValueError("not a report")
        if name in _SUITES and (stamp := attributes.get("timestamp", "").strip()):
            moment = datetime.fromisoformat(stamp)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
            self.started = min(moment, self.started or moment)
        self._open.append(_Element(name, attributes))

    def text(self, text: str) -> None:
        if self._open[-1].name == "property":
            self._open[-1].text.append(text)

    def end(self, _tag: str) -> None:
        element = self._open.pop()
        failed = element.failed
        if element.name in _SUITES:
            failed = max(failed, _claimed(element))
        elif element.name in _FAULTS:
            failed = max(failed, 1)
        elif element.name == "testcase":
            failed = self._count(element)
        elif element.name == "skipped":
            self._open[-1].skip = element.attributes.get("message", "")
        elif element.name == "property" and "name" in element.attributes:
            value = element.attributes.get("value", "".join(element.text).strip())
            self.properties.setdefault(element.attributes["name"].lower(), set()).add(value)
        if self._open:
            self._open[-1].failed += failed
        else:
            self.failed = failed

    def _count(self, case: _Element) -> bool:
        """Whether it failed. A status that is not known is a failure."""
        states = _states(case)
        failed = bool(case.failed or states - _PASSED - _NOT_RUN)
        if "notrun" in states and (case.skip or "").startswith(_COULD_NOT_START):
            failed = True
        if case.skip is not None or states & _NOT_RUN:
            self.skipped += not failed
        elif self._open[-1].name in _SUITES:
            self.ran += 1
        return failed


def _states(element: _Element) -> set[str]:
    return {element.attributes.get(name, "").strip().lower() for name in ("status", "result")}


def _claimed(suite: _Element) -> int:
    counts = [int(suite.attributes.get(name) or 0) for name in ("failures", "errors")]
    if min(counts) < 0:
        raise ValueError("a negative count")
    return sum(counts)


def _refuse_doctype(*_declaration: object) -> None:
    raise ValueError("a DOCTYPE")
