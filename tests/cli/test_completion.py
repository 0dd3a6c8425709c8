"""Tab completion, as each shell asks for it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def shell(tmp_path):
    """Runs a command with heldout on the path, and a home of its own."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command, **more):
        environment = os.environ | {"PATH": path, "HOME": str(tmp_path)} | more
        ran = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
        return ran.stdout

    return run


def test_bash_completes_commands_and_options_once_it_is_installed(shell):
    assert "bash completion" in shell("bash", "-c", "heldout --install-completion; true")
    script = """
        source ~/.bashrc
        read -r _ _ _ _ function _ < <(complete -p heldout)
        for line in "heldout sp" "heldout curate sh" "heldout head ledger --le"; do
            COMP_WORDS=($line) && COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            $function heldout && echo "${COMPREPLY[@]}"
        done
    """
    assert shell("bash", "-c", script).split("\n") == ["spend", "sheet", "--ledger", ""]


@pytest.mark.parametrize("name", ["zsh", "fish", "powershell"])
def test_the_other_shells_get_a_script_and_an_answer(shell, name):
    assert f"complete_{name}" in shell("heldout", _HELDOUT_COMPLETE=f"source_{name}")
    answer = shell(
        "heldout",
        _HELDOUT_COMPLETE=f"complete_{name}",
        _TYPER_COMPLETE_ARGS="heldout sp",
        _TYPER_COMPLETE_WORD_TO_COMPLETE="sp",
        _TYPER_COMPLETE_FISH_ACTION="get-args",
    )
    assert "spend" in answer and "score" not in answer.split()
