"""The benchmarks of commands still run, at a tiny size."""

import runpy
import sys
from importlib import import_module
from pathlib import Path

import pytest

from support.cli import cli
from support.sizes import RUN_ALL, pick_size

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def few_processes(monkeypatch):
    """Starting Python is most of the time, so a quick run starts it only for `spend`."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    timing = import_module("timing")

    def run(command, as_process=timing._as_process):
        if RUN_ALL or command.startswith("spend"):
            return as_process(command)
        ran = cli(*command.split())
        assert ran.code == 0, ran.err
        return "0 s, 0 MB"

    monkeypatch.setattr(timing, "_as_process", run)
    # The benchmark sets these, and monkeypatch then puts them back.
    for name in ("HELDOUT_KEY", "HELDOUT_LEDGER"):
        monkeypatch.setenv(name, "")


@pytest.mark.exhaustive(keep="records")
@pytest.mark.parametrize(
    ("script", "size", "last"),
    [("records.py", "200", "status"), ("commands.py", pick_size("0.05", "0.1"), "status, a new client")],
)
def test_it_times_each_step(few_processes, monkeypatch, capsys, script, size, last):
    monkeypatch.setattr(sys, "argv", [script, size])
    runpy.run_path(str(BENCHMARKS / script), run_name="__main__")
    printed = capsys.readouterr().out
    timed = [line.split("`")[1] for line in printed.splitlines() if " MB | " in line]
    assert {"freeze", "seal", "spend", "score", "replay"} < set(timed) and timed[-1] == last
