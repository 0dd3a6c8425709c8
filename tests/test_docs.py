"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from heldout.cli.sample import write_sample
from support.cli import cli
from support.samples import write

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def test_the_python_example(tmp_path):
    write_sample(tmp_path)
    [example] = blocks("docs/python.md", "python")
    assert runpy.run_path(write("example.py", example))["score"].plan == "sample-1.0"


def test_the_readmes_path(tmp_path, monkeypatch):
    write_sample(tmp_path)
    monkeypatch.setenv("HELDOUT_KEY", "custodian")
    [path] = [block for block in blocks("README.md", "sh") if "heldout freeze" in block]
    path = path.replace("# a proposal: approve it", "\n" + re.search("heldout approve.*", path)[0])
    printed = ""
    for command in re.findall(r"(?:^|&& )heldout ([^&#\n]*)", path, re.M):
        proposals = re.findall(r"Proposal (\w+)", printed) or [""]
        ran = cli(*shlex.split(command.replace("ID", proposals[-1])))
        assert ran.code == 0, ran.err
        printed += ran.out
    [shown] = re.findall(r"```\n(scope.*?)```", (ROOT / "README.md").read_text(), re.S)
    lines = [line.split() for line in printed.splitlines()]
    assert all(line.split() in lines for line in shown.splitlines())


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", *sorted(ROOT.glob("[dlp]*/*.md"))],
    ids=lambda p: f"{p.parent.name}/{p.name}" if p.parent != ROOT else p.name,
)
def test_links(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
