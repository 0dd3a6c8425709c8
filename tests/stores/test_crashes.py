"""A kill -9 at any write. strace delivers the signal as the process enters the system call."""

import os
import re
import shutil
import signal
from collections import Counter

import pytest

import heldout
from support import forge, samples
from support.cli import finish, start
from support.sizes import pick_size

WRITES = "write,pwrite64,fsync,fdatasync,ftruncate,rename,renameat,renameat2,unlink,unlinkat,mkdir"


@pytest.fixture
def strace(needs):
    needs("strace")


def killed_at_every_write(team, *arguments, by="custodian", quick_stride=3):
    """Yields after each death, with the ledger and the client's state as it left them."""
    folders = team.ledger, team.folder / "state"
    saved = {f: shutil.copytree(f, f"{f}.saved") for f in folders if f.exists()}
    calls = ",".join(f"?{call}" for call in WRITES.split(","))

    def traced(*options):
        for folder in folders:
            if folder in saved:
                forge.overwrite(folder, saved[folder])
            else:
                shutil.rmtree(folder, ignore_errors=True)
        tracer = "strace", "-o", "trace", "-e", f"trace={calls}", *options
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return finish(start(*arguments, *team.options(by), before=tracer, env=environment))

    assert traced().code == 0
    trace = (team.folder / "trace").read_text()
    counts = Counter(made := re.findall(r"^(\w+)\(", trace, re.MULTILINE))
    assert counts["pwrite64"] and counts["fsync"] + counts["fdatasync"]
    every_point = [(call, nth) for call in counts for nth in range(1, counts[call] + 1)]
    # The first call of each kind, and the very last call.
    landmarks = [*((call, 1) for call in counts), (made[-1], counts[made[-1]])]
    points, deaths = pick_size(landmarks[::-quick_stride], every_point), 0
    for call, nth in points:
        ran = traced("-e", f"inject={call}:signal=KILL:when={nth}")
        deaths += ran.code == -signal.SIGKILL
        yield ran
    assert deaths >= min(len(counts), len(points) - 1)


def leaks(team, ran):
    return any(map(samples.tells, [ran.out, ran.err, *team.files().values()]))


def test_spend(team, strace):
    team.reach("admitted")
    states = set()
    for ran in killed_at_every_write(team, "spend", "p", quick_stride=1):
        leaked = leaks(team, ran)
        team.ok("verify")
        assert not leaked or team.state() == "spent"
        states.add((team.state(), team.state("plan/p")))
        team.ok("spend", "p")
        assert team.types()[-3:] == ["plan.admitted", "population.spent", "plan.released"]
        assert team.ok("score", "p")["arms"]["a"]["aggregate"]["counts"]["TP"] == 38
    assert states == {("available", "admitted"), ("spent", "admitted"), ("spent", "released")}


def test_open(team, strace):
    team.reach("sealed")
    for ran in killed_at_every_write(team, "open", "p", "a", "--yes"):
        leaked = leaks(team, ran)
        team.ok("verify")
        assert not leaked or team.state() == "opened"


@pytest.mark.exhaustive(keep="seal")
@pytest.mark.parametrize("command", ["freeze", "approve", "seal"])
def test_a_retry_under_the_same_key_appends_once(team, strace, command):
    team.reach("planned")
    cases, by = samples.case_table("b.csv", "sample/b"), "custodian"
    arguments = {"freeze": ("b", cases), "seal": ("p", "a", samples.report())}.get(command)
    if command == "approve":
        arguments, by = (team.ok("freeze", "b", cases)["proposal"], "--conflicts=none"), "reviewer"
    arguments = command, *arguments, "--idempotency-key=job-7"
    logs = set()
    for ran in killed_at_every_write(team, *arguments, by=by):
        assert not leaks(team, ran)
        team.ok("verify")
        team.ok(*arguments, by=by)
        logs.add(tuple(team.types()))
    assert len(logs) == 1


def test_recover(team, strace):
    team.reach("admitted")
    forge.forge(team, heldout.PopulationSeen("pop"), by="runner")
    for _ in killed_at_every_write(team, "store", "recover", "--reason=a forged event", "--yes"):
        if team.cli("verify").code:
            team.ok("store", "recover", "--reason=again", "--yes")
        assert (team.state(), team.types().count("ledger.recovered")) == ("opened", 1)


def test_init(team, strace):
    shutil.rmtree(team.ledger)
    shutil.rmtree(team.folder / "state")
    arguments = "init", "--as=custodian", f"--reviewer=reviewer={team.key('reviewer')}.pub"
    for _ in killed_at_every_write(team, *arguments):
        if team.cli("verify").code:
            assert team.cli("verify", "--json").json["error"]["reason"] == "no_ledger"
            team.ok(*arguments)
        assert team.ok("verify")["commits"] == 1
