"""Writes the reference pages and the API's type lists: `python tests/write_reference.py`."""

import re
from pathlib import Path

import typer
from write_api import api_page, api_stub, list_clashes, result_types_module

from heldout.cli.main import application

ROOT = Path(__file__).resolve().parents[1]
SHARED = {"ledger", "key", "as_json"}


def cell(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def commands(group, prefix="heldout"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def stand_in(command, parameter):
    choices = re.search(r"Literal\[(.*?)\]", str(command.callback.__annotations__[parameter.name]))
    if choices:
        return "\\|".join(re.findall(r"\w+", choices[1]))
    return parameter.metavar or parameter.name.upper()


def command_lines(name, command):
    own = [each for each in command.params if each.name not in SHARED]
    arguments = [stand_in(command, each) for each in own if each.param_type_name == "argument"]
    yield from ("", f"## {' '.join([name, *arguments])}", "", cell(command.help))
    yield from ["", "| Takes | Meaning |", "|---|---|"] * bool(own)
    for each in own:
        words, meaning = stand_in(command, each), cell(each.help)
        if each.param_type_name == "option":
            words = each.opts[0] + f" {words}" * (not each.is_flag)
            default = f" Default: `{each.default}`." * (each.default not in (None, False))
            meaning = f"Required. {meaning}" if each.required else meaning + default
        yield f"| `{words}` | {meaning.strip()} |"


def commands_page():
    lines = ["# Commands", "", "Each also takes the [shared options](cli.md#shared-options)."]
    for name, command in sorted(commands(typer.main.get_command(application()))):
        lines += command_lines(name, command)
    return lines


def generated():
    pages = {
        "docs/commands.md": commands_page(),
        "docs/api.md": api_page(),
        "src/heldout/api.pyi": api_stub(),
        "src/heldout/result_types.py": result_types_module(),
    }
    return {name: "\n".join(lines) + "\n" for name, lines in pages.items()}


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, encoding="utf-8")
    for cls in list_clashes():
        print(f"{cls.__module__}.{cls.__name__} is left out, since another class has its name.")
