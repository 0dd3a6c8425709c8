"""What a blind run costs beside the arm itself: `python benchmarks/running.py [INPUTS]`.

The repository is made up, with 50 files of 4 KB, and every input is a change: two trees.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import heldout
from support import arms, samples
from support.repositories import Repository
from support.team import Team

EMPTY = {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "sample"}}, "results": []}]}
IDLE = ["sh", "-c", f"echo '{json.dumps(EMPTY)}'", "{input}"]
BUSY = ["sh", "-c", f"i=0; while [ $i -lt 400000 ]; do i=$((i+1)); done; {IDLE[2]}", "{input}"]


def table(count):
    files = {f"src/{n % 5}/{n}.py": f"VALUE_{n} = {n}\n" * 300 for n in range(50)}
    changes = ({"src/0/0.py": f"CHANGED = {n}\n"} for n in range(count))
    commits = Repository("clones/sample/app").commits([files, *changes])
    rows = [f"{n},vulnerable,sample/app,{commits[n + 1]},{commits[n]},src/0/0.py,89,python" for n in range(count)]
    header = "id,label,repository,commit,base,path,cwe,ecosystem"
    return samples.write("cases.csv", "\n".join([header, *rows]))


def seconds_an_input(command, count, jobs):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        team = Team(folder)
        team.reviewed("freeze", "pop", table(count))
        arm = f'[arms.a]\nversion = "1"\ncommand = {json.dumps(command)}'
        team.reviewed("plan", arms.plan(arm))
        with heldout.Ledger(team.ledger, team.key("runner")) as ledger:
            began = time.perf_counter()
            assert heldout.run(ledger, "p", clones="clones", jobs=jobs).completed
            return (time.perf_counter() - began) / count


def main(count=200):
    began = time.perf_counter()
    for _ in range(50):
        subprocess.run(IDLE, check=True, capture_output=True)
    bare = (time.perf_counter() - began) / 50
    print(f"overhead: {1000 * (seconds_an_input(IDLE, int(count), 1) - bare):.1f} ms an input")
    one, two = (seconds_an_input(BUSY, 40, jobs) for jobs in (1, 2))
    print(f"a busy arm: {one:.3f} s an input with one job, {two:.3f} s with two: {one / two:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
