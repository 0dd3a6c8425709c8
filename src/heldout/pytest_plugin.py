"""The guard as a test: `pytest --heldout-guard`, or `heldout_guard = true` in pytest's settings."""

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_UNANSWERED = ("heldout_guard", "unanswered")
_CAUTION = "heldout_guard_caution"


def pytest_addoption(parser: pytest.Parser) -> None:
    purpose = "fail if the tree has a repository or a case that heldout has reserved"
    parser.getgroup("heldout").addoption("--heldout-guard", action="store_true", help=purpose)
    parser.addini("heldout_guard", purpose, type="bool", default=False)
    parser.addini("heldout_census", "an exported census to guard by, instead of the ledger")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_ExitCode())


def pytest_terminal_summary(terminalreporter: "TerminalReporter") -> None:
    """A pass prints nothing, so what the guard did not look for is said here."""
    for report in terminalreporter.stats.get("passed", ()):
        for name, caution in getattr(report, "user_properties", ()):
            if name == _CAUTION:
                terminalreporter.write_line(f"heldout: {caution}")


class _ExitCode:
    """Makes pytest exit 3 if the guard could not look, since 1 would say that it found something.

    It goes by the test's report, which is all that a worker of pytest-xdist sends back.
    """

    def __init__(self) -> None:
        self._is_unanswered = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._is_unanswered |= _UNANSWERED in report.user_properties

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_unanswered:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR


class GuardItem(pytest.Item):
    def runtest(self) -> None:
        self.user_properties.append(_UNANSWERED)
        lines, is_answered = self._guard()
        if is_answered:
            self.user_properties.remove(_UNANSWERED)
        if lines:
            pytest.fail("\n".join(lines), pytrace=False)

    def _guard(self) -> tuple[list[str], bool]:
        """Return what there is to complain of, and whether that is a check's yes or no."""
        from heldout.client.connection import Connection
        from heldout.errors import HeldoutError, Refused
        from heldout.escaping import safe
        from heldout.guarding.guard import guard
        from heldout.guarding.guard_commands import guard_lines

        root, census = self.config.rootpath, self.config.getini("heldout_census")
        try:
            with Connection(os.environ.get("HELDOUT_LEDGER") or root / ".heldout") as ledger:
                result = guard(ledger, root, census=root / census if census else None)
        except HeldoutError as error:
            return [safe(str(error))], isinstance(error, Refused)
        self.user_properties += [(_CAUTION, safe(each)) for each in result.cautions]
        return [] if result.passed else [safe(line) for line in guard_lines(result)], True

    def reportinfo(self) -> tuple[str, None, str]:
        return str(self.config.rootpath), None, "heldout guard"


# Last, so that no selection of tests leaves the guard out.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    config = session.config
    # A census is named only to be guarded by.
    if config.getoption("heldout_guard") or any(
        map(config.getini, ("heldout_guard", "heldout_census"))
    ):
        items.append(GuardItem.from_parent(session, name="heldout-guard", nodeid="heldout-guard"))
