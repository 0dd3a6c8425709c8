"""With the manual's flags, no comment or settings file of a scanned tree silences a tool."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.cli import ok
from support.manual import ROOT, blocks
from support.samples import write

FLAW = 'def find(cursor, name):\n    cursor.execute("SELECT a FROM b WHERE c = %s" % name)'
TREE = {
    "comments.py": FLAW + "  # nosec  # noqa\n",
    "hidden/plain.py": FLAW + "\n",
    ".bandit": "[bandit]\nskips: B608\n",
    "ruff.toml": '[lint.per-file-ignores]\n"*" = ["S608"]\n',
    ".ignore": "hidden/\n",
    ".semgrepignore": "hidden/\n",
}


@pytest.mark.parametrize("tool", ["bandit", "ruff", "semgrep"])
def test_a_tree_does_not_silence_the_manuals_arm(tool, server):
    for name, text in TREE.items():
        write(f"tree/{name}", text)
    Path("rules").mkdir()
    for rules in (ROOT / "examples/arbitration").glob("*.y*ml"):
        write(f"rules/{rules.name}", rules.read_text())
    plan = tomllib.loads("".join(blocks("docs/guides/run-a-detector-blind.md", "toml")[:2]))
    tree = Path("tree").resolve()
    words = [word.format(input=tree, output="a.sarif") for word in plan["arms"][tool]["command"]]
    program = server("TEST_SEMGREP") if tool == "semgrep" else Path(sys.executable).with_name(tool)
    environment = os.environ | {"HOME": str(Path.cwd())}
    ran = subprocess.run([program, *words[1:]], capture_output=True, text=True, env=environment)
    if tool == "ruff":
        write("a.sarif", ran.stdout)
    found = ok("findings", "a.sarif", f"--root={tree}")["findings"]
    assert {row["path"] for row in found} == {"comments.py", "hidden/plain.py"}
