"""Machine time from 40 fixes to a frozen population: `python benchmarks/curation.py [FIXES]`.

The repositories are made up, each with one fix and 24 other commits. Each step is a whole process.
"""

import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import fixes
from support.cli import finish, start
from support.team import Team


def main(count=40):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["XDG_STATE_HOME"] = folder
        team, times = Team(folder), []
        table = fixes.table([fixes.repository(f"sample/{n}") for n in range(int(count))])

        def timed(*command, by="custodian"):
            began = time.perf_counter()
            ran = finish(start(*command, *team.options(by), "--json"))
            times.append(time.perf_counter() - began)
            assert ran.code == 0, ran.err
            print(f"{times[-1]:6.2f} s  {' '.join(command[:2])}")
            return ran.json

        timed("curate", "add", "pop", table, "--clones=clones")
        timed(*fixes.fill_in(team), by="reviewer")
        frozen = timed("curate", "freeze", "pop")
        timed("approve", frozen["proposal"], "--conflicts=none", by="reviewer")
        print(f"{sum(times):6.2f} s  for {frozen['census']['inputs']} inputs")


if __name__ == "__main__":
    main(*sys.argv[1:])
