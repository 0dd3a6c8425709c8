import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.team import Team

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_machine(tmp_path, monkeypatch):
    """Each test is a new client, in an empty folder."""
    for name in [name for name in os.environ if name.startswith("HELDOUT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


@pytest.fixture
def needs():
    """Skips a test where a program is missing, and never in CI."""

    def check(program):
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return check


@pytest.fixture(scope="session")
def data():
    """Published benchmarks and reports, which are not ours to ship."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared/data is not here")
    return folder
