"""`heldout demo`: the real commands, on small sample files."""

import os
import re
import shlex
import subprocess
import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from heldout.client.connection import Connection
from heldout.errors import StoreFailed
from heldout.terminal import text
from heldout.terminal.command import CommandOutput
from heldout.terminal.progress_meter import pause_progress_bar

_DEMO_APPROVE_COMMAND_TEMPLATE = "approve {proposal} --conflicts none --key reviewer"
_DEMO_STEPS = (
    ("The custodian and the reviewer each need a key.", "keygen custodian", 0),
    ("", "keygen reviewer", 0),
    ("HELDOUT_KEY is the custodian's.", "init --as custodian --reviewer reviewer=reviewer.pub", 0),
    ("The labels go into custody, encrypted.", "freeze sample cases.csv", 0),
    ("Someone else must approve each proposal.", _DEMO_APPROVE_COMMAND_TEMPLATE, 0),
    ("The plan fixes the claim before the detector's output is sealed.", "plan plan.toml", 0),
    ("", _DEMO_APPROVE_COMMAND_TEMPLATE, 0),
    ("The output is sealed, and only its totals are shown.", "seal sample-1.0 detector detector/", 0),
    ("Admission makes the sealed output final.", "admit sample-1.0", 0),
    ("", _DEMO_APPROVE_COMMAND_TEMPLATE, 0),
    ("The population is spent, once.", "spend sample-1.0", 0),
    ("Each scope gets a GO or a NO-GO.", "score sample-1.0", 0),
    ("A release job asks about one scope.", "authorize sample-1.0 --scope sqli/python", 0),
    ("The other is refused, with exit code 1.", "authorize sample-1.0 --scope xss/python", 1),
    ("An auditor needs one file, and no key.", "export sample-1.0 bundle.zip", 0),
    ("", "replay bundle.zip --trust {ledger}", 0),
    ("", "verify --trust {ledger}", 0),
)
_PROPOSAL_AND_LEDGER_ID_PATTERNS = {"proposal": "Proposal ([0-9a-f]{12})", "ledger": "id is ([0-9a-f]{64})"}


def run_demo(
    ledger: Connection,
    folder: Annotated[
        Path | None, typer.Argument(metavar="FOLDER", help="New or empty. Default: ./heldout-demo.")
    ] = None,
) -> CommandOutput:
    """See the whole path: write sample files, and run the real commands on them."""
    from heldout.cli.demo_files import write_demo_files
    from heldout.files.file_io import create_output_folder

    names = (Path(f"heldout-demo-{n}" if n > 1 else "heldout-demo") for n in count(1))
    folder = folder or next(name for name in names if not name.exists())
    with create_output_folder(folder):
        write_demo_files(folder)
    pause_progress_bar()
    # With --json, standard output is for the one JSON value.
    stream = sys.stderr if "--json" in sys.argv else sys.stdout
    text.print_lines([f"Wrote sample cases, a plan and a sample detector's reports to {folder}."], stream)
    environment = os.environ | {"HELDOUT_LEDGER": ".heldout", "HELDOUT_KEY": "custodian"}
    known: dict[str, str] = {}
    steps = []
    for remark, template, expected in _DEMO_STEPS:
        command = template.format(**known)
        remarks = [f"# {remark}"] if remark else []
        text.print_lines(["", *remarks, text.BoldHeadingLine(f"$ heldout {command}")], stream)
        done = subprocess.run(
            [sys.executable, "-m", "heldout", *command.split()],
            cwd=folder,
            env=environment | {"PYTHONUTF8": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        text.print_lines(map(text.NoWrapLine, done.stdout.splitlines()), stream)
        if done.returncode != expected:
            raise StoreFailed(
                "demo_failed",
                f"`heldout {command}` exited with {done.returncode}.",
                "Its own message, above, says why.",
            )
        known |= {
            k: hit[1] for k, rule in _PROPOSAL_AND_LEDGER_ID_PATTERNS.items() if (hit := re.search(rule, done.stdout))
        }
        steps.append({"command": f"heldout {command}", "exit_code": done.returncode})
    look = f"heldout log --ledger {shlex.quote(str(folder / '.heldout'))}"
    return CommandOutput(
        {"folder": str(folder), "steps": steps}, text.format_next_command_hint(look, "the demo is over")
    )
