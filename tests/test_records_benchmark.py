"""The benchmark of records still runs, from freeze to head."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "records.py"


def test_it_times_every_command_on_a_tiny_population():
    printed = subprocess.check_output([sys.executable, SCRIPT, "200"], text=True)
    timed = {line.split("`")[1] for line in printed.splitlines() if " MB | " in line}
    assert timed >= {"freeze", "approve, freeze", "seal, new", "spend", "score", "replay", "head"}
