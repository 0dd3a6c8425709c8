"""What stops a command from outside still ends in a message, and never in a traceback."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import samples
from support.cli import finish, start


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_output_to_a_full_disk(team, options):
    command = [sys.executable, "-m", "heldout", "checkpoint", *team.options(), *options]
    with Path("/dev/full").open("wb") as full:
        ran = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, len(ran.stderr.splitlines())) == (4, 2)
    assert "No space left on device. [system_failed]" in ran.stderr


def test_a_file_within_the_limits_that_memory_cannot_hold():
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2)

    head = '{"version":"2.1.0","runs":[{"tool":{"driver":{}},"results":['
    report = samples.write("a.sarif", head + "{}," * 10**7 + "{}]}]}")
    ran = finish(start("findings", report, "--json", preexec_fn=cap))
    assert (ran.code, ran.json["error"]["reason"]) == (4, "out_of_memory")


def test_ctrl_c():
    os.mkfifo("slow.sarif")
    process = start("findings", "slow.sarif", "--json")
    with Path("slow.sarif").open("wb"):
        process.send_signal(signal.SIGINT)
    ran = finish(process)
    assert (ran.code, ran.json["error"]["reason"]) == (130, "interrupted")


def test_a_checkpoint_saved_under_a_windows_code_page_can_be_read_back(team):
    command = [sys.executable, "-m", "heldout", "checkpoint", *team.options()]
    saved = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    Path("pin.txt").write_bytes(saved)
    assert team.ok("verify", "--trust=pin.txt")["ledger"]["trust"] == "checkpoint"
