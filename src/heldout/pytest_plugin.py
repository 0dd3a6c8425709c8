"""A pytest plugin that runs the guard as a test, by `--heldout-guard` or `heldout_guard = true`."""

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_GUARD_ERROR_PYTEST_PROPERTY = ("heldout_guard", "unanswered")
_GUARD_WARNING_PYTEST_PROPERTY = "heldout_guard_caution"


def pytest_addoption(parser: pytest.Parser) -> None:
    purpose = "fail if the tree has a repository or a case that heldout has reserved"
    parser.getgroup("heldout").addoption("--heldout-guard", action="store_true", help=purpose)
    parser.addini("heldout_guard", purpose, type="bool", default=False)
    parser.addini("heldout_census", "an exported census for the guard to use, not the ledger")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_GuardExitCodePlugin())


def pytest_terminal_summary(terminalreporter: "TerminalReporter") -> None:
    """Print warnings of what the guard did not look for, since a passing test prints nothing."""
    for report in terminalreporter.stats.get("passed", ()):
        for name, caution in getattr(report, "user_properties", ()):
            if name == _GUARD_WARNING_PYTEST_PROPERTY:
                terminalreporter.write_line(f"heldout: {caution}")


class _GuardExitCodePlugin:
    """A plugin that makes pytest exit 3 if the guard could not run, since 1 means a finding.

    It goes by the test's report, which is all that a worker of pytest-xdist sends back.
    """

    def __init__(self) -> None:
        self._has_guard_error = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_guard_error |= _GUARD_ERROR_PYTEST_PROPERTY in report.user_properties

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._has_guard_error:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR


class LeakGuardPytestItem(pytest.Item):
    def runtest(self) -> None:
        self.user_properties.append(_GUARD_ERROR_PYTEST_PROPERTY)
        lines, has_verdict = self._run_leak_guard_for_pytest()
        if has_verdict:
            self.user_properties.remove(_GUARD_ERROR_PYTEST_PROPERTY)
        if lines:
            pytest.fail("\n".join(lines), pytrace=False)

    def _run_leak_guard_for_pytest(self) -> tuple[list[str], bool]:
        """Run the guard. Return its failure messages, and whether it reached a verdict."""
        from heldout.client.connection import Connection
        from heldout.errors import HeldoutError, Refused
        from heldout.escaping import escape_control_characters
        from heldout.guarding.guard import guard
        from heldout.guarding.guard_commands import format_guard_result

        root, census = self.config.rootpath, self.config.getini("heldout_census")
        try:
            with Connection(os.environ.get("HELDOUT_LEDGER") or root / ".heldout") as ledger:
                result = guard(ledger, root, census=root / census if census else None)
        except HeldoutError as error:
            return [escape_control_characters(str(error))], isinstance(error, Refused)
        self.user_properties += [
            (_GUARD_WARNING_PYTEST_PROPERTY, escape_control_characters(caution)) for caution in result.cautions
        ]
        return [] if result.passed else [escape_control_characters(line) for line in format_guard_result(result)], True

    def reportinfo(self) -> tuple[str, None, str]:
        return str(self.config.rootpath), None, "heldout guard"


# Last, so that no selection of tests leaves the guard out.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    config = session.config
    is_enabled = config.getoption("heldout_guard") or config.getini("heldout_guard")
    # The guard is the only reason to name a census.
    if is_enabled or config.getini("heldout_census"):
        items.append(LeakGuardPytestItem.from_parent(session, name="heldout-guard", nodeid="heldout-guard"))
