"""The benchmarks of commands still run, at a tiny size."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.parametrize(
    ("script", "size", "last"),
    [("records.py", "200", "status"), ("commands.py", "0.1", "status, a new client")],
)
def test_it_times_each_step(script, size, last):
    printed = subprocess.check_output([sys.executable, BENCHMARKS / script, size], text=True)
    timed = [line.split("`")[1] for line in printed.splitlines() if " MB | " in line]
    assert {"freeze", "seal", "spend", "score", "replay"} < set(timed) and timed[-1] == last
