"""A full disk and Ctrl-C lose nothing: the command fails clearly, and can be run again."""

import gc
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import heldout
from support import fixes, forge, samples
from support.cli import finish, start
from support.sizes import pick_size
from support.team import Team

PAGE = 4096


def recorded(team):
    team.ok("verify")
    return team.types()


def holds(name):
    path = Path(name)
    return sorted(each.name for each in path.iterdir()) if path.is_dir() else path.read_bytes()


def spending(team):
    team.reach("admitted")
    return ("spend", "p"), lambda: (recorded(team), team.ok("score", "p")["arms"])


def sealing(team):
    team.reach("planned")
    return ("seal", "p", "a", samples.report(), "--idempotency-key=1"), lambda: recorded(team)


def founding(team):
    shutil.rmtree(team.ledger)
    shutil.rmtree("state")
    return ("init", "--as=me", "--solo"), lambda: recorded(team)


def remembering(team):
    team.reach("frozen")
    shutil.rmtree("state")
    return ("status",), lambda: team.ok("status")


def making_a_key(team):
    return ("keygen", "new/key"), lambda: holds("new")


def exporting(team):
    team.reach("spent").ok("export", "p", "out")
    team.reach("frozen", "other")
    return ("export", "p", "out"), lambda: holds("out")


def reporting(team):
    team.reach("spent")
    return ("report", "p", "--output=out"), lambda: holds("out")


def writing_a_sheet(team):
    made = [fixes.repository("sample/one")]
    team.ok("curate", "add", "pop", fixes.table(made), "--clones=clones")
    return ("curate", "sheet", "pop", "sheet"), lambda: holds("sheet")


WORK = [spending, sealing, founding, remembering, making_a_key, exporting, reporting, writing_a_sheet]


class Trial:
    """One command, tried again and again from the same files."""

    def __init__(self, team, work, saved):
        self.team, (self.arguments, self.outcome) = team, work(team)
        self.by = "reviewer" if work is writing_a_sheet else "custodian"
        self.saved = shutil.copytree(team.folder, saved / "files")
        self.old = Path("out").exists() and holds("out")
        team.ok(*self.arguments, by=self.by)
        self.expected = self.outcome()

    def reset(self):
        forge.overwrite(self.team.folder, self.saved)

    def require_nothing_lost(self):
        assert not list(self.team.folder.rglob(".partial-*"))
        assert (Path("out").exists() and holds("out")) in (self.old, self.expected)
        again = self.team.cli(*self.arguments, by=self.by)
        # Where only the answer was lost, there is nothing left to do.
        assert again.code == 0 or "exists]" in again.err, again.err
        assert self.outcome() == self.expected


@pytest.fixture(params=WORK)
def trial(request, team, tmp_path_factory):
    return Trial(team, request.param, tmp_path_factory.mktemp("saved"))


@pytest.mark.exhaustive(keep="spending|exporting")
@pytest.mark.parametrize("work", WORK)
def test_on_a_disk_that_fills_at_any_point(work, needs, tmp_path, tmp_path_factory):
    """A ledger that was copied to the small disk would be a mirror, so all of it happens there."""
    needs("bwrap")
    disk = "--size", str(8 << 20), "--tmpfs", tmp_path, "--chdir", tmp_path
    script = sys.executable, __file__, work.__name__, tmp_path_factory.mktemp("saved")
    command = "bwrap", "--dev-bind", "/", "/", *disk, *script
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    ran = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert ran.returncode == 0, ran.stderr


def fill_the_disk_at_any_point(trial):
    for pages in dict.fromkeys(int(1.6**n) - 1 for n in range(0, 16, pick_size(5, 1))):
        trial.reset()
        Path(".filler").write_bytes(bytes(shutil.disk_usage(".").free - pages * PAGE))
        ran = finish(start(*trial.arguments, *trial.team.options(trial.by)))
        Path(".filler").unlink()
        if ran.code == 0:
            break
        assert ran.code in (2, 4) and "Traceback" not in ran.err, ran.err
        trial.require_nothing_lost()
    assert pages and trial.outcome() == trial.expected


def interrupting(nth):
    """A tracer that stands for Ctrl-C, as the nth function that may write begins."""
    calls, package = count(1), str(Path(heldout.__file__).parent)
    parts = ("stores", "operations", "client", "team", "auditing", "mirrors", "ledger", "files/file_io")
    places = tuple(f"{package}/{part}" for part in parts)

    def trace(frame, event, argument):
        if frame.f_code.co_filename.startswith(places) and next(calls) == nth:
            raise KeyboardInterrupt

    return trace, calls


def test_with_ctrl_c_at_any_point(trial):
    def run(nth):
        trial.reset()
        trace, calls = interrupting(nth)
        sys.settrace(trace)
        try:
            return trial.team.cli(*trial.arguments, by=trial.by), next(calls) - 1
        finally:
            sys.settrace(None)
            gc.collect()

    _, total = run(0)
    for nth in range(total, 0, -(total // pick_size(4, 20) + 1)):
        assert run(nth)[0].code == 130
        trial.require_nothing_lost()


def test_ctrl_c_while_a_part_is_being_encrypted(team, monkeypatch):
    def interrupted(self, most):
        raise KeyboardInterrupt

    monkeypatch.setattr("heldout.ledger.encryption._PaddedPlaintextReader.read", interrupted)
    team.refused("interrupted", "freeze", "pop", samples.case_table(), code=130)


if __name__ == "__main__":
    fill_the_disk_at_any_point(Trial(Team(Path.cwd()), globals()[sys.argv[1]], Path(sys.argv[2])))
