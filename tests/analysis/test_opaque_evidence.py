"""Evidence on a repository that is held by opaque reference scores alike, and shows no path."""

import json
import sys
import zipfile

import pytest

from support import analysis, arms
from support.analysis import asked, text
from support.cli import ok
from support.fixes import curated, repository
from support.samples import write

FILE = "secret/db.py"
FLAWED = text(asked(path=FILE, line=7, proof="base"), unread=["secret/broken.py"])
DETECTOR = f"""
import pathlib, sys
tree, base = map(pathlib.Path, sys.argv[1:])
is_flawed = "% name" in (tree / {FILE!r}).read_text()
was_flawed = "% name" in (base / {FILE!r}).read_text()
print({FLAWED!r} if is_flawed and not was_flawed else {text()!r})
"""


@pytest.mark.parametrize(("licence", "is_shown"), [(None, False), ("MIT", True)])
def test_a_proof_is_promoted_whether_or_not_its_paths_are_released(team, licence, is_shown):
    curated(team, [repository("sample/app", licence=licence)])
    settings = 'isolation = "none"\nproofs = true'
    # In a file, since a release shows the plan's command.
    detector = write("detector.py", DETECTOR).absolute()
    command = json.dumps([sys.executable, str(detector), "{input}", "{base}"])
    team.reviewed("plan", arms.plan(f"{analysis.EVIDENCE}command = {command}\n{settings}"))
    assert arms.run(team).code == 0
    arm = analysis.scored(team)["a"]
    assert [row["rung"] for row in arm["findings"]] == ["execution_confirmed"]
    team.ok("export", "p", "bundle.zip")
    assert ok("replay", "bundle.zip", "--cases", "--findings")["arms"]["a"] == arm
    with zipfile.ZipFile("bundle.zip") as bundle:
        released = b"".join(map(bundle.read, bundle.namelist()))
    assert (b"secret/" in released, "secret/" in str(arm)) == (is_shown, is_shown)
