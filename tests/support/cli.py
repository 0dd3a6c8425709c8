"""The command line, in this process or in another."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from heldout.cli.main import run_command_line


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8") for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        code = run_command_line([str(argument) for argument in arguments])
    out.flush()
    err.flush()
    return Ran(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def ok(*arguments):
    """The JSON of a command that must succeed."""
    ran = cli(*arguments, "--json")
    assert ran.code == 0, ran.err
    return ran.json


def refused(reason, *arguments, code=None):
    """The error of a command that must fail for this reason."""
    ran = cli(*arguments, "--json")
    assert ran.code != 0, ran.out
    error = ran.json["error"]
    assert error["reason"] == reason, ran.err
    assert error["advice"]
    assert code in (None, ran.code)
    return error


def start(*arguments, before=(), **options):
    command = [*before, sys.executable, "-m", "heldout", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process):
    out, err = process.communicate(timeout=120)
    return Ran(process.returncode, out, err)
