"""What stops a command from outside still ends in a message, and never in a traceback."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import samples
from support.cli import Ran, finish, start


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


def run_with(stream, fault, *arguments):
    """Run heldout with one of its standard streams closed, broken or full."""

    def spoil():
        if fault == "closed":
            os.close(stream)
        elif fault == "full":
            os.dup2(os.open("/dev/full", os.O_WRONLY), stream)
        else:
            reading, writing = os.pipe()
            os.close(reading)
            os.dup2(writing, stream)

    return finish(start(*arguments, preexec_fn=spoil))


@pytest.mark.exhaustive(keep="broken")
@pytest.mark.parametrize("fault", ["closed", "broken", "full"])
def test_output_that_cannot_be_written_is_neither_yes_nor_no(team, fault):
    team.reach("spent")
    for arguments in (
        ["authorize", "p", *team.options()],
        ["authorize", "p", "--json", *team.options()],
        ["authorize", "p", "--version=other", "--json", *team.options()],
        ["log", *team.options()],
        ["log", "--follow", *team.options()],
        ["--help"],
        ["--version"],
    ):
        ran = run_with(1, fault, *arguments)
        # A closed pipe is not reported, though a refusal still is.
        is_quiet = fault == "broken" and "--version=other" not in arguments
        assert (ran.code, len(ran.err.splitlines())) == (4, 0 if is_quiet else 2), arguments


def test_nothing_is_recorded_when_standard_output_is_closed(team):
    team.reach("admitted")
    assert "closed" in run_with(1, "closed", "spend", "p", *team.options()).err
    assert team.state() == "available"


@pytest.mark.parametrize(("fault", "code"), [("closed", 1), ("broken", 4), ("full", 4)])
def test_an_error_reaches_standard_output_without_standard_error(team, fault, code):
    team.reach("spent")
    assert run_with(2, fault, "authorize", "p", *team.options()).code == 0
    ran = run_with(2, fault, "authorize", "p", "--version=other", "--json", *team.options())
    assert (ran.code, ran.json["error"]["reason"]) == (code, "wrong_version")


def test_a_closed_standard_input_is_no_terminal(team):
    assert run_with(0, "closed", "copy", "new", "--move", *team.options()).code == 0


@pytest.mark.parametrize("module", ["typer", "msgspec", "nacl"])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("raise ImportError('no such library')", "internal_error"),
        ("raise MemoryError", "out_of_memory"),
        ("raise SystemExit(0)", "internal_error"),
        ("def broken(:", "internal_error"),
    ],
)
def test_a_library_that_cannot_be_loaded(team, monkeypatch, module, fault, reason):
    samples.write(f"shadow/{module}.py", fault)
    monkeypatch.setenv("PYTHONPATH", "shadow")
    ran = finish(start("authorize", "p", "--json", *team.options()))
    assert (ran.code, ran.json["error"]["reason"]) == (4, reason)
    assert "Traceback" not in ran.err


def status_that_does(statement, *arguments):
    """Run `heldout status`, with a fault put into it."""
    program = f"""
import sys, threading
from heldout.cli import query_commands as reading
from heldout.terminal import command as app
from heldout.errors import Refused
def status(ledger):
    {statement}
    return app.CommandOutput({{}}, [])
reading.show_ledger_status = status
from heldout.__main__ import main
main()"""
    command = [sys.executable, "-c", program, "status", *arguments]
    ran = subprocess.run(command, capture_output=True, text=True)
    return Ran(ran.returncode, ran.stdout, ran.stderr)


@pytest.mark.parametrize(
    "statement",
    [
        "raise KeyError('a label')",
        "raise BaseException('a label')",
        "sys.exit(0)",
        "sys.exit(1)",
        "raise Refused('no', 'No.', 'Stop.', detail=object())",
        "return app.CommandOutput(object(), [])",
    ],
)
def test_a_fault_in_heldout_exits_4_and_quotes_nothing(statement):
    ran = status_that_does(statement, "--json")
    assert (ran.code, ran.json["error"]["reason"]) == (4, "internal_error")
    assert "a label" not in ran.out + ran.err
    assert "Traceback" not in ran.err


def test_a_fault_in_another_thread_exits_4():
    ran = status_that_does("t = threading.Thread(target=lambda: 1 / 0); t.start(); t.join()")
    assert ran.code == 4
    assert "ZeroDivisionError" in ran.err


def test_output_that_is_lost_at_the_last_flush_exits_4():
    ran = status_that_does("sys.stderr = open('/dev/full', 'w'); sys.stderr.write('x')", "--json")
    assert (ran.code, ran.json) == (4, {})


def test_a_traceback_is_shown_on_request(monkeypatch):
    monkeypatch.setenv("HELDOUT_TRACEBACK", "1")
    ran = status_that_does("raise KeyError('a label')")
    assert ran.code == 4
    assert "KeyError: 'a label'" in ran.err


def test_completion_for_an_unknown_shell_is_bad_input(monkeypatch):
    monkeypatch.setenv("_HELDOUT_COMPLETE", "source_other")
    assert finish(start()).code == 2


@pytest.mark.exhaustive(keep="options0")
@pytest.mark.parametrize("options", [[], ["-n1"]])
def test_a_guard_that_could_not_look_is_an_internal_error_of_pytest(team, monkeypatch, options):
    samples.write("tree/pytest.ini", "[pytest]\nheldout_guard = true\n")
    monkeypatch.setenv("HELDOUT_LEDGER", str(team.ledger))
    command = [sys.executable, "-m", "pytest", "-q", *options]
    assert subprocess.run(command, cwd="tree", capture_output=True).returncode == 0
    monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    ran = subprocess.run(command, cwd="tree", capture_output=True, text=True)
    assert ran.returncode == pytest.ExitCode.INTERNAL_ERROR
    assert "XDG_STATE_HOME" in ran.stdout
