"""The paths that macOS and Windows take, with what those systems lack taken away here."""

import os
import subprocess
import sys
from pathlib import Path
from threading import Event

from heldout.running.process_watcher import run_process_with_limits
from heldout.running.sandbox import SubprocessLaunchSpec
from support import samples
from support.repositories import git

WITHOUT_UNIX = """
import os, pkgutil, sys
import psutil, asyncio, shutil, tempfile
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "tty", "pty"]))
for name in "fork getuid killpg waitid sched_getaffinity O_NOFOLLOW O_NONBLOCK".split():
    delattr(os, name)
import heldout
for module in pkgutil.walk_packages(heldout.__path__, "heldout."):
    __import__(module.name)
sys.platform = "win32"
from heldout.guarding.work_tree import GitWorkTreeReader
from pathlib import Path
print(b"".join(GitWorkTreeReader(Path("tree")).read_file_blocks_resolving_lfs("link")).decode())
"""


def test_every_module_loads_without_unix_and_the_guard_still_follows_no_link():
    samples.write("outside", "Not of the tree.")
    git(".", "init", "-q", "tree")
    Path("tree/link").symlink_to("../outside")
    ran = subprocess.run([sys.executable, "-c", WITHOUT_UNIX], capture_output=True, text=True)
    assert ran.stdout == "../outside\n", ran.stderr


def test_a_process_is_watched_to_its_end_without_waitid(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "waitid")
    for script, ending in [("sleep 0.1; exit 7", (7, None)), ("sleep 60", (-9, "time_limit"))]:
        launch = SubprocessLaunchSpec(["sh", "-c", script], dict(os.environ), tmp_path, "")
        assert run_process_with_limits(launch, tmp_path, 60 if ending[0] == 7 else 0, 1 << 30, Event())[:2] == ending
