"""The guard as a test: `pytest --heldout-guard`, or `heldout_guard = true` in pytest's settings."""

import os

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    purpose = "fail if the tree names a repository that heldout has reserved"
    parser.getgroup("heldout").addoption("--heldout-guard", action="store_true", help=purpose)
    parser.addini("heldout_guard", purpose, type="bool", default=False)
    parser.addini("heldout_census", "an exported census to guard by, instead of the ledger")


class GuardItem(pytest.Item):
    def runtest(self) -> None:
        from heldout.cli.guarding import guard_lines
        from heldout.cli.text import safe
        from heldout.errors import HeldoutError
        from heldout.operations.access import Ledger
        from heldout.operations.guarding import guard

        root, census = self.config.rootpath, self.config.getini("heldout_census")
        try:
            with Ledger(os.environ.get("HELDOUT_LEDGER") or root / ".heldout") as ledger:
                result = guard(ledger, root, census=root / census if census else None)
            lines = [] if result.passed else list(guard_lines(result))
        except HeldoutError as error:
            lines = [str(error)]
        if lines:
            pytest.fail("\n".join(map(safe, lines)), pytrace=False)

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
